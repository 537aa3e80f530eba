"""One MLflow run, from its start to its end."""

import platform
import sqlite3
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException
from prefect.context import FlowRunContext
from sqlalchemy.exc import SQLAlchemyError

from amendflow.config import Config
from amendflow.data.source import Source
from amendflow.errors import AmendError
from amendflow.graph.graph import Graph
from amendflow.model.card import Scores
from amendflow.saved_teacher import save_teacher
from amendflow_flows.cache import code_version
from amendflow_flows.outcome import Outcome
from amendflow_flows.session import Session
from amendflow_flows.tracking import links
from amendflow_flows.tracking.pyfunc import save_model
from amendflow_flows.tracking.registry import log_model, register
from amendflow_flows.tracking.replay import CONFIG_FILE, record_data, record_job, record_plugins

FAILURES = (MlflowException, SQLAlchemyError, sqlite3.Error, OSError)
_FLUSH_SECONDS = 5
_BATCH = 900


@cache
def _versions() -> dict[str, str]:
    packages = ("amendflow", "torch", "torch-geometric", "lightgbm", "numpy", "mlflow", "prefect", "optuna")
    versions = {name: version(name) for name in packages}
    versions |= {"python": platform.python_version()}
    return {f"version.{name}": found for name, found in versions.items()}


class Recorder:
    """Also an observer: it logs curves in batches while training goes on."""

    def __init__(
        self,
        session: Session,
        experiment: str,
        name: str,
        kind: str,
        *,
        parent: str | None = None,
        resume: str | None = None,
    ) -> None:
        self._session, self._client, self._experiment = session, session.store.client, experiment
        tags = {"kind": kind, "mlflow.source.name": "amend", **_versions(), **links.flow_tags(session)}
        tags |= {"version.code": code_version()[:16]}
        tags |= {"mlflow.parentRunId": parent} if parent else {}
        if resume and (run := session.store.find_run(resume)) and run.info.lifecycle_stage == "active":
            self.run = run
            self._client.update_run(resume, "RUNNING")
        else:
            self.run = self._client.create_run(session.store.experiment(experiment), tags=tags, run_name=name)
        self.id: str = self.run.info.run_id
        session.lease.note(session.store.topic, self.id)
        self._pending: list[Metric] = []
        self._seen: set[tuple[str, int]] = set()
        self._flushed = time.monotonic()
        self._ended = False
        self._config: Config | None = None
        self._data: tuple[Source, str] | None = None
        if not parent:
            links.announce(name, links.run_url(session, self.run.info.experiment_id, self.id))

    def describe(self, graph: Graph, config: Config, searched: Iterable[str] = ()) -> None:
        """Record the settings, the data and the job. `searched` names the settings that have no one value here."""
        params = config.model_dump(mode="json", exclude=set(searched))
        self.log(params=params, tags={"data.name": graph.name, "data.fingerprint": graph.fingerprint})
        self._config = config
        flow = FlowRunContext.get()
        job = (flow.parameters or {}).get("job") if flow else None
        self._data = job and (job.source, graph.fingerprint)
        record_data(self._session.store, self.id, graph, job and job.source)
        record_plugins(self._session.store, self.id)
        if job and not searched:
            record_job(self._session.store, self.id, job, config)

    def advance(self, stage: str, step: int, steps: int, metrics: Mapping[str, float]) -> None:
        if (stage, step) not in self._seen:
            self._seen.add((stage, step))
            prefix = "" if stage == "student" else f"{stage}/"
            self._queue({prefix + name: value for name, value in metrics.items()}, step)
        if time.monotonic() - self._flushed > _FLUSH_SECONDS:
            # Training goes on without the store. If it is still away at the end, `finish` keeps the model.
            with suppress(*FAILURES):
                self.log()
            self._flushed = time.monotonic() + (60 if self._pending else 0)

    def log(
        self,
        metrics: Mapping[str, float] | None = None,
        params: Mapping[str, Any] | None = None,
        tags: Mapping[str, Any] | None = None,
    ) -> None:
        self._queue(metrics or {}, 0)
        while len(self._pending) > _BATCH:
            self._client.log_batch(self.id, self._pending[:_BATCH])
            del self._pending[:_BATCH]
        self._client.log_batch(
            self.id,
            self._pending,
            [Param(key, str(value)) for key, value in (params or {}).items()],
            [RunTag(key, str(value)) for key, value in (tags or {}).items()],
        )
        self._pending = []

    @contextmanager
    def artifacts(self) -> Iterator[Path]:
        """A folder whose content is stored with the run when the block ends."""
        with tempfile.TemporaryDirectory(dir=self._session.workspace.folder("scratch")) as folder:
            yield Path(folder)
            self._client.log_artifacts(self.id, folder)

    def finish(self, outcome: Outcome) -> None:
        """Log the outcome and end the run. A trained model survives a store that has gone away."""
        try:
            self._log_outcome(outcome)
        except FAILURES as error:
            if outcome.bundle is None:
                raise
            kept = self._session.workspace.root / "kept" / self.id
            outcome.bundle.save(kept)
            raise AmendError(
                f"The run could not be recorded ({str(error)[:200]}).\nThe trained model is kept in {kept}"
            ) from error

    def end(self, status: str) -> None:
        self._client.set_terminated(self.id, status)
        self._ended = True

    def abort(self, error: BaseException) -> None:
        if not self._ended:
            with suppress(*FAILURES):
                self.end("FAILED" if isinstance(error, Exception) else "KILLED")

    @contextmanager
    def running(self) -> Iterator["Recorder"]:
        try:
            yield self
        except BaseException as error:
            self.abort(error)
            raise
        self.end("FINISHED")

    def _queue(self, metrics: Mapping[str, float], step: int, model_id: str | None = None) -> None:
        now = int(time.time() * 1000)
        self._pending += [Metric(name, value, now, step, model_id) for name, value in metrics.items()]

    def _log_outcome(self, outcome: Outcome) -> None:
        self._flushed = time.monotonic()
        for stage, step, metrics in outcome.epochs:
            self.advance(stage, step, 0, metrics)
        scores = final_scores(test=outcome.card.test, validation=outcome.card.validation) if outcome.card else {}
        finals = {f"seconds/{stage}": seconds for stage, seconds in outcome.seconds.items()}
        if (objective := outcome.objective()) is not None:
            finals["objective"] = objective
        tags = {"metric": outcome.metric, "cached": ", ".join(outcome.cached) or "nothing"}
        tags |= {"state": "pruned"} if outcome.pruned else {"error": outcome.failure} if outcome.failure else {}
        self._queue(scores, 0, self._log_models(outcome, scores) if outcome.bundle else None)
        self.log(finals, tags=tags)
        self.end("FAILED" if outcome.failure else "FINISHED")

    def _log_models(self, outcome: Outcome, scores: Mapping[str, float]) -> str:
        store, metric = self._session.store, outcome.metric
        headline = {f"{part}_{metric}": scores.get(f"{part}/student/{metric}") for part in ("test", "validation")}
        with tempfile.TemporaryDirectory(dir=self._session.workspace.folder("scratch")) as folder:
            self._write_models(Path(folder), outcome)
            self._client.log_artifacts(self.id, folder)
            known = {title: score for title, score in headline.items() if score is not None}
            return log_model(
                store, self.run, register(store, self._experiment, self.run, known), Path(folder, "student")
            )

    def _write_models(self, folder: Path, outcome: Outcome) -> None:
        assert outcome.bundle and outcome.scored and self._config
        write_config(folder / CONFIG_FILE, self._config)
        save_model(outcome.bundle, folder / "student")
        if outcome.scored is not outcome.bundle:
            outcome.scored.save(folder / "scored")
        if outcome.teacher_weights and self._data:
            save_teacher(folder / "teacher", outcome.teacher_weights, self._config, *self._data)


def final_scores(**parts: Scores) -> dict[str, float]:
    return {
        f"{part}/{model}/{metric}": value
        for part, models in parts.items()
        for model, scores in models.items()
        for metric, value in scores.items()
    }


def write_config(path: Path, config: Config) -> None:
    path.write_text(yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False))

"""The flow behind `amend tune`."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import Timeout

from amendflow.config import TUNED, Config
from amendflow.evaluation.names import MODELS
from amendflow.files import atomic
from amendflow.graph.graph import Graph
from amendflow.observer import SILENT
from amendflow_flows.cache import code_version, content_key
from amendflow_flows.fanout import Fanout, RunRequest, fanout
from amendflow_flows.finals import Verdict
from amendflow_flows.job import Job
from amendflow_flows.outcome import Outcome
from amendflow_flows.run import Finished, load_task, score_all, tracked_flow, tuned_values
from amendflow_flows.search import Attempt, Search, planned_space
from amendflow_flows.session import current_session
from amendflow_flows.study import Study
from amendflow_flows.study_plots import draw_study
from amendflow_flows.tasks import Handle, Training, pipeline_of
from amendflow_flows.tracking.recorder import Recorder, final_scores, write_config


@tracked_flow(name="amend-tune")
def tune_flow(job: Job) -> Finished:
    session, config = current_session(), job.config
    graph = load_task(job.source, config)
    space = planned_space(graph.value, config, job.settings, job.space)
    settings = config.model_dump(mode="json"), {name: repr(values) for name, values in space.items()}
    key = content_key(code_version(), job.name, session.store.topic, graph.key, *settings)
    folder = session.workspace.folder(f"studies/{key}")
    lock = session.workspace.lock(f"study-{key}")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        session.listener.say("Another command is running this study; waiting for it.")
        lock.acquire()
    try:
        study = Study(folder / "trials.journal", config, space)
        earlier_run = study.optuna.user_attrs.get("run_id")
        parent = Recorder(session, job.name, f"study {key[:6]}", "study", resume=earlier_run)
        study.optuna.set_user_attr("run_id", parent.id)
        with parent.running(), fanout(session, job.cluster) as cells:
            parent.describe(graph.value, config, space)
            trainer = TrackedTrainer(job, graph, cells, parent.id, folder)
            search = Search(study, trainer, session.listener, job.timeout)
            search.run_trials(job.trials)
            verdict = search.run_finals(graph.value, {*job.settings, *job.space})
            return _conclude(study, verdict, trainer, parent)
    finally:
        lock.release()


@dataclass(frozen=True)
class TrackedTrainer:
    """Trains a study's settings as runs under its own, `parent`. `folder` is the study's."""

    job: Job
    graph: Handle[Graph]
    cells: Fanout
    parent: str
    folder: Path

    @property
    def width(self) -> int:
        return self.cells.width

    def train(self, attempts: Sequence[Attempt], done: Callable[[int, Outcome], None]) -> None:
        orders = [
            RunRequest(
                Training(self.graph.value, attempt.config, "validate", attempt.pruner, name=attempt.name),
                self.job.name,
                f"{attempt.name} {tuned_values(attempt.config)}",
                attempt.kind,
                self.parent,
            )
            for attempt in attempts
        ]
        self.cells.run(orders, lambda place, _, outcome: done(place, outcome))

    def metric(self, config: Config) -> str:
        return pipeline_of(Training(self.graph.value, config), SILENT)[0].data.metric(config.metric)

    def say(self, message: str) -> None:
        current_session().listener.say(message)

    def scored(self, title: str, changes: dict[str, Any], keep: bool) -> Finished:
        """Score a setting on test nodes, unless this study already has."""
        memo, store = self.folder / f"{content_key(changes, self.job.seeds, keep)}.json", current_session().store
        if memo.exists():
            runs, metric = json.loads(memo.read_text())
            if all((run := store.find_run(r["run_id"])) and run.info.lifecycle_stage == "active" for r in runs):
                return Finished(self.graph, runs, metric)
        orders = [
            RunRequest(
                Training(self.graph.value, config, "model" if keep else "score"),
                self.job.name,
                f"{title} {tuned_values(config)} seed {config.seed}",
                title,
                self.parent,
            )
            for config in self.job.configs(**changes)
        ]
        finished = score_all(self.cells, self.graph, orders, f"{title} setting")
        with atomic(memo) as scratch:
            scratch.write_text(json.dumps([finished.runs, finished.metric]))
        return finished


def _conclude(study: Study, verdict: Verdict, trainer: TrackedTrainer, parent: Recorder) -> Finished:
    """Score the winner and the default on test nodes, and record the study's results."""
    changes, summary = verdict.winner.changes, verdict.summary()
    best, config_file = study.config.replace(**changes), trainer.folder / "best.yaml"
    finished = trainer.scored("best", changes, keep=True)
    default_runs = finished.runs
    if summary["improved"]:
        diverges = study.trials[0].value is None or summary["default_validation"] is None
        default_runs = [] if diverges else trainer.scored("default", {}, keep=False).runs

    write_config(config_file, best)
    with parent.artifacts() as artifacts:
        write_config(artifacts / "best.yaml", best)
        draw_study(study, artifacts)
    scores = {model: found for model, found in finished.runs[0].items() if model in MODELS}
    objective = {} if summary["best_validation"] is None else {"objective": summary["best_validation"]}
    tags = {"best_run": finished.runs[0]["run_id"], "best": tuned_values(best), "winner": verdict.winner.name}
    parent.log(objective | {"trials": study.done} | final_scores(test=scores), tags=tags | {"metric": finished.metric})
    finished.study = summary | {
        "best_params": {name: getattr(best, name) for name in TUNED},
        "trials": study.done,
        "searched": list(study.space),
        "default_params": {name: getattr(study.config, name) for name in TUNED},
        "default_runs": default_runs,
        "study_run_id": parent.id,
        "config_file": str(config_file),
    }
    return finished

"""The flows behind `amend evaluate`. Stored deployments name `reevaluate`, so its path and parameters must stay."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from mlflow.entities.model_registry import ModelVersion
from prefect import flow, get_run_logger
from prefect.client.schemas import State
from prefect.runtime import flow_run

from amendflow.evaluation.later import Evaluation
from amendflow.evaluation.names import METRICS
from amendflow.files import is_stream
from amendflow.validation import validated
from amendflow_flows.evaluation_job import EvaluationJob
from amendflow_flows.models import open_model
from amendflow_flows.runtime.unattended import run_unattended
from amendflow_flows.session import current_session, note_flow_run, open_session
from amendflow_flows.tracking import registry
from amendflow_flows.tracking.later import log_drift, note_on_version
from amendflow_flows.tracking.recorder import Recorder


@dataclass(frozen=True)
class Evaluated:
    """An evaluation, of which version, and the MLflow run that holds it."""

    found: Evaluation
    model: str
    run_id: str | None = None


def _run_name() -> str:
    job = flow_run.parameters["job"]
    return f"{job.get('model') if isinstance(job, dict) else job.model} {datetime.now():%Y-%m-%d %H:%M:%S}"


@flow(
    name="amend-evaluate",
    flow_run_name=_run_name,
    on_running=[note_flow_run],
    persist_result=False,
    validate_parameters=False,
)
def evaluate_flow(job: EvaluationJob) -> Evaluated:
    """Score the version that the job's model names at this moment, and record that, in the open session."""
    if job.tracked:
        store = current_session().store
        version = registry.find_version(store, job.model)
        found = job.run(registry.load_bundle(store, version))
        done = Evaluated(found, f"models:/{version.name}/{version.version}", _record(job, version, found))
    else:
        done = Evaluated(job.run(open_model(job.model)), job.model)
    _tell(done)
    return done


def _record(job: EvaluationJob, version: ModelVersion, found: Evaluation) -> str:
    session = current_session()
    name = f"evaluation of version {version.version}, {datetime.now():%Y-%m-%d %H:%M:%S}"
    with Recorder(session, version.name, name, "evaluation").running() as recorder:
        parts = {"later": found.scores, "shipped": found.shipped, "nodes": vars(found.counts)}
        recorder.log(
            {f"{part}/{key}": value for part, values in parts.items() for key, value in values.items()},
            job.model_dump(mode="json", exclude_none=True),
            {"metric": found.metric, "model.version": version.version, "model.run_id": version.run_id},
        )
        log_drift(session.store, recorder.id, found.drift)
        session.store.client.log_dict(recorder.id, found.as_dict(), "evaluation.json")
        if job.report and not is_stream(job.report):
            session.store.client.log_artifact(recorder.id, str(job.report))
        note_on_version(session.store, version, found, recorder.id)
    return recorder.id


def _tell(done: Evaluated) -> None:
    found, log = done.found, get_run_logger()
    scores = ", ".join(
        f"{METRICS[metric]} {score:.4f}"
        + (f" (shipped with {found.shipped[metric]:.4f})" if metric in found.shipped else "")
        for metric, score in found.scores.items()
    )
    log.info("%s on %s later nodes: %s", done.model, f"{found.counts.scored:,}", scores)
    for sentence in (*found.notes(), *(f"Drift: {sentence}." for sentence in found.drift.sentences())):
        log.info("%s", sentence)


@flow(name="amend-reevaluate", flow_run_name=_run_name, persist_result=False)
def reevaluate(job: dict[str, Any]) -> State[Any] | None:
    """Score a model on the files as they are now."""

    def work() -> None:
        checked = validated(EvaluationJob, job).anchored()
        with open_session():
            _tell(evaluate_flow(checked))

    return run_unattended(work)

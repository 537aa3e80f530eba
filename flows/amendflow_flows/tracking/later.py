"""Recording what later data showed about a registered model."""

from contextlib import suppress
from datetime import UTC, datetime

from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from amendflow.evaluation.change import Drift
from amendflow.evaluation.later import Evaluation
from amendflow_flows.tracking.store import Store

_TAG_LENGTH = 1000


def log_drift(store: Store, run_id: str, drift: Drift) -> None:
    """The tag `drift`, and the metrics `drift/…`."""
    store.client.set_tag(run_id, "drift", _named(drift))
    for name, value in drift.figures.items():
        store.client.log_metric(run_id, f"drift/{name}", value)


def note_on_version(store: Store, version: ModelVersion, found: Evaluation, run_id: str) -> None:
    """Tag the version with its latest evaluation, the run `run_id`, and add a step to the curves of its own run."""
    client, number = store.client, str(version.version)
    tags = {f"later_{metric}": f"{score:.4f}" for metric, score in found.scores.items()}
    tags |= {"later_nodes": str(found.counts.scored), "later_drift": _named(found.drift), "later_run": run_id}
    tags["later_time"] = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC"
    with store.workspace.lock("evaluation"):
        for stale in client.get_model_version(version.name, number).tags.keys() - tags.keys():
            if stale.startswith("later_") and stale.removeprefix("later_") in found.shipped:
                client.delete_model_version_tag(version.name, number, stale)
        for key, value in tags.items():
            client.set_model_version_tag(version.name, number, key, value)
        # The run may have been deleted, which does not stop its model from serving.
        with suppress(MlflowException):
            trained = str(version.run_id)
            step = len(client.get_metric_history(trained, "later/nodes"))
            for name, score in (found.scores | {"nodes": found.counts.scored}).items():
                client.log_metric(trained, f"later/{name}", score, step=step)


def _named(drift: Drift) -> str:
    return ", ".join(drift.names)[:_TAG_LENGTH] or "none"

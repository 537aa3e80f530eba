"""Runs as a person wants to see them: in a listing, and in MLflow's UI."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from mlflow.exceptions import MlflowException

from amendflow.config import TUNED
from amendflow.errors import InputError, unknown
from amendflow_flows.tracking.champion import champion
from amendflow_flows.tracking.store import Store

_VIEW = "amend"
_TRAINING = "workflowType=machine_learning"
"""Keeps a page in MLflow's view for model training, and out of that for language models."""


def run_page(experiment_id: str, run_id: str) -> str:
    """A run's page in MLflow's UI."""
    return f"/#/experiments/{experiment_id}/runs/{run_id}?{_TRAINING}"


def _check_experiment(store: Store, name: str | None) -> None:
    names = [found for key, found in store.experiments().items() if key != "0" or found == name]
    if name is not None and name not in names:
        raise (unknown("experiment", name, names) if names else InputError("There are no runs yet."))


def runs_page(store: Store, name: str | None) -> str:
    """The runs table of the named experiment, or of the newest run's, under a saved view with the telling columns."""
    _check_experiment(store, name)
    newest = store.runs(name, 1)
    if not newest:
        return f"/#/experiments?{_TRAINING}"
    metric = newest[0].data.tags.get("metric", "accuracy")
    columns = [
        "metrics.`objective`",
        *(f"metrics.`test/{model}/{metric}`" for model in ("teacher", "student", "student_no_edges")),
    ]
    columns += [f"params.`{name}`" for name in TUNED] + ["tags.`state`"]
    widths = {"attributes.`Run Name`": 480} | {column: 190 if "test/" in column else 100 for column in columns}
    view = {"selectedColumns": columns, "columnOrder": list(widths), "columnWidths": widths}
    experiment = newest[0].info.experiment_id
    # A user who may only read a team's server still gets the table.
    with suppress(MlflowException):
        store.client.set_experiment_tag(experiment, f"mlflow.sharedViewState.{_VIEW}", json.dumps(view))
    return f"/#/experiments/{experiment}/runs?{_TRAINING}&viewStateShareKey={_VIEW}"


def summaries(store: Store, name: str | None, limit: int, everything: bool) -> list[dict[str, Any]]:
    """The newest runs, each with its student's test score by its selection metric."""
    parts = " AND ".join(f"tags.kind != '{kind}'" for kind in ("trial", "draw", "cell"))
    runs = store.runs(name, limit, "" if everything else parts)
    experiments = store.experiments()
    champions = {
        version.run_id
        for name in {experiments[run.info.experiment_id] for run in runs}
        if (version := champion(store, name))
    }
    return [
        {
            "run_id": run.info.run_id,
            "experiment": experiments[run.info.experiment_id],
            "name": run.info.run_name,
            "kind": run.data.tags.get("kind"),
            "status": run.info.status,
            "started": datetime.fromtimestamp(run.info.start_time / 1000, UTC).isoformat(),
            "student": run.data.metrics.get(f"test/student/{run.data.tags.get('metric')}"),
            "metric": run.data.tags.get("metric"),
            "model": run.info.status == "FINISHED" and run.data.tags.get("kind") in ("run", "best", "study"),
            "champion": run.info.run_id in champions,
            "promotion": run.data.tags.get("promotion"),
        }
        for run in runs
    ]

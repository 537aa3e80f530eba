"""Runs as a person wants to see them: in a listing, and in MLflow's UI."""

from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

from amendflow_flows.tracking.registry import champion
from amendflow_flows.tracking.store import Store


def runs_page(store: Store, name: str | None) -> str:
    """The runs table of the named experiment, or of the newest run's, with the telling columns showing."""
    newest = store.runs(name, 1)
    if not newest:
        return "/"
    metric = newest[0].data.tags.get("metric", "accuracy")
    columns = [
        "metrics.`objective`",
        *(f"metrics.`test/{model}/{metric}`" for model in ("teacher", "student", "student_no_edges")),
    ]
    columns += [f"params.`{name}`" for name in ("beta", "gamma", "hops", "mixup_alpha")] + ["tags.`state`"]
    return f"/#/experiments/{newest[0].info.experiment_id}/runs?" + urlencode({"selectedColumns": ",".join(columns)})


def summaries(store: Store, name: str | None, limit: int, everything: bool) -> list[dict[str, Any]]:
    """The newest runs, each with its student's test score by its selection metric."""
    runs = store.runs(name, limit, "" if everything else "tags.kind != 'trial' AND tags.kind != 'cell'")
    experiments = {experiment.experiment_id: experiment.name for experiment in store.client.search_experiments()}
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
            "model": run.info.status == "FINISHED" and run.data.tags.get("kind") in ("run", "best", "study"),
            "champion": run.info.run_id in champions,
            "promotion": run.data.tags.get("promotion"),
        }
        for run in runs
    ]

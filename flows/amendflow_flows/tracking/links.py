"""Links between a flow run's page in Prefect and its runs' pages in MLflow."""

import os

from prefect import get_client, get_run_logger
from prefect.client.schemas.actions import ArtifactCreate
from prefect.runtime import flow_run

from amendflow_flows.session import Session
from amendflow_flows.tracking.views import run_page


def flow_tags(session: Session) -> dict[str, str]:
    """Tags that lead from an MLflow run to the flow run in progress. The last is the run's description."""
    if not flow_run.id:
        return {}
    url = f"{session.server.ui}/runs/flow-run/{flow_run.id}"
    return {
        "prefect.flow_run_id": flow_run.id,
        "prefect.url": url,
        "mlflow.note.content": f"[Open the flow run in Prefect]({url})",
    }


def run_url(session: Session, experiment_id: str, run_id: str) -> str:
    """Where a browser finds an MLflow run."""
    return (os.environ.get("AMEND_MLFLOW_UI_URL") or session.store.ui).rstrip("/") + run_page(experiment_id, run_id)


def announce(name: str, url: str) -> None:
    """Link to an MLflow run from the flow run's log and artifacts, and from those of the rerun that started it."""
    if not flow_run.id:
        return
    get_run_logger().info("In MLflow, %s is at %s", name, url)
    with get_client(sync_client=True) as client:
        for flow_run_id in filter(None, (flow_run.id, flow_run.parent_flow_run_id)):
            link = f"[Open the run in MLflow]({url})"
            client.create_artifact(
                ArtifactCreate(type="markdown", data=link, description="This run in MLflow", flow_run_id=flow_run_id)
            )

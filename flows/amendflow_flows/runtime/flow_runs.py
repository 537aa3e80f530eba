"""How flow runs end badly: those of a killed process are closed, and an explained failure is told once."""

import logging
from contextlib import suppress
from uuid import UUID

from amendflow.errors import AmendError
from amendflow_flows.runtime.leases import abandoned
from amendflow_flows.workspace import Workspace

TOPIC = "prefect"
"""Under which a lease notes its flow runs."""


def close_dead_flow_runs(workspace: Workspace) -> None:
    """Mark as crashed the flow runs whose process ended before they did."""
    from prefect import get_client
    from prefect.exceptions import ObjectNotFound
    from prefect.states import Crashed

    with abandoned(workspace, TOPIC) as flow_runs:
        if not flow_runs:
            return
        with get_client(sync_client=True) as client:
            for flow_run in map(UUID, flow_runs):
                with suppress(ObjectNotFound):
                    state = client.read_flow_run(flow_run).state
                    if state and not (state.is_final() or state.is_scheduled()):
                        client.set_flow_run_state(flow_run, Crashed(message="Its process was stopped."), force=True)


def hide_explained_tracebacks() -> None:
    """Prefect logs a traceback in each task and flow that an error leaves. Their final states have the message."""
    for name in ("prefect.flow_runs", "prefect.task_runs"):
        logging.getLogger(name).addFilter(_is_news)


def _is_news(record: logging.LogRecord) -> bool:
    from prefect.exceptions import FailedRun

    return not (record.exc_info and isinstance(record.exc_info[1], AmendError | FailedRun))

"""How a flow that a schedule started ends when its input is at fault."""

from collections.abc import Callable
from typing import Any

from prefect import get_run_logger
from prefect.client.schemas import State
from prefect.states import Failed

from amendflow.errors import INTERFACE, AmendError
from amendflow_flows.runtime.flow_runs import hide_explained_tracebacks


def run_unattended(work: Callable[[], None]) -> State[Any] | None:
    """What the flow returns. A failure that its message explains is logged once, without a traceback."""
    INTERFACE.set("cli")
    try:
        work()
    except AmendError as error:
        hide_explained_tracebacks()
        get_run_logger().error("%s", error)
        return Failed(message=str(error))
    return None

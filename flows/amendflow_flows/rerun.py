"""The flow that schedules start. Stored deployments name it, so its path and parameters must stay."""

from collections.abc import Mapping
from typing import Any

from prefect import flow, get_run_logger
from prefect.client.schemas import State

from amendflow.validation import validated
from amendflow_flows.job import Job
from amendflow_flows.promotion import promote_task
from amendflow_flows.run import Finished, flow_run_name, run_flow
from amendflow_flows.runtime.unattended import run_unattended
from amendflow_flows.session import SilentListener, open_session


class _RunLog(SilentListener):
    """Tells the flow run's log what a terminal would show."""

    def read(self, summary: str, columns: Mapping[str, str]) -> None:
        self.say("\n".join([summary, *(f"{name}: {kind}" for name, kind in list(columns.items())[:100])]))

    def say(self, message: str) -> None:
        get_run_logger().info("%s", message)


def train(job: Job, promote: bool) -> Finished:
    """A run or a study, in the open session. The first seed's model is the one that may be promoted."""
    if job.trials:
        from amendflow_flows.tune import tune_flow

        finished: Finished = tune_flow(job)
    else:
        finished = run_flow(job)
    if promote:
        finished.promotion = promote_task(finished.graph, finished.runs[0]["run_id"])
    return finished


@flow(name="amend-rerun", flow_run_name=flow_run_name, persist_result=False)
def rerun(job: dict[str, Any], promote: bool = True) -> State[Any] | None:
    """Train on the files as they are now, and promote the model if it is no worse than the champion."""

    def work() -> None:
        checked = validated(Job, job).anchored()
        with open_session(_RunLog()) as session:
            finished = train(checked, promote)
            session.listener.say(f"Run {finished.runs[0]['run_id']}: {finished.promotion or 'promotion is off'}")

    return run_unattended(work)

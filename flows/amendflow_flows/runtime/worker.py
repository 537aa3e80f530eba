"""The Prefect worker of `amend up`. When it is stopped, it ends the rerun in progress and says so to the server.

Usage: `python -m amendflow_flows.runtime.worker POOL`
"""

import asyncio
import os
import signal
import sys
from contextlib import suppress
from typing import Any

import psutil
from prefect.workers.process import ProcessWorker

from amendflow_flows.runtime.flow_runs import TOPIC, close_dead_flow_runs
from amendflow_flows.runtime.keeper import GRACE
from amendflow_flows.runtime.leases import Lease
from amendflow_flows.workspace import Workspace


class Worker(ProcessWorker):
    """Holds a lease for the rerun in progress, so that the next command closes it should this process be killed."""

    lease: Lease | None = None

    async def run(self, flow_run: Any, configuration: Any, task_status: Any = None) -> Any:
        """Run one rerun in a process of its own."""
        self.lease = lease = Lease(Workspace.current().folder("locks"))
        lease.note(TOPIC, str(flow_run.id))
        try:
            return await super().run(flow_run, configuration, task_status)
        finally:
            lease.release()

    def halt(self) -> None:
        """End the rerun and this process. It blocks the event loop, so no other rerun starts meanwhile."""
        workspace = Workspace.current()
        # The workspace's Prefect server stays for as long as someone holds a lease.
        last = Lease(workspace.folder("locks"))
        try:
            _end_children()
            if self.lease:
                self.lease.release()
            close_dead_flow_runs(workspace)
        finally:
            last.release()
            os._exit(0)


def _end_children() -> None:
    family = psutil.Process().children(recursive=True)
    for number in (signal.SIGTERM, signal.SIGKILL):
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        _, family = psutil.wait_procs(family, GRACE)


async def _work(pool: str) -> None:
    # One rerun at a time: each may use all the machine's memory.
    worker = Worker(pool, limit=1)
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, worker.halt)
    await worker.start()


if __name__ == "__main__":
    asyncio.run(_work(sys.argv[1]))

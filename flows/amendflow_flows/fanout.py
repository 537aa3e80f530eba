"""Running cells, in this process or on Dask, each as one tracked run."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from amendflow.errors import AmendError
from amendflow.observer import SILENT, Observers
from amendflow_flows.job import Cluster
from amendflow_flows.outcome import Outcome
from amendflow_flows.runtime.service import HOST, reach
from amendflow_flows.session import Session
from amendflow_flows.tasks import Handle, Training, train_task
from amendflow_flows.tracking.recorder import Recorder


@dataclass(frozen=True)
class RunRequest:
    """A cell, and how its run is filed."""

    cell: Training
    experiment: str
    name: str
    kind: str
    parent: str | None = None


Done = Callable[[int, str, Outcome], None]
"""Told each order's place, run id and outcome as it finishes, before the run is logged."""


class Fanout:
    def __init__(self, session: Session, runner: Any, width: int) -> None:
        self._session, self._runner = session, runner
        self.width = width
        """How many cells run at once."""

    def run(self, orders: Sequence[RunRequest], done: Done) -> None:
        """Train and record each order, and tell `done` as they finish."""
        waiting = deque(enumerate(orders))
        started: dict[int, Recorder] = {}
        futures: dict[int, Any] = {}

        def start_next() -> tuple[int, Handle[Training]]:
            place, order = waiting.popleft()
            started[place] = Recorder(self._session, order.experiment, order.name, order.kind, parent=order.parent)
            started[place].describe(order.cell.graph, order.cell.config)
            return place, Handle(order.cell)

        def feed_workers() -> None:
            while self._runner and waiting and len(futures) < self.width:
                place, cell = start_next()
                futures[place] = self._runner.submit(train_task, {"cell": cell, "observer": SILENT})

        try:
            feed_workers()
            while waiting or futures:
                if self._runner:
                    place = _first_done(futures)
                    outcome = futures.pop(place).result().value
                else:
                    place, cell = start_next()
                    outcome = train_task(cell, Observers(started[place], self._session.listener)).value
                done(place, started[place].id, outcome)
                # Before the logging, during which the worker would be idle.
                feed_workers()
                started[place].finish(outcome)
                del started[place]
        except BaseException as error:
            for recorder in started.values():
                recorder.abort(error)
            raise


def _first_done(futures: dict[int, Any]) -> int:
    from distributed import as_completed

    places = {future.wrapped_future: place for place, future in futures.items()}
    return places[next(as_completed(places, loop=next(iter(places)).client.loop))]


@contextmanager
def fanout(session: Session, cluster: Cluster) -> Iterator[Fanout]:
    if cluster.serial:
        yield Fanout(session, None, 1)
        return
    from prefect_dask.task_runners import DaskTaskRunner

    with ExitStack() as stack:
        address = cluster.address or stack.enter_context(_local_cluster(cluster.workers)).scheduler_address
        reach("The Dask scheduler", address if "://" in address else f"tcp://{address}")
        runner = stack.enter_context(DaskTaskRunner(address=address))
        workers = runner.client.nthreads()
        if not workers:
            raise AmendError(f"The Dask cluster at {address} has no workers.")
        # Two cells in one process would draw from the same torch generator, and neither would be repeatable.
        if max(workers.values()) > 1:
            raise AmendError("Start the Dask workers with --nthreads 1; use --nworkers for more of them.")
        yield Fanout(session, runner, len(workers))


def _local_cluster(workers: int) -> Any:
    """Worker processes on loopback. They share the cores evenly, and take the GPUs in turn."""
    import dask
    import torch
    from distributed import Nanny, Scheduler, SpecCluster

    threads = str(max(1, torch.get_num_threads() // workers))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(torch.cuda.device_count()))))
    specs = {}
    for worker in range(workers):
        environment = {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads}
        environment["CUDA_VISIBLE_DEVICES"] = gpu_for(worker, visible)
        options = {"host": HOST, "nthreads": 1, "memory_limit": 0, "env": environment, "dashboard_address": f"{HOST}:0"}
        specs[worker] = {"cls": Nanny, "options": options | {"preload": ["amendflow_flows.runtime.dask_preload"]}}
    scheduler = {
        "cls": Scheduler,
        "options": {"host": HOST, "port": 0, "dashboard": False, "dashboard_address": f"{HOST}:0"},
    }
    # Dask has glibc hand freed memory straight back, and faulting it in again doubles the time of training.
    key = "distributed.nanny.pre-spawn-environ"
    kept = {name: value for name, value in dask.config.get(key).items() if not name.startswith("MALLOC_")}
    with dask.config.set({key: kept}):
        return SpecCluster(specs, scheduler, silence_logs=50)


def gpu_for(worker: int, visible: str) -> str:
    gpus = visible.split(",")
    return gpus[worker % len(gpus)]

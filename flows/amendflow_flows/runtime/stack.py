"""The servers of `amend ui` and `amend up`, which end with the command that started them."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from amendflow_flows.runtime.keeper import GRACE
from amendflow_flows.runtime.leases import Lease
from amendflow_flows.runtime.service import HOST, Service, free_port
from amendflow_flows.workspace import Workspace

if TYPE_CHECKING:
    from amendflow_flows.tracking.store import Store

_WORKER_GRACE = 3 * GRACE
"""The worker first gives its rerun time to end, and then tells the server."""


class Stack:
    """The MLflow UI and the worker."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lease = Lease(workspace.folder("locks"), "owner")
        self._services: list[Service] = []

    def mlflow_ui(self, store: "Store", wanted_port: int) -> str:
        """The address of the UI, once it answers."""
        if store.served:
            return store.ui
        port = free_port(wanted_port)
        command = ["mlflow", "server", "--host", HOST, "--port", str(port), "--workers", "1"]
        command += ["--no-serve-artifacts", "--default-artifact-root", self._workspace.artifacts.as_uri()]
        # In the environment, where other users of the machine cannot read a database password.
        environment = {"MLFLOW_BACKEND_STORE_URI": store.uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        environment |= {"MLFLOW_REGISTRY_STORE_URI": store.registry_uri, "MLFLOW_LOGGING_LEVEL": "WARNING"}
        self._start("mlflow", command, environment).wait_until_healthy(port, "/health")
        self._workspace.remember_ui("mlflow", f"http://{HOST}:{port}")
        return store.ui

    def worker(self, pool: str) -> None:
        """Start the worker that runs schedules."""
        environment = {"AMEND_HOME": str(self._workspace.root), "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "INFO"}
        self._start("worker", ["amendflow_flows.runtime.worker", pool], environment, _WORKER_GRACE)

    def watch(self, *checks: Callable[[], None]) -> None:
        """Block until a server stops, which is an error, or until Ctrl-C."""
        while True:
            for check in (*checks, *(service.check for service in self._services)):
                check()
            time.sleep(1)

    def close(self) -> None:
        self._lease.release()
        for service in self._services:
            service.wait_until_stopped()
        for path in self._lease.path.parent.glob(f"*{self._lease.path.stem}*"):
            path.unlink(missing_ok=True)

    def _start(self, name: str, command: list[str], environment: dict[str, str], grace: float = GRACE) -> Service:
        service = Service(self._workspace, f"{name}.{self._lease.path.stem}", grace)
        self._services.append(service)
        service.start(command, environment, self._lease.path.name)
        return service

"""The Prefect server that a workspace's commands share. Importing this does not import Prefect."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

from filelock import FileLock

from amendflow_flows.runtime.leases import any_held
from amendflow_flows.runtime.service import HOST, Service, free_port, public_address, reach
from amendflow_flows.workspace import Workspace


class PrefectServer:
    """The server at `PREFECT_API_URL`, or else the workspace's own, started if it is not running.

    Create it, under a lease, before the heavy imports: it starts up while they load.
    """

    def __init__(self, workspace: Workspace, port: int = 0) -> None:
        self._home = workspace.folder("prefect")
        self._service: Service | None = None
        self._workspace, url = workspace, os.environ.get("PREFECT_API_URL")
        if url and "PREFECT_HOME" not in os.environ:
            # The user's profile holds the credentials for their server, and would move with the home.
            os.environ.setdefault("PREFECT_PROFILES_PATH", os.path.expanduser("~/.prefect/profiles.toml"))  # noqa: PTH111 - never raises
        os.environ.setdefault("PREFECT_HOME", str(self._home))
        if url:
            reach("The Prefect server", url)
            self.api = url
            return
        self._service = service = Service(workspace, "prefect")
        with FileLock(service.path("door")):
            if not service.running:
                self._start(service, free_port(port))
            self._port = int(service.path("port").read_text())
        self.api = os.environ["PREFECT_API_URL"] = f"http://{HOST}:{self._port}/api"

    @property
    def ui(self) -> str:
        """The address of the UI, for links. The workspace's own server has a lasting one only under `amend up`."""
        from prefect.settings import get_current_settings

        if self._service:
            return self._workspace.ui("prefect")
        return public_address(get_current_settings().ui_url or self.api.rstrip("/").removesuffix("/api"))

    def publish_ui(self) -> str:
        """The address of the UI, to which links lead from now on."""
        if self._service:
            self._workspace.remember_ui("prefect", self.api.removesuffix("/api"))
        return self.ui

    def _start(self, service: Service, port: int) -> None:
        ready, address = self._home / "ready", f"http://{HOST}:{port}"
        if not ready.exists():
            # No command ever got an answer from this database, so it is at most a half-made schema.
            for leftover in self._home.glob("prefect.db*"):
                leftover.unlink()
        migrated = ready.exists() and ready.read_text() == version("prefect") and (self._home / "prefect.db").exists()
        service.path("port").write_text(str(port))
        environment = {
            "PREFECT_HOME": str(self._home),
            "PREFECT_API_URL": f"{address}/api",
            "PREFECT_SERVER_UI_API_URL": "/api",
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(self._home / "ui"),
            "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
            "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": str(not migrated),
            "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "1000",
            # At the default of a minute, the first tick of a schedule made in the UI can be missed.
            "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "5",
            # By default any web page could call the API, and so run code on the worker.
            "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": address,
            "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "INFO",
        }
        service.start(["amendflow_flows.runtime.prefect_app", HOST, str(port)], environment, "*.lease")

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Wait for the server, point Prefect at it, and hand over all pending records at the end."""
        from prefect.settings import PREFECT_API_URL, temporary_settings

        if self._service:
            self._service.wait_until_healthy(self._port, "/api/health")
            (self._home / "ready").write_text(version("prefect"))
        with temporary_settings({PREFECT_API_URL: self.api}):
            try:
                yield
            finally:
                _flush()

    def check(self) -> None:
        if self._service:
            self._service.check()

    def leave(self) -> None:
        """Once the caller's lease is released: if it was the last one, wait for the server to end."""
        if self._service:
            del os.environ["PREFECT_API_URL"]
            if not any_held(self._service.folder):
                self._service.wait_until_stopped()


def _flush() -> None:
    if "prefect.events.worker" in sys.modules:
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        EventsWorker.drain_all(timeout=3, at_exit=False)
        APILogWorker.drain_all(timeout=3, at_exit=False)

"""One command's hold on a workspace: its lease, its servers, and who is told of its progress."""

import importlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from amendflow.observer import Observer
from amendflow_flows.runtime.leases import Lease, abandoned
from amendflow_flows.runtime.prefect_server import PrefectServer
from amendflow_flows.workspace import Workspace

if TYPE_CHECKING:
    from amendflow_flows.tracking.store import Store


class Listener(Observer, Protocol):
    """An observer that is also told what a person would want to know along the way."""

    def read(self, summary: str, columns: Mapping[str, str]) -> None:
        """A graph has been loaded."""

    def say(self, message: str) -> None: ...


class SilentListener:
    def advance(self, stage: str, step: int, steps: int, metrics: Mapping[str, float]) -> None:
        pass

    def read(self, summary: str, columns: Mapping[str, str]) -> None:
        pass

    def say(self, message: str) -> None:
        pass


@dataclass(frozen=True)
class Session:
    workspace: Workspace
    store: "Store"
    lease: Lease
    server: PrefectServer
    listener: Listener


_CURRENT: ContextVar[Session] = ContextVar("session")


def current_session() -> Session:
    """The open session. It reaches flows this way because Prefect stores their parameters on its server."""
    return _CURRENT.get()


@contextmanager
def open_session(listener: Listener | None = None, *, preload: str | None = None, port: int = 0) -> Iterator[Session]:
    """Start or join the servers. The module `preload` is imported while the Prefect server comes up."""
    workspace = Workspace.current().open()
    lease, server = Lease(workspace.folder("locks")), None
    try:
        server = PrefectServer(workspace, port)
        from amendflow_flows.tracking.store import Store

        store = Store(workspace)
        if preload:
            importlib.import_module(preload)
        with server.connected():
            _close_dead_flow_runs(workspace)
            token = _CURRENT.set(Session(workspace, store, lease, server, listener or SilentListener()))
            try:
                yield _CURRENT.get()
            finally:
                _CURRENT.reset(token)
    finally:
        lease.release()
        if server:
            server.leave()


def note_flow_run(_flow: Any, flow_run: Any, _state: Any) -> None:
    """A flow's `on_running` hook: should this process be killed, the next command closes the run."""
    current_session().lease.note("prefect", str(flow_run.id))


def _close_dead_flow_runs(workspace: Workspace) -> None:
    from uuid import UUID

    from prefect import get_client
    from prefect.exceptions import ObjectNotFound
    from prefect.states import Crashed

    with abandoned(workspace, "prefect") as flow_runs:
        for flow_run in map(UUID, flow_runs):
            with get_client(sync_client=True) as client, suppress(ObjectNotFound):
                if (state := client.read_flow_run(flow_run).state) and not state.is_final():
                    client.set_flow_run_state(flow_run, Crashed(message="Its process was killed."), force=True)

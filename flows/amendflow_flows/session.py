"""One command's hold on a workspace: its lease, its servers, and who is told of its progress."""

import importlib
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from amendflow.errors import AmendError, InputError
from amendflow.observer import Observer
from amendflow_flows.runtime.flow_runs import TOPIC, close_dead_flow_runs, hide_explained_tracebacks
from amendflow_flows.runtime.leases import Lease
from amendflow_flows.runtime.prefect_server import PrefectServer
from amendflow_flows.runtime.startup import importing
from amendflow_flows.workspace import Workspace

if TYPE_CHECKING:
    from amendflow_flows.tracking.store import Store

_FULL_BELOW = 2 << 20
"""Free bytes that count as none: a write that failed gives back the little that it took."""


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
        with importing():
            from amendflow_flows.tracking.store import Store

            store = Store(workspace)
            if preload:
                importlib.import_module(preload)
        with server.connected():
            hide_explained_tracebacks()
            close_dead_flow_runs(workspace)
            token = _CURRENT.set(Session(workspace, store, lease, server, listener or SilentListener()))
            try:
                yield _CURRENT.get()
            finally:
                _CURRENT.reset(token)
    except Exception as error:
        # The Prefect server tells its clients no more of a full disk than "500".
        if isinstance(error, InputError) or shutil.disk_usage(workspace.root).free >= _FULL_BELOW:
            raise
        advice = "Free some space (`amend cache clear` may help), then run the command again."
        more = f"\n{error}" if isinstance(error, AmendError) else ""
        raise AmendError(f"The disk is full at {workspace.root}. {advice}{more}") from error
    finally:
        lease.release()
        if server:
            server.leave()


def note_flow_run(_flow: Any, flow_run: Any, _state: Any) -> None:
    """A flow's `on_running` hook: should this process be killed, the next command closes the run."""
    current_session().lease.note(TOPIC, str(flow_run.id))

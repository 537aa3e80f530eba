"""Running the HTTP server: its socket and its processes."""

import logging
import multiprocessing
import os
import signal
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI
from uvicorn.supervisors import Multiprocess

from amendflow.errors import AmendError
from amendflow.serving.http import create_app
from amendflow.serving.journal import Journal
from amendflow.serving.live import LiveModel, ModelSource, Publisher, Subscriber

_SOURCE_SECONDS, _WORKER_SECONDS = 1.0, 0.2
"""How often the main process asks the source for a new version, and a worker the main process."""
_UVICORN: dict[str, Any] = {
    "log_level": "warning",
    "access_log": False,
    "timeout_graceful_shutdown": 3,
    "timeout_worker_healthcheck": 60,  # A busy machine must not get a starting worker killed.
}


def serve_model(
    source: ModelSource,
    host: str,
    port: int,
    workers: int,
    announce: Callable[[str], None],
    say: Callable[[str], None],
    journal: Path | None = None,
    token: bytes | None = None,
) -> None:
    """Serve the latest version in `source` until interrupted.

    `announce` is told the address once the port is ours, and `say` of each new version and each that failed.
    With a `journal`, nodes may be added by those who have the `token`.
    """
    with tempfile.TemporaryDirectory(prefix="amend-serve-", ignore_cleanup_errors=True) as scratch:
        live = LiveModel(Publisher(source, Path(scratch)), say, Journal(journal) if journal else None)
        if live.current.additions:
            live.current.additions.check()
        with live.following(_SOURCE_SECONDS):
            if workers == 1:
                serve_app(create_app(live, token), host, port, announce)
                return
            with _listening(host, port, announce) as listener:
                make_app = partial(_worker_app, Path(scratch), journal, token)
                config = uvicorn.Config(make_app, factory=True, workers=workers, **_UVICORN)
                Multiprocess(config, sockets=[listener]).run()


def serve_app(app: FastAPI, host: str, port: int, announce: Callable[[str], None]) -> None:
    """Serve `app` in this process until interrupted. `announce` is told the address once the port is ours."""
    with _listening(host, port, announce) as listener:
        uvicorn.Server(uvicorn.Config(app, **_UVICORN)).run([listener])


@contextmanager
def _listening(host: str, port: int, announce: Callable[[str], None]) -> Iterator[socket.socket]:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise AmendError(f"Cannot listen on {host}:{port} ({error.strerror}). Choose another --port.") from error
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        yield listener


def _worker_app(scratch: Path, journal: Path | None, token: bytes | None) -> FastAPI:
    live = LiveModel(Subscriber(scratch), logging.getLogger(__name__).info, Journal(journal) if journal else None)
    parent = multiprocessing.parent_process()
    assert parent

    def follow() -> None:
        with live.following(_WORKER_SECONDS):
            parent.join()
        # The main process was killed. Left alone, a worker would hold the port and serve a stale model.
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=follow, daemon=True).start()
    return create_app(live, token)

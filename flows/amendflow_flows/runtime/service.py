"""A server on loopback, under a keeper."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from amendflow.errors import AmendError
from amendflow_flows.runtime.keeper import GRACE
from amendflow_flows.runtime.leases import is_held
from amendflow_flows.workspace import Workspace

HOST = "127.0.0.1"
START_LIMIT = 180


def free_port(wanted: int = 0) -> int:
    """`wanted` if it is free, else any free port."""
    for port in (wanted, 0):
        with suppress(OSError), socket.create_server((HOST, port)) as probe:
            return int(probe.getsockname()[1])
    raise AmendError(f"Cannot listen on {HOST}.")


def reach(what: str, url: str) -> None:
    """Fail at once, and in plain words, if nothing listens at `url`."""

    parts = urlsplit(url)
    if parts.scheme in getproxies() and not proxy_bypass(parts.hostname or ""):
        return
    try:
        socket.create_connection((parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)), 5).close()
    except (OSError, ValueError) as error:
        raise AmendError(f"{what} at {parts.netloc.rpartition('@')[2]} does not answer ({error}).") from error


def public_address(url: str) -> str:
    """`url` without a user and password, fit to be stored in a link."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")


class Service:
    def __init__(self, workspace: Workspace, name: str, grace: float = GRACE) -> None:
        self.name, self._grace = name, grace
        self.folder = workspace.folder("locks")
        self.log = workspace.folder("logs") / f"{name.partition('.')[0]}.log"
        self._keeper: subprocess.Popen[bytes] | None = None

    def path(self, suffix: str) -> Path:
        return self.folder / f"{self.name}.{suffix}"

    @property
    def running(self) -> bool:
        return is_held(self.path("running"))

    def start(self, module_and_arguments: list[str], environment: Mapping[str, str], leases: str) -> None:
        """Run a Python module until no lease that matches `leases` is held. Ctrl-C does not reach it."""
        keeper = [sys.executable, "-P", "-m", "amendflow_flows.runtime.keeper", str(self.folder), leases, self.name]
        with self.log.open("w") as log:
            self._keeper = subprocess.Popen(
                [*keeper, str(self._grace), sys.executable, "-P", "-m", *module_and_arguments],
                env={**os.environ, **environment},
                cwd=self.folder.parent,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        while self._keeper.poll() is None and not self.running:
            time.sleep(0.02)

    def check(self) -> None:
        if not self.running:
            last = self.log.read_text(errors="replace").strip().splitlines()[-1:]
            raise AmendError(f"The {self.log.stem} server stopped: {''.join(last)[:300]} (more in {self.log})")

    def wait_until_healthy(self, port: int, route: str) -> None:
        deadline = time.monotonic() + START_LIMIT
        while time.monotonic() < deadline:
            self.check()
            with suppress(OSError, HTTPException):
                connection = HTTPConnection(HOST, port, timeout=5)
                try:
                    connection.request("GET", route)
                    if connection.getresponse().status == 200:
                        return
                finally:
                    connection.close()
            time.sleep(0.05)
        raise AmendError(f"The {self.log.stem} server did not start in {START_LIMIT} s. See {self.log}.")

    def wait_until_stopped(self) -> None:
        deadline = time.monotonic() + self._grace + 2
        while self.running and time.monotonic() < deadline:
            time.sleep(0.02)
        if self._keeper and not self.running:
            self._keeper.wait()

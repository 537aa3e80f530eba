"""Runs a server for as long as someone holds a lease on it, and then ends it with all its children.

Usage: `python -m amendflow_flows.runtime.keeper FOLDER PATTERN NAME COMMAND...`

The keeper holds `FOLDER/NAME.running` while it lives. It decides to stop under `FOLDER/NAME.door`, so
a command that takes a lease and then that door either finds a server that will stay, or finds none.
"""

import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
from filelock import FileLock

from amendflow_flows.runtime.leases import any_held

GRACE = 3.0
_POLL = 0.1


def keep(folder: Path, pattern: str, name: str, command: list[str]) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with FileLock(folder / f"{name}.running") as running:
        server = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        try:
            while server.poll() is None:
                time.sleep(_POLL)
                if any_held(folder, pattern):
                    continue
                with FileLock(folder / f"{name}.door"):
                    if not any_held(folder, pattern):
                        _end(server)
                        running.release()
        finally:
            _end(server)


def _end(server: "subprocess.Popen[bytes]") -> None:
    family = psutil.Process().children(recursive=True)
    server.terminate()
    with suppress(subprocess.TimeoutExpired):
        server.wait(GRACE)
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    server.wait()


if __name__ == "__main__":
    keep(Path(sys.argv[1]), sys.argv[2], sys.argv[3], sys.argv[4:])

"""Runs a server for as long as someone holds a lease on it, and then ends it with all its children.

Usage: `python -m amendflow_flows.runtime.keeper FOLDER PATTERN NAME GRACE COMMAND...`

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
"""Seconds that a server has, by default, to end by itself."""
_POLL = 0.1


def keep(folder: Path, pattern: str, name: str, grace: float, command: list[str]) -> None:
    """Run `command` while a lease that matches `pattern` is held."""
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
                        _end(server, grace)
                        running.release()
        finally:
            _end(server, grace)


def _end(server: "subprocess.Popen[bytes]", grace: float) -> None:
    family = psutil.Process().children(recursive=True)
    server.terminate()
    with suppress(subprocess.TimeoutExpired):
        server.wait(grace)
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    server.wait()


if __name__ == "__main__":
    keep(Path(sys.argv[1]), sys.argv[2], sys.argv[3], float(sys.argv[4]), sys.argv[5:])

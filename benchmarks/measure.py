"""Clocks and memory gauges that the benchmarks share."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil

AMEND = str(Path(sys.executable).with_name("amend"))
ROOT = Path(__file__).parent.parent


class Row(NamedTuple):
    what: str
    ours: str
    baseline: str = ""
    ratio: str = ""


class Usage(NamedTuple):
    seconds: float
    gigabytes: float
    """The peak resident memory of the command's own process."""
    output: str


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def use(*command: object, folder: Path = ROOT) -> Usage:
    """Run a command to its end."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, command)), cwd=folder, stdout=out, stderr=errors)
        while process.poll() is None:
            peak = max(peak, _high_water_mark(process.pid))
            time.sleep(0.01)
        elapsed = time.perf_counter() - start
        out.seek(0)
        errors.seek(0)
        if process.returncode:
            raise RuntimeError(f"{command} failed: {errors.read()}")
        return Usage(elapsed, peak / 1e9, out.read())


def _high_water_mark(pid: int) -> int:
    """Linux's own record. `getrusage` would include the memory of the process that forked this one."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(1024 * int(line.split()[1]) for line in lines if line.startswith("VmHWM"))


@contextmanager
def scratch() -> Iterator[Path]:
    """An empty working directory, and so an empty workspace."""
    os.environ.pop("AMEND_HOME", None)
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@contextmanager
def running(*command: object, folder: Path, until: str) -> Iterator[str]:
    """Keep a server running, and yield the first line of its output that holds `until`."""
    environment = os.environ | {"PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(list(map(str, command)), cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as p:
        try:
            assert p.stdout
            yield next(line for line in p.stdout if until in line)
        finally:
            p.terminate()

"""Imports the libraries once, and runs each request of `fork_client.py` in a fork: `python fork_server.py FOLDER`

A training command spends eight seconds on imports and a new MLflow database, and one on a small graph.
The server listens at `FOLDER/socket`, leaves an empty workspace in `FOLDER/mlruns`, and ends with its standard input.
"""

import atexit
import gc
import importlib
import marshal
import os
import pkgutil
import runpy
import select
import signal
import socket
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

LIBRARIES = (
    "distributed",
    "matplotlib.backends.backend_agg",
    "prefect.engine",
    "prefect.task_engine",
    "prefect_dask.task_runners",
    "scipy.optimize",
    "typer",
)
"""Those that are otherwise imported on first use."""
PROGRAMS = ("amendflow.data.example", "amendflow_flows.runtime.dask_preload", "amendflow_flows.runtime.worker")
"""Modules that are run rather than imported."""


def preload(folder):
    """All but the command line itself, whose consoles look at the terminal as they are imported."""
    os.environ["PREFECT_HOME"] = str(folder / "prefect")
    for package in ("amendflow_flows", "amendflow"):
        for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
            if module.name not in PROGRAMS:
                importlib.import_module(module.name)
    for name in LIBRARIES:
        importlib.import_module(name)

    from amendflow_flows.tracking.store import Store
    from amendflow_flows.workspace import Workspace

    Store(Workspace(folder / "mlruns").open()).experiments()
    assert threading.active_count() == 1, "a fork would lack the other threads"


def serve(folder):
    """Returns only in a fork, with the arguments that it is to run."""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder / "socket"))
        listener.listen()
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        print("ready", flush=True)
        while listener in select.select([listener, 0], [], [])[0]:
            client, _ = listener.accept()
            if not os.fork():
                break
            client.close()
        else:
            os._exit(0)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    size, streams, _, _ = socket.recv_fds(client, 4, 3)
    arguments, cwd, environment = marshal.loads(client.recv(int.from_bytes(size), socket.MSG_WAITALL))
    if child := os.fork():
        watch(child, client)
    client.close()
    os.setpgid(0, 0)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    return arguments


def watch(child, client):
    """Passes the client's signals to the fork's process group, and the fork's exit status back."""

    def pass_on():
        with suppress(OSError):
            while number := client.recv(1):
                os.killpg(child, number[0])
        with suppress(OSError):
            os.killpg(child, signal.SIGKILL)

    with suppress(OSError):
        os.setpgid(child, child)
    threading.Thread(target=pass_on, daemon=True).start()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    with suppress(OSError):
        client.send(b"%d" % status)
    os._exit(0)


def run(first, *rest):
    """As `python` would, once what the libraries read from the environment on import has been read again."""
    import prefect.context

    prefect.context.GLOBAL_SETTINGS_CONTEXT = prefect.context.root_settings_context()
    tempfile.tempdir = None
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.path[0] = str(Path.cwd() if first in ("-c", "-m") else Path(first).parent)
    sys.argv = [first, *rest[first in ("-c", "-m") :]]
    if first == "-c":
        exec(rest[0], {"__name__": "__main__"})
    elif first == "-m":
        runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(first, run_name="__main__")


def leave():
    """The last exit handler. Taking the modules apart would copy every page that the fork shares."""
    if isinstance(status, int):
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)


if __name__ == "__main__":
    status = None
    atexit.register(leave)
    gc.disable()
    preload(Path(sys.argv[1]))
    gc.freeze()
    gc.enable()
    try:
        run(*serve(Path(sys.argv[1])))
        status = 0
    except SystemExit as end:
        status = end.code or 0
        raise

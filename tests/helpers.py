"""Small graphs, and ways to drive the real `amend` command."""

import atexit
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import psutil
import scipy.sparse as sp

from amendflow import Predictor
from amendflow.data.demo import demo_graph
from amendflow.graph.graph import from_matrices

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
QUICK = ["--dataset", "demo:400"]
BRIEFLY = ["--set", "epochs=4", "--set", "teacher_epochs=4", "--set", "tree_rate=0.5"]
SABOTEUR = ROOT / "tests/saboteur.py"


def bag_graph(size=600, words=300, classes=4):
    """Sparse binary features in which each class favours its own words."""
    base, rng = demo_graph(size, classes=classes), np.random.default_rng(1)
    x = rng.random((size, words)) < np.where(np.arange(words) % classes == base.y[:, None], 0.06, 0.025)
    return from_matrices("bag", sp.csr_array(x), *base.adj.tocoo().coords, base.y)


def same_weights(one, other):
    ours, theirs = (model.predictor.bundle.network.arrays() for model in (one, other))
    return ours.keys() == theirs.keys() and all(np.array_equal(ours[name], theirs[name]) for name in ours)


def records(frame):
    """A frame's rows as dictionaries, with `None` for a missing value."""
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def add_in_steps(predictor, nodes, edges, known_edge, folder, steps=5):
    """Adds the nodes and the rows in `edges` in random steps, so that edges come before, with and after their ends.

    The steps are frames and dictionaries in turn. Each is sent twice, and the model is reloaded after some.
    """
    rng = np.random.default_rng(len(edges))
    node_steps, edge_steps = (rng.integers(steps, size=len(part)) for part in (nodes, edges))
    for step in range(steps):
        some = nodes[node_steps == step]
        rows = [known_edge, *(edge for edge, when in zip(edges, edge_steps, strict=True) if when == step)]
        listed = [{"id": row["id"], "features": row, "label": row.get("label")} for row in records(some)]
        first, second = [(some, pd.DataFrame(rows)), (listed, rows)][:: 1 if step % 2 else -1]
        predictor.add(*first)
        if step % 3 == 1:
            predictor.save(folder)
            predictor = Predictor.load(folder)
        repeat = predictor.add(*second)
        assert (repeat.nodes, repeat.edges) == (0, 0)
    return predictor


def wait_for(condition, seconds=120, every=0.1):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(every)
    return found


@cache
def forks():
    """Starts `fork_server.py`. Returns its folder, whose `bin/python` and `bin/amend` run in forks."""
    folder = Path(tempfile.mkdtemp(prefix="forks-"))
    command = [sys.executable, ROOT / "tests/fork_server.py", folder]
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
    atexit.register(shutil.rmtree, folder)
    atexit.register(server.communicate)
    client = [sys.executable, "-IS", ROOT / "tests/fork_client.py", folder / "socket"]
    (folder / "bin").mkdir()
    for name, script in {"python": [], "amend": [BIN / "amend"]}.items():
        (folder / "bin" / name).write_text(f'#!/bin/sh\nexec {shlex.join(map(str, client + script))} "$@"\n')
        (folder / "bin" / name).chmod(0o755)
    assert server.stdout.readline() == b"ready\n"
    return folder


class Shell:
    """A working directory with a workspace of its own.

    Its programs run in forks of a process that has imported the libraries. With `fresh`, here or on one command,
    they start a new interpreter: for tests of imports, of what is read at start-up, and of a process's children.
    What a command itself starts is always fresh.
    """

    def __init__(self, folder, fresh=False, **environment):
        self.folder, self.home, self.fresh = folder, folder / "mlruns", fresh
        folder.mkdir(exist_ok=True)
        self.environment = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "COLUMNS": "200", **environment}
        self.started = 0

    def with_database(self):
        """Gives the workspace an empty MLflow database, which its first command would take seconds to make."""
        self.home.mkdir()
        shutil.copy(forks() / "mlruns/mlflow.db", self.home)
        return self

    def command(self, program, arguments, fresh):
        if fresh or self.fresh:
            return [BIN / program, *map(str, arguments)]
        return [forks() / "bin/python", *[BIN / program] * (program != "python"), *map(str, arguments)]

    def env(self, **more):
        # The marker is how `processes` finds everything that this shell's commands started.
        return {**os.environ, "TEST_SHELL": str(self.folder), **self.environment, **more}

    def __call__(self, *arguments, status=0, program="amend", fresh=False, **environment):
        command = self.command(program, arguments, fresh)
        done = subprocess.run(
            command, cwd=self.folder, env=self.env(**environment), capture_output=True, text=True, timeout=600
        )
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, *arguments, **environment):
        return json.loads(self(*arguments, "--json", **environment).stdout)

    @contextmanager
    def background(self, *arguments, program="amend", fresh=False, **environment):
        """Yields the process. `process.said()` is its output so far, and `process.signal(n)` signals its group."""
        self.started += 1
        log = self.folder / f"background-{self.started}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                self.command(program, arguments, fresh),
                cwd=self.folder,
                env=self.env(**environment),
                stdout=file,
                stderr=file,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
            )
        process.said = log.read_text

        def address(after=""):
            def find():
                assert process.poll() is None, process.said()
                return re.search(after + r"\s*(http://127.0.0.1:\d+)", process.said())

            return wait_for(find, 240)[1]

        def send(number):
            forked = not (fresh or self.fresh)
            os.killpg(process.pid, signal.SIGUSR1 if forked and number == signal.SIGKILL else number)

        process.address, process.signal = address, send
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(30)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("TEST_SHELL") == str(self.folder):
                    found.append(process)
        return found

    def mlflow(self):
        from mlflow import MlflowClient

        uri = self.environment.get("MLFLOW_TRACKING_URI") or f"sqlite:///{self.home / 'mlflow.db'}"
        return MlflowClient(uri, uri)

    def runs(self, kind=None):
        client = self.mlflow()
        experiments = [experiment.experiment_id for experiment in client.search_experiments()]
        return client.search_runs(experiments, f"tags.kind = '{kind}'" if kind else "")


def answers(url):
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False).status_code == 200
    return False


def check_links(client, run_id, mlflow, prefect):
    """Follows a run's link to Prefect, and that flow run's link back. Returns the flow run."""
    run = client.get_run(run_id)
    link = re.fullmatch(r"\[.*\]\((.*)/runs/flow-run/(.*)\)", run.data.tags["mlflow.note.content"])
    assert link[1] == prefect
    as_a_browser = {"headers": {"accept": "text/html"}, "follow_redirects": True, "trust_env": False}
    httpx.get(f"{prefect}/runs/flow-run/{link[2]}", **as_a_browser).raise_for_status()
    (flow_run,) = call_prefect(prefect, "flow_runs/filter", {"flow_runs": {"id": {"any_": [link[2]]}}})
    (back,) = call_prefect(prefect, "artifacts/filter", {"artifacts": {"flow_run_id": {"any_": [link[2]]}}})
    page = f"{mlflow}/#/experiments/{run.info.experiment_id}/runs/{run_id}?workflowType=machine_learning"
    assert f"({page})" in back["data"] and answers(f"{mlflow}/api/2.0/mlflow/runs/get?run_id={run_id}")
    return flow_run


def call_prefect(server, path, body=None):
    def answered():
        reply = httpx.post(f"{server}/api/{path}", json=body or {}, trust_env=False, timeout=60)
        # Prefect answers 503 while its SQLite file is locked, and its own client then asks again too.
        return reply.status_code != 503 and reply

    return wait_for(answered, every=0.5).raise_for_status().json()

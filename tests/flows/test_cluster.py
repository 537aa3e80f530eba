import json
import signal
from contextlib import ExitStack

import pytest
from distributed import Client

import amendflow
from amendflow_flows.fanout import gpu_for
from amendflow_flows.runtime.service import free_port
from tests.helpers import BRIEFLY, QUICK, Shell, wait_for
from tests.plugin_example import COMMANDS, EXAMPLE
from tests.prefect_logs import task_logs


def check_against_a_serial_run(runs, seeds, **settings):
    assert [run["student"] for run in runs] == [
        amendflow.distill("demo:400", seed=seed, **settings).scores["student"] for seed in range(seeds)
    ]


def test_workers_without_a_shared_disk_and_one_of_them_killed(amend, tmp_path):
    port, local = free_port(), ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    address, shells = f"tcp://127.0.0.1:{port}", [Shell(tmp_path / name) for name in ("one", "two")]
    with ExitStack() as stack:
        stack.enter_context(amend.background("scheduler", *local, "--port", port, program="dask"))
        command = ["worker", address, *local, "--nthreads", 1, "--no-nanny"]
        workers = [stack.enter_context(shell.background(*command, program="dask")) for shell in shells]
        with Client(address, timeout=120) as client:
            client.wait_for_workers(2, 120)
        (plugin := amend.folder / "mine.py").write_text(EXAMPLE)
        run = stack.enter_context(
            amend.background(*COMMANDS["run"], *QUICK, "--seeds", 8, "--cluster", address, "--json")
        )
        wait_for(lambda: list(shells[0].home.glob("cache/prepared-*")) or run.poll() is not None)
        # The workers can have it only from the command.
        plugin = plugin.rename(plugin.with_name("moved.py"))
        workers[0].signal(signal.SIGKILL)
        assert run.wait(240) == 0, run.said()
    runs = json.loads(run.said().splitlines()[-1])["runs"]
    check_against_a_serial_run(runs, 8, plugin=plugin, teacher="sign", method="noisy", losses="sparse:0.1")
    assert not list(amend.home.glob("cache/*")) and list(shells[1].home.glob("cache/teacher-*"))
    assert len(amend.mlflow().search_model_versions()) == 8


def test_local_workers_run_a_study_and_leave_no_process(amend):
    (amend.folder / "mine.py").write_text(EXAMPLE)
    printed = amend.json(*COMMANDS["tune"], *QUICK, *BRIEFLY, "--workers", 2)
    trainings = task_logs(amend, amend.runs("study")[0])
    assert trainings["distil, trial 01"] and trainings["prepare, trial 01"].startswith("From the cache: ")
    wait_for(lambda: not amend.processes(), 60)
    serial = amend.json(*COMMANDS["tune"], *QUICK, *BRIEFLY, "--name", "serial")
    assert printed["best_params"] == serial["best_params"]
    assert printed["runs"][0]["student"] == serial["runs"][0]["student"]


@pytest.mark.parametrize(("visible", "expected"), [("2,5", ["2", "5", "2"]), ("", ["", "", ""])])
def test_workers_take_the_gpus_in_turn(visible, expected):
    assert [gpu_for(worker, visible) for worker in range(3)] == expected

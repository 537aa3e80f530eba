"""Nothing that has finished is lost, and no server outlives its last user."""

import json
import shutil
import signal
import sqlite3
import subprocess
from contextlib import ExitStack, closing, contextmanager

import pytest

import amendflow
from amendflow_flows.runtime.service import free_port
from amendflow_flows.tracking.store import Store
from amendflow_flows.workspace import Workspace
from tests.helpers import BRIEFLY, QUICK, ROOT, SABOTEUR, Shell, answers, wait_for

STATUS = {signal.SIGINT: 130, signal.SIGTERM: 143, signal.SIGKILL: -9}


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """A workspace that starts its own Prefect server, made by three first-ever commands at once."""
    amend = Shell(tmp_path_factory.mktemp("own"))
    with ExitStack() as stack:
        commands = [stack.enter_context(amend.background("run", *QUICK, "--seed", seed)) for seed in range(3)]
        assert [command.wait(300) for command in commands] == [0, 0, 0], [command.said() for command in commands]
    return amend


def test_three_first_commands_at_once(own):
    assert sorted(run.data.params["seed"] for run in own.runs() if run.info.status == "FINISHED") == ["0", "1", "2"]
    assert len(own.mlflow().search_model_versions()) == 3
    wait_for(lambda: not own.processes(), 60)


@contextmanager
def paused(amend, stage, call, *arguments, **options):
    """`amend run`, in the middle of that call of the stage."""
    (amend.folder / "paused").unlink(missing_ok=True)
    command = [SABOTEUR, "pause", stage, call, "run", *QUICK, *arguments]
    with amend.background(*command, program="python", **options) as process:
        wait_for(lambda: (amend.folder / "paused").exists() or process.poll() is not None)
        assert process.poll() is None, process.said()
        yield process


def stop(amend, process, number):
    process.signal(number)
    assert process.wait(60) == STATUS[number], process.said()
    assert "Traceback" not in process.said()
    wait_for(lambda: not amend.processes(), 60)


@pytest.mark.parametrize("stage", ["prepare", "teach", "distil", "evaluate"])
@pytest.mark.parametrize("number", STATUS)
def test_a_signal_in_each_stage(amend, stage, number):
    with paused(amend, stage, 2, *BRIEFLY, "--seeds", 2) as process:
        stop(amend, process, number)
    # Every command opens the store like this.
    assert [run.info.status for run in Store(Workspace(amend.home)).runs(None, 5)] == ["KILLED", "FINISHED"]


@pytest.mark.parametrize(("number", "fresh"), [(signal.SIGINT, True), (signal.SIGTERM, False)])
def test_a_signal_also_ends_the_commands_own_server(own, number, fresh):
    with paused(own, "distil", 1, fresh=fresh) as process:
        stop(own, process, number)
    assert own.runs()[0].info.status == "KILLED"


def test_the_next_command_closes_the_flow_runs_of_killed_ones(own):
    with paused(own, "distil", 1) as process:
        stop(own, process, signal.SIGKILL)
    own("schedule", "list")
    assert "RUNNING" not in {run.info.status for run in own.runs()}
    with closing(sqlite3.connect(own.home / "prefect/prefect.db")) as database:
        assert {state for (state,) in database.execute("SELECT state_type FROM flow_run")} == {"COMPLETED", "CRASHED"}


def test_a_copied_workspace_opens_without_the_original(own, tmp_path):
    original, copy = Shell(tmp_path / "original"), Shell(tmp_path / "a copy 100%")
    shutil.copytree(own.home, original.home)
    run_id = next(run["run_id"] for run in original.json("runs", "--limit", 100)["runs"] if run["model"])
    original.home.rename(copy.home)
    # MLflow itself, before any command has seen the new place.
    (version,) = own.mlflow().search_model_versions(f"run_id = '{run_id}'")
    (logged,) = own.mlflow().get_run(run_id).outputs.model_outputs
    uris = [f"models:/{version.name}/{version.version}", f"runs:/{run_id}/student", f"models:/{logged.model_id}"]
    load = "import sys, mlflow; [mlflow.pyfunc.load_model(uri) for uri in sys.argv[1:]]"
    copy("-c", load, *uris, program="python", fresh=True, MLFLOW_TRACKING_URI="sqlite:///mlruns/mlflow.db")
    copy("export", run_id, "--output", "model", MLFLOW_TRACKING_URI="sqlite:///mlruns/mlflow.db")
    assert copy.mlflow().get_run(run_id).info.artifact_uri.startswith(copy.home.as_uri())


def test_a_workspace_of_format_1_opens_whole(tmp_path):
    amend = Shell(tmp_path)
    shutil.unpack_archive(ROOT / "tests/fixtures/workspace-1.tar.xz", amend.folder, filter="data")
    (old,) = amend.json("runs")["runs"]
    assert old["champion"]
    amend("export", "models:/customers@champion", "--output", "model")
    case = json.loads((ROOT / "tests/fixtures/bundle-1.json").read_text())[0]
    found = amendflow.Predictor.load(amend.folder / "model").predict_one(case["features"], case["neighbors"])
    assert found.probabilities == pytest.approx(case["probabilities"], abs=1e-5)
    assert [item["when"] for item in amend.json("schedule", "list")["schedules"]] == [["0 3 1 1 * (UTC)"]]
    (amend.home / "format").write_text("2\n")
    assert "Upgrade amendflow" in amend("runs", status=1).stderr


def on_own_disk(amend, options, script):
    """Runs a shell script with a private file system, mounted with `options`, as the workspace."""
    amend.home.mkdir(exist_ok=True)
    mount = f"mount -t tmpfs -o {options} tmpfs mlruns"
    if not shutil.which("unshare") or subprocess.call(["unshare", "-rm", "sh", "-c", mount], cwd=amend.folder):
        pytest.skip("this user may not mount a file system")
    command = ["unshare", "-rm", "sh", "-c", f"{mount}; {script}"]
    done = subprocess.run(command, cwd=amend.folder, env=amend.env(), capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def test_a_read_only_workspace(amend):
    done = on_own_disk(amend, "ro", "amend run")
    assert done.returncode == 1 and "Cannot write to the workspace" in done.stderr


def test_a_full_disk(amend):
    run = "amend run --dataset demo:400 --json"
    script = f"""{run}; cat /dev/zero > mlruns/filler 2> /dev/null; truncate -s -60K mlruns/filler
        {run} --seed 1; echo $?; rm mlruns/filler; amend runs --json"""
    done = on_own_disk(amend, "size=8m", script)
    first, status, listed = map(json.loads, done.stdout.splitlines())
    assert status == 1 and "disk is full" in done.stderr, done.stderr
    assert [run["run_id"] for run in listed["runs"] if run["model"]] == [first["runs"][0]["run_id"]]
    assert "RUNNING" not in {run["status"] for run in listed["runs"]}


def test_a_disk_that_fills_under_the_prefect_server(tmp_path, empty_prefect):
    amend = Shell(tmp_path).with_database()
    shutil.copytree(empty_prefect, amend.home / "prefect")
    amend.home.rename(tmp_path / "start")
    (tmp_path / "fill.py").write_text(
        "import os\nfrom amendflow_flows.session import open_session\n"
        "try:\n"
        "    with open_session():\n"
        "        from prefect import get_client\n"
        "        os.system('cat /dev/zero > mlruns/filler 2> /dev/null')\n"
        "        [get_client(sync_client=True).create_flow_from_name(f'flow {n}') for n in range(1000)]\n"
        "except Exception as error: print(error, repr(error.__cause__))"
    )
    told = on_own_disk(amend, "size=64m", "cp -r start/* mlruns; python fill.py").stdout
    assert told.startswith("The disk is full") and "500" in told


@pytest.mark.parametrize("variable", ["MLFLOW_TRACKING_URI", "PREFECT_API_URL"])
def test_a_server_that_is_down_at_the_start(amend, variable):
    assert "127.0.0.1:1 does not answer" in amend("run", status=1, **{variable: "http://127.0.0.1:1"}).stderr


def test_the_model_is_kept_when_the_tracking_server_goes_away(amend):
    port = free_port()
    address = f"http://127.0.0.1:{port}"
    (amend.home / "mlflow.db").rename(amend.folder / "t.db")
    command = ["server", "--host", "127.0.0.1", "--port", port, "--workers", 1, "--backend-store-uri", "sqlite:///t.db"]
    with ExitStack() as stack:
        with amend.background(*command, program="mlflow", MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false"):
            wait_for(lambda: answers(f"{address}/health"))
            environment = {"MLFLOW_TRACKING_URI": address, "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0"}
            run = stack.enter_context(paused(amend, "distil", 1, **environment))
        (amend.folder / "resume").touch()
        assert run.wait(120) == 1
    (kept,) = (amend.home / "kept").iterdir()
    assert str(kept) in run.said()
    assert amendflow.Predictor.load(kept).bundle.card.test == amendflow.distill("demo:400").scores

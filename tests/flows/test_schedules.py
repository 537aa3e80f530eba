import shutil
import signal
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partialmethod

from amendflow.data.example import example_tables
from amendflow_flows.workspace import Workspace
from tests.helpers import BRIEFLY, Shell, answers, call_prefect, check_links, forks, wait_for
from tests.prefect_logs import task_logs


def test_a_schedule_survives_restarts_ticks_and_guards_the_champion(tmp_path, empty_prefect):
    amend = Shell(tmp_path / "project").with_database()
    shutil.copytree(empty_prefect, amend.home / "prefect")
    elsewhere = Shell(tmp_path / "elsewhere", fresh=True, AMEND_HOME=str(amend.home), PREFECT_WORKER_QUERY_SECONDS="1")
    nodes, edges = example_tables(900)
    nodes.to_csv(amend.folder / "nodes.csv", index=False)
    edges.to_csv(amend.folder / "edges.csv", index=False)
    files = ["--nodes", "nodes.csv", "--edges", "edges.csv", "--name", "churn", *BRIEFLY]
    amend("schedule", "add", *files, "--cron", "0 3 1 1 *", "--timezone", "Asia/Tokyo")

    with elsewhere.background("up", "--mlflow-port", 0, "--prefect-port", 0) as up:
        mlflow, prefect = up.address("MLflow UI:"), up.address("Prefect UI:")
        assert answers(mlflow) and answers(prefect)
        (deployment,) = call_prefect(prefect, "deployments/filter")
        path = f"deployments/{deployment['id']}"
        seen = set()

        def next_ending(deployment=deployment):
            states = {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED"]}}
            which = {"flow_runs": {"state": states, "deployment_id": {"any_": [deployment["id"]]}}}
            ended = wait_for(
                lambda: [r for r in call_prefect(prefect, "flow_runs/filter", which) if r["id"] not in seen], 240, 0.5
            )
            seen.add(ended[0]["id"])
            return ended[0]

        def run_now(deployment=deployment):
            """Only the tick and the rerun that is killed need to be children of the worker."""
            command = {"job_variables": {"command": f"{forks() / 'bin/python'} -m prefect.engine"}}
            call_prefect(prefect, f"deployments/{deployment['id']}/create_flow_run", command)
            return next_ending(deployment)

        def champion():
            return amend.mlflow().get_model_version_by_alias("churn", "champion").run_id

        # A schedule added as the UI adds it, and a tick of it.
        (added,) = call_prefect(prefect, f"{path}/schedules", [{"schedule": tick_in(15), "active": True}])
        ticked = next_ending()
        assert (ticked["state_type"], ticked["auto_scheduled"]) == ("COMPLETED", True), ticked["state"]["message"]
        (first,) = amend.runs()
        assert champion() == first.info.run_id
        trained = check_links(amend.mlflow(), first.info.run_id, mlflow, prefect)
        assert call_prefect(prefect, "artifacts/count", {"artifacts": {"flow_run_id": {"any_": [ticked["id"]]}}}) == 1

        (amend.folder / "later.csv").touch()
        amend("schedule", "evaluate", "models:/churn@champion", "--nodes", "later.csv", "--cron", "0 4 1 1 *")
        (evaluation,) = [one for one in call_prefect(prefect, "deployments/filter") if one["name"] == "churn-evaluate"]

        nodes.rename(columns={"spend": "cost"}).to_csv(amend.folder / "nodes.csv", index=False)
        assert run_now()["state_type"] == "COMPLETED"
        newest = amend.runs()[0].data.tags
        assert newest["cached"] == "nothing" and newest["promotion"].startswith("not promoted: the columns changed")
        assert newest["prefect.flow_run_id"] != trained["id"] and len({r.info.run_name for r in amend.runs()}) == 2

        (amend.folder / "nodes.csv").write_text("id,label\nu1,stays\n")
        failed = run_now()
        assert failed["state_type"] == "FAILED" and "single class" in failed["state"]["message"]
        (amend.folder / "nodes.csv").unlink()
        failed = run_now()
        assert failed["state"]["message"] == f"There is no file {amend.folder / 'nodes.csv'}."
        # Log lines reach the server in batches, after the state that they lead to.
        last = {"logs": {"flow_run_id": {"any_": [failed["id"]]}}}
        wait_for(
            lambda: any("Finished in state" in log["message"] for log in call_prefect(prefect, "logs/filter", last))
        )
        told = [log["message"] for log in call_prefect(prefect, "logs/filter", {"logs": {"level": {"ge_": 30}}})]
        assert not [message for message in told if "Traceback" in message]
        assert sum("There is no file" in message for message in told) == 1
        assert champion() == first.info.run_id
        logs = task_logs(amend, first, prefect)
        assert all(
            logs[f"{stage}, seed 0"].startswith("Done: ") for stage in ("prepare", "teacher", "distil", "evaluate")
        )

        nodes.assign(spend=nodes.spend * 2).to_csv(amend.folder / "nodes.csv", index=False)
        (run,) = amend.json("run", *files, "--promote")["runs"]
        assert not amend.processes(), "the command did not use the running server"
        metrics = amend.mlflow().get_run(run["run_id"]).data.metrics
        assert metrics["promotion/nodes"] > 30 and "drift/features" in metrics
        assert champion() == run["run_id"]

        # The alias is looked up when the schedule ticks.
        nodes[nodes.label.isna()].assign(label="stays").to_csv(amend.folder / "later.csv", index=False)
        assert run_now(evaluation)["state_type"] == "COMPLETED"
        assert [run.data.tags["model.run_id"] for run in amend.runs("evaluation")] == [champion()]

        # With the lock taken, the rerun cannot finish before `amend up` is killed.
        with Workspace(amend.home).lock("champion"):
            call_prefect(prefect, f"{path}/create_flow_run")
            wait_for(lambda: len(amend.runs()) == 5, every=0.5)
            up.signal(signal.SIGKILL)
            wait_for(lambda: not elsewhere.processes(), 60)
    with closing(sqlite3.connect(amend.home / "prefect/prefect.db")) as database:
        states = {state for (state,) in database.execute("SELECT state_type FROM flow_run")}
    assert states - {"SCHEDULED"} == {"COMPLETED", "FAILED", "CRASHED"}

    listed, evaluating = amend.json("schedule", "list")["schedules"]
    assert evaluating["command"] == ["evaluate", "models:/churn@champion", "--nodes", str(amend.folder / "later.csv")]
    assert "0 3 1 1 * (Asia/Tokyo)" in listed["when"] and len(listed["when"]) == 2 and added["active"]


def tick_in(seconds):
    return {"interval": 86400, "anchor_date": (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()}


def test_add_refuses_what_could_never_run_and_remove_removes(amend, prefect_api):
    add = ["schedule", "add", "--name", "nightly", "--trials", 5]
    assert "not a cron expression" in amend(*add, "--cron", "nightly", status=2).stderr
    assert "not a time zone" in amend(*add, "--cron", "0 3 * * *", "--timezone", "Mars", status=2).stderr
    amend(*add, "--cron", "0 3 * * *")
    assert "--replace" in amend(*add, "--cron", "0 4 * * *", status=2).stderr
    amend("schedule", "remove", "nightly")
    assert call_prefect(prefect_api.removesuffix("/api"), "deployments/filter") == []


def test_every_page_of_schedules_is_read(prefect_api, monkeypatch):
    from prefect.client.orchestration import SyncPrefectClient
    from prefect.settings import PREFECT_API_URL, temporary_settings

    from amendflow_flows import schedules
    from amendflow_flows.job import Job

    monkeypatch.setattr(
        SyncPrefectClient, "read_deployments", partialmethod(SyncPrefectClient.read_deployments, limit=2)
    )
    with temporary_settings({PREFECT_API_URL: prefect_api}):
        for name in "abc":
            job = Job(source={"dataset": "demo"}, settings={}, name=name)
            schedules.add(job, schedules.cron_schedule("0 3 1 1 *", "UTC"), promote=True, replace=False)
        assert [schedule.name for schedule in schedules.listing()] == list("abc")
        for name in "cba":
            schedules.remove(name)


def test_the_users_profile_gives_the_credentials_for_their_server(amend):
    (amend.folder / ".prefect").mkdir()
    profile = 'active = "team"\n[profiles.team]\nPREFECT_API_AUTH_STRING = "ada:made-up"\n'
    (amend.folder / ".prefect/profiles.toml").write_text(profile)
    code = (
        "from amendflow_flows.runtime.prefect_server import PrefectServer, Workspace\n"
        "PrefectServer(Workspace.current().open()); from prefect.settings import get_current_settings\n"
        "print(get_current_settings().api.auth_string.get_secret_value())"
    )
    assert amend("-c", code, program="python", fresh=True, HOME=str(amend.folder)).stdout == "ada:made-up\n"

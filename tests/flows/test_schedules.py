import os
import signal
from datetime import UTC, datetime, timedelta

from amendflow.data.example import example_tables
from tests.helpers import Shell, answers, call_prefect, wait_for


def test_a_schedule_survives_restarts_ticks_and_guards_the_champion(tmp_path):
    amend = Shell(tmp_path / "project")
    elsewhere = Shell(tmp_path / "elsewhere", AMEND_HOME=str(amend.home))
    nodes, edges = example_tables(900)
    nodes.to_csv(amend.folder / "nodes.csv", index=False)
    edges.to_csv(amend.folder / "edges.csv", index=False)
    files = ["--nodes", "nodes.csv", "--edges", "edges.csv", "--name", "churn"]
    amend("schedule", "add", *files, "--cron", "0 3 1 1 *", "--timezone", "Asia/Tokyo")

    with elsewhere.background("up", "--mlflow-port", 0, "--prefect-port", 0) as up:
        mlflow, prefect = up.address("MLflow UI:"), up.address("Prefect UI:")
        assert answers(mlflow) and answers(prefect)
        (deployment,) = call_prefect(prefect, "deployments/filter")
        path = f"deployments/{deployment['id']}"
        seen = set()

        def next_ending():
            states = {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED"]}}
            which = {"flow_runs": {"state": states, "deployment_id": {"any_": [deployment["id"]]}}}
            ended = wait_for(
                lambda: [r for r in call_prefect(prefect, "flow_runs/filter", which) if r["id"] not in seen], 240
            )
            seen.add(ended[0]["id"])
            return ended[0]

        def champion():
            return amend.mlflow().get_model_version_by_alias("churn", "champion").run_id

        # A schedule added as the UI adds it, and a tick of it.
        (added,) = call_prefect(prefect, f"{path}/schedules", [{"schedule": tick_in(15), "active": True}])
        ticked = next_ending()
        assert (ticked["state_type"], ticked["auto_scheduled"]) == ("COMPLETED", True), ticked["state"]["message"]
        (first,) = amend.runs()
        assert champion() == first.info.run_id

        nodes.rename(columns={"spend": "cost"}).to_csv(amend.folder / "nodes.csv", index=False)
        call_prefect(prefect, f"{path}/create_flow_run")
        assert next_ending()["state_type"] == "COMPLETED"
        newest = amend.runs()[0].data.tags
        assert newest["cached"] == "nothing" and newest["promotion"].startswith("not promoted: the columns changed")

        (amend.folder / "nodes.csv").write_text("id,label\nu1,stays\n")
        call_prefect(prefect, f"{path}/create_flow_run")
        failed = next_ending()
        assert failed["state_type"] == "FAILED" and "single class" in failed["state"]["message"]
        assert champion() == first.info.run_id

        nodes.assign(spend=nodes.spend * 1.001).to_csv(amend.folder / "nodes.csv", index=False)
        (run,) = amend.json("run", *files, "--promote")["runs"]
        assert not amend.processes(), "the command did not use the running server"
        metrics = amend.mlflow().get_run(run["run_id"]).data.metrics
        assert metrics["promotion/nodes"] > 30 and "drift/features" in metrics
        assert champion() == run["run_id"]

        os.killpg(up.pid, signal.SIGINT)
        assert up.wait(30) == 130
    wait_for(lambda: not elsewhere.processes(), 10)

    (listed,) = amend.json("schedule", "list")["schedules"]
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

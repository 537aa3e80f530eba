import pytest

from tests.helpers import BRIEFLY, Shell, call_prefect


@pytest.fixture
def files(tables, tmp_path):
    """Writes the training files, and labels for 100 customers who had none. Returns that number."""
    later = tables[0][tables[0].label.isna()][:100].assign(label=["stays", "leaves"] * 50)
    later.assign(age=later.age + 30).to_csv(tmp_path / "later.csv", index=False)
    tables[0].to_csv(tmp_path / "nodes.csv", index=False)
    tables[1].to_csv(tmp_path / "edges.csv", index=False)
    return len(later)


def test_a_folder_needs_no_workspace(customers, files, tmp_path):
    amend = Shell(tmp_path)
    customers.predictor.save(tmp_path / "model")
    said = amend("evaluate", "model", "--nodes", "later.csv").stdout
    assert f"model on {files} later nodes" in said and "as shipped" in said and "age has moved" in said
    assert "nothing to score" in amend("evaluate", "model", "--nodes", "nodes.csv", status=2).stderr
    assert "is an input" in amend("evaluate", "model", "--nodes", "later.csv", "--report", "later.csv", status=2).stderr
    assert not amend.home.exists()


def test_a_registered_model_gets_its_scores_in_mlflow(amend, files, prefect_api):
    options = ["--nodes", "nodes.csv", "--edges", "edges.csv", "--name", "churn", "--promote"]
    (run,) = amend.json("run", *options, *BRIEFLY)["runs"]
    found = amend.json("evaluate", "models:/churn@champion", "--nodes", "later.csv", "--report", "later.html")
    assert (found["drift"], found["shipped"], found["model"]) == (["age", "labels"], run["student"], "models:/churn/1")
    assert "age has moved" in (amend.folder / "later.html").read_text()

    client, accuracy = amend.mlflow(), found["scores"]["accuracy"]
    tags = client.get_model_version("churn", "1").tags
    assert (tags["later_accuracy"], tags["later_drift"]) == (f"{accuracy:.4f}", "age, labels")
    assert client.get_run(run["run_id"]).data.metrics["later/accuracy"] == accuracy
    own = client.get_run(tags["later_run"])
    assert (own.info.status, own.data.metrics["nodes/scored"]) == ("FINISHED", files)
    assert {one.path for one in client.list_artifacts(found["run_id"])} == {"evaluation.json", "later.html"}
    which = {"flow_runs": {"id": {"any_": [own.data.tags["prefect.flow_run_id"]]}}}
    assert call_prefect(prefect_api.removesuffix("/api"), "flow_runs/filter", which)[0]["state_type"] == "COMPLETED"

import json
import re
import subprocess

import httpx
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch

import amendflow
from amendflow_flows.runtime.service import free_port
from tests.helpers import ROOT, Shell, answers, wait_for

FILES = ["--nodes", "nodes.csv", "--edges", "edges.csv"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory, prefect_api, tables):
    amend = Shell(tmp_path_factory.mktemp("models"), PREFECT_API_URL=prefect_api)
    for name, table in zip(("nodes", "edges"), tables, strict=True):
        table.to_csv(amend.folder / f"{name}.csv", index=False)
    done = amend("run", *FILES, "--name", "churn", "--seeds", 2, "--json")
    assert re.search(r"last_ticket +text", done.stderr)
    return amend, [run["run_id"] for run in json.loads(done.stdout)["runs"]]


def test_all_five_interfaces_agree_with_the_torch_model(trained, tables, customers):
    amend, (run_id, _) = trained
    nodes = tables[0].head(12).drop(columns="label").assign(id=[f"new{i}" for i in range(12)]).iloc[:, ::-1]
    neighbors = [[f"u{7 * i + j}" for j in range(i % 4)] for i in range(12)]
    edges = pd.DataFrame({"source": nodes.id, "target": neighbors}).explode("target").dropna()
    records = json.loads(nodes.to_json(orient="records"))

    inputs, bundle = customers.predictor.encode(nodes, edges), customers.predictor.bundle
    with torch.no_grad():
        logits = customers.student(*map(torch.from_numpy, inputs.values()))
    temperatures = [(bundle.with_edges if given else bundle.without_edges).temperature for given in neighbors]
    confidence, chosen = (logits / torch.tensor(temperatures)[:, None]).softmax(dim=1).max(dim=1)

    def check(rows):
        rows = pd.DataFrame(rows)
        assert rows.prediction.tolist() == [bundle.classes[place] for place in chosen]
        assert np.allclose(rows.confidence, confidence, atol=1e-5)

    amend("export", run_id, "--output", "model")
    check(amendflow.Predictor.load(amend.folder / "model").predict(nodes, edges))

    probabilities, labels = onnxruntime.InferenceSession(amend.folder / "model/model.onnx").run(None, inputs)
    check({"prediction": np.array(bundle.classes)[labels], "confidence": probabilities.max(axis=1)})

    nodes.to_csv(amend.folder / "new.csv", index=False)
    edges.to_csv(amend.folder / "links.csv", index=False)
    unreachable = {"PREFECT_API_URL": "http://127.0.0.1:1/api"}
    amend("predict", run_id, "--nodes", "new.csv", "--edges", "links.csv", "--output", "out.csv", **unreachable)
    written = pd.read_csv(amend.folder / "out.csv")
    assert (list(written), written.id.tolist()) == (["id", "prediction", "confidence"], nodes.id.tolist())
    check(written)

    with amend.background("serve", "model", "--port", 0) as server:
        batch = [{"features": row, "neighbors": given} for row, given in zip(records, neighbors, strict=True)]
        reply = httpx.post(f"{server.address()}/predict/batch", json={"nodes": batch}, trust_env=False)
        check(reply.json()["predictions"])

    port, store = free_port(), f"sqlite:///{amend.home / 'mlflow.db'}"
    command = ["models", "serve", "-m", "models:/churn/1", "--env-manager", "local", "-h", "127.0.0.1", "-p", port]
    with amend.background(*command, program="mlflow", MLFLOW_TRACKING_URI=store):
        wait_for(lambda: answers(f"http://127.0.0.1:{port}/ping"))
        rows = [row | {"neighbors": given} for row, given in zip(records, neighbors, strict=True)]
        reply = httpx.post(f"http://127.0.0.1:{port}/invocations", json={"dataframe_records": rows}, trust_env=False)
        assert reply.status_code == 200, reply.text
        check(reply.json()["predictions"])


def test_promote_and_roll_back(trained):
    amend, run_ids = trained

    def champion():
        return amend.mlflow().get_model_version_by_alias("churn", "champion").run_id

    for run_id in run_ids:
        amend("promote", run_id)
        assert champion() == run_id
    amend("promote", "churn", "--rollback")
    assert champion() == run_ids[0]
    assert "no earlier champion" in amend("promote", "churn", "--rollback", status=2).stderr
    amend("report", "models:/churn@champion", "--output", "report.html")
    assert "plain MLP" in (amend.folder / "report.html").read_text()


def test_the_tutorial(amend):
    """Runs every `sh` block of the page, with the server on a free port."""
    port, answered = free_port(), []
    page = (ROOT / "docs/tutorial.md").read_text().replace("8000", str(port))
    blocks = iter(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))

    def run_until_serve():
        for block in blocks:
            if block.startswith("amend serve"):
                return block.split()[1:]
            done = subprocess.run(["sh", "-ec", block], cwd=amend.folder, env=amend.env(), capture_output=True)
            assert done.returncode == 0, done.stderr
            answered.append(done.stdout)
        return None

    with amend.background(*run_until_serve()) as server:
        server.address()
        run_until_serve()
    assert json.loads(answered[-1])["prediction"] in ("stays", "leaves", "upgrades")

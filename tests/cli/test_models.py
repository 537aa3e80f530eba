import json
import os
import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import onnxruntime
import pandas as pd
import psutil
import pytest

import amendflow
from amendflow_flows.runtime.service import free_port
from tests.helpers import BRIEFLY, ROOT, Shell, answers, forks, wait_for
from tests.scrape import scrape
from tests.served import assert_same, case

FILES = ["--nodes", "nodes.csv", "--edges", "edges.csv"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory, prefect_api, tables):
    amend = Shell(tmp_path_factory.mktemp("models"), PREFECT_API_URL=prefect_api).with_database()
    for name, table in zip(("nodes", "edges"), tables, strict=True):
        table.to_csv(amend.folder / f"{name}.csv", index=False)
    done = amend("run", *FILES, *BRIEFLY, "--name", "churn", "--seeds", 2, "--json")
    assert re.search(r"last_ticket +text", done.stderr)
    return amend, [run["run_id"] for run in json.loads(done.stdout)["runs"]]


def test_all_five_interfaces_agree(trained, tables):
    amend, (run_id, _) = trained
    nodes = tables[0].head(12).drop(columns="label").assign(id=[f"new{i}" for i in range(12)]).iloc[:, ::-1]
    neighbors = [[f"u{7 * i + j}" for j in range(i % 4)] for i in range(12)]
    edges = pd.DataFrame({"source": nodes.id, "target": neighbors}).explode("target").dropna()
    records = json.loads(nodes.to_json(orient="records"))

    amend("export", run_id, "--output", "model")
    predictor = amendflow.Predictor.load(amend.folder / "model")
    session = onnxruntime.InferenceSession(amend.folder / "model/model.onnx")
    probabilities, chosen = session.run(None, predictor.encode(nodes, edges))

    def check(rows):
        rows = pd.DataFrame(rows)
        assert rows.prediction.tolist() == [predictor.classes[place] for place in chosen]
        assert np.allclose(rows.confidence, probabilities[np.arange(len(chosen)), chosen], atol=1e-5)

    check(predictor.predict(nodes, edges))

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

        # Rows without neighbours, as null or left out. The last names the first, which must not notice.
        rows = [row | {"id": "u1"} if place == 0 else row for place, row in enumerate(records[:3])]
        rows = [rows[0], rows[1] | {"neighbors": None}, rows[2] | {"id": "u300", "neighbors": ["u1"]}]
        table = pd.DataFrame(rows).assign(id=["007", "7", "08"], plan="NA")
        url = f"http://127.0.0.1:{port}/invocations"
        for given, request in (
            (rows, {"json": {"dataframe_records": rows}}),
            (
                json.loads(table.to_json(orient="records")),
                {"content": table.to_csv(index=False), "headers": {"content-type": "text/csv"}},
            ),
        ):
            reply = httpx.post(url, **request, trust_env=False)
            assert reply.status_code == 200, reply.text
            for row, answer in zip(given, reply.json()["predictions"], strict=True):
                alone = predictor.predict_one(row, row.get("neighbors"), node_id=row["id"])
                assert (answer["id"], answer["confidence"]) == (row["id"], pytest.approx(alone.confidence, abs=1e-5))


def test_outputs_spare_the_users_files_and_a_pipe_gets_only_the_table(trained, customers):
    amend, _ = trained
    customers.predictor.save(amend.folder / "saved")
    before = (amend.folder / "nodes.csv").read_bytes()
    assert "is not a report" in amend("report", "saved", "--output", "nodes.csv", status=2).stderr
    assert (amend.folder / "nodes.csv").read_bytes() == before
    lines = amend("predict", "saved", "--nodes", "nodes.csv", "--output", "/dev/stdout").stdout.splitlines()
    assert len(lines) == before.count(b"\n")
    assert "\\u03b2" in amend("run", "--help", fresh=True, PYTHONIOENCODING="ascii").stdout


def test_predict_and_update_say_what_they_used(tmp_path):
    amend, (predictor, nodes, edges) = Shell(tmp_path), case("fraud")
    predictor.save(tmp_path / "model")
    edges = pd.concat([edges, edges.head(2).assign(target=["nobody", "no one"])])
    for name, table in (("nodes", nodes), ("edges", edges)):
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    printed = amend.json("predict", "model", *FILES, "--now", "--explain", 2, "--output", "out.csv")
    alone = (~nodes.id.isin([*edges.source[:-2], *edges.target])).sum()
    assert (printed["rows"], printed["edges_passed_over"], printed["nodes_without_edges"]) == (len(nodes), 2, alone)
    written = pd.read_csv(tmp_path / "out.csv")
    assert_same(written, predictor.predict(nodes, edges, now=True))
    assert list(written)[-2:] == ["reason_1", "reason_2"]
    printed = amend.json("update", "model", *FILES, "--output", "newer")
    assert [printed[key] for key in ("nodes", "labels", "edges", "waiting")] == [40, 40, len(edges) - 2, 2]


def test_workers_follow_the_champion_without_dropping_a_request(trained, tables):
    amend, _ = trained
    registry, node = amend.mlflow(), {"features": json.loads(tables[0].iloc[0].to_json()), "neighbors": ["u1", "x"]}
    registry.set_registered_model_alias("churn", "live", "1")
    (temporary := amend.folder / "temporary").mkdir()
    seen, stop = [], threading.Event()
    command = ["serve", "models:/churn@live", "--port", 0, "--workers", 2]
    with amend.background(*command, fresh=True, TMPDIR=str(temporary)) as server:
        url = server.address()

        def ask():
            # A new connection each time, so that both workers get some.
            with httpx.Client(trust_env=False, timeout=120, headers={"connection": "close"}) as client:
                while not stop.wait(0.01):
                    answer = client.post(f"{url}/predict", json=node).raise_for_status().json()
                    seen.append((answer["model"], answer["confidence"]))

        with ThreadPoolExecutor() as pool:
            clients = [pool.submit(ask) for _ in range(3)]
            try:
                wait_for(lambda: len(seen) > 100)
                registry.set_registered_model_alias("churn", "live", "2")
                wait_for(lambda: {model for model, _ in seen[-50:]} == {"models:/churn/2"})
            finally:
                stop.set()
        assert [client.result() for client in clients] and len(set(seen)) == len(dict(seen)) == 2
        assert len(set(dict(seen).values())) == 2
        found = scrape(httpx.get(f"{url}/metrics", trust_env=False).text)
        assert found["requests_total", "/predict", "200"] == len(seen)
        children = psutil.Process(server.pid).children()
    assert not psutil.wait_procs(children, 30)[1] and not list(temporary.glob("amend-serve-*"))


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
    amend("report", "models:/churn@champion")
    (page,) = amend.folder.glob(f"report-*-{run_ids[0][:8]}.html")
    assert "plain MLP" in page.read_text()


def test_the_tutorial(amend):
    """Runs every `sh` block of the page, with the server on a free port."""
    port, answered = free_port(), []
    amend.environment["PATH"] = f"{forks() / 'bin'}{os.pathsep}{amend.environment['PATH']}"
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

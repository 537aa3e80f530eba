import json
import re
import shutil
import threading
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import amendflow
from amendflow.serving import http, live
from amendflow.serving.metrics import PredictionCounts, exposition
from tests.helpers import ROOT
from tests.scrape import scrape
from tests.served import serving

ROW = {"age": 31, "spend": 12.5, "plan": "pro", "newsletter": True, "joined": "2023-03-01", "last_ticket": "slow login"}


@pytest.fixture
def client(customers, tmp_path):
    customers.predictor.save(folder := tmp_path / "model")
    with serving(folder) as client:
        yield client


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({}, "features"),
        ([], "Expected an object"),
        ({"features": [1]}, "features must map"),
        ({"features": {"age": 1}}, "lacks: joined, last_ticket, newsletter, plan, spend. Use null"),
        ({"features": ROW | {"age": "old"}}, "features.age"),
        ({"features": ROW | {"age": 10**400}}, "features.age"),
        ({"features": ROW | {"plan": ["pro"]}}, "features.plan"),
        ({"features": ROW | {"joined": "soon"}}, "features.joined"),
        ({"features": ROW, "neighbors": "u1"}, "neighbors"),
        ({"features": ROW, "neighbours": []}, "neighbours"),
        ({"features": ROW, "explain": -1}, "explain"),
        ({"features": ROW, "explain": True}, "explain"),
        ({"features": ROW, "edges": [{"source": "n1", "target": "u1"}]}, "own id"),
        ({"features": ROW, "id": "n1", "edges": [{"source": "n1"}]}, "edges.0 needs"),
    ],
)
def test_errors_name_the_field(client, body, field):
    for route, given in (("/predict", body), ("/predict/batch", {"nodes": [{"features": ROW}, body]})):
        response = client.post(route, json=given)
        assert (response.status_code, field in response.json()["detail"]) == (422, True), response.text
    assert response.json()["detail"].startswith("nodes.1")


def test_limits(client):
    assert client.post("/predict", content=b"{not json").status_code == 422
    assert client.post("/predict/batch", json={"nodes": [{"features": ROW}] * 10_001}).status_code == 422
    assert len(client.post("/predict/batch", json={"nodes": [{"features": ROW}] * 1000}).json()["predictions"]) == 1000
    for body in (b" " * (http.MAX_BODY + 1), iter([b" " * (http.MAX_BODY // 2 + 1)] * 2)):
        reply = client.post("/predict", content=body)
        assert reply.status_code == 413 and "32 MiB" in reply.json()["detail"]


@pytest.mark.parametrize(
    "node",
    [
        lambda: {"features": ROW, "neighbors": [None] * 400_000},
        lambda: dict.fromkeys(map(str, range(200_000))),
        lambda: {"features": [[]] * 1_100_000},
    ],
)
def test_a_batch_with_very_many_errors_takes_little_memory(client, node):
    body = json.dumps({"nodes": [node()]}).encode()
    tracemalloc.start()
    reply = client.post("/predict/batch", content=body)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert reply.status_code == 422 and peak < 10 * len(body)


def test_health_answers_while_a_batch_is_at_work_and_a_prediction_waits_for_it(client, monkeypatch):
    working, waiting, finish = threading.Event(), threading.Event(), threading.Event()
    predictor = client.live.current.predictor
    for name, event in (("predict_many", working), ("predict_one", waiting)):

        def held_up(*given, event=event, predict=getattr(predictor, name), **more):  # noqa: B008
            event.set()
            assert finish.wait(20)
            return predict(*given, **more)

        monkeypatch.setattr(predictor, name, held_up)
    with ThreadPoolExecutor() as pool:
        batch = pool.submit(client.post, "/predict/batch", json={"nodes": [{"features": ROW}]})
        assert working.wait(20)
        single = pool.submit(client.post, "/predict", json={"features": ROW})
        assert waiting.wait(20) and client.get("/health").json() == {"status": "ok"}
        finish.set()
    assert batch.result().status_code == single.result().status_code == 200


def test_the_docs_load_nothing_from_outside_and_their_examples_work(client):
    page = client.get("/")
    assert page.url.path == "/docs" and "//" not in page.text.replace("// `Swagger", "")
    assert '"validatorUrl": null' in page.text
    files = re.findall(r'(?:src|href)="([^"]+)"', page.text)
    assert len(files) == 3 and all(client.get(file).status_code == 200 for file in files)
    paths = client.get("/openapi.json").json()["paths"]
    for route in ("/predict", "/predict/batch"):
        operation = paths[route]["post"]
        reply = client.post(route, json=operation["requestBody"]["content"]["application/json"]["example"]).json()
        assert reply.get("predictions", [reply])[0]["known_neighbors"] == 2
        assert "Problem" in str(operation["responses"]["422"])
    assert client.get("/model").json()["features"]["plan"] == "category"


def test_metrics_count_what_was_answered(client):
    nodes = [{"features": ROW | {"age": 9 * i}, "neighbors": [f"u{i}", "stranger", "other"]} for i in range(9)]
    answers = [client.post("/predict", json=nodes[0]).json()]
    answers += client.post("/predict/batch", json={"nodes": nodes[1:]}).json()["predictions"]
    client.post("/predict/batch", json={"nodes": [*nodes, {}]})
    found, model = scrape(client.get("/metrics").text), answers[0]["model"]
    assert [found["requests_total", "/predict/batch", status] for status in ("200", "422")] == [1, 1]
    assert found["request_seconds_count", "/predict"] == 1 > found["request_seconds_sum", "/predict"] / 60 > 0
    assert (found["neighbors_total", "true", model], found["unknown_neighbor_share", model]) == (9, 2 / 3)
    for label, count in Counter(answer["prediction"] for answer in answers).items():
        assert found["predictions_total", model, label] == count
    for bound in (0.5, 0.7, 0.9, 0.99):
        assert found["confidence_bucket", str(bound), model] == sum(a["confidence"] <= bound for a in answers)


def test_predicted_numbers_have_a_histogram(tmp_path):
    for value in (-3.0, 0.0, 20.0, 21.0, 1e12):
        PredictionCounts(tmp_path, "m", ()).record({"prediction": value, "known_neighbors": 0}, (), 0)
    found = scrape(exposition(tmp_path, "m").decode())
    assert [found["predicted_value_bucket", end, "m"] for end in ("-2.0", "20.0", "50.0", "+Inf")] == [1, 3, 4, 5]


def test_a_damaged_or_missing_folder_leaves_the_old_model_serving(client, graph, monkeypatch):
    monkeypatch.setattr(live, "_RETRY_SECONDS", 0)
    node = {"features": ROW, "neighbors": ["u1"]}
    before = client.post("/predict", json=node).json()
    shutil.copy(ROOT / "tests/fixtures/bundle-2/bundle.json", client.folder)
    for name in ("weights", "nodes"):
        (client.folder / f"{name}.safetensors").write_bytes(b"")
    for harm in (lambda: None, lambda: None, lambda: shutil.rmtree(client.folder)):
        harm()
        client.live.refresh()
        assert client.post("/predict", json=node).json() == before
    assert len(client.said) == 2 == scrape(client.get("/metrics").text)["load_failures_total",]

    amendflow.distill(graph, epochs=1, teacher_epochs=1).predictor.save(client.folder)
    client.live.refresh()
    body = client.get("/openapi.json").json()["paths"]["/predict"]["post"]["requestBody"]
    after = client.post("/predict", json=body["content"]["application/json"]["example"]).json()
    assert before["model"] != after["model"] == client.get("/model").json()["model"]

"""Every way of serving gives the `Predictor`'s answers, for every task and both stores."""

import json
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import mlflow.pyfunc
import numpy as np
import onnxruntime
import pandas as pd
import pytest

from amendflow import InputError, Predictor
from amendflow.model.bundle import Bundle
from amendflow.model.folder import fingerprint
from amendflow.serving.messages import Answer
from amendflow.serving.onnx_model import to_onnx
from amendflow.serving.update import update_model
from amendflow_flows.tracking.pyfunc import save_model
from tests.helpers import ROOT
from tests.scrape import scrape
from tests.served import CASES, assert_same, case, records, serving

every_case = pytest.mark.parametrize("name", CASES)


def own_edges(edges, node_id):
    return [edge for edge in edges if node_id in (edge["source"], edge["target"])]


@every_case
def test_onnx(name):
    predictor, nodes, edges = case(name)
    edges = edges[~edges.source.isin(nodes.id[:5]) & ~edges.target.isin(nodes.id[:5])]  # Both calibrations count.
    session = onnxruntime.InferenceSession(to_onnx(predictor.bundle))
    values = session.run(None, predictor.encode(nodes, edges))
    found = {output.name: value for output, value in zip(session.get_outputs(), values, strict=True)}
    classes = np.array(json.loads(session.get_modelmeta().custom_metadata_map["classes"]))
    expected = predictor.predict(nodes, edges, probabilities=bool(len(classes)))
    if len(classes):
        np.testing.assert_allclose(found["probabilities"], expected.filter(like="probability_"), atol=1e-4)
        chosen = classes[found["label"]] if "label" in found else ["|".join(classes[row]) for row in found["labels"]]
        assert list(chosen) == expected.prediction.tolist()
    else:
        assert_same({key: value.ravel() for key, value in found.items()}, expected)
    if name == "fraud":
        assert (found["label"] != found["probabilities"].argmax(axis=1)).any(), "the threshold decides nothing"


@every_case
def test_http(name, tmp_path):
    (predictor, nodes, edges), request = case(name), case(name).request()
    predictor.save(tmp_path / "model")
    with serving(tmp_path / "model", tmp_path / "journal") as client:
        answers = client.post("/predict/batch", json=request).json()["predictions"]
        assert_same(answers, predictor.predict(nodes, edges))
        assert all(Answer(**answer).model_dump(exclude_none=True) == answer for answer in answers)

        found, model = scrape(client.get("/metrics").text), answers[0]["model"]
        assert found["neighbors_total", "true", model] == sum(answer["known_neighbors"] for answer in answers) > 0
        if predictor.classes:
            counts = Counter(label for answer in answers for label in answer["prediction"].split("|"))
            assert all(found["predictions_total", model, label] == counts[label] for label in predictor.classes)
        else:
            for bound in (1.0, 2.0, 1e3, 1e4):
                assert found["predicted_value_bucket", str(bound), model] == sum(
                    a["prediction"] <= bound for a in answers
                )

        apart = [node | {"edges": own_edges(request["edges"], node["id"])} for node in request["nodes"]]
        assert_same(client.post("/predict/batch", json={"nodes": apart}).json()["predictions"], pd.DataFrame(answers))
        alone = [
            predictor.predict_many([node], own_edges(request["edges"], node["id"]))[0] for node in request["nodes"]
        ]
        singles = [client.post("/predict", json=node).json() for node in apart]
        assert_same(singles, pd.DataFrame([one.as_dict() for one in alone]))

        explained = client.post("/predict", json=apart[0] | {"explain": 2}).json()
        assert_same([explained], pd.DataFrame(singles[:1]))
        batch = {"nodes": [apart[0], apart[1] | {"explain": 1}, apart[2] | {"explain": 0}], "explain": 3}
        *some, none = client.post("/predict/batch", json=batch).json()["predictions"]
        assert "explanation" not in none
        for answer, count in zip([explained, *some], (2, 3, 1), strict=True):
            told = answer["explanation"]
            effects = [reason["effect"] for reason in told["reasons"]]
            assert len(effects) == count
            assert told["baseline"] + sum(effects) + told["rest"] == pytest.approx(told["score"], rel=1e-4, abs=1e-4)

        paths = client.get("/openapi.json").json()["paths"]
        for route, key in (("/predict", "known_neighbors"), ("/predict/batch", "known_neighbors"), ("/nodes", "edges")):
            example = paths[route]["post"]["requestBody"]["content"]["application/json"]["example"]
            reply = client.post(route, json=example).json()
            assert reply.get("predictions", [reply])[0][key] == 2, reply


@pytest.mark.parametrize("name", ["fraud", "heavy tails", "sets", "opinions"])
def test_mlflow_answers_each_row_alone_with_its_edges(name, tmp_path):
    predictor, nodes, edges = case(name)
    save_model(predictor.bundle, tmp_path / "model")
    model, rows = mlflow.pyfunc.load_model(tmp_path / "model"), records(nodes.drop(columns="label"))
    lists = [own_edges(records(edges), row["id"]) or None for row in rows]
    alone = [predictor.predict_one(row, node_id=row["id"], edges=own) for row, own in zip(rows, lists, strict=True)]
    assert any(one.known_neighbors for one in alone)
    for cells in (lists, [json.dumps(own) if own else "" for own in lists]):
        found = model.predict(pd.DataFrame(rows).assign(edges=cells))
        assert list(found) == list(predictor.predict(nodes)) == model.metadata.get_output_schema().input_names()
        assert_same(found, pd.DataFrame([one.as_dict() for one in alone]))


def test_mlflow_loads_a_model_of_the_first_release_beside_a_new_one(tmp_path):
    shutil.unpack_archive(ROOT / "tests/fixtures/workspace-1.tar.xz", tmp_path, filter="data")
    (old,) = tmp_path.glob("mlruns/artifacts/*/artifacts/student")
    predictor, nodes, _ = case("fraud")
    save_model(predictor.bundle, tmp_path / "new")
    recorded = json.loads((ROOT / "tests/fixtures/bundle-1.json").read_text())[0]
    row = recorded["features"] | {"id": "new", "neighbors": recorded["neighbors"]}
    for _ in range(2):
        model = mlflow.pyfunc.load_model(old)
        stranger, none = (model.predict(pd.DataFrame([row | {"neighbors": given}])) for given in (["stranger"], []))
        assert_same(stranger, none)
        found = model.predict(pd.DataFrame([row]))
        assert found.confidence[0] == pytest.approx(max(recorded["probabilities"].values()), abs=1e-5)
        new = pd.DataFrame(records(nodes.head(1))).assign(edges=[[{"source": nodes.id[0], "target": "a1"}]])
        found = mlflow.pyfunc.load_model(tmp_path / "new").predict(new)
        assert_same(found, predictor.predict(nodes.head(1), pd.DataFrame(new.edges[0])))


@every_case
def test_an_update_gives_the_answers_of_one_batch(name, tmp_path):
    predictor, nodes, edges = case(name)
    predictor.save(folder := tmp_path / "model")
    nodes.drop(columns="label").to_csv(tmp_path / "nodes.csv", index=False)
    edges.to_parquet(tmp_path / "edges.parquet")
    update = partial(update_model, partial(Bundle.load, folder), tmp_path / "nodes.csv", tmp_path / "edges.parquet")
    added, again = update(folder)[0], update(folder)[0]
    assert (added.nodes, added.edges, again.nodes, again.updated, again.edges) == (40, len(edges), 0, 40, 0)
    assert_same(Predictor.load(folder).predict(nodes), predictor.predict(nodes, edges))
    assert {"model.onnx", "Dockerfile", "requirements.txt"} < {path.name for path in folder.iterdir()}


def test_updates_at_once_lose_nothing_and_a_bad_one_changes_nothing(tmp_path):
    predictor, nodes, _ = case("classes")
    predictor.save(folder := tmp_path / "model")
    update = partial(update_model, partial(Bundle.load, folder), edges=None, output=folder)
    files = [tmp_path / f"{part}.csv" for part in range(4)]
    for part, file in enumerate(files):
        nodes[part::4].to_csv(file, index=False)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(update, files))
    assert set(nodes.id) < set(Bundle.load(folder).ids.names())

    before = fingerprint(folder)
    for bad, problem in ((nodes.assign(label="moves"), "'moves' is not one"), (nodes[:0], "no rows")):
        bad.to_csv(files[0], index=False)
        with pytest.raises(InputError, match=problem):
            update(files[0])
    assert fingerprint(folder) == before


@pytest.mark.parametrize("number", [1, 2])
def test_an_update_of_an_earlier_format_asks_for_retraining(number, tmp_path):
    old = partial(Bundle.load, ROOT / f"tests/fixtures/bundle-{number}")
    with pytest.raises(InputError, match="Retrain"):
        update_model(old, tmp_path / "nodes.csv", None, tmp_path / "out")
    assert not list(tmp_path.iterdir())

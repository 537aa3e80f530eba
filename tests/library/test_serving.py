import csv
import json
import subprocess
import sys

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse as sp
import torch

import amendflow
from amendflow import InputError, Predictor
from amendflow.data.demo import demo_graph
from amendflow.model.folder import FORMAT
from amendflow.serving import files
from amendflow.serving.onnx_model import to_onnx
from tests.helpers import ROOT, bag_graph

ROW = {"age": 31, "spend": 12.5, "plan": "pro", "newsletter": True, "joined": "2023-03-01", "last_ticket": "slow login"}


@pytest.fixture
def predictor(customers):
    return customers.predictor


def shares(prediction):
    return list(prediction.probabilities.values())


@pytest.mark.parametrize(
    "settings", [{}, {"layers": 3}, {"preset": "paper"}, {"method": "nosmog"}, {"method": "glnn"}], ids=str
)
@pytest.mark.parametrize("make", [bag_graph, lambda: demo_graph(400, classes=2)], ids=["sparse", "dense"])
def test_one_row_frames_and_onnx_equal_the_torch_model(make, settings):
    graph = make()
    result = amendflow.distill(graph, **settings)
    predictor, bundle = result.predictor, result.predictor.bundle
    x = sp.csr_array(graph.features)[:30].toarray()
    near = [graph.adj[[node]].indices if node % 3 else [] for node in range(30)]
    store = bundle.store
    context = np.zeros((30, len(bundle.network.context)), np.float32)
    for node, others in enumerate(near):
        if len(others) and store.arrays["rows"].size:
            weights = store.arrays["weights"][others]
            rows = np.pad(store.arrays["rows"][others], ((0, 1), (0, 0)))
            mean = np.average(rows, axis=0, weights=[*weights, store.shrinkage])
            context[node] = [*mean, np.log1p(weights.sum() * store.count_scale)]
    encoded = torch.tensor(sp.csr_array(bundle.encoder.transform(x)).toarray())
    temperatures = np.where(context.any(1), bundle.with_edges.temperature, bundle.without_edges.temperature)
    expected = (result.student(encoded, torch.tensor(context)).detach() / torch.tensor(temperatures[:, None])).softmax(
        1
    )

    assert np.allclose(
        [shares(predictor.predict_one(*case)) for case in zip(x, near, strict=True)], expected, atol=1e-5
    )
    nodes = pd.DataFrame(x).add_prefix("f").iloc[:, ::-1].assign(id=[f"new{node}" for node in range(30)])
    edges = pd.DataFrame([(other, f"new{node}") for node in range(30) for other in near[node]])
    for table in (nodes, pd.DataFrame({"id": nodes.id, "features": list(x)})):
        assert np.allclose(predictor.predict(table, edges, probabilities=True).iloc[:, 3:], expected, atol=1e-5)
    probabilities, labels = onnxruntime.InferenceSession(to_onnx(bundle)).run(None, predictor.encode(nodes, edges))
    assert np.allclose(probabilities, expected, atol=1e-5)
    assert labels.tolist() == predictor.predict(nodes, edges).prediction.tolist()


def test_the_test_score_is_what_serving_gives(graph):
    result = amendflow.distill(graph, setting="transductive")
    served = result.predictor.predict(pd.DataFrame(graph.features).assign(id=range(graph.size))).prediction
    test = result.predictor.bundle.roles == 3
    assert (served == graph.y)[test].mean() == result.scores["student"]["accuracy"]


@pytest.mark.parametrize("options", [{}, {"time_column": "joined"}], ids=["timeless", "in time"])
def test_on_opinions_a_node_that_edges_named_first_is_like_any_newcomer(tables, options):
    (nodes, edges), short = tables, {"epochs": 1, "teacher_epochs": 1, "compare_mlp": False, "compare_trees": False}
    settings = {"neighbors": "opinions", "teacher": "gt", "add_missing_nodes": True, "refit": False} | short | options
    predictor = amendflow.distill(nodes, edges, **settings).predictor
    new, links = nodes.drop(columns="label").assign(id="new" + nodes.id), "new" + edges
    expected = predictor.predict(new, links, probabilities=True)
    for addition in ({"edges": pd.concat([edges[:1], links])}, {"nodes": new}):
        predictor.add(**addition)
        pd.testing.assert_frame_equal(predictor.predict(new, probabilities=True), expected, atol=1e-5)


def test_a_known_node_needs_no_edges(predictor, tables):
    nodes, edges = tables
    pd.testing.assert_frame_equal(predictor.predict(nodes), predictor.predict(nodes, edges), atol=1e-5)
    one = predictor.predict_one(nodes.iloc[4].to_dict(), node_id="u4")
    assert one.confidence == pytest.approx(predictor.predict(nodes).confidence[4], abs=1e-5)
    assert one.confidence != predictor.predict_one(nodes.iloc[4].to_dict()).confidence


def test_what_the_model_does_not_know_is_passed_over(predictor):
    usual = shares(predictor.predict_one(ROW, ["u1", "u2"]))
    assert shares(predictor.predict_one(ROW, ["u2", "stranger", "u1", "u1"])) == pytest.approx(usual, abs=1e-6)
    loud = {name.upper(): value for name, value in reversed(ROW.items())} | {"PLAN": "PRO", "extra": 1}
    assert shares(predictor.predict_one(loud, ("u1", "u2"))) == pytest.approx(usual)
    assert shares(predictor.predict_one(ROW, ["stranger"])) == shares(predictor.predict_one(ROW))
    assert sum(shares(predictor.predict_one(dict.fromkeys(ROW) | {"plan": "unheard of"}))) == pytest.approx(1)


def test_an_integer_id_means_the_same_as_its_text(graph):
    predictor = amendflow.distill(graph, epochs=2, teacher_epochs=2).predictor
    given = ([1, 2], ["1", "2"], np.array([1, 2]), torch.tensor([1, 2]), [1.0, 2.0], None)
    *same, alone = (shares(predictor.predict_one(graph.features[0], neighbors)) for neighbors in given)
    assert all(found == same[0] != alone for found in same)
    for bad, message in (([1, 2], "vector of 32"), ("abc", "vector of 32"), ([np.nan] * 32, r"features\[0\]")):
        with pytest.raises(InputError, match=message):
            predictor.predict_one(bad)


def test_a_missing_column_is_an_error(predictor, tables):
    with pytest.raises(InputError, match="needs: plan"):
        predictor.predict(tables[0].drop(columns="plan"))
    with pytest.raises(InputError, match="neighbors must be a list"):
        predictor.predict_one(ROW, "u1")


def test_an_empty_table_gives_an_empty_answer(predictor, tables):
    assert predictor.predict(tables[0][:0], tables[1]).columns.tolist() == ["id", "prediction", "confidence"]


def test_loading_and_predicting_import_nothing_heavy(predictor, tmp_path):
    predictor.save(tmp_path / "model")
    code = f"""import sys, amendflow, pandas
model = amendflow.Predictor.load('model')
model.predict(pandas.DataFrame([{ROW} | dict(id=1)]))
print(model.predict_one({ROW}).label, {{'torch', 'mlflow', 'prefect'}} & set(sys.modules))"""
    said = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert said.split() == [predictor.predict_one(ROW).label, "set()"]


def test_any_damaged_file_and_a_newer_format_get_a_clear_error(predictor, tmp_path):
    predictor.save(tmp_path)
    for path in tmp_path.iterdir():
        whole = path.read_bytes()
        path.write_bytes(whole[:-2])
        with pytest.raises(InputError, match="is damaged"):
            Predictor.load(tmp_path)
        path.write_bytes(whole)
    (tmp_path / "bundle.json").write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(InputError, match="Upgrade amendflow"):
        Predictor.load(tmp_path)


def test_saving_never_overwrites_other_files(predictor, tmp_path):
    (tmp_path / "model.json").write_text("mine")
    with pytest.raises(InputError, match="not a model folder"):
        predictor.save(tmp_path)
    assert (tmp_path / "model.json").read_text() == "mine"


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("version", [1, 2])
def test_a_bundle_without_edges_predicts_as_it_did(version, saved_again, tmp_path):
    stored = json.loads((ROOT / f"tests/fixtures/bundle-{version}.json").read_text())
    predictor = Predictor.load(ROOT / f"tests/fixtures/bundle-{version}")
    if saved_again:
        predictor.save(tmp_path)
        predictor = Predictor.load(tmp_path)
    for case in stored:
        node = case["id"] or "new"
        edges = pd.DataFrame({"source": node, "target": case["neighbors"] or []})
        frame = predictor.predict(pd.DataFrame([case["features"] | {"id": node}]), edges, probabilities=True)
        assert frame.iloc[0, 3:].tolist() == pytest.approx(list(case["probabilities"].values()), abs=1e-5)
        found = predictor.predict_one(case["features"], case["neighbors"], node_id=case["id"])
        assert found.probabilities == pytest.approx(case["probabilities"], abs=1e-5)
    with pytest.raises(InputError, match="Retrain it"):
        predictor.add([{"id": "new", "features": stored[0]["features"]}])


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("store", ["facts", "opinions"])
@pytest.mark.parametrize("version", range(3, FORMAT + 1))
def test_a_bundle_with_edges_predicts_as_it_did(version, store, saved_again, tmp_path):
    """On facts: numbers in time, on typed, weighted, directed edges, of which one waits. On opinions: label sets."""
    folder = ROOT / f"tests/fixtures/bundle-{version}-{store}"
    predictor = Predictor.load(folder)
    if saved_again:
        predictor.save(tmp_path)
        predictor = Predictor.load(tmp_path)
    for case in json.loads(folder.with_suffix(".json").read_text()):
        node, edges = {"id": case["id"], "features": case["features"]}, case["edges"]
        one = predictor.predict_one(case["features"], node_id=case["id"], edges=edges)
        for found in (one, *predictor.predict_many([node], edges)):
            for key, value in case["answer"].items():
                assert found.as_dict()[key] == (value if isinstance(value, str) else pytest.approx(value, rel=1e-4))


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.parquet"])
def test_files_are_predicted_in_chunks_and_in_order(predictor, tables, tmp_path, monkeypatch, name):
    monkeypatch.setattr(files, "CHUNK", 100)
    nodes, edges = (tables[0].assign(id="new" + tables[0].id), tables[1].assign(source="new" + tables[1].source))
    nodes.to_csv(tmp_path / "nodes.csv", index=False)
    edges.to_parquet(tmp_path / "edges.parquet")
    assert (
        files.predict_file(predictor.bundle, tmp_path / "nodes.csv", tmp_path / "edges.parquet", tmp_path / name)[0]
        == 600
    )
    read = pd.read_parquet if "parquet" in name else lambda path: pd.read_csv(path, sep="\t" if "tsv" in name else ",")
    pd.testing.assert_frame_equal(read(tmp_path / name), predictor.predict(nodes, edges), check_dtype=False, atol=1e-5)


def test_a_late_bad_row_leaves_the_old_output_alone(predictor, tables, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "CHUNK", 100)
    tables[0].assign(spend=[1] * 599 + ["lots"]).to_csv(nodes := tmp_path / "nodes.csv", index=False)
    (tmp_path / "out.csv").write_text(old := "id,prediction,confidence\nu1,stays,0.5\n")
    with pytest.raises(InputError, match="row 600, column 'spend'"):
        files.predict_file(predictor.bundle, nodes, None, tmp_path / "out.csv")
    with pytest.raises(InputError, match="is an input"):
        files.predict_file(predictor.bundle, nodes, None, nodes)
    assert (tmp_path / "out.csv").read_text() == old
    assert len(list(tmp_path.iterdir())) == 2


def test_csv_output_holds_no_formula(tables, tmp_path):
    nodes = tables[0].rename(columns={"id": "=id"}).assign(label="@" + tables[0].label)
    bundle = amendflow.distill(nodes, tables[1], id="=id", epochs=1, teacher_epochs=1).predictor.bundle
    nodes[:4].assign(**{"=id": ["=1+1", "-2+3", "-5", "007"]}).to_csv(tmp_path / "nodes.csv", index=False)
    files.predict_file(bundle, tmp_path / "nodes.csv", None, tmp_path / "out.csv")
    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row[0] for row in rows] == ["'=id", "'=1+1", "'-2+3", "-5", "007"]
    assert all(row[1].startswith("'@") for row in rows[1:])

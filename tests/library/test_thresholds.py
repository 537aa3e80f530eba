import re

import numpy as np
import onnxruntime
import pytest
from fastapi.testclient import TestClient
from sklearn import metrics as oracle

import amendflow
from amendflow.config import DecisionSettings
from amendflow.data.example import fraud_tables
from amendflow.errors import InputError
from amendflow.report.model_report import write_report
from amendflow.serving import http, live
from amendflow.serving.onnx_model import to_onnx
from amendflow.targets.calibration import threshold_for
from amendflow.targets.classes import Classes


@pytest.fixture(scope="module")
def fraud(tmp_path_factory):
    """A model that flags 4%, as saved; and later accounts with their links."""
    accounts, links = fraud_tables(3000)
    old, old_links = accounts.joined < "2025-11-01", links.time < "2025-11-01"
    settings = {"time_column": "joined", "score_after": "1d", "flag_share": 0.04, "refit": False, "compare_mlp": False}
    amendflow.distill(accounts[old], links[old_links], **settings).predictor.save(
        folder := tmp_path_factory.mktemp("m")
    )
    return folder, accounts[~old].drop(columns="label"), links[~old_links]


def test_the_threshold_is_stored_and_reported(fraud, tmp_path):
    bundle = amendflow.Predictor.load(fraud[0]).bundle
    card, found = bundle.card, bundle.card.flagging["validation"]
    assert (card.metric, found.positive) == ("average_precision", "fraud")
    assert found.threshold == bundle.with_edges.threshold == bundle.without_edges.threshold
    assert abs(found.share - 0.04) <= 1 / card.graph.valid
    write_report(bundle, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert f"validation</td><td>{100 * found.share:.1f}</td><td>{100 * found.precision:.1f}</td>" in page
    assert all(words in page for words in ("Precision against recall", "top 0.1%", "top 1%", "top 5%"))


def test_every_interface_flags_from_the_threshold_up(fraud, tmp_path):
    folder, accounts, links = fraud
    predictor = amendflow.Predictor.load(folder)
    threshold = predictor.bundle.with_edges.threshold
    frame = predictor.predict(accounts, links, probabilities=True)
    flagged = (frame.probability_fraud >= threshold).to_numpy()
    assert ((frame.prediction == "fraud") == flagged).all()
    _, labels = onnxruntime.InferenceSession(to_onnx(predictor.bundle)).run(None, predictor.encode(accounts, links))
    assert ((labels == predictor.classes.index("fraud")) == flagged).all()

    predictor.add(accounts, links)
    predictor.save(folder := tmp_path / "model")
    nearest = np.argsort(frame.probability_fraud.to_numpy())[-flagged.sum() - 5 :][:10]
    with TestClient(http.create_app(live.LiveModel(live.Publisher(live.FolderSource(folder), tmp_path), print))) as web:
        rows, said = accounts.astype({"joined": str}).iloc[nearest].set_index("id").to_dict("index"), set()
        for node, row in rows.items():
            one = predictor.predict_one(row, node_id=node)
            assert one.label == web.post("/predict", json={"id": node, "features": row}).json()["prediction"]
            assert (one.label == "fraud") == (one.probabilities["fraud"] >= threshold)
            said.add(one.label)
    assert said == {"fraud", "honest"}


def test_nodes_without_neighbours_are_not_taken_for_nodes_with_edges_withheld(fraud):
    card = amendflow.Predictor.load(fraud[0]).bundle.card
    assert card.validation["student"]["calibration_error"] < 0.015


def test_a_precision_is_reached_at_the_best_recall_or_the_error_gives_the_best():
    rng = np.random.default_rng(0)
    probability = 0.8 * rng.random(2000)
    positive = rng.random(2000) < probability
    precision, recall, _ = oracle.precision_recall_curve(positive, probability)
    flagged = probability >= threshold_for(positive, probability, DecisionSettings(min_precision=0.6))
    assert positive[flagged].mean() >= 0.6
    assert oracle.recall_score(positive, flagged) == recall[precision >= 0.6].max()
    with pytest.raises(InputError, match="min_precision") as refusal:
        threshold_for(positive, probability, DecisionSettings(min_precision=0.999))
    best = float(re.search(r"best is (0\.\d+)", str(refusal.value))[1])
    threshold_for(positive, probability, DecisionSettings(min_precision=best))
    with pytest.raises(InputError):
        threshold_for(positive, probability, DecisionSettings(min_precision=best + 0.001))


@pytest.mark.parametrize(
    ("positives", "chosen", "metric"),
    [(9, None, "average_precision"), (11, None, "roc_auc"), (45, None, "accuracy"), (9, 0, "roc_auc")],
)
def test_the_default_metric_follows_the_share_of_positives(positives, chosen, metric):
    y = (np.arange(100) < positives).astype(int)
    assert Classes(classes=("ok", "bad"), positive=chosen).fitted(y, y).metric("auto", y) == metric


def test_the_threshold_is_of_the_class_that_the_user_names(tables):
    nodes = tables[0].replace({"label": {"upgrades": "stays"}})
    quick = {"refit": False, "compare_mlp": False, "epochs": 3, "teacher_epochs": 3}
    predictor = amendflow.distill(nodes, tables[1], positive="stays", flag_share=0.2, **quick).predictor
    frame = predictor.predict(nodes.drop(columns="label"), probabilities=True)
    assert ((frame.prediction == "stays") == (frame.probability_stays >= predictor.bundle.with_edges.threshold)).all()
    assert 0.05 < (frame.prediction == "stays").mean() < 0.5

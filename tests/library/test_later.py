"""Scores on later nodes, held to scikit-learn's on what `predict` answers."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as oracle

import amendflow
from amendflow.data.example import example_tables, fraud_tables
from amendflow.errors import InputError
from amendflow.evaluation.later import Counts, LaterOptions, evaluate_later
from tests.helpers import ROOT

NODES, ALL_EDGES = example_tables(1100)
NODES = NODES.sample(frac=1, random_state=0, ignore_index=True)
LATER = NODES[800:]
# With these alone, a later node has as many edges as one in training.
EDGES = ALL_EDGES[~(ALL_EDGES.source.isin(LATER.id) & ALL_EDGES.target.isin(LATER.id))]
ACCOUNTS, LINKS = fraud_tables(2000)


def trained(nodes, edges=EDGES, **options):
    edges = edges[edges.source.isin(nodes.id) & edges.target.isin(nodes.id)]
    return amendflow.distill(nodes, edges, teacher="trees", compare_mlp=False, epochs=5, **options).predictor


@pytest.fixture(scope="module")
def model():
    return trained(NODES[:800])


def test_the_scores_are_those_of_predict_on_the_nodes_that_are_new_and_labelled(model):
    nodes = NODES.assign(label=NODES.label.mask(NODES.index >= 1090, "sleeps"))
    found = evaluate_later(model.bundle, nodes, EDGES)
    scored = nodes.label.notna() & (nodes.index >= 800) & (nodes.index < 1090)
    predicted = model.predict(nodes.drop(columns="label"), EDGES).prediction
    assert found.scores["accuracy"] == pytest.approx(oracle.accuracy_score(nodes.label[scored], predicted[scored]))
    assert found.counts == Counts(1100, nodes.label[:800].count(), nodes.label.isna().sum(), 10, scored.sum())
    assert found.shipped == model.bundle.card.test["student"]
    assert found.drift.names == ["labels"] and "such as 'sleeps'" in " ".join(found.notes())
    told = evaluate_later(model.bundle, nodes, EDGES, LaterOptions(unlabelled="sleeps"))
    assert (told.scores, told.drift.names, told.counts.unknown_label) == (found.scores, [], 0)


def test_the_given_labels_reach_no_prediction_and_the_model_stays_as_it_was(model):
    before, nodes = model.bundle.files(), LATER.dropna(subset="label")
    first, second = (evaluate_later(model.bundle, one, ALL_EDGES) for one in (nodes, nodes.assign(label="STAYS")))
    assert np.array_equal(first.answers.evidence, second.answers.evidence) and model.bundle.files() == before


@pytest.mark.parametrize(
    ("nodes", "edges", "names"),
    [
        (LATER, EDGES, []),
        (LATER[:40], EDGES, []),
        (LATER.assign(joined="2031-01-01"), EDGES, []),
        (LATER.assign(age=LATER.age + 15), EDGES, ["age"]),
        (LATER.assign(spend=None, joined=None), EDGES, ["joined", "spend"]),
        (LATER, EDGES[::3], ["edges"]),
        (LATER, None, ["edges"]),
    ],
    ids=["none", "few", "a later day", "moved", "blank", "cut", "no edges"],
)
def test_drift_names_what_moved(model, nodes, edges, names):
    assert evaluate_later(model.bundle, nodes, edges).as_dict()["drift"] == names


@pytest.mark.parametrize(
    ("nodes", "options", "message"),
    [
        (NODES[:800], {}, r"nothing to score: of its 800 nodes, the model trained on \d+, and \d+ have no label"),
        (LATER.assign(label="x"), {}, "300 have a label that the model does not know, such as 'x'"),
        (LATER.drop(columns="label"), {}, "no column 'label'"),
        (LATER[:0], {}, "is empty"),
        (LATER, {"now": True}, "has no effect"),
        (LATER, {"unlabelled": "NA"}, "matches no label"),
    ],
)
def test_what_cannot_be_scored_is_refused(model, nodes, options, message):
    with pytest.raises(InputError, match=message):
        evaluate_later(model.bundle, nodes, EDGES, LaterOptions(**options))


def test_numbers():
    nodes = NODES.assign(label=NODES.label.map({"upgrades": 10, "stays": 20, "leaves": 30}) + np.sin(NODES.index))
    model, later = trained(nodes[:800], refit=False), nodes[800:].dropna(subset="label")
    found, predicted = evaluate_later(model.bundle, later, EDGES), model.predict(later, EDGES).prediction
    assert found.scores["r2"] == pytest.approx(oracle.r2_score(later.label, predicted)) and not found.drift.changes
    words = later.assign(label=(later.label + 8).astype(str).mask(later.index == later.index[5], "many"))
    found = evaluate_later(model.bundle, words, EDGES)
    assert found.unknown_labels == ("many",) and "their median is 2" in found.drift.sentences()[0]
    # Without a refit, its test nodes are still unseen.
    assert evaluate_later(model.bundle, nodes[:800]).scores == pytest.approx(found.shipped)


def test_label_sets():
    nodes = NODES.assign(label=NODES.label.map({"upgrades": "a|b", "stays": "b|c", "leaves": "d"}))
    model, later = trained(nodes[:800], task="multilabel", refit=False), nodes[800:].dropna(subset="label")
    predicted = model.predict(later, EDGES, probabilities=True).filter(like="probability_")
    expected = oracle.average_precision_score(later.label.str.get_dummies(), predicted)
    assert evaluate_later(model.bundle, later, EDGES).scores["average_precision"] == pytest.approx(expected)


def test_in_time_each_node_sees_its_own_moment_unless_told_otherwise():
    model, later = trained(ACCOUNTS[:1500], LINKS, time_column="joined", refit=False), ACCOUNTS[1500:]
    scores = []
    for now in (False, True):
        found = evaluate_later(model.bundle, later, LINKS, LaterOptions(now=now))
        chances = model.predict(later, LINKS, probabilities=True, now=now).probability_fraud
        scores.append(found.scores["roc_auc"])
        assert scores[-1] == pytest.approx(oracle.roc_auc_score(later.label == "fraud", chances))
        assert found.drift.names == ["edges"] * now
    assert scores[0] != scores[1]


def test_other_kinds_of_nodes_are_no_drift():
    shops = pd.DataFrame({"id": [f"s{n}" for n in range(400)], "size": np.arange(400.0)})
    visits = pd.DataFrame({"source": NODES.id, "target": shops.id[NODES.index % 400].to_numpy()})
    options = {"teacher": "trees", "compare_mlp": False, "refit": False, "epochs": 1}
    model = amendflow.distill([NODES[:800], shops], visits[:800], **options).predictor
    assert evaluate_later(model.bundle, LATER, visits[800:]).drift.names == []


@pytest.mark.parametrize("version", [1, 2])
def test_bundles_of_earlier_formats(version):
    model = amendflow.Predictor.load(ROOT / f"tests/fixtures/bundle-{version}")
    nodes = NODES[~NODES.id.isin(model.bundle.ids.names())].dropna(subset="label")
    found = evaluate_later(model.bundle, nodes, EDGES)
    assert found.scores["accuracy"] == pytest.approx((model.predict(nodes, EDGES).prediction == nodes.label).mean())
    assert "edges" in evaluate_later(model.bundle, nodes).drift.names
    known = NODES[NODES.id.isin(model.bundle.ids.names())]
    assert "edges" not in evaluate_later(model.bundle, known).drift.names

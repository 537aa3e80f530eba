"""The promotion gate and its drift, on models that are really trained."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from amendflow.config import resolve
from amendflow.data.demo import demo_graph
from amendflow.data.example import example_tables, fraud_tables
from amendflow.data.source import TableOptions
from amendflow.data.tables import from_tables
from amendflow.evaluation.challenge import challenge
from amendflow.evaluation.change import Severity
from amendflow.evaluation.drift import column_drift, sample_of
from amendflow.evaluation.edge_drift import graph_drift
from amendflow.evaluation.restock import Restocked
from amendflow.graph.graph import Role
from amendflow.model.bundle import Bundle
from amendflow.pipeline import Pipeline
from tests.helpers import ROOT

NODES, EDGES = example_tables(1500)
# The first customers have the most friends, and later ones should be like the rest.
NODES = NODES.sample(frac=1, random_state=0, ignore_index=True)
ACCOUNTS, LINKS = fraud_tables(3000)
IN_TIME = {"time_column": "joined", "score_after": "1d"}


def read(nodes, edges, **options):
    edges = edges[edges.source.isin(nodes.id) & edges.target.isin(nodes.id)]
    return from_tables("test", nodes, edges, TableOptions(**options))[0]


def trained(graph, **settings):
    settings = {"split": "time" if graph.clock else "random", "compare_mlp": False, "compare_trees": False} | settings
    settings = settings if graph.name == "demo" else {"teacher": "trees", "epochs": 6} | settings
    return Pipeline(graph, resolve(settings)).scored, graph


def shuffled(values):
    return np.random.default_rng(0).permutation(values)


def drift_of(model, graph):
    """Without training on `graph`, which has the model's nodes in their order, and maybe more after them."""
    today, rows, nodes = Restocked(model, graph, model), np.arange(graph.size), sample_of(graph)
    links, rows = today.data.views[0].links, np.where(rows < model.store.size, rows, -1)
    return column_drift(model, today.data.x[nodes], graph.features, nodes) + graph_drift(model, links, rows)


@pytest.fixture(scope="module")
def champion():
    return trained(read(NODES[:1350], EDGES))[0]


@pytest.fixture(scope="module")
def grown():
    return trained(read(NODES, EDGES))


@pytest.fixture(scope="module")
def timed():
    return trained(read(ACCOUNTS[:2400], LINKS, **IN_TIME))[0]


def test_a_model_ties_with_itself_at_the_score_that_it_recorded(grown):
    assert challenge(None, *grown).promote
    verdict = challenge(grown[0], *grown)
    recorded = grown[0].card.test["student"]["accuracy"]
    assert verdict.promote and verdict.drift.names == []
    assert verdict.figures["champion"] == verdict.figures["challenger"] == pytest.approx(recorded)


def test_growth_is_no_drift(champion, grown):
    verdict = challenge(champion, *grown)
    assert verdict.drift.names == [] and "against the champion's" in verdict.reason
    assert verdict.figures["nodes"] == grown[0].card.graph.test


def test_a_task_that_got_a_little_harder_does_not_count_against_the_challenger(champion):
    label, some = NODES.label.copy(), NODES.label.notna() & (NODES.index % 8 == 0)
    label[some] = shuffled(label[some])
    verdict = challenge(champion, *trained(read(NODES.assign(label=label), EDGES)))
    assert verdict.figures["test"] < verdict.figures["record"]
    assert "against the champion's" in verdict.reason


def test_a_worse_model_is_refused(grown):
    weak, graph = trained(grown[1], method="mlp", teacher="auto")
    assert "the champion's was" in challenge(grown[0], weak, graph).reason
    # Even where its card says that it is as good.
    verdict = challenge(grown[0], replace(weak, card=grown[0].card), graph)
    assert not verdict.promote and verdict.figures["challenger"] < verdict.figures["champion"] - 0.1


def test_a_model_of_shuffled_labels_is_not_even_the_first():
    verdict = challenge(None, *trained(read(NODES[:600].assign(label=shuffled(NODES.label[:600])), EDGES)))
    assert not verdict.promote and "no better than a constant answer" in verdict.reason


@pytest.mark.parametrize(
    ("nodes", "edges", "reason"),
    [
        (NODES, EDGES[:500], "collapsed: a node has 0.66"),
        (NODES, EDGES.assign(target=shuffled(EDGES.target)), "of the edges among the known nodes are gone"),
        (NODES.assign(spend=NODES.spend.where(NODES.index % 10 == 0)), EDGES, "collapsed: spend is missing for"),
    ],
    ids=["cut", "scrambled", "blank"],
)
def test_damaged_input_keeps_the_champion(champion, nodes, edges, reason):
    verdict = challenge(champion, *trained(read(nodes, edges)))
    assert not verdict.promote and reason in verdict.reason


def test_scrambled_edges_are_refused_even_within_the_margin_of_the_record(champion, grown):
    model, graph = grown
    same = model.card.test | {"student_no_edges": model.card.test["student"]}
    model = replace(model, card=model.card.model_copy(update={"test": same}))
    scrambled = read(NODES, EDGES.assign(target=shuffled(EDGES.target)))
    assert "edges add 0.0000" in challenge(champion, model, scrambled).reason
    assert "edges add" not in challenge(champion, model, graph).reason


def test_only_nodes_that_neither_learnt_from_are_judged(grown):
    model, graph = grown
    other = trained(graph, seed=1, epochs=2)[0]
    held_out = graph.labelled & (model.roles >= Role.VALID) & (other.roles >= Role.VALID)
    assert challenge(other, model, graph).figures["nodes"] == held_out.sum()
    other.store.arrays["roles"][:] = Role.TRAIN
    verdict = challenge(other, model, graph)
    assert not verdict.promote and verdict.figures["nodes"] == 0


def test_having_seen_the_judged_nodes_is_no_advantage():
    """Two models learn from the same labels, and one's rows were computed with the other's test nodes present."""
    gaps = []
    for seed in range(3):
        graph = demo_graph(1200, degree=4, seed=seed)
        seen = trained(graph, seed=seed)[0]
        kept = np.flatnonzero(seen.roles != Role.TEST)
        roles = np.where(np.arange(len(kept)) < 10, Role.TEST, seen.roles[kept]).astype(np.uint8)
        parts = {"features": graph.features[kept], "adj": graph.adj[kept][:, kept], "y": graph.y[kept]}
        earlier = replace(graph, ids=list(map(str, kept)), roles=roles, **parts)
        figures = challenge(trained(earlier, split="public", seed=seed + 10)[0], seen, graph).figures
        gaps.append(figures["challenger"] - figures["champion"])
    assert abs(np.mean(gaps)) < 0.01, gaps
    seen.store.arrays["rows"] = np.full_like(seen.store.arrays["rows"], 1000)
    assert challenge(seen, seen, graph).figures["challenger"] == figures["challenger"]


def test_the_judged_labels_reach_no_answer(grown):
    model, graph = grown
    nodes, shown = np.flatnonzero(model.roles == Role.TEST), graph.labelled & (model.roles != Role.TEST)
    wrong = replace(graph, y=np.where(model.roles == Role.TEST, 0, graph.y))
    first, second = (Restocked(model, one, model).answers(nodes, shown).evidence for one in (graph, wrong))
    assert np.array_equal(first, second)


def test_in_time_the_cut_moves_and_later_dates_are_no_drift(timed):
    model, graph = trained(read(ACCOUNTS, LINKS, **IN_TIME))
    verdict = challenge(timed, model, graph)
    assert verdict.figures["nodes"] == model.card.graph.test == 600
    assert verdict.drift.sentences(Severity.THINNED) == [] and "joined" not in verdict.drift.names
    assert "against the champion's" in verdict.reason


@pytest.mark.parametrize(
    ("links", "sentence", "severity"),
    [
        (LINKS[LINKS.type != "device"], "0% of edges have the type 'device'", Severity.COLLAPSED),
        (LINKS.assign(amount=LINKS.amount.where(LINKS.index % 9 == 0)), "amount is missing", Severity.COLLAPSED),
        (LINKS.assign(amount=LINKS.amount * 3), "amount on edges has moved", Severity.MOVED),
        (LINKS[LINKS.time < ACCOUNTS.joined[2400]], "100% of the new nodes have no edges", Severity.THINNED),
    ],
    ids=["type", "blank", "weight", "stale"],
)
def test_drift_in_edges(timed, links, sentence, severity):
    found = [
        change for change in drift_of(timed, read(ACCOUNTS, links, **IN_TIME)).changes if sentence in change.sentence
    ]
    assert [(change.name, change.severity) for change in found] == [("edges", severity)]


def test_drift_in_columns(champion):
    drift = drift_of(champion, read(NODES.assign(age=NODES.age + 15, plan="new " + NODES.plan), EDGES))
    assert {change.name: change.severity for change in drift.changes} == {
        "age": Severity.MOVED,
        "plan": Severity.COLLAPSED,
    }
    later = (pd.to_datetime(NODES.joined) + pd.Timedelta(days=900)).astype(str)
    assert drift_of(champion, read(NODES.assign(joined=later), EDGES)).names == []


def test_new_nodes_without_edges_dilute_a_graph_but_do_not_collapse_it(champion):
    more = pd.concat([NODES, NODES.assign(id="new" + NODES.id)], ignore_index=True)
    drift = drift_of(champion, read(more, EDGES))
    assert drift.figures["edges"] < 0.6 and drift.names == ["edges"] and not drift.sentences(Severity.COLLAPSED)


@pytest.mark.parametrize(
    "label",
    [
        NODES.label.map({"upgrades": 10, "stays": 20, "leaves": 30}) + np.sin(NODES.index),
        NODES.label.map({"upgrades": "a|b", "stays": "b|c", "leaves": "d"}),
    ],
    ids=["numbers", "sets"],
)
def test_other_tasks(champion, label):
    task = "regression" if label.dtype == float else "multilabel"
    model, graph = trained(read(NODES.assign(label=label), EDGES, task=task))
    verdict = challenge(model, model, graph)
    assert verdict.promote and verdict.drift.names == []
    assert verdict.figures["champion"] == pytest.approx(model.card.test["student"][model.card.metric])
    assert "the labels changed from 3 classes" in challenge(champion, model, graph).reason
    rarer = replace(graph, y=graph.target.only(graph.y, (NODES.label != "leaves").to_numpy() | (NODES.index % 4 == 0)))
    assert challenge(model, model, rarer).drift.names == ["labels"]


def test_changed_classes_or_columns_are_refused(champion, timed):
    for old, graph, reason in (
        (champion, read(NODES[:300].replace({"stays": "remains"}), EDGES), "classes changed ('remains', 'stays')"),
        (champion, read(NODES[:300].drop(columns="plan"), EDGES), "columns changed (plan: category)"),
        (timed, read(ACCOUNTS[:900], LINKS.drop(columns="amount"), **IN_TIME), "columns changed (amount: edge weight)"),
    ):
        verdict = challenge(old, *trained(graph, epochs=1))
        assert not verdict.promote and reason in verdict.reason


@pytest.mark.parametrize("version", [1, 2])
def test_champions_of_earlier_formats(version, grown):
    old, (model, graph) = Bundle.load(ROOT / f"tests/fixtures/bundle-{version}"), grown
    verdict = challenge(old, model, graph)
    assert verdict.promote and verdict.figures["champion"] > 0.5
    assert "collapsed: a node has" in challenge(old, model, read(NODES, EDGES[::2])).reason

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch_geometric.data import Data

import amendflow
from amendflow import InputError
from amendflow.config import PRESETS, Config, resolve
from amendflow.data.demo import demo_graph
from amendflow.defaults import settle
from amendflow.errors import DivergedError
from amendflow.graph.graph import Role, adjacency, from_matrices
from amendflow.graph.splits import assign_roles
from amendflow.nn.fit import Schedule, fit
from amendflow.nn.layers import AxisLinear
from amendflow.observer import SILENT
from amendflow.preparation.prepared import prepare
from amendflow.students import method_class
from amendflow.students.on_opinions import OnOpinions
from amendflow.teachers.train import train_teacher
from tests.helpers import bag_graph, same_weights

SHORT = {"epochs": 3, "teacher_epochs": 3}
VARIANTS = [{}, {"teacher": "gcn", "beta": 1}, {"preset": "paper"}, {"preset": "best"}]
"""On matrices; `test_conformance.py` has every teacher and method, on tables."""


def accuracy(result, model="student"):
    return result.scores[model]["accuracy"]


def test_edges_help_on_the_demo_graph_and_the_student_keeps_up():
    result = amendflow.distill("demo", compare_mlp=True)
    assert accuracy(result) > accuracy(result, "teacher") - 0.02 > accuracy(result, "mlp") + 0.2
    assert accuracy(result, "student_no_edges") > accuracy(result, "mlp") - 0.03


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_test_labels_change_no_weight_and_no_table_row(variant):
    graph = bag_graph()
    test = assign_roles(graph, Config()) == Role.TEST
    settings = variant | SHORT | {"setting": "transductive"}
    one, other = (amendflow.distill(g, **settings) for g in (graph, replace(graph, y=np.where(test, 0, graph.y))))
    assert same_weights(one, other)
    assert np.array_equal(one.predictor.bundle.store.arrays["rows"], other.predictor.bundle.store.arrays["rows"])
    assert one.predictor.bundle.with_edges == other.predictor.bundle.with_edges
    assert one.scores != other.scores


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
@pytest.mark.parametrize("make", [bag_graph, lambda: demo_graph(600)], ids=["sparse", "dense"])
def test_new_nodes_features_and_edges_change_no_weight(variant, make):
    graph, rng = make(), np.random.default_rng(0)
    test = assign_roles(graph, Config()) == Role.TEST
    x = graph.features.toarray() if sp.issparse(graph.features) else graph.features.copy()
    x[test] = 50 * rng.random(x[test].shape)
    source, target = graph.adj.tocoo().coords
    kept = ~test[source] & ~test[target]
    fresh = rng.choice(np.flatnonzero(test), 3000), rng.integers(graph.size, size=3000)
    adj = adjacency(np.append(source[kept], fresh[0]), np.append(target[kept], fresh[1]), graph.size)
    changed = replace(graph, features=sp.csr_array(x) if sp.issparse(graph.features) else x, adj=adj)
    config = settle(resolve(variant, SHORT, {"setting": "inductive"}), graph)
    one, other = (amendflow.distill(g, config=config) for g in (graph, changed))
    assert same_weights(one, other)
    assert one.scores != other.scores
    teachers = [train_teacher(prepare(g, config), config).weights for g in (graph, changed)]
    assert all(np.array_equal(teachers[0][name], teachers[1][name]) for name in teachers[0])


def test_no_node_sees_its_own_label(graph):
    config = Config(teacher="gt", **SHORT)
    data = prepare(graph, config)
    teacher_outputs, node = train_teacher(data, config), data.train[np.diff(graph.adj.indptr)[data.train].argmax()]

    def contexts(y):
        changed = replace(data, graph=replace(graph, y=y))
        return OnOpinions(
            method_class("amend")(config, changed, teacher_outputs, None, torch.device("cpu"))
        ).context.numpy()

    moved = (contexts(graph.y) != contexts((graph.y + (np.arange(graph.size) == node)) % 5)).any(axis=1)
    assert np.array_equal(np.flatnonzero(moved), data.views[0].adj[[node]].indices)


def test_hubs_weigh_less_as_neighbours_and_nodes_not_yet_known_nothing(graph):
    config = Config(teacher="gt", **SHORT)
    data = prepare(graph, config)
    table = method_class("amend")(config, data, train_teacher(data, config), None, torch.device("cpu")).table(0)
    known, degrees = data.views[0].known, data.views[0].adj.sum(axis=1)
    assert not table.weights[~known].any()
    assert np.allclose(table.weights[known] ** 2 * (degrees[known] + 1), degrees[known].mean() + 1)


def test_the_plain_mlp_knows_no_edges():
    graph = bag_graph()
    rewired = replace(graph, adj=demo_graph(graph.size, degree=3).adj)
    assert same_weights(*(amendflow.distill(g, method="mlp") for g in (graph, rewired)))


def test_only_many_features_of_one_sort_are_pooled_along_axes(graph, tables):
    nodes, edges = tables
    words = [" ".join(f"w{(node * step) % 211}" for step in range(1, 9)) for node in range(len(nodes))]
    texts, mixed = nodes[["id", "label"]].assign(notes=words), nodes.assign(notes=words)
    cases = [(bag_graph(),), (texts, edges), (mixed, edges), (graph,)]
    pooled = [
        isinstance(
            amendflow.distill(*case, neighbors="opinions", refit=False, compare_trees=False, **SHORT).student.features,
            AxisLinear,
        )
        for case in cases
    ]
    assert pooled == [True, True, False, False]


@pytest.mark.parametrize(("scores", "kept"), [([1, 5, 3], 2), ([1, 3.5, 3], 3), ([1, 2, 3], 3)])
def test_an_earlier_epoch_is_kept_only_if_it_is_clearly_better(scores, kept):
    model, weights = torch.nn.Linear(1, 1), []

    def validate():
        weights.append(model.weight.item())
        return {"score": scores[len(weights) - 1]}

    _, epoch = fit(
        model,
        stage="student",
        schedule=Schedule(3, 0.1, 0),
        batches=lambda: [np.arange(1)],
        losses=lambda _: {"total": model.weight.sum()},
        validate=validate,
        objective=lambda found: found["score"],
        observer=SILENT,
        margin=1,
    )
    assert (epoch, model.weight.item(), len(set(weights))) == (kept, weights[kept - 1], 3)


def test_the_seed_alone_decides_the_result_and_the_callers_state_is_kept(graph):
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    first = amendflow.distill(graph, seed=3, beta=1)
    assert torch.equal(state, torch.get_rng_state())
    assert threads == torch.get_num_threads()
    torch.rand(5)
    assert same_weights(first, amendflow.distill(graph, seed=3, beta=1))
    assert not same_weights(first, amendflow.distill(graph, seed=4, beta=1))


@pytest.mark.parametrize("preset", PRESETS)
def test_with_two_classes_the_student_learns_from_the_teacher(preset):
    graph = demo_graph(800, classes=2)
    result = amendflow.distill(graph, preset=preset, beta=0, gamma=1, teacher_effort=0.5)
    curve = result.predictor.bundle.card.curves["student"]
    assert curve[-1]["loss/pred"] < 0.8 * curve[0]["loss/pred"]
    assert not same_weights(result, amendflow.distill(graph, preset=preset, beta=0, gamma=0, teacher_effort=0.5))
    assert result.scores["student"]["roc_auc"] > 0.75


def test_calibration_restores_the_confidence_that_standardising_discards():
    result = amendflow.distill(demo_graph(5000), preset="paper", gamma=30)
    assert abs(np.log(result.predictor.bundle.with_edges.temperature)) > 0.2
    assert result.scores["student"]["calibration_error"] < 0.05


def test_a_rare_class_is_still_predicted():
    base = demo_graph(6000, classes=25, degree=3)
    graph = from_matrices("rare", base.features[:, :12], *base.adj.tocoo().coords, (base.y == 0).astype(int))
    card = amendflow.distill(graph).predictor.bundle.card
    assert card.metric == "average_precision"
    assert card.per_class["recall"][1] > 0.3


@pytest.mark.parametrize("layout", ["dense", "sparse", "none"])
def test_pyg_data(graph, layout):
    x = torch.from_numpy(graph.features)
    data = Data(
        x={"dense": x, "sparse": x.to_sparse(), "none": None}[layout],
        edge_index=torch.tensor(np.array(sp.triu(graph.adj).coords)).long(),
        y=torch.from_numpy(10 * graph.y)[:, None],
        num_nodes=graph.size,
    )
    result = amendflow.distill(data)
    assert result.predictor.classes == (0, 10, 20, 30, 40)
    assert accuracy(result) > 0.7


def test_refit_trains_on_every_label_and_keeps_the_scores(graph):
    plain, refitted = amendflow.distill(graph), amendflow.distill(graph, refit=True)
    assert refitted.scores == plain.scores
    assert (refitted.predictor.bundle.roles == Role.TRAIN).all()
    assert not same_weights(plain, refitted)


def test_a_graph_without_edges_trains(graph):
    alone = replace(graph, adj=adjacency(np.zeros(0, int), np.zeros(0, int), graph.size))
    floor = accuracy(amendflow.distill(alone, method="mlp"))
    assert floor > 2 / len(graph.classes)
    for variant in (
        {"beta": 1},
        {"method": "nosmog"},
        {"teacher": "nagphormer"},
        {"teacher": "gcn", "method": "vqgraph"},
    ):
        assert accuracy(amendflow.distill(alone, **variant)) > floor - 0.08


def test_a_node_with_a_million_neighbours():
    size, rng = 1_000_001, np.random.default_rng(0)
    y = rng.integers(2, size=size)
    x = (y[:, None] + 0.3 * rng.standard_normal((size, 2))).astype(np.float32)
    graph = from_matrices("star", x, np.zeros(size, int), np.arange(size), np.where(np.arange(size) < 20_000, y, -1))
    small = {"hidden": 8, "teacher_hidden": 8, "hops": 1, "epochs": 1, "teacher_epochs": 5, "batch_size": 2048}
    result = amendflow.distill(graph, beta=0.1, **small)
    assert accuracy(result) > 0.9
    assert 0.5 <= result.predictor.predict_one(x[0], range(1, size)).confidence <= 1


def test_a_loss_that_turns_nan_is_an_error(graph):
    with pytest.raises(DivergedError, match="student's loss"):
        amendflow.distill(graph, lr=1e30)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"betta": 1}, "Did you mean 'beta'"),
        ({"beta": -1}, "beta=-1"),
        ({"gamma": float("nan")}, "finite"),
        ({"teacher": "gnc"}, "Did you mean 'gcn'"),
        ({"split": "public"}, "no split of its own"),
        ({"label_rate": 0.1, "labels_per_class": 3}, "not both"),
    ],
)
def test_bad_settings_are_named(graph, settings, message):
    with pytest.raises(InputError, match=message):
        amendflow.distill(graph, **settings)


def test_a_job_that_cannot_fit_says_so_first(graph, monkeypatch):
    monkeypatch.setattr("amendflow.nn.machine.memory_limit", lambda: 1000)
    with pytest.raises(amendflow.AmendError, match=r"needs about .* GB"):
        amendflow.distill(graph)


def test_distill_needs_no_orchestration_and_writes_no_file(tmp_path):
    code = "import sys, amendflow; amendflow.distill('demo:300')\n"
    code += "print({'mlflow', 'prefect', 'optuna'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).strip() == "set()"
    assert not list(tmp_path.iterdir())


def test_a_student_on_facts_does_about_as_well_as_a_plain_mlp_without_edges(customers):
    card = customers.predictor.bundle.card
    alone, plain = (
        (card.test[model]["accuracy"] + card.validation[model]["accuracy"]) / 2 for model in ("student_no_edges", "mlp")
    )
    assert customers.config.neighbors == "facts" and alone > plain - 0.06

"""Graphs given from Python: PyG, networkx and frames."""

from datetime import timedelta

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import ToUndirected

from amendflow import Config
from amendflow.data.example import fraud_tables, main
from amendflow.data.inputs import read_input
from amendflow.errors import InputError
from amendflow.graph.graph import Role
from amendflow.graph.splits import assign_roles

ROWS = torch.arange(20)
MASKS = {"train_mask": ROWS < 12, "val_mask": (ROWS >= 12) & (ROWS < 16), "test_mask": ROWS >= 16}
NODES = pd.DataFrame({"id": [1, 2, 3], "part": ["train", "valid", "test"], "label": ["x", "y", "x"]})
EDGES = pd.DataFrame({"source": [1], "target": [2]})


def data(**changes):
    return Data(**{"x": ROWS[:, None] / 2, "edge_index": torch.tensor([[0, 1, 2], [1, 2, 5]]), "y": ROWS % 2} | changes)


def read(given, edges=None, config=None, **keywords):
    graph, reading, _, config = read_input(given, edges, config, keywords)
    return graph, reading, config


def roles(given, **keywords):
    graph, _, config = read(given, **keywords)
    return assign_roles(graph, config).tolist()


@pytest.mark.parametrize(
    "form",
    [
        lambda mask: mask,
        lambda mask: mask.byte(),
        lambda mask: mask.long(),
        lambda mask: mask.float(),
        lambda mask: mask.numpy(),
        lambda mask: mask.nonzero()[:, 0],
        lambda mask: torch.stack([mask, ~mask], dim=1),
    ],
)
def test_masks_of_any_form_are_the_split(form):
    assert roles(data(**{name: form(mask) for name, mask in MASKS.items()})) == [1] * 12 + [2] * 4 + [3] * 4


def test_the_users_split_wins_over_masks():
    assert read(data(**MASKS), split="random")[2].split == "random"
    assert read(data(**MASKS), config=Config(split="random"))[2].split == "random"
    assert read(data(**MASKS), config=Config(seed=1))[2].split == "public"
    assert read(data())[2].split == "random"


@pytest.mark.parametrize("given", [("train_mask", "test_mask"), ("test_mask",), ("train_mask", "val_mask")])
def test_missing_masks_never_put_a_held_out_node_in_training(given):
    found = np.array(roles(data(**{name: MASKS[name] for name in given})))
    assert np.flatnonzero(found == Role.TEST).tolist() == [16, 17, 18, 19]
    assert (found == Role.VALID).any()


@pytest.mark.parametrize(
    ("labels", "classes", "y"),
    [
        (torch.tensor([1, -1]), (-1, 1), [1, 0]),
        (torch.tensor([1.0, -1.0, np.nan, 1.0]), (-1, 1), [1, 0, -1, 1]),
        (torch.tensor([1, -1, 0, 0]), (0, 1), [1, -1, 0, 0]),
        (np.array([7, 3]), (3, 7), [1, 0]),
        (np.array(["b", "a", "", "a"]), ("a", "b"), [1, 0, -1, 0]),
        (torch.tensor([True, False]), (0, 1), [1, 0]),
    ],
)
def test_labels(labels, classes, y):
    graph = read(data(y=labels[np.arange(20) % len(y)]))[0]
    assert (graph.classes, graph.y[: len(y)].tolist()) == (classes, y)


def test_a_datas_edge_attributes():
    graph, reading, config = read(
        data(
            edge_weight=torch.tensor([0.5, -1, 2]),
            edge_attr=torch.tensor([[1.0, 4], [2, 6], [3, 5]]),
            edge_type=torch.tensor([4, 0, 4]),
            time=torch.tensor([7, 8, 9]),
            pos=ROWS,
        ),
        directed=True,
    )
    assert [weight.name for weight in graph.edge_layout.weights] == ["edge_attr_0", "edge_attr_1", "edge_weight"]
    assert graph.edges.weights.tolist() == [[1, 4, 0.5], [2, 6, -1], [3, 5, 2]]
    assert (graph.edge_layout.types, graph.edges.type.tolist()) == (("0", "4"), [1, 0, 1])
    assert (graph.edges.time.tolist(), graph.clock, config.split) == ([7, 8, 9], None, "random")
    assert graph.edge_layout.directed
    assert reading["pos"].startswith("dropped")


def test_a_datas_node_time_splits_it():
    given = data(time=100 - ROWS, edge_time=torch.tensor([97, 98, 99]))
    graph, _, config = read(given, score_after=2, label_delay=0.5)
    assert (graph.clock.score_after, graph.clock.label_delay, graph.edges.time.tolist()) == (2, 0.5, [97, 98, 99])
    assert assign_roles(graph, config).tolist() == [3] * 4 + [2] * 4 + [1] * 12


def test_a_mirrored_edge_index_counts_once():
    graph, reading, _ = read(ToUndirected()(data(edge_weight=torch.tensor([1.0, 2, 3]))))
    assert graph.adj.nnz == 6
    assert reading["(edges)"].startswith("3 undirected; passed over 3 repeats")


def hetero():
    given = HeteroData()
    given["device"].x, given["shop"].num_nodes = torch.tensor([[5.0], [6.0]]), 1
    given["user"].update({"x": ROWS[:, None] / 2, "y": ROWS % 2, "time": ROWS})
    given["user", "uses", "device"].edge_index = torch.tensor([[0, 3], [1, 1]])
    given["user", "pays", "shop"].update({"edge_index": torch.tensor([[4], [0]]), "edge_weight": torch.tensor([2.5])})
    return given


def test_hetero_data():
    graph, _, config = read(ToUndirected()(hetero()))
    edges, layout = graph.edges, graph.edge_layout
    found = zip(edges.source, edges.target, edges.type, np.nan_to_num(edges.weights[:, 0]), strict=True)
    assert {(graph.ids[s], graph.ids[t], layout.types[k], w) for s, t, k, w in found} == {
        ("user:0", "device:1", "uses", 0),
        ("user:3", "device:1", "uses", 0),
        ("user:4", "shop:0", "pays", 2.5),
    }
    assert [(c.name, c.required) for c in graph.features.columns] == [
        ("device_x0", False),
        ("node_kind", False),
        ("x0", True),
    ]
    np.testing.assert_equal(graph.features.values[0][19:], [np.nan, 5, 6, np.nan])
    assert graph.features.values[1][19:].tolist() == ["", "device", "device", "shop"]
    assert assign_roles(graph, config)[19:].tolist() == [Role.TEST, *[Role.UNLABELLED] * 3]


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiDiGraph])
def test_networkx(kind):
    given = kind()
    given.add_nodes_from([("a", {"age": 3, "club": "x"}), (7, {"club": "y"}), ("c", {"age": 5})])
    given.add_edges_from([("a", 7, {"weight": 0.5, "kind": "knows"}), (7, "c", {"weight": -2, "kind": "owes"})])
    graph = read(given, label="club")[0]
    assert (graph.ids, graph.classes, graph.y.tolist()) == (["a", "7", "c"], ("x", "y"), [0, 1, -1])
    np.testing.assert_equal(graph.features.values[0], [3, np.nan, 5])
    assert (graph.edges.source.tolist(), graph.edges.target.tolist()) == ([0, 1], [1, 2])
    assert (graph.edges.weights.tolist(), graph.edge_layout.types) == ([[0.5], [-2]], ("knows", "owes"))
    assert graph.edge_layout.directed == given.is_directed()
    assert not read(given, label="club", directed=False)[0].edge_layout.directed


@pytest.mark.parametrize(
    "edges", [[(1, 2), (2, 3), (2, 1)], torch.tensor([[1, 2, 2], [2, 3, 1]]), np.array([[1, 2], [2, 3], [2, 1]])]
)
def test_edges_as_pairs_or_an_edge_index(edges):
    assert read(NODES, edges)[0].adj.toarray().tolist() == [[0, 1, 0], [1, 0, 1], [0, 1, 0]]


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ([data()], {"label": "outcome"}, "label=: an option for tables"),
        ([hetero()], {"edge_type": "kind"}, "edge_type=: an option for tables"),
        (["demo"], {"directed": True}, "directed=: .*built-in"),
        ([nx.path_graph(3)], {"id": "name"}, "id=: .*networkx"),
        ([nx.path_graph(3)], {"directed": True}, "needs a DiGraph"),
        ([data()], {"score_after": 1}, "score_after=: no effect without"),
        ([NODES, EDGES], {"label_delay": timedelta(days=1)}, "label_delay=: no effect without.*time_column="),
        ([NODES, EDGES], {"separator": ";"}, "separator=: only for text files"),
        ([NODES, EDGES], {"columns": {"label": "drop"}}, "has no effect"),
        ([NODES, EDGES], {"split": "random", "split_column": "part"}, "not both"),
        ([data(**MASKS)], {"val_share": 0.1}, "val_share= has no effect"),
        ([data(), EDGES], {}, "has its own edges"),
        ([NODES], {}, "needs an edge table"),
        ([3.5], {}, "not float"),
        ([data(edge_index=torch.zeros(2, 0).long())], {}, "no edges"),
        ([data(edge_index=torch.tensor([[0], [20]]))], {}, "outside 0 to 19"),
        ([data(edge_weight=torch.ones(2))], {}, "edge_weight must have one entry for each of 3 edges"),
        ([data(edge_index=torch.stack([ROWS, ROWS // 2]), time=ROWS)], {}, "whose time"),
    ],
)
def test_what_would_have_no_effect_or_is_unclear_is_refused(arguments, keywords, message):
    with pytest.raises(InputError, match=message):
        read(*arguments, **keywords)


def test_task_and_positive_go_with_any_graph():
    options = read_input(data(), None, None, {"positive": 1, "task": "classification"})[2]
    assert (options.positive, options.task) == ("1", "classification")


def test_frauds_of_the_example_link_mostly_to_each_other():
    graph = read(*fraud_tables(2_000, seed=1), time_column="joined")[0]
    fraud, edges = graph.y == graph.classes.index("fraud"), graph.edges
    assert fraud.sum() == 100
    assert fraud[edges.target[fraud[edges.source]]].mean() > 0.6
    assert (edges.time >= np.maximum(graph.times[edges.source], graph.times[edges.target])).all()


def test_the_fraud_example_writes_two_periods(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    main(["fraud"])
    graph = read("accounts.csv", "links.csv", time_column="joined")[0]
    new = pd.read_csv("new_accounts.csv")
    assert graph.edge_layout.columns == ["type", "amount", "time"]
    assert set(new.id).isdisjoint(graph.ids)
    assert set(new.label) == {"fraud", "honest"}
    with pytest.raises(SystemExit, match="exists already"):
        main(["fraud"])

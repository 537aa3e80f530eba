"""Labels of every task, and how the tasks are told apart."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data, HeteroData

from amendflow.data.inputs import read_input
from amendflow.data.source import Source
from amendflow.errors import InputError

SIZE = 1000
RNG = np.random.default_rng(0)
AMOUNTS = RNG.normal(1000, 900, SIZE).round(2)
TAGS = np.array(["art", "bio tech", "code", "data"])
MARKS = RNG.random((SIZE, 4)) < 0.4
MARKS[~MARKS.any(axis=1), 0] = True
SETS = [TAGS[row].tolist() for row in MARKS]
EDGES = pd.DataFrame({"source": [0], "target": [1]})
ENDS = torch.tensor([[0], [1]])


def table(labels, **columns):
    return pd.DataFrame({"id": range(len(labels)), "label": labels} | columns)


def read(labels, columns=None, **keywords):
    return read_input(table(labels, **columns or {}), EDGES, None, keywords)[:2]


def from_data(y, **keywords):
    return read_input(Data(edge_index=ENDS, y=torch.tensor(y)), None, None, keywords)[0]


def some(*values):
    return RNG.choice(values, SIZE)


CLASSES = {
    "ratings": RNG.integers(1, 11, SIZE),
    "half stars": RNG.integers(1, 11, SIZE) / 2,
    "half stars with commas": some("1", "1,5", "2", "2,5", "3", "3,5", "4", "4,5", "5"),
    "40 codes": RNG.integers(40, size=SIZE),
    "172 codes": RNG.integers(172, size=SIZE),
    "172 codes, most of them rare": np.r_[np.arange(172), RNG.zipf(2, SIZE) % 172],
    "scattered codes": some(*RNG.integers(1000, 9999, 60)),
    "postcodes": [f"{code:05}" for code in RNG.integers(300, size=SIZE) * 7],
    "price plans": some("$9.99", "$19.99", "$49"),
    "places": some("Washington, DC", "Washington", "Portland, OR", "Portland, ME", "Salem, OR", "Salem, MA"),
    "posts": some(*(f"{rank}, {unit}" for rank in ("Head", "Deputy", "Clerk") for unit in ("IT", "HR", "Sales"))),
    "slashes": some("a", "b", "a/b"),
    "one bar": some("news", "sport", "q|a"),
    "ranges": some("[10, 20]", "[20, 30]", "[30, 40]"),
    "brackets": some("[spam]", "[ham]"),
}
NUMBERS = {
    "amounts": AMOUNTS,
    "few amounts": AMOUNTS[:20],
    "whole amounts": (AMOUNTS * 10).round(),
    "counts": RNG.lognormal(2, 1.3, SIZE).astype(int),
    "thinning counts": RNG.geometric(0.05, SIZE) - 1,
    "ages": RNG.integers(18, 90, SIZE),
    "shares": RNG.random(SIZE).round(2),
}


@pytest.mark.parametrize("name", CLASSES)
def test_labels_that_may_be_classes_stay_classes(name):
    graph, _ = read(CLASSES[name])
    assert [graph.classes[place] for place in graph.y] == list(CLASSES[name])


@pytest.mark.parametrize("name", NUMBERS)
def test_amounts_are_numbers(name):
    graph, reading = read(NUMBERS[name])
    assert (graph.target.task, graph.y.tolist()) == ("regression", NUMBERS[name].tolist())
    assert "(regression" in reading["label"]
    assert ("task='classification'" in reading["label"]) == ("amounts" not in name)


@pytest.mark.parametrize(
    ("write", "later", "meant"),
    [
        (lambda v: f"${v:,.2f}", "$1,234", 1234),
        (lambda v: f"{v:.2f}".replace(".", ","), "1,234", 1.234),
        (lambda v: f"{100 * v:.0f}%", "26%", 0.26),
    ],
)
def test_numbers_remember_how_they_were_written(write, later, meant):
    graph, _ = read(list(map(write, AMOUNTS)))
    assert graph.y == pytest.approx(AMOUNTS)
    assert graph.target.parse([later]) == pytest.approx([meant])


@pytest.mark.parametrize(
    "write", [list, np.array, str, json.dumps, lambda s: str(np.array(s)), "|".join, " | ".join, ";".join, ", ".join]
)
def test_sets_in_any_spelling(write):
    graph, _ = read([None, *map(write, SETS[1:])])
    assert (graph.target.task, graph.classes) == ("multilabel", tuple(TAGS))
    assert np.array_equal(graph.y[1:], MARKS[1:])
    assert np.isnan(graph.y[0]).all()
    assert np.array_equal(graph.target.parse([write(labels) for labels in SETS]), MARKS)


@pytest.mark.parametrize("write", [lambda row: row.astype(int).tolist(), lambda row: str(np.flatnonzero(row).tolist())])
def test_sets_of_numbers(write):
    assert np.array_equal(read(list(map(write, MARKS)))[0].y, MARKS)


def test_an_empty_list_is_a_label():
    assert read([[], ["a"], ["b"]])[0].y.tolist() == [[0, 0], [1, 0], [0, 1]]


def test_the_users_task_wins():
    assert read(CLASSES["ratings"], task="regression")[0].y.tolist() == CLASSES["ratings"].tolist()
    assert len(read(NUMBERS["ages"], task="classification")[0].classes) == 72
    assert read(["a|b", "a", "b"], task="classification")[0].classes == ("a", "a|b", "b")
    assert read(["a,b", "c"], task="multilabel")[0].y.tolist() == [[1, 1, 0], [0, 0, 1]]


def test_no_label_in_every_task():
    assert read([*AMOUNTS, "unknown"], unlabelled="unknown")[0].labelled.tolist() == [True] * SIZE + [False]
    assert read([*AMOUNTS, -999], unlabelled=-999)[0].labelled.sum() == SIZE
    assert "unlabelled='-999'" in read([*abs(AMOUNTS), -999, -999])[1]["label"]
    graph, _ = read([*map("|".join, SETS), "todo"], unlabelled="todo")
    assert (graph.classes, graph.labelled.sum()) == (tuple(TAGS), SIZE)


@pytest.mark.parametrize(
    ("labels", "keywords", "message"),
    [
        ([*AMOUNTS, "pending"], {}, "row 1001.*'pending' is not a finite number.*unlabelled='pending'"),
        ([*(f"{v:.1f}".replace(".", ",") for v in AMOUNTS), "tbd"], {}, "row 1001.*'tbd'"),
        ([*AMOUNTS, np.inf], {}, "row 1001.*'inf' is not a finite number"),
        (["a", "b"], {"task": "regression"}, "row 1.*'a'"),
        ([3, 3], {"task": "regression"}, "a single value"),
        (RNG.integers(10**11, 10**12, SIZE), {}, "different for every node"),
        ([f"{age} years" for age in NUMBERS["ages"]], {}, "remove 'years'"),
        (range(SIZE), {}, "different for every node"),
        ([f"auth|{row}x" for row in range(SIZE)], {}, "different for"),
        ([f"Name{row}, Given{row % 9}" for row in range(SIZE)], {}, "different for"),
        (["a|b", "A", "b"], {}, "row 2.*letter case"),
        (SETS, {"task": "classification"}, "row 1.*is a list"),
        (["a", "b"], {"positive": "c"}, "positive='c' is not a class.*'a', 'b'"),
        (["a", "b", "c"], {"positive": "c"}, "needs two classes"),
        (AMOUNTS, {"positive": 1}, "needs two classes.*numbers"),
    ],
)
def test_labels_that_cannot_be_meant(labels, keywords, message):
    with pytest.raises(InputError, match=message):
        read(labels, **keywords)


def test_a_total_of_the_labels_is_not_a_node():
    with pytest.raises(InputError, match="row of totals"):
        read_input(table([*AMOUNTS, AMOUNTS.sum()], id=[*range(SIZE), "Total"]), EDGES, None, {})


@pytest.mark.parametrize(("labels", "positive"), [(["a", "Fraud"], "fraud"), ([0, 1], "1.0"), ([False, True], 1)])
def test_the_positive_class_in_any_spelling(labels, positive):
    assert read(labels, positive=positive)[0].target.positive == 1


def test_a_built_in_graph_keeps_its_task():
    with pytest.raises(InputError, match="task='regression' does not fit demo"):
        Source(dataset="demo:100", task="regression").load()
    with pytest.raises(InputError, match="needs two classes"):
        read_input("demo:100", None, None, {"positive": 1})


def test_a_datas_y():
    assert from_data(AMOUNTS[:, None]).y.tolist() == AMOUNTS.tolist()
    assert from_data(CLASSES["half stars"]).target.task == "regression"
    assert from_data(CLASSES["172 codes"].astype(float)).target.task == "classification"
    assert from_data([-1, 0, 2], task="regression").y.tolist() == [-1, 0, 2]
    assert from_data([0, 1, 255], unlabelled=255, positive=0).target.positive == 0
    assert np.array_equal(from_data(marks := np.r_[MARKS, [[np.nan] * 4]]).y, marks, equal_nan=True)
    assert from_data([[0, 1], [1, 0], [0, 0]]).y.tolist() == [1, 0, -1]
    assert from_data([[0, 1], [1, 0], [0, 0]], task="multilabel").labelled.all()
    with pytest.raises(InputError, match="row 0 is"):
        from_data(np.c_[AMOUNTS, AMOUNTS])
    with pytest.raises(InputError, match=r"row 1.*infinite"):
        from_data([0.5, np.inf])


@pytest.mark.parametrize(("cells", "y"), [(AMOUNTS, AMOUNTS), (SETS, MARKS)])
@pytest.mark.filterwarnings("ignore:Unable to accurately infer 'num_nodes'")
def test_every_form_of_graph_and_nodes_of_other_kinds(cells, y):
    frame = table(cells).rename(columns={"label": "Goal"})
    devices, edges = pd.DataFrame({"id": ["d"], "size": [1]}), [(0, "d"), (1, "bare")]
    joined = read_input([devices, frame], edges, None, {"label": "goal", "add_missing_nodes": True})[0]
    assert (joined.label_column, joined.labelled.tolist()) == ("Goal", [True] * SIZE + [False] * 2)
    hetero = HeteroData(user={"y": torch.tensor(y)}, device={"num_nodes": 1})
    hetero["user", "has", "device"].edge_index = ENDS * 0
    network = nx.path_graph(SIZE)
    nx.set_node_attributes(network, dict(enumerate(cells)), "label")
    for graph in (joined, *(read_input(given, None, None, {})[0] for given in (hetero, network))):
        assert np.array_equal(graph.y[graph.labelled], y)


def dropped(labels, **columns):
    return [name for name, use in read(labels, columns)[1].items() if use.startswith("dropped")]


def test_a_function_of_a_numeric_label_is_left_out_and_a_strong_predictor_is_kept():
    leaks = {"cents": AMOUNTS * 100, "curve": -np.arcsinh(AMOUNTS), "rounded": AMOUNTS.round(-2)}
    leaks["gaps"] = np.where(MARKS[:, 1], AMOUNTS, np.nan)
    honest = {"estimate": AMOUNTS + RNG.normal(0, 9, SIZE), "large": AMOUNTS > 1000, "same": np.ones(SIZE)}
    assert dropped(AMOUNTS, **leaks, **honest) == list(leaks)


def test_an_indicator_of_a_sets_label_is_left_out_and_a_strong_predictor_is_kept():
    leaks = {"has": MARKS[:, 1], "lacks": np.where(MARKS[:, 2], "no", "yes"), "since": np.where(MARKS[:, 3], 3.5, None)}
    honest = {"hint": MARKS[:, 1] ^ (RNG.random(SIZE) < 0.05), "score": MARKS[:, 1] + RNG.normal(0, 0.1, SIZE)}
    assert dropped(SETS, **leaks, **honest) == list(leaks)

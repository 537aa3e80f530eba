"""The fact store against the oracle, through a `Predictor` whose model reads every fact there is."""

from dataclasses import replace
from functools import cache
from itertools import product
from typing import get_args

import numpy as np
import pandas as pd
import pytest

from amendflow import Predictor
from amendflow.data.inputs import read_graph
from amendflow.data.source import TableOptions
from amendflow.graph.graph import Role
from amendflow.model.bundle import Bundle
from amendflow.model.card import Card, Sizes
from amendflow.model.fact_store import FactStore
from amendflow.model.facts import Fact, Group, Ramps, Recipe, Signal
from amendflow.model.ids import IdIndex
from amendflow.model.network import Network
from amendflow.model.store import Batch, Withheld
from amendflow.preparation.examples import fact_store
from amendflow.preparation.prepared import encode
from amendflow.targets.decision import Decision
from tests.helpers import add_in_steps, records
from tests.oracle import Node, Oracle, random_tables

COLUMNS = {"edge_type": "type", "edge_weight": ("amount", "trust"), "edge_time": "time", "directed": True}
CLOCK = {"time_column": "joined"}
LAYOUTS = {
    "plain": {},
    "typed": {"edge_type": "type"},
    "directed": {"directed": True},
    "weighted": {"edge_weight": ("amount",)},
    "timed edges": {"edge_time": "time"},
    "devices": {"add_missing_nodes": True},
    "all columns": COLUMNS | {"add_missing_nodes": True},
    "clock": CLOCK,
    "clock, devices": CLOCK | {"add_missing_nodes": True, "label_delay": 1},
    "clock, timed edges": CLOCK | {"edge_time": "time", "score_after": 1},
    "clock, all columns": CLOCK | COLUMNS | {"score_after": 2, "label_delay": 3},
    "clock in tenths": CLOCK | COLUMNS | {"score_after": 0.2, "label_delay": 0.1, "directed": False},
}
KNOWN = 22
SPAN = 512
"""The one ramp of each fact is this long, and so holds every value that occurs."""


def every_fact(graph, width):
    layout = graph.edge_layout
    relations = range((len(layout.types) + 1) << layout.directed) if layout.type_column or layout.directed else ()
    groups = [Group(), *map(Group, relations), *(Group(band=band) for band in (0, 1) if layout.weights)]
    counts = {"column": 2, "far_column": 2, "label": 2, "far_label": 2, "weight": len(layout.weights)}
    counts |= {"own": 0, "age": bool(graph.clock), "wait": bool(graph.clock or layout.time)}
    signals = [(signal, which) for signal in get_args(Signal) for which in range(counts.get(signal, 1))]
    statistics = get_args(Fact.__annotations__["statistic"])
    facts = [Fact(*signal, *rest) for signal, *rest in product(signals, statistics, range(len(groups)))]
    projection = np.random.default_rng(0).normal(size=(width, 2)).astype(np.float32) / 3
    return Recipe((*facts, Fact("own", 0), Fact("own", 1)), tuple(groups), 0.5, projection, (0, 2))


class World:
    """Random tables, of which an untrained model knows the first nodes and most of their edges."""

    def __init__(self, layout, seed):
        self.options = options = LAYOUTS[layout]
        self.step = 0.1 if "tenths" in layout else 1.0
        self.nodes, self.rows = random_tables(options, seed, step=self.step)
        self.known, self.new = self.nodes[:KNOWN], self.nodes[KNOWN:]
        later = [at % 5 == 0 or bool({*row.values()} & {*self.new.id}) for at, row in enumerate(self.rows)]
        self.stored, self.given = (
            [r for r, is_later in zip(self.rows, later, strict=True) if is_later == wanted] for wanted in (0, 1)
        )
        as_text = {name: str(options[name]) for name in ("score_after", "label_delay") if name in options}
        graph, _ = read_graph(self.known, pd.DataFrame(self.stored), TableOptions(**options | as_text))
        self.data = encode(graph, np.full(graph.size, Role.TRAIN, np.uint8), graph.target, inductive=False)
        self.recipe = every_fact(graph, self.data.encoder.width)
        x = self.predictor().encode(self.nodes)["features"]
        self.columns = dict(zip(self.nodes.id, (x @ self.recipe.projection).tolist(), strict=True))

    def predictor(self):
        graph, count, rng = self.data.graph, len(self.recipe.facts), np.random.default_rng(0)
        slope, shift = (np.float32([*[each] * count, last]) for each, last in ((1 / SPAN, 1), (0.5, 0)))
        ramps = Ramps(np.append(np.arange(count), 0), slope, shift, shift)
        store = fact_store(self.data, self.recipe, Role.TRAIN, graph.labelled, ramps)
        store.arrays["roles"] = self.data.roles.copy()
        weights = np.float32(rng.normal(size=(count + 1, 3)) * 4 / count**0.5)
        network = Network(np.zeros((self.data.encoder.width, 3), np.float32), weights, np.zeros(3, np.float32), ())
        sizes = Sizes(**dict.fromkeys(Sizes.model_fields, 0))
        card = Card(
            name="", dataset=None, version="", config={}, graph=sizes, metric="", validation={}, test={}, curves={}
        )
        parts = {"encoder": self.data.encoder, "id_column": "id", "label_column": "label", "card": card}
        store = replace(store, links=store.links.unshared())
        ids = IdIndex.of(graph.ids, graph.size)
        return Predictor(Bundle(network, store, graph.target, Decision(), Decision(), ids=ids, **parts))

    def oracle(self, nodes, rows, labelled):
        """Of these nodes and edges, where only the nodes in `labelled` have told their labels."""
        labels = dict(labelled.dropna()[["id", "label"]].to_numpy())
        found = {r["id"]: Node(self.columns[r["id"]], labels.get(r["id"]), r.get("joined")) for r in records(nodes)}
        return Oracle(found, rows, self.options)

    def expected(self, oracle, names, **conditions):
        types = self.data.graph.edge_layout.types
        return np.array([oracle.facts(name, self.recipe, types, **conditions) for name in names])

    def check(self, found, oracle, names, **conditions):
        expected = self.expected(oracle, names, **conditions)
        wrong = np.argwhere(~np.isclose(found, expected, atol=2e-4, equal_nan=True))
        assert not [(names[i], self.recipe.facts[j], found[i, j], expected[i, j]) for i, j in wrong[:5]]

    def check_frames(self, predictor, nodes, rows, oracle, now=False):
        context = predictor.encode(nodes, pd.DataFrame(rows) if rows else None, now=now)["context"][:, :-1]
        self.check(np.where(context > 0, (context - 0.5) * SPAN, np.nan), oracle, nodes.id.tolist(), now=now)

    def check_one_by_one(self, predictor, nodes, rows, time=None):
        """Each node, under a new id, arrives with its edges. `nodes` and `rows` are all that the model holds."""
        network, ramps = predictor.bundle.network, predictor.bundle.store.ramps
        for node in records(self.nodes[:: len(self.nodes) // 7]):
            own = [{k: "x" if v == node["id"] else v for k, v in row.items()} for row in self.rows]
            own = [row for row in own if [row["source"], row["target"]].count("x") == 1]
            node |= {"id": "x"} | ({} if time is None else {"joined": time})
            x = predictor.encode(pd.DataFrame([node]))["features"]
            self.columns["x"] = (x @ self.recipe.projection)[0].tolist()
            oracle = self.oracle(pd.concat([nodes, pd.DataFrame([node])]), rows + own, nodes)
            logits = network.logits(None, ramps(self.expected(oracle, ["x"]).astype(np.float32)))[0]
            found = predictor.predict_one(node, node_id="x", edges=own)
            odds = np.log(list(found.probabilities.values()))
            assert odds - odds[0] == pytest.approx(logits - logits[0], abs=1e-5)
            assert found.known_neighbors == len({edge.other for edge in oracle.around("x", oracle.horizon("x"))})


@pytest.fixture(params=LAYOUTS)
def world(request, made=cache(World)):  # noqa: B008
    return made(request.param, seed=list(LAYOUTS).index(request.param))


def test_known_nodes_have_the_facts_of_the_definition(world):
    oracle = world.oracle(world.known, world.stored, world.known)
    world.check_frames(world.predictor(), world.known, [], oracle)
    world.check_frames(world.predictor(), world.known[3:4], [], oracle)
    world.check_frames(world.predictor(), world.known, world.stored, oracle)


@pytest.mark.parametrize("now", [False, True], ids=["in time", "now"])
def test_given_nodes_and_edges_join_the_known_ones(world, now):
    oracle = world.oracle(world.nodes, world.rows, world.known)
    world.check_frames(world.predictor(), world.nodes[::-1], world.given, oracle, now)


def test_edges_may_be_added_ahead_of_the_nodes_that_are_predicted(world):
    predictor = world.predictor()
    predictor.add(edges=world.given[::2])
    world.check_frames(predictor, world.nodes, world.given[1::2], world.oracle(world.nodes, world.rows, world.known))


def test_a_new_node_by_itself_has_the_same_facts(world):
    world.check_one_by_one(world.predictor(), world.known, world.stored)


def test_a_node_that_sees_the_whole_store_needs_no_batch(world, monkeypatch):
    predictor, time = world.predictor(), None
    store, batches = predictor.bundle.store, []
    if store.clock:
        # The earliest time at which that is so, where the two paths are likeliest to differ.
        time = max(store.latest, store.latest_label + store.clock.label_delay + world.step) - store.clock.score_after
        time += 1e-9 * (world.step != 1)
    neighborhoods = FactStore.neighborhoods
    monkeypatch.setattr(FactStore, "neighborhoods", lambda *given: batches.append(given[1]) or neighborhoods(*given))
    world.check_one_by_one(predictor, world.known, world.stored, time)
    # `check_one_by_one` itself makes batches without edges.
    assert not any(len(batch.edges) for batch in batches)


def test_adding_in_steps_gives_the_facts_of_the_whole(world, tmp_path):
    predictor = add_in_steps(world.predictor(), world.new, world.given, world.stored[0], tmp_path)
    world.check_frames(predictor, world.nodes, [], world.oracle(world.nodes, world.rows, world.nodes))
    world.check_one_by_one(predictor, world.nodes, world.rows, 20.0 if predictor.bundle.store.clock else None)
    again = predictor.add(world.nodes, pd.DataFrame(world.rows))
    assert (again.nodes, again.edges, again.waiting) == (0, 0, 0)


def test_new_columns_and_labels_of_known_nodes_replace_the_old(world):
    predictor, nodes = world.predictor(), world.known.copy()
    nodes.loc[::2, "label"], nodes.loc[::3, "height"] = "c", 0.25
    predictor.add(nodes[::3].drop(columns="label"))
    predictor.add(nodes[::2][["id", "label"]])
    oracle = world.oracle(nodes, world.stored, nodes)
    for name, row in zip(nodes.id, predictor.encode(nodes)["features"] @ world.recipe.projection, strict=True):
        oracle.nodes[name] = oracle.nodes[name]._replace(columns=row.tolist())
    world.check_frames(predictor, nodes, [], oracle)


def test_training_rows_do_without_what_is_withheld(world):
    store, nodes, names = world.predictor().bundle.store, np.arange(KNOWN), world.known.id.tolist()
    oracle = world.oracle(world.known, world.stored, world.known)

    def facts(**conditions):
        batch = Batch(nodes, world.data.x[nodes], **{key: np.full(KNOWN, value) for key, value in conditions.items()})
        return store.neighborhoods(batch).values

    world.check(facts(label_cutoffs=-np.inf), oracle, names, labels=False)
    world.check(facts(withheld=Withheld.EDGES), world.oracle(world.known, [], world.known), names)
    facts(withheld=Withheld.EDGE_COLUMNS)
    world.check(facts(label_cutoffs=np.inf, withheld=Withheld.NOTHING), oracle, names)


def test_a_graph_teacher_reads_no_later_node_and_no_later_edge(world):
    oracle, names = world.oracle(world.known, world.stored, world.known), world.data.graph.ids
    for name, row in zip(names, world.data.views[0].adj.tolil().rows, strict=True):
        near = {edge.other for edge in oracle.around(name, oracle.horizon(name))}
        earlier = {other for other in near if not oracle.clock or oracle.node(other).time <= oracle.node(name).time}
        assert {names[other] for other in row} == earlier


def test_batches_are_cut_without_a_trace(world, monkeypatch):
    monkeypatch.setattr("amendflow.model.facts_of_many.EDGES_AT_ONCE", 7)
    oracle = world.oracle(world.nodes, world.rows, world.known)
    world.check_frames(world.predictor(), world.nodes, world.given, oracle)


def test_totals_do_not_drift_as_a_hub_changes():
    world, rng = World("plain", 0), np.random.default_rng(0)
    predictor, fresh = world.predictor(), world.predictor()
    crowd = pd.DataFrame({"id": [f"c{place}" for place in range(3000)], "height": 0.5, "width": 1.0})
    edges = pd.DataFrame({"source": crowd.id, "target": "n0"})
    for _ in range(15):
        predictor.add(crowd.assign(height=rng.normal(size=len(crowd)) * 1e6), edges)
    for each in (predictor, fresh):
        each.add(crowd, edges)
    np.testing.assert_allclose(*(each.bundle.store.node_arrays()["totals"] for each in (predictor, fresh)), atol=1e-7)


def test_an_edge_with_nothing_but_its_ends_repeats_any_edge_between_them():
    world = World("clock, all columns", 0)
    predictor, edge = world.predictor(), next(row for row in world.stored if row["source"] != row["target"])
    ends = {"source": edge["target"], "target": edge["source"]}
    assert predictor.add(edges=[ends]).edges == 0
    assert predictor.add(edges=[ends | {"time": -1.0}]).edges == 1

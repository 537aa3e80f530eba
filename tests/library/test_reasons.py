import csv
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product

import numpy as np
import openpyxl
import pandas as pd
import pytest
import torch

import amendflow
from amendflow import InputError, Predictor
from amendflow.model.fact_store import FactStore
from amendflow.model.facts import Fact, Group, Recipe
from amendflow.model.network import Network
from amendflow.model.store import Batch
from amendflow.preparation.examples import FactEncoding
from amendflow.reasons import explainer
from amendflow.reasons.attribution import first_layer_slopes
from amendflow.reasons.overall import importances
from amendflow.serving import files
from amendflow.tables.parse import parse_table
from amendflow.tables.sheet import Sheet
from amendflow.targets.decision import Decision
from tests.helpers import ROOT, bag_graph

SIZE, ALL = 1_200, 1_000
QUICK = {"compare_mlp": False, "compare_trees": False, "refit": False}
ROUGH = {**QUICK, "epochs": 2, "teacher_epochs": 2}
HONEST = {"age": 40.0, "plan": "pro", "verified": True, "note": "hello there"}


@pytest.fixture(scope="module")
def planted():
    """Fraud has one of four causes: the plan, a word, a large payment, or a ring that shares devices."""
    rng, ids = np.random.default_rng(0), np.char.add("a", np.arange(SIZE).astype(str))
    cause = rng.choice(["none", "plan", "word", "payment", "ring"], SIZE, p=[0.6, 0.1, 0.1, 0.1, 0.1])
    words = rng.choice(["hello", "there", "thanks", "order", "late", "please", "help", "login"], (SIZE, 3))
    nodes = pd.DataFrame(
        {
            "id": ids,
            "age": np.where(rng.random(SIZE) < 0.1, np.nan, rng.integers(18, 80, SIZE)),
            "plan": np.where(cause == "plan", "basic", rng.choice(["pro", "team"], SIZE)),
            "verified": rng.random(SIZE) < 0.7,
            "note": [
                " ".join([*some, *["refund"] * int(why == "word")]) for some, why in zip(words, cause, strict=True)
            ],
            "label": np.where(cause == "none", "ok", "fraud"),
        }
    )
    rows = []
    for node, why in zip(ids, cause, strict=True):
        peers = ids[cause == ("ring" if why == "ring" else "none")]
        rows += [(node, other, "device", np.nan) for other in rng.choice(peers, rng.integers(1, 4))]
        rows += [(node, other, "payment", rng.integers(5, 60)) for other in rng.choice(ids, rng.integers(1, 3))]
        rows += [(node, rng.choice(ids[cause == why]), "payment", rng.integers(800, 1000))] * int(why == "payment")
    edges = pd.DataFrame(rows, columns=["source", "target", "type", "amount"]).query("source != target")
    return nodes, edges, cause


@pytest.fixture(scope="module")
def fraud(planted):
    return amendflow.distill(*planted[:2], columns={"note": "text"}, **QUICK).predictor


def with_every_fact(predictor, nodes, depth=1):
    """The same nodes and edges under a random network that reads every kind of fact, and all columns twice."""
    bundle, rng = predictor.bundle, np.random.default_rng(1)
    old, width = bundle.store, bundle.encoder.width
    x = bundle.encoder.transform(parse_table(Sheet(nodes, "nodes"), bundle.encoder.layout.columns))
    projection = np.hstack([np.eye(width), rng.normal(size=(width, 1)) / 4]).astype(np.float32)
    relations = range(len(old.layout.types) << old.layout.directed)
    groups = (Group(), *map(Group, relations), Group(band=0), Group(band=1))
    signals = [("weight", 0), ("degree", 0), ("label", 0), ("column", 0)]
    signals += [("wait", 0)] * bool(old.layout.time) + [("age", 0)] * bool(old.clock)
    facts = [Fact("edge", 0, "count", group) for group in range(len(groups))] + [Fact("far_label")]
    facts += [Fact(signal, which) for signal in ("own", "column", "far_column") for which in range(width + 1)]
    for (signal, which), statistic, group in product(signals, ("mean", "max", "min"), range(len(groups))):
        facts.append(Fact(signal, which, statistic, group))
    facts += [Fact("label", 0, "count", 1), Fact("weight", 0, "sum")]
    recipe = Recipe(tuple(dict.fromkeys(facts)), groups, 30.0, projection, tuple(bundle.target.told))
    labels = bundle.target.vectors(bundle.target.parse(nodes.label.tolist()))
    labels[::5] = np.nan
    times = old.arrays.get("times")
    store = FactStore.of(
        recipe, recipe.rows(x, labels), old.links.unshared(), times, layout=old.layout, clock=old.clock
    )
    store.arrays["roles"] = old.arrays["roles"]
    values = store.neighborhoods(Batch(np.arange(len(nodes)), x)).values
    store.ramps = FactEncoding.fit(values, np.ones(values.shape[1]), np.zeros(values.shape[1], bool)).ramps

    def weights(*shape):
        return (rng.normal(size=shape) / np.sqrt(shape[0])).astype(np.float32)

    layers = [(weights(16, 16), weights(16)) for _ in range(depth - 1)]
    layers.append((weights(16, bundle.target.width) / 4, weights(bundle.target.width)))
    network = Network(weights(width, 16), weights(len(store.ramps.source), 16), weights(16), tuple(layers))
    return Predictor(replace(bundle, store=store, network=network, without_edges=Decision(temperature=1.7)))


@pytest.fixture(scope="module")
def models(planted, fraud, tables, customers):
    """By name: a predictor, the features of some nodes, and a function from a node's id to edges for it."""
    rng = np.random.default_rng(2)
    nodes, edges = planted[0][:300], planted[1][planted[1].iloc[:, :2].isin(planted[0].id[:300].tolist()).all(axis=1)]
    days = pd.Timestamp("2025-01-01") + pd.to_timedelta(np.arange(300), "D")
    dated = edges.assign(time=days[rng.integers(300, size=len(edges))])
    amounts = nodes.assign(label=np.exp(rng.normal(5, 2, 300)), joined=days)
    sets = nodes.assign(label=rng.choice(["a|b", "b", "c|a", "c"], 300))
    numbers = amendflow.distill(amounts, dated, time_column="joined", score_after="30d", directed=True, **ROUGH)
    assert numbers.predictor.bundle.target.knee
    of_sets = amendflow.distill(sets, dated, task="multilabel", **ROUGH)
    bag = bag_graph(200)

    def typed(node):
        ends = [(node, "a1"), ("a2", node), (node, "a2"), (node, "a3"), (node, "a5"), ("a8", node)]
        kinds, values = ["device", "payment"] * 3, [None, 950, None, 12, None, 950]
        return [
            {"source": a, "target": b, "type": kind, "amount": value, "time": f"2025-06-0{day + 1}"}
            for day, ((a, b), kind, value) in enumerate(zip(ends, kinds, values, strict=True))
        ]

    def plain(prefix):
        return lambda node: [{"source": node, "target": f"{prefix}{other}"} for other in (1, 17, 52)]

    people = tables[0][:3].to_dict("records")
    return {
        "two classes": (fraud, nodes[:3].to_dict("records"), typed),
        "three classes": (customers.predictor, people, plain("u")),
        "numbers in time": (with_every_fact(numbers.predictor, amounts, 2), amounts[170:173].to_dict("records"), typed),
        "label sets": (with_every_fact(of_sets.predictor, sets, 3), nodes[:3].to_dict("records"), typed),
        "matrix": (amendflow.distill(bag, layers=2, **ROUGH).predictor, bag.features[:3].toarray(), plain("")),
        **{f"format {n}": (Predictor.load(ROOT / f"tests/fixtures/bundle-{n}"), people, plain("u")) for n in (1, 2)},
    }


MODELS = ["two classes", "three classes", "numbers in time", "label sets", "matrix", "format 1", "format 2"]


def score_of(answer, why):
    """The score that `why` says it is about, from a prediction."""
    if why.of == "the predicted number":
        return answer.label
    (chance,) = (p for label, p in answer.probabilities.items() if why.of.split()[-1] == str(label))
    return np.log(chance / (1 - chance))


def near(value, why):
    return pytest.approx(value, abs=2e-4 * max(1, abs(why.score), abs(why.baseline)))


@pytest.mark.parametrize("name", MODELS)
def test_effects_add_up_to_the_served_score(models, name):
    predictor, rows, edges_of = models[name]
    known = predictor.bundle.ids.name(3)
    for row, (node, edges) in product(rows, [("new", edges_of("new")), ("new", None), (known, None)]):
        answer = predictor.predict_one(row, node_id=node, edges=edges)
        few, every = (predictor.explain(row, node_id=node, edges=edges, reasons=count) for count in (2, ALL))
        effects = [reason.effect for reason in every.reasons]
        assert every.score == near(score_of(answer, every), every)
        assert every.baseline + sum(effects) == near(every.score, every) and every.rest == 0
        assert few.reasons == every.reasons[:2] and few.rest == near(sum(effects[2:]), every)
        assert sorted(effects, key=abs, reverse=True) == effects
        assert len({reason.name for reason in every.reasons}) == len(effects)
        assert not re.search(r"\b(nan|None|inf)\b", str(every))
        assert json.loads(json.dumps(few.prediction.as_dict()))["explanation"]["reasons"][0]["effect"] == effects[0]


@pytest.mark.parametrize("name", MODELS)
def test_a_neighbors_effect_is_what_removing_it_changes(models, name):
    predictor, rows, edges_of = models[name]
    for row, edges in product(rows, [edges_of("new"), edges_of("new")[:1]]):
        why = predictor.explain(row, node_id="new", edges=edges)
        assert len(why.neighbors) == why.prediction.known_neighbors > 0
        for neighbor in why.neighbors:
            others = [edge for edge in edges if neighbor.id not in (edge["source"], edge["target"])]
            without = score_of(predictor.predict_one(row, node_id="new", edges=others), why)
            assert neighbor.effect == near(why.score - without, why)


def test_no_neighbor_matters_to_a_network_that_reads_none(models):
    predictor, rows, _ = models["matrix"]
    network = replace(predictor.bundle.network, context=0 * predictor.bundle.network.context)
    deaf = Predictor(replace(predictor.bundle, network=network))
    assert not any(deaf.explain(row, range(1, 9)).neighbors for row in rows)


def test_with_one_hidden_layer_slopes_are_integrated_gradients():
    rng = np.random.default_rng(0)
    hidden, start, weight, outputs = (rng.normal(size=shape) for shape in [(1, 9), (1, 9), (9, 3), (1, 3)])
    hidden[0, 0] = start[0, 0]
    path = torch.tensor(start + np.linspace(0, 1, 20_001)[:, None] * (hidden - start), requires_grad=True)
    (path.relu() @ torch.tensor(weight) * torch.tensor(outputs)).sum().backward()
    found = first_layer_slopes(hidden, start, ((weight, np.ones(3)),), outputs)
    np.testing.assert_allclose(found[0], path.grad.mean(0), atol=1e-3)


def links(devices, payments):
    found = [{"source": "new", "target": other, "type": "device"} for other in devices]
    return found + [{"source": "new", "target": to, "type": "payment", "amount": sum_} for to, sum_ in payments.items()]


def test_each_planted_cause_is_the_first_reason_and_removing_it_clears_the_node(planted, fraud):
    nodes, _, cause = planted
    honest, ring, payer = (nodes.id[cause == why].tolist() for why in ("none", "ring", "payment"))
    usual = links(honest[:4], {honest[5]: 20, honest[6]: 31})
    clear = fraud.explain(HONEST, node_id="new", edges=usual)
    assert clear.of == "log-odds of fraud" and clear.prediction.label == "ok"
    for row, edges, first, culprits in [
        (HONEST | {"plan": "Basic"}, usual, "^plan is Basic$", None),
        (HONEST | {"note": "hello, a refund there"}, usual, '^note has "refund"', None),
        (HONEST, usual + links([], {payer[0]: 950}), "^amount of edges", payer[:1]),
        # Members of a ring stand in for each other, so none of them need be the neighbour that matters most.
        (HONEST, links(ring[:4], {honest[5]: 20, honest[6]: 31}), "neighbours.* (are|is) fraud", None),
    ]:
        why = fraud.explain(row, node_id="new", edges=edges)
        assert re.search(first, why.reasons[0].text), why
        assert why.reasons[0].effect > 0.2 * (why.score - clear.score) > 0.4
        assert not culprits or why.neighbors[0].id in culprits, why


def test_overall_the_planted_causes_matter_and_noise_does_not(planted, fraud):
    bundle = fraud.bundle
    x = bundle.encoder.transform(parse_table(Sheet(planted[0], "nodes"), bundle.encoder.layout.columns))
    found = dict(importances(bundle, Batch(np.arange(SIZE), x)))
    assert list(found.values()) == sorted(found.values(), reverse=True)
    assert min(found["plan"], found["note"]) > 3 * max(found.get("age", 0), found.get("verified", 0))
    every = fraud.predict_many(
        [{"id": row["id"], "features": row} for row in planted[0].to_dict("records")], explain=ALL
    )
    sizes = [abs(reason.effect) for one in every for reason in one.explanation.reasons if reason.name == "plan"]
    assert found["plan"] == pytest.approx(np.mean(sizes), rel=0.3)


def test_reasons_quote_the_users_own_values(planted, fraud):
    nodes = planted[0].copy()
    nodes.loc[:5, "label"] = ["ok", "fraud", "fraud", "fraud", "ok", "fraud"]  # Those of a0 and a5 are hidden.
    nodes.loc[:5, "age"], nodes.loc[:5, "plan"], nodes.loc[:5, "verified"] = 61, "team", [True] * 3 + [False] * 3
    predictor = with_every_fact(fraud, nodes)
    edges = links(["a1", "a2", "a3", "a4"], {"a5": 950}) + links([], {"a5": 50})

    def texts(row, edges):
        return {r.name: r.text for r in predictor.explain(row, node_id="new", edges=edges, reasons=ALL).reasons}

    found = texts({"age": None, "plan": "Gold\n+", "verified": "no", "note": "late"}, edges)
    assert [found[name] for name in HONEST] == [
        "age is missing",
        "plan is Gold +",
        "verified is false",
        'note has "late"',
    ]
    assert found["label of neighbours by device"] == "3 of 4 neighbours by device are fraud: a1, a2, a3"
    assert found["label of neighbours"] == "3 of 4 labelled neighbours are fraud: a1, a2, a3"
    assert found["label of neighbours by payment"] == "no labelled neighbours by payment"
    assert found["number of edges by payment"] == "2 edges by payment"
    assert found["number of edges with amount under 30"] == "no edges with amount under 30"
    assert found["amount of edges by payment"].partition(": ")[2] in ("typically 500", "highest 950", "lowest 50")
    assert found["age of neighbours by device"].endswith(" 61")
    assert found["verified of neighbours"] == "33% of neighbours have verified true"
    assert re.fullmatch(
        "100% of neighbours have plan team|0% of neighbours have plan (pro|basic)", found["plan of neighbours"]
    )
    alone = texts(HONEST | {"age": 1234.567}, None)
    assert alone.keys() == {*HONEST, "number of edges"}
    assert (alone["age"], alone["number of edges"]) == ("age is 1234.567", "no edges")


def test_times_and_numbers_keep_their_units(models):
    predictor, rows, _ = models["numbers in time"]
    row = rows[0] | {"joined": "2025-01-04"}
    edges = [{"source": "a1", "target": "new", "type": "device", "time": "2025-01-04 06:00"}]
    found = {r.name: r.text for r in predictor.explain(row, node_id="new", edges=edges, reasons=ALL).reasons}
    assert found["timing of incoming edges by device"].endswith(" 6 hours after this node")
    assert found["arrival of neighbours"].endswith(" 2 days before this node")
    assert found["number of outgoing edges by device"] == "no outgoing edges by device"
    predictor = Predictor(replace(predictor.bundle))
    nodes = [{"id": "rich", "features": row | {"joined": "2025-01-01"}, "label": 1234}]
    predictor.add(nodes)
    texts = [reason.text for reason in predictor.explain(row, ["rich"], reasons=ALL).reasons]
    assert any(re.fullmatch(r"label of 1 neighbour: \w+ 1234", text) for text in texts)


def test_any_class_can_be_explained(models):
    predictor, rows, _ = models["three classes"]
    for label in predictor.classes:
        why = predictor.explain(rows[0], ["u17"], label=label)
        assert why.of == f"log-odds of {label}" and why.score == near(score_of(why.prediction, why), why)
        assert why.baseline + sum(reason.effect for reason in why.reasons) + why.rest == near(why.score, why)


@pytest.mark.parametrize("name", ["two classes", "numbers in time", "matrix"])
def test_frames_files_and_dictionaries_give_the_same_reasons(models, name, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "CHUNK", 1)
    monkeypatch.setattr(explainer, "_ROWS", 64)
    predictor, rows, edges_of = models[name]
    nodes = [{"id": f"n{place}", "features": rows[place % 3]} for place in range(250)]
    edges = [edge for node in nodes[::7] for edge in edges_of(node["id"])]
    edges.append(edges[0] | {"source": "n0", "target": "n249"})
    frame = pd.DataFrame([node["features"] for node in nodes]).rename(columns=str).assign(id=[n["id"] for n in nodes])
    frame.to_parquet(tmp_path / "nodes.parquet", row_group_size=50)
    pd.DataFrame(edges).to_parquet(tmp_path / "edges.parquet")
    paths = (tmp_path / f"{stem}.parquet" for stem in ("nodes", "edges", "out"))
    files.predict_file(predictor.bundle, *paths, explain=2)
    answers = predictor.predict_many(nodes, edges, explain=2)
    assert [neighbor.id for neighbor in answers[249].explanation.neighbors] == ["n0"]
    for table in (pd.read_parquet(tmp_path / "out.parquet"), predictor.predict(frame, pd.DataFrame(edges), explain=2)):
        assert table.columns.tolist()[-2:] == ["reason_1", "reason_2"]
        for cells, answer in zip(table.iloc[:, -2:].to_numpy(), answers, strict=True):
            for cell, reason in zip(cells, answer.explanation.reasons, strict=True):
                text, effect = re.fullmatch(r"(.*) \(([+-]\S+)(?: for .*)?\)", cell).groups()
                assert (text, float(effect)) == (reason.text, pytest.approx(reason.effect, rel=0.06))


def test_reasons_stay_text_in_spreadsheets_and_spare_cells_are_empty(planted, tmp_path):
    nodes = planted[0][:200].rename(columns={"plan": "=1+1"})[["id", "=1+1", "label"]]
    edges = pd.DataFrame({"source": nodes.id[:-1].to_numpy(), "target": nodes.id[1:].to_numpy()})
    bundle = amendflow.distill(nodes, edges, neighbors="opinions", **ROUGH).predictor.bundle
    nodes.to_csv(tmp_path / "nodes.csv")
    for name in ("out.csv", "out.xlsx"):
        files.predict_file(bundle, tmp_path / "nodes.csv", None, tmp_path / name, explain=3)
    cells = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))[1][3:]
    assert any(cell.startswith("'=1+1 is ") for cell in cells) and cells[2] == ""
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active[2][3:5]
    assert any(cell.value.startswith("=1+1 is ") for cell in cells) and {cell.data_type for cell in cells} == {"s"}


def test_reasons_match_their_prediction_while_nodes_are_added(fraud, tmp_path):
    fraud.save(tmp_path)
    predictor, names = Predictor.load(tmp_path), [f"n{place}" for place in range(12)]
    with ThreadPoolExecutor(2) as pool:
        adding = pool.submit(lambda: [predictor.add([{"id": n, "features": HONEST, "label": "fraud"}]) for n in names])
        found = [predictor.explain(HONEST, names, reasons=ALL) for _ in names]
    assert adding.result() and len({why.baseline for why in found if why.neighbors}) <= 1
    for why in found:
        assert why.score == near(score_of(why.prediction, why), why)
        assert {neighbor.id for neighbor in why.neighbors} <= set(names[: why.prediction.known_neighbors])


def test_reasons_need_neither_pandas_nor_torch(fraud, tmp_path):
    fraud.save(tmp_path)
    code = (
        f"import sys, amendflow; print(amendflow.Predictor.load(sys.argv[1]).explain({HONEST}, ['a1']))\n"
        "assert not {'pandas', 'pyarrow', 'torch', 'yaml', 'filelock'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == str(fraud.explain(HONEST, ["a1"])).strip()


def test_a_bad_request_for_reasons_is_refused(models, fraud):
    for count in (-1, 1.5, True, "3", 10**9):
        with pytest.raises(InputError, match="give a number of reasons"):
            fraud.predict_many([{"features": HONEST}], explain=count)
    with pytest.raises(InputError, match="not one of the model's: 'fraud', 'ok'"):
        fraud.explain(HONEST, label="frod")
    predictor, rows, _ = models["numbers in time"]
    with pytest.raises(InputError, match="predicts a number"):
        predictor.explain(rows[0], label=3)
    assert "explanation" not in fraud.predict_many([{"features": HONEST}])[0].as_dict()

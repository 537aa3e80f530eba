"""Reading edge tables: their ends, their further columns, and time."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from amendflow.config import Config
from amendflow.data.source import Source, TableOptions
from amendflow.data.tables import from_tables
from amendflow.errors import InputError
from amendflow.graph.graph import Role
from amendflow.graph.splits import assign_roles
from amendflow.tables import edges as edge_tables
from amendflow.tables.edges import read_edges
from amendflow.tables.format import FileFormat

RNG = np.random.default_rng(0)
NODES = pd.DataFrame({"id": np.arange(1, 201), "label": np.arange(200) % 2})
PAIRS = pd.DataFrame(RNG.integers(1, 201, (150, 2)), columns=["source", "target"])
SMALL = RNG.integers(1, 6, 150)
PEOPLE = "id,joined,step,label\na,1970-01-02,1,x\nb,1970-01-03,2,y\nc,1970-01-05,4,x\n"
RICH = (
    "source,target,via,amount,at\na,b,Card,-2.5,1970-01-03 12:00\nb,c,,,\nc,a,wire,4,1970-01-06T02:00+02:00\n"
    + "a,b,card,1,1970-01-07\n" * 4
)


def csv(frame, **more):
    return frame.to_csv(index=False, **more)


@pytest.fixture
def file(tmp_path):
    def file(table, name="edges.csv"):
        if not isinstance(table, str):
            return table
        (tmp_path / name).write_text(table)
        return tmp_path / name

    return file


@pytest.fixture
def read(file):
    def read(edges, nodes=PEOPLE, **options):
        return from_tables("test", file(nodes, "nodes.csv"), file(edges), TableOptions(**options))

    return read


def named(*names):
    return PAIRS.set_axis(names, axis="columns")


def beside(frame, **columns):
    return pd.concat([pd.DataFrame(columns), frame], axis="columns")


EXPORTS = {
    "an id first": csv(beside(named("a", "b"), edge_id=PAIRS.index + 1)),
    "a counter first": csv(beside(named("a", "b"), n=PAIRS.index + 1)),
    "a day first": csv(beside(named("from", "to"), day=PAIRS.index % 28 + 1)),
    "small numbers first": csv(beside(named("a", "b"), stars=SMALL)),
    "the target first": csv(named("fromUser", "toUser").iloc[:, ::-1]),
    "a source that is a category": csv(beside(named("from", "to"), source=np.where(SMALL > 2, "web", "app"))),
    "a start and an end that are numbers": csv(beside(named("a", "b"), start=PAIRS.index + 1e6, end=SMALL + 1e7)),
    "neo4j": csv(named(":START_ID", ":END_ID").assign(calls=SMALL).iloc[:, [0, 2, 1]].assign(**{":TYPE": "KNOWS"})),
    "an edge_index": csv(PAIRS.T, header=False),
    "an edge_index saved by pandas": pd.DataFrame(PAIRS.to_numpy().T).to_csv(),
    "konect": "% sym\n% 150 200 200\n" + csv(PAIRS, sep=" ", header=False),
    "snap": "# Directed graph\n# FromNodeId\tToNodeId\n" + csv(PAIRS, sep="\t", header=False),
    "no header, and weights": csv(PAIRS.assign(w=SMALL), header=False),
    "no header, and a counter": PAIRS.to_csv(header=False),
    "no names, and an index": pd.DataFrame(PAIRS.to_numpy()).to_csv(),
    "floats": csv(PAIRS.astype(float)),
    "floats without a header": csv(PAIRS.astype(float), header=False),
    "a title": "Links,March\n" + csv(named("src", "dst")),
    "a frame of floats": PAIRS.astype(float),
    "a frame of two rows": pd.DataFrame(PAIRS.to_numpy().T),
    "a frame with the ends as its index": PAIRS.set_index(["source", "target"]),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_the_ends_are_found_in_training_and_in_prediction(read, file, export):
    graph, _ = read(EXPORTS[export], NODES, directed=True)
    assert np.array_equal(np.c_[graph.edges.source, graph.edges.target] + 1, PAIRS)
    for layout in (graph.edge_layout, read(PAIRS, NODES)[0].edge_layout):
        table = read_edges(file(EXPORTS[export]), layout, pa.array(graph.ids, pa.large_string()), FileFormat())
        assert np.array_equal(np.array(table.ids.to_pylist(), int)[np.c_[table.source, table.target]], PAIRS)


def test_neo4j_tags_name_the_id_and_the_label(read):
    graph, _ = read(":END_ID,:START_ID\na,b\n", "name:ID(Person),:LABEL\na,x\nb,y\n", directed=True)
    assert (graph.id_column, graph.classes, graph.edges.source.tolist()) == ("name:ID(Person)", ("x", "y"), [1])


def test_three_columns_of_ids_need_an_option(read):
    edges = beside(named("a", "b"), c=PAIRS.source[::-1].to_numpy())
    with pytest.raises(InputError, match=r"hold node ids: 'c', 'a', 'b'.*edge_source="):
        read(edges, NODES)
    graph, reading = read(edges, NODES, edge_source="B", edge_target="a", directed=True)
    assert np.array_equal(graph.edges.source + 1, PAIRS.target)
    assert (reading["b (edges)"], reading["a (edges)"]) == ("source", "target")


def test_ids_that_look_like_floats_stay_the_nodes_own(read):
    graph, _ = read("source,target\n1.0,2\n1,2.00\n", "id,label\n1.0,x\n1,y\n2.0,x\n", directed=True)
    assert (graph.edges.source.tolist(), graph.edges.target.tolist()) == ([0, 1], [2, 2])


def test_further_columns_are_used_by_their_kinds(read):
    graph, reading = read(RICH)
    assert (graph.edge_layout.types, graph.edges.type[:4].tolist()) == (("card", "wire"), [0, 2, 1, 0])
    np.testing.assert_equal(graph.edges.weights[:4, 0], [-2.5, np.nan, 4, 1])
    np.testing.assert_equal(graph.edges.time[:4], [2.5, np.nan, 5, 6])
    assert (reading["via (edges)"], reading["amount (edges)"]) == ("type: card, wire", "weight")
    assert graph.adj.toarray().tolist() == [[0, 1, 1], [1, 0, 1], [1, 1, 0]]


def test_columns_that_are_not_used_are_reported(read):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(SMALL, "D")
    edges = PAIRS.assign(
        txnId=RNG.permutation(150) * 7, ref=[f"r{i}" for i in range(150)], one=1, nothing=None, fee=SMALL / 3,
        channel=np.where(SMALL > 2, "web", "app"), kind=SMALL, settled=days, time=days,
    )  # fmt: skip
    graph, reading = read(edges, NODES, columns={"fee": "drop"})
    assert graph.edge_layout.columns == ["kind", "time"]
    for name in ("txnId", "ref", "one", "nothing", "fee", "channel", "settled"):
        assert reading[f"{name} (edges)"].startswith("dropped")
    graph, _ = read(edges, NODES, edge_type="channel", edge_time="settled", edge_weight=["one", "kind"])
    assert graph.edge_layout.columns == ["channel", "fee", "kind", "one", "settled"]


def test_dropping_every_further_column_gives_the_plain_graph(read):
    graph, _ = read(PAIRS.assign(w=SMALL), NODES, columns={"W": "drop"})
    assert (graph.edges, graph.fingerprint) == (None, read(PAIRS, NODES)[0].fingerprint)


def test_one_type_in_two_spellings(read):
    graph, _ = read("source,target,type\na,b,3\nb,c,3.0\na,c,4\n")
    assert (graph.edge_layout.types, graph.edges.type.tolist()) == (("3", "4"), [0, 0, 1])


def test_only_the_commonest_types_are_kept(read):
    kinds = np.resize(np.repeat(list("abcdefghijklmn"), [1, 1] + [3] * 12), 150)
    graph, reading = read(PAIRS.assign(type=kinds), NODES)
    assert graph.edge_layout.types == tuple("cdefghijklmn")
    assert np.array_equal(graph.edges.type == 12, np.isin(kinds, ["a", "b"]))
    assert "2 more, on 8 edges" in reading["type (edges)"]


def test_a_column_that_only_varies_in_a_later_chunk_is_used(read, monkeypatch):
    edges = PAIRS.assign(type=["a"] * 140 + ["b"] * 10, amount=[np.nan] * 140 + [*SMALL[:10]])
    whole, _ = read(csv(edges), NODES)
    monkeypatch.setattr(edge_tables, "_CHUNK", 16)
    assert read(csv(edges), NODES)[0].fingerprint == whole.fingerprint
    assert whole.edge_layout.columns == ["type", "amount"]
    with pytest.raises(InputError, match="row 151, column 'target': '' is not an id"):
        read(csv(edges) + "1,,a,1\n", NODES)


@pytest.mark.parametrize(
    ("edges", "options", "said"),
    [
        ("a,b\nb,a\na,b\nc,c\n", {}, "1 undirected; passed over 2 repeats and 1 self-loops; 1 of 3 nodes have no edge"),
        ("a,b\nb,a\na,b\n", {"directed": True}, "2 directed; passed over 1 repeats and 0 self-loops; 1 of 3"),
        ("a,b,1\nb,a,1\na,b,2\n", {}, "2 undirected; passed over 1 repeats"),
    ],
)
def test_what_is_passed_over_is_counted(read, edges, options, said):
    assert read(edges, **options)[1]["(edges)"].startswith(said)


@pytest.mark.parametrize(
    ("duration", "days"), [("1d", 1), ("6h", 0.25), ("2 weeks", 14), ("1d12h", 1.5), ("90m", 1 / 16), ("0", 0)]
)
def test_durations(read, duration, days):
    graph, _ = read(RICH, time_column="joined", score_after=duration, label_delay=pd.Timedelta(hours=12))
    assert (graph.times.tolist(), graph.clock.score_after, graph.clock.label_delay) == ([1, 2, 4], days, 0.5)


@pytest.mark.parametrize("name", ["time", "Timestamp", "step"])
def test_a_numeric_time_beside_numeric_node_times(read, name):
    graph, _ = read(f"source,target,{name}\na,b,3\nb,c,5\n", time_column="step", score_after="2")
    assert (graph.edges.time.tolist(), graph.edge_layout.weights, graph.clock.score_after) == ([3, 5], (), 2)


@pytest.mark.parametrize(
    ("edges", "options", "message"),
    [
        ("source,target\n", {}, "edges.csv is empty"),
        ("source,target\nA,B\n", {}, "edges.csv matches no node.*'A'.*'a'"),
        ("source,target\nA,B\n", {"add_missing_nodes": True}, "matches no node"),
        ("A1,B1\nA2,B2\n", {}, "matches no node.*'A1'"),
        ("source,target\na,b\nz,a\n", {}, "row 2, column 'source': 'z' .*add_missing_nodes=True"),
        ("a,b,c\nb,c,a\n", {}, "in each row or in each column"),
        (RICH, {"edge_type": "kind"}, "edge_type='kind': .* no column 'kind'"),
        (RICH, {"edge_source": "payer"}, "no column 'payer'"),
        (RICH, {"edge_source": "source", "edge_target": "source"}, "different columns"),
        (RICH, {"edge_time": "via"}, "edge_time='via'"),
        (RICH, {"edge_weight": "via"}, "row 1, column 'via'.* not a number"),
        (RICH, {"edge_type": "via", "edge_weight": "via"}, "cannot be both"),
        (RICH, {"edge_type": "via", "columns": {"via": "drop"}}, "also to be dropped"),
        (RICH, {"columns": {"amont": "drop"}}, "no column 'amont'.*amount"),
        (RICH, {"time_column": "step"}, "'at', holds dates, but .*'step' holds numbers"),
        ("source,target,time\na,b,3\n", {"time_column": "joined"}, "'time', holds numbers, but"),
        ("source,target,time\na,b,1700000000\n", {"time_column": "step"}, "one scale"),
        (RICH, {"time_column": "joined", "score_after": "1"}, "a duration such as"),
        (RICH, {"time_column": "joined", "score_after": "-1d"}, "a duration such as"),
        (RICH, {"time_column": "joined", "score_after": "1M"}, "a duration such as"),
        ("a,b\n", {"time_column": "step", "label_delay": "1d"}, "holds numbers"),
    ],
)
def test_bad_edges_get_a_message_with_the_cause(read, edges, options, message):
    with pytest.raises(InputError, match=message):
        read(edges, **options)


def test_prediction_reads_edges_as_training_did(read, file):
    layout = read(RICH.replace("source,target", "payer,payee"))[0].edge_layout

    def table(edges):
        return read_edges(file(edges), layout, pa.array(["a"], pa.large_string()), FileFormat())

    found = table("at,payee,AMOUNT,via,payer\n1970-01-02,a,3,WIRE,n\n,m,,cash,n\n")
    assert [found.ids.take(end).to_pylist() for end in (found.source, found.target)] == [["n", "n"], ["a", "m"]]
    np.testing.assert_equal((found.type, found.weights, found.time), ([1, 2], [[3], [np.nan]], [1, np.nan]))
    found = table(pd.DataFrame({"x": ["n"], "y": ["m"]}))
    np.testing.assert_equal((found.type, found.weights, found.time), ([2], [[np.nan]], [np.nan]))
    assert len(table(",payer,payee\n0,n,a\n")) == 1
    assert len(table("n1,m1\nn2,m2\n")) == 2
    assert len(table(pd.DataFrame())) == len(table("payer,payee\n")) == 0
    with pytest.raises(InputError, match="lacks columns that the model needs: via, at"):
        table("payer,payee,amount\nn,a,1\n")


@pytest.mark.parametrize("header", ["source,target,w", "account,device,w", "from,to,w"])
def test_missing_nodes_are_added_without_columns_or_a_time(read, header):
    graph, reading = read(f"{header}\na,d2,1\nb,d1,2\nc,d2,3\n", add_missing_nodes=True, time_column="joined")
    assert (graph.ids, graph.bare.tolist()) == (["a", "b", "c", "d1", "d2"], [0, 0, 0, 1, 1])
    assert (graph.edges.target.tolist(), graph.y[3:].tolist()) == ([4, 3, 4], [-1, -1])
    np.testing.assert_equal(
        (graph.times[2:], graph.features.values[0][2:]), ([4, -np.inf, -np.inf], [4, np.nan, np.nan])
    )
    assert "added 2 nodes" in reading["(edges)"]


def test_several_kinds_of_node(read, file):
    accounts = NODES.assign(joined=NODES.id, size=SMALL[0] + NODES.id % 3)
    devices = file("id,size,os\n" + "".join(f"d{i},{i},{'ab'[i % 2]}\n" for i in range(4)), "devices.csv")
    graph, _ = read("1,d3\n", [devices, file(csv(accounts), "accounts.csv")], time_column="joined")
    assert graph.ids[199:] == ["200", "d0", "d1", "d2", "d3"]
    assert graph.adj[0, 203]
    found = {
        c.name: (c.required, v[199:202].tolist())
        for c, v in zip(graph.features.columns, graph.features.values, strict=True)
    }
    assert found == {
        "node_kind": (False, ["", "devices", "devices"]),
        "os": (False, ["", "a", "b"]),
        "size": (True, [accounts["size"][199], 0, 1]),
    }
    assert assign_roles(graph, Config(split="time"))[199:].tolist() == [Role.TEST, *[Role.UNLABELLED] * 4]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("id\nd\nb\n", "both have the id 'b'"),
        ("id,label\nd,x\n", "One node table must have labels"),
        ("id,step\nd,1970-01-01\n", "'step' is a number in .* date"),
    ],
)
def test_kinds_that_do_not_fit_together(read, other, message):
    with pytest.raises(InputError, match=message):
        read("a,b\n", [pd.read_csv(io.StringIO(text)) for text in (PEOPLE, other)])


def test_a_source_gives_back_its_flags():
    source = Source(nodes=["a.csv", "b.csv"], edges="e.csv", edge_weight=["v", "w"], directed=True)
    assert (
        " ".join(source.flags())
        == "--edge-weight v --edge-weight w --directed --nodes a.csv --nodes b.csv --edges e.csv"
    )
    assert Source.model_validate_json(source.model_dump_json()) == source

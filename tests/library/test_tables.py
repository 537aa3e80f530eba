import gzip

import numpy as np
import pandas as pd
import pytest

import amendflow
from amendflow import InputError
from amendflow.config import Config
from amendflow.data.source import TableOptions
from amendflow.data.tables import from_tables
from amendflow.graph.graph import Role
from amendflow.graph.splits import assign_roles
from amendflow.model.encoder import Encoder
from tests.helpers import same_weights

NODES = "id,size,label\na,1.5,x\nb,2.5,y\nc,,x\n"
EDGES = "source,target\na,b\n"


@pytest.fixture
def read(tmp_path):
    def read(nodes=NODES, edges=EDGES, **options):
        for name, text in (("nodes", nodes), ("edges", edges)):
            (tmp_path / f"{name}.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return from_tables("test", tmp_path / "nodes.csv", tmp_path / "edges.csv", TableOptions(**options))

    return read


@pytest.fixture
def column(read):
    """How one column of cells is read."""

    def column(cells, **options):
        frame = pd.DataFrame({"id": range(len(cells)), "c": cells, "label": np.arange(len(cells)) % 2})
        graph, reading = read(frame.to_csv(index=False), "source,target\n0,1\n", **options)
        return reading["c"], graph.features.values[0].tolist() if graph.features.values else None

    return column


SAVED_AS = {
    "tabs.tsv": lambda table: table.to_csv(index=False, sep="\t").encode(),
    "zipped.csv.gz": lambda table: gzip.compress(table.to_csv(index=False).encode()),
    "german.csv": lambda table: table.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n").encode(
        "utf-8-sig"
    ),
    "quoted-commas.csv": lambda table: table.to_csv(index=False, decimal=",").encode(),
    "title.csv": lambda table: b"Export, January\n\n" + table.to_csv(index=False).encode(),
    "blanks.csv": lambda table: table.to_csv(index=False).replace("\nu1", "\n\n  \n,\nu1").encode(),
    "indexed.csv": lambda table: table.to_csv().encode(),
    "reordered [1].csv": lambda table: table.iloc[:, ::-1].to_csv(index=False).encode(),
    "upper.csv": lambda table: table.rename(columns=str.upper).to_csv(index=False).encode(),
    "typed.parquet": lambda table: table.to_parquet(),
    "typed.parquet.gz": lambda table: gzip.compress(table.to_parquet()),
}


def briefly(nodes, edges):
    settings = {"epochs": 3, "teacher_epochs": 3, "tree_rate": 0.5, "compare_mlp": False, "compare_trees": False}
    return amendflow.distill(nodes, edges, refit=False, **settings)


@pytest.fixture(scope="module")
def from_frames(tables):
    return briefly(*tables)


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_as_people_save_them_give_the_same_model(tables, from_frames, tmp_path, form):
    paths = [tmp_path / f"{name}-{form}" for name in ("nodes", "edges")]
    for path, table in zip(paths, tables, strict=True):
        path.write_bytes(SAVED_AS[form](table))
    model = briefly(*paths)
    assert same_weights(model, from_frames) and model.scores == from_frames.scores


def test_each_column_is_recognised(customers):
    kinds = {"age": "number", "plan": "category", "newsletter": "boolean", "joined": "date", "last_ticket": "text"}
    assert kinds.items() <= customers.columns.items()


def test_ids_and_labels_survive_exactly(read):
    ids = [
        "007",
        "7",
        "NA",
        "null",
        "https://example.org/a?b=1,2",
        "9223372036854775807",
        "9223372036854775806",
        "1e3",
        "#4",
    ]
    labels = ["NA", "none", "naïve, “so”"] * 3
    nodes = pd.DataFrame({"id": ids, "label": labels}).to_csv(index=False)
    graph, reading = read(nodes, f"from,to\n007,NA\n{ids[5]},#4\n")
    assert graph.ids == ids
    assert [graph.classes[place] for place in graph.y] == labels
    assert sorted(zip(*graph.adj.tocoo().coords, strict=True)) == [(0, 2), (2, 0), (5, 8), (8, 5)]
    assert "unlabelled=" in reading["label"]
    assert read(nodes, "from,to\n007,7\n", unlabelled="NA")[0].y[0] == -1


def test_long_integer_ids_in_frames_and_parquet(tmp_path):
    ids = [2**62 + 1, 2**62 + 2]
    nodes, edges = pd.DataFrame({"id": ids, "label": [1.0, 2.0]}), pd.DataFrame([ids], columns=["a", "b"])
    nodes.to_parquet(tmp_path / "nodes.parquet")
    for given in (nodes, tmp_path / "nodes.parquet"):
        graph, _ = from_tables("test", given, edges, TableOptions())
        assert (graph.ids, graph.classes, graph.adj.nnz) == (list(map(str, ids)), (1, 2), 2)
    with pytest.raises(InputError, match="too long for a floating-point"):
        from_tables("test", nodes, edges.astype(float), TableOptions())


@pytest.mark.parametrize(
    "edges",
    [
        "a,b\nb,a\na,b\nc,c\n",
        "a b\n",
        "from\tto\tweight\nb\ta\t3\n",
        "weight,Target,SOURCE\n1,a,b\n",
        "# note\nu,v\na,b\n",
    ],
)
def test_edge_tables(read, edges):
    assert read(edges=edges)[0].adj.toarray().tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["1,234.5", "$2", "-3e2", "N/A"], "number", [1234.5, 2, -300, np.nan]),
        (["1.234,5", "2,25", "1.000"], "number", [1234.5, 2.25, 1000]),
        (["12%", "7.5 %"], "number", [0.12, 0.075]),
        (["Yes", "NO", "", "yes"], "boolean", [1, 0, np.nan, 1]),
        (["1970-01-02", "1970-01-03T13:00:00+01:00"], "date", [1, 2.5]),
        (["13/01/1970", "02/01/1970"], "date (%d/%m/%Y)", [12, 1]),
        (["1/13/1970", "1/2/1970"], "date (%m/%d/%Y)", [12, 1]),
        (["01234", "90210"] * 3, "category", ["01234", "90210"] * 3),
        (["f"] * 19 + ["m"], "category", ["f"] * 19 + ["m"]),
        ([f"user{i}" for i in range(50)], "dropped: nearly every value is different, like an id", None),
        ([0, 1, 0, 1], "dropped: a copy of the label", None),
        ([0, 1, 2, 3], "dropped: a copy of the id", None),
        (["", ""], "dropped: empty", None),
    ],
)
def test_kinds_of_column(column, cells, kind, values):
    np.testing.assert_equal(column(cells), (kind, values))


def test_overrides_settle_what_is_ambiguous(column):
    with pytest.raises(InputError, match=r"row 1.*'1,234'.*decimal=','"):
        column(["1,234", "5,678"])
    assert column(["1,234", "5,678"], decimal=",") == ("number", [1.234, 5.678])
    with pytest.raises(InputError, match="day or the month"):
        column(["01/02/1970", "03/01/1970"])
    assert column(["01/02/1970", "03/01/1970"], columns={"C": "%d/%m/%Y"})[1] == [31, 2]
    assert column([5, 7, 5], columns={"c": "category"}) == ("category", ["5", "7", "5"])
    assert column([5, 7, 5], columns={"c": "drop"}) == ("dropped: as asked", None)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"nodes": NODES + "a,3,y\n"}, r"nodes.csv, row 4, column 'id': 'a' .*Keep one row"),
        ({"nodes": NODES + ",3,y\n"}, r"row 4, column 'id'.*not an id"),
        ({"edges": EDGES + "b,zz\n"}, r"edges.csv, row 2, column 'target': 'zz' .*Add the node"),
        ({"nodes": NODES.replace(",y", ",x")}, "nodes.csv, column 'label', has a single class"),
        ({"nodes": NODES.replace("2.5", "inf")}, r"nodes.csv, row 2, column 'size': 'inf' is infinite"),
        ({"nodes": NODES + "d,1,X\n"}, "only in letter case"),
        ({"nodes": NODES + "d,1,x,extra\n"}, "row 4 .* more fields"),
        ({"nodes": NODES + "Total: 3\n"}, "row 4 .* fewer fields"),
        ({"nodes": NODES + "".join(f"n{i},{i},x\n" for i in range(30)) + "z,12kg,x\n"}, "'12kg' is not a number"),
        ({"nodes": NODES.replace("size", "ID")}, "two columns called"),
        ({"nodes": NODES.replace("id", "key")}, "no column 'id'; it has: key, size, label. .*id="),
        ({"nodes": ""}, "is empty"),
        ({"nodes": (NODES + "é,1,x\n").encode("latin-1")}, "encoding='cp1252'"),
        ({"edges": "a,b\nb,c\na,c,3\n"}, "row 3 .* more fields"),
        ({"edges": "source\na\n"}, "needs two columns"),
        ({"columns": {"sise": "drop"}}, "no column 'sise'"),
        ({"columns": {"size": "numbr"}}, "Did you mean 'number'"),
        ({"nodes": "id,label\n" + "".join(f"{i},c{i}\n" for i in range(2001))}, "the limit is 2,000"),
    ],
)
def test_bad_input_gets_a_message_with_the_cause(read, given, message):
    with pytest.raises(InputError, match=message):
        read(**given)


def test_too_many_columns_are_refused():
    with pytest.raises(InputError, match="the limit is 20,000"):
        amendflow.distill(pd.DataFrame(np.zeros((1, 20_001))), pd.DataFrame())


def test_split_and_time_columns(tables):
    nodes, edges = tables
    parts = np.resize(["Train", "train", "val", "TEST", ""], len(nodes))
    graph, reading = from_tables("test", nodes.assign(part=parts), edges, TableOptions(split_column="part"))
    assert graph.roles[:5].tolist() == [1, 1, 2, 3, 0]
    assert reading["part"] == "split"

    graph, _ = from_tables("test", nodes, edges, TableOptions(time_column="joined"))
    roles = assign_roles(graph, Config(split="time"))
    assert nodes.joined[roles < Role.VALID].max() < nodes.joined[roles == Role.VALID].min()
    assert nodes.joined[roles == Role.VALID].max() < nodes.joined[roles == Role.TEST].min()
    assert "joined" not in [column.name for column in graph.features.columns]


def test_new_nodes_cells_change_no_weight(tables, customers):
    nodes, edges = tables
    test = customers.predictor.bundle.roles == Role.TEST
    changed = nodes.assign(spend=nodes.spend.mask(test), plan=nodes.plan.mask(test, "gold"))
    changed["last_ticket"] = nodes.last_ticket.mask(test, "wholly other words")
    assert same_weights(amendflow.distill(changed, edges), customers)


def test_a_class_of_one_node_and_isolated_nodes_just_work(tables):
    nodes, edges = tables
    result = amendflow.distill(nodes.assign(label=nodes.label.mask(nodes.index == 0, "unique")), edges[:300])
    assert "unique" in result.predictor.classes
    assert result.scores["student"]["accuracy"] > 0.4


def test_one_row_is_encoded_as_a_table_is(tables):
    rng = np.random.default_rng(0)
    counts = pd.DataFrame(rng.binomial(1, 0.2, (600, 40))).add_prefix("n")
    table = from_tables("test", tables[0].join(counts), tables[1], TableOptions())[0].features
    encoder = Encoder.fit(table, np.arange(300))
    assert 0 < encoder.scaler.in_bag.sum() < len(encoder.scaler.in_bag)
    assert len(encoder.origins()) == encoder.width
    rows = encoder.transform(table).toarray()
    for node in range(0, 600, 7):
        slots, values = encoder.transform_one([values[node] for values in table.values])
        assert np.allclose(np.bincount(slots, values, encoder.width), rows[node], atol=1e-5)


def test_a_last_row_of_totals_is_not_taken_for_a_node(read):
    with pytest.raises(InputError, match=r"row 4.*totals"):
        read(NODES + "Total,4,\n")
    assert read(NODES + "Total,4,x\n")[0].size == 4


def test_a_category_is_the_same_however_unicode_composes_it(read):
    graph, _ = read("id,town,label\na,Zoë,x\nb,ZOE\u0308,y\nc,Ｚｏë,x\n", columns={"town": "category"})
    assert Encoder.fit(graph.features, np.arange(3)).transform(graph.features).toarray().tolist() == [[1]] * 3

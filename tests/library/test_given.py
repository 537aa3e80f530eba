"""The forms in which callers give nodes and edges to a predictor."""

import pandas as pd
import pytest

from amendflow import InputError, Predictor
from amendflow.serving import files
from amendflow.serving.records import EdgeReader
from amendflow.tables.columns import Column
from amendflow.tables.relations import EdgeLayout


@pytest.fixture
def predictor(customers, tmp_path):
    customers.predictor.save(tmp_path / "model")
    return Predictor.load(tmp_path / "model")


@pytest.fixture
def row(tables):
    return tables[0].iloc[0].to_dict()


def test_any_collection_of_nodes_and_edges_is_taken(predictor, row):
    nodes, edges = [{"id": "n1", "features": row}], [{"source": "n1", "target": "u17"}]
    (expected,) = predictor.predict_many(nodes, edges, explain=1)
    for form in (tuple, iter, pd.DataFrame):
        assert predictor.predict_many(form(nodes), form(edges), explain=1)[0].as_dict() == expected.as_dict()
    assert predictor.predict_many(nodes, None)[0].known_neighbors == 0
    assert predictor.add(iter(nodes), iter(edges)).edges == 1
    with pytest.raises(InputError, match="nodes must be a list of dictionaries or a DataFrame, not dict"):
        predictor.add(nodes[0])


def test_a_frame_is_not_one_nodes_features(predictor, tables):
    with pytest.raises(InputError, match="features must map these columns"):
        predictor.predict_one(tables[0][:1])


def test_edges_that_name_the_node_by_another_id_are_refused(predictor, row):
    edges = [{"source": "N1", "target": "u17"}]
    for call in (predictor.predict_one, predictor.explain):
        with pytest.raises(InputError, match="such as 'n1': the first is between 'N1' and 'u17'"):
            call(row, node_id="n1", edges=edges)
    assert predictor.predict_many([{"id": "N1", "features": row, "neighbors": ["stranger"]}])[0].unknown_neighbors == 1


@pytest.mark.parametrize("missing", [None, float("nan"), pd.NA, pd.NaT, ""])
def test_every_missing_value_of_an_edge_is_missing(missing):
    layout = EdgeLayout(weights=(Column(name="amount", kind="number"),), time=Column(name="time", kind="date"))
    reader = EdgeReader(layout)
    (row,) = reader.rows([{"source": 1, "target": 2, "amount": missing, "time": missing}])
    _, time, amount = reader.values(row)
    assert time != time and amount != amount


@pytest.mark.parametrize("count", [2, 600])
def test_small_and_large_frames_are_refused_alike(predictor, tables, count):
    nodes = tables[0][:count]
    with pytest.raises(InputError, match="too long for a floating-point column"):
        predictor.add(nodes.assign(id=1e18 + 1024.0 * nodes.index))
    with pytest.raises(InputError, match="two columns called"):
        predictor.add(nodes.assign(AGE=1))


def test_edges_that_wait_join_nodes_in_different_chunks(predictor, tables, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "CHUNK", 100)
    nodes = tables[0].assign(id="n" + tables[0].id)
    ends = nodes.id.iloc[[150, -1]].tolist()
    predictor.add(edges=[{"source": ends[0], "target": ends[1]}, {"source": ends[0], "target": "u17"}])
    nodes.to_parquet(tmp_path / "nodes.parquet", row_group_size=100)
    files.predict_file(predictor.bundle, tmp_path / "nodes.parquet", None, tmp_path / "out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), predictor.predict(nodes), atol=1e-5)

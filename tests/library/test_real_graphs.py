"""Figures that the docs state, on the real graphs. They skip without `AMEND_DATA_DIR`."""

import numpy as np
import pandas as pd
import pytest

import amendflow
from amendflow.data.catalog import data_dir
from amendflow.graph.graph import Role, from_matrices


def means(results, metric="accuracy"):
    return {model: np.mean([result.scores[model][metric] for result in results]) for model in results[0].scores}


def other(name):
    if not (path := data_dir() / "other" / name).exists():
        pytest.skip(f"{name} is not in AMEND_DATA_DIR")
    return path


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("cora", (2708, 5278, 1433, 7)),
        ("citeseer", (3327, 4552, 3703, 6)),
        ("pubmed", (19717, 44324, 500, 3)),
        ("photo", (7650, 119081, 745, 8)),
        ("computers", (13752, 245861, 767, 10)),
        ("cs", (18333, 81894, 6805, 15)),
        ("physics", (34493, 247962, 8415, 5)),
    ],
)
def test_published_sizes(real, name, sizes):
    graph = real(name)
    assert (graph.size, graph.adj.nnz // 2, graph.features.shape[1], len(graph.classes)) == sizes
    assert graph.features.format == "csr"


@pytest.mark.parametrize("name", ["Cora", "CiteSeer"])
def test_planetoid_equals_pygs_reading(real, name):
    from torch_geometric.io import read_planetoid_data

    graph = real(name.lower())
    data = read_planetoid_data(str(data_dir() / name / "raw"), name)
    assert np.array_equal(graph.features.toarray(), data.x)
    assert np.array_equal(graph.y[graph.y >= 0], data.y[graph.y >= 0])
    assert set(zip(*graph.adj.tocoo().coords, strict=True)) == set(map(tuple, data.edge_index.T.tolist()))
    for role, mask in ((Role.TRAIN, data.train_mask), (Role.VALID, data.val_mask), (Role.TEST, data.test_mask)):
        assert np.array_equal(graph.roles == role, mask)


def test_cora_student_keeps_up_with_its_teacher_on_new_nodes(real):
    graph = real("cora")
    scores = means([amendflow.distill(graph, seed=seed) for seed in range(10)])
    assert scores["student"] >= max(0.855, scores["teacher"] - 0.01)


def test_cora_as_tables_scores_as_well_as_cora_as_matrices(real):
    graph = real("cora")
    words = [" ".join(f"w{word}" for word in row) for row in graph.features.tolil().rows]
    nodes = pd.DataFrame({"id": range(graph.size), "text": words, "label": graph.y})
    edges = pd.DataFrame(np.transpose(graph.adj.tocoo().coords))
    tables, matrices = (
        means(
            [
                amendflow.distill(*data, seed=seed, compare_mlp=False, compare_trees=False, refit=False)
                for seed in range(3)
            ]
        )
        for data in ((nodes, edges), (graph,))
    )
    assert tables["student"] > matrices["student"] - 0.01


def test_tolokers_student_ranks_nearly_as_well_as_its_teacher():
    with np.load(other("tolokers.npz")) as npz:
        graph = from_matrices("tolokers", npz["node_features"], *npz["edges"].T, npz["node_labels"])
    scores = means([amendflow.distill(graph, seed=seed, compare_mlp=True) for seed in range(3)], "roc_auc")
    assert scores["student"] > max(scores["teacher"] - 0.02, scores["mlp"] + 0.05)


def test_airports_are_classified_from_structure_alone():
    result = amendflow.distill(other("labels-usa-airports.txt"), other("usa-airports.edgelist"), id="node")
    assert result.predictor.bundle.card.graph.edges == 13_599
    assert result.scores["student"]["accuracy"] > 0.5

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch_geometric.nn import GCNConv, SAGEConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm

import amendflow
from amendflow.config import Config
from amendflow.data.demo import demo_graph
from amendflow.graph.graph import adjacency
from amendflow.nn import propagation
from amendflow.nn.deepwalk import deepwalk
from amendflow.nn.layers import Dropout
from amendflow.nn.tensors import product
from amendflow.preparation.prepared import prepare
from amendflow.teachers import message_passing, teacher_class
from amendflow.teachers.inputs import Inputs
from amendflow.teachers.train import features_of


def edge_index(graph):
    return torch.tensor(np.array(graph.adj.tocoo().coords)).long()


def teacher_on(graph, name, **settings):
    config = Config(setting="transductive", **settings)
    inputs = Inputs(features_of(prepare(graph, config), config), graph.adj, np.arange(graph.size))
    return teacher_class(name)(inputs.features).eval().requires_grad_(False), inputs


@pytest.mark.parametrize(("in_memory", "tolerance"), [(1 << 30, 1e-5), (0, 5e-3)], ids=["memory", "mapped"])
def test_tokens_are_powers_of_pygs_normalised_adjacency(graph, monkeypatch, in_memory, tolerance):
    monkeypatch.setattr(propagation, "TOKENS_IN_MEMORY", in_memory)
    monkeypatch.setattr(propagation, "_COLUMNS_AT_ONCE", 10)
    a = torch.sparse_coo_tensor(*gcn_norm(edge_index(graph), num_nodes=graph.size), check_invariants=True).to_dense()
    x, nodes = torch.from_numpy(graph.features), np.array([5, 700, 3])
    expected = torch.stack([x, a @ x, a @ a @ x], dim=1)[nodes]
    tokens = propagation.hop_tokens(graph.adj, x, 2, nodes)
    assert tokens.dtype == (torch.float32 if in_memory else torch.float16)
    torch.testing.assert_close(tokens.float(), expected, atol=tolerance, rtol=0)


def test_positions_keep_their_basis_when_rows_move_and_the_graph_grows(graph):
    before = propagation.walk_rows(graph.adj, graph.keys, 32, 0)
    source, target = graph.adj.tocoo().coords
    grown = adjacency(np.append(source + 2, 0), np.append(target + 2, 1), graph.size + 2)
    after = propagation.walk_rows(grown, np.append(np.uint64([77, 78]), graph.keys), 32, 0)
    torch.testing.assert_close(after[2:], before)


def test_laplacian_vectors_span_the_exact_smoothest_ones():
    graph = demo_graph(400, degree=20, classes=4)
    a = graph.adj.toarray() + np.eye(400)
    exact = np.linalg.eigh(a / np.sqrt(a.sum(0)) / np.sqrt(a.sum(1, keepdims=True)))[1][:, -4:]
    basis = np.linalg.qr(propagation.laplacian_eigenvectors(graph.adj, graph.keys, 8, 0).numpy())[0]
    assert np.linalg.norm(basis.T @ exact, axis=0).min() > 0.99


def test_deepwalk_puts_a_community_together():
    graph = demo_graph(600, classes=3, degree=20)
    positions = deepwalk(graph.adj, 32, np.random.default_rng(0)).numpy()
    centres = np.stack([positions[graph.y == label].mean(axis=0) for label in range(3)])
    assert ((positions @ (centres - centres.mean(0)).T).argmax(axis=1) == graph.y).mean() > 0.8


def test_homophily_is_near_networkxs_assortativity_and_never_negative(graph):
    network = nx.from_scipy_sparse_array(graph.adj)
    nx.set_node_attributes(network, dict(enumerate(graph.y)), "y")
    expected = nx.attribute_assortativity_coefficient(network, "y")
    assert propagation.homophily(graph.adj, graph.y) == pytest.approx(expected, abs=0.01)
    assert propagation.homophily(adjacency(np.arange(99), np.arange(1, 100), 100), np.arange(100) % 2) == 0


def test_sparse_product_and_its_gradient_equal_the_dense_ones():
    x = sp.random_array((30, 50), density=0.1, format="csr", dtype=np.float32, rng=0)
    weight = torch.randn(50, 4, requires_grad=True)
    ours, theirs = (product(rows, weight).square().sum() for rows in (x, torch.from_numpy(x.toarray())))
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(torch.autograd.grad(ours, weight), torch.autograd.grad(theirs, weight))


def test_dropout_drops_its_share_keeps_the_mean_and_varies():
    dropout, ones = Dropout(0.3), torch.ones(500, 100)
    first, second = dropout(ones), dropout(ones)
    assert (first == 0).float().mean() == pytest.approx(0.3, abs=0.02)
    assert first.mean() == pytest.approx(1, abs=0.03)
    assert not torch.equal(first, second)
    assert torch.equal(dropout.eval()(ones), ones)


@pytest.mark.parametrize(("name", "stock"), [("gcn", GCNConv), ("sage", SAGEConv)])
def test_fast_aggregation_equals_pygs_own(graph, name, stock):
    teacher, inputs = teacher_on(graph, name, teacher_layers=1, teacher_skip=False, teacher_norm=False)
    layer = stock(64, 64)
    layer.load_state_dict(teacher.convs[0].state_dict())
    expected = layer(teacher._first(inputs, inputs.nodes), edge_index(graph)).relu()
    torch.testing.assert_close(teacher.infer(inputs), expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("name", ["gcn", "sage", "gat"])
def test_inference_in_partitions_is_exact(graph, name, monkeypatch):
    teacher, inputs = teacher_on(graph, name)
    whole = teacher(inputs, inputs.nodes)
    monkeypatch.setattr(message_passing, "PARTITION", 1500)
    monkeypatch.setattr(message_passing, "RUN", 1500)
    torch.testing.assert_close(teacher.infer(inputs), whole, atol=1e-4, rtol=1e-4)


def test_a_teacher_trained_on_partitions_still_uses_the_edges(monkeypatch):
    monkeypatch.setattr(message_passing, "PARTITION", 4000)
    monkeypatch.setattr(message_passing, "RUN", 4000)
    scores = amendflow.distill(demo_graph(), teacher="sage").scores
    assert scores["teacher"]["accuracy"] > scores["student_no_edges"]["accuracy"] + 0.15


@pytest.mark.parametrize("name", ["gt", "nagphormer"])
def test_attention_never_crosses_nodes(graph, name):
    teacher, inputs = teacher_on(graph, name)
    torch.testing.assert_close(
        teacher(inputs, np.array([7]))[0], teacher(inputs, np.arange(50))[7], atol=1e-5, rtol=1e-4
    )


def test_the_folded_readout_equals_attention_then_the_weighted_sum(graph):
    teacher, inputs = teacher_on(graph, "gt")
    scopes, nodes = teacher.scopes, np.arange(20)
    h = scopes.embed(inputs, nodes)
    attended = h + torch.nn.functional.scaled_dot_product_attention(
        *scopes.query_key(h).chunk(2, dim=2), scopes.value(h)
    )
    torch.testing.assert_close(scopes(inputs, nodes), (attended * scopes.alpha).sum(dim=1), atol=1e-4, rtol=1e-4)

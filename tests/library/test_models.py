from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch_geometric.nn import GATConv, GCNConv, SAGEConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm

import amendflow
from amendflow.config import Config
from amendflow.data.demo import demo_graph
from amendflow.errors import AmendError, InputError
from amendflow.graph.graph import adjacency
from amendflow.nn import machine, propagation, tensors
from amendflow.nn.deepwalk import deepwalk
from amendflow.nn.edge_attention import AttentionEdges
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


@pytest.mark.parametrize(("heads", "targets", "scale"), [(2, 40, 1), (1, 15, 1), (2, 15, 1000)])
def test_gat_and_its_gradients_equal_pygs_own(heads, targets, scale):
    torch.manual_seed(0)
    adj = sp.random_array((targets, 40), density=0.06, format="csr", rng=0)
    with_loops = (adj + sp.eye_array(targets, 40)).tocsr()
    ours, stock = (layer(6, 4, heads=heads).double() for layer in (message_passing._GATConv, GATConv))
    torch.nn.init.normal_(ours.bias)
    stock.load_state_dict(ours.state_dict())
    x, upstream = (scale * torch.randn(40, 6)).double().requires_grad_(), torch.randn(targets, 4 * heads).double()
    found = []
    for layer, edges in (
        (ours, AttentionEdges(with_loops, torch.device("cpu"))),
        (stock, torch.tensor(np.array(adj.tocoo().coords[::-1])).long()),
    ):
        out = layer((x, x[:targets]), edges)
        found.append([out, *torch.autograd.grad(out, [x, *layer.parameters()], upstream)])
    torch.testing.assert_close(*found)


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


class TestGpuRules:
    """With stand-ins for the cards: this tests what is chosen, and nothing of how it runs there."""

    @pytest.fixture
    def cards(self, monkeypatch):
        def install(*working, major=8, current=0):
            def ones(size, device):
                if not working[device.index]:
                    raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore.")
                return torch.zeros(size)

            monkeypatch.setattr(torch, "ones", ones)
            monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(working))
            monkeypatch.setattr(torch.cuda, "device_count", lambda: len(working))
            monkeypatch.setattr(torch.cuda, "current_device", lambda: current)
            monkeypatch.setattr(torch.cuda, "get_device_properties", lambda card: SimpleNamespace(major=major))
            monkeypatch.setattr(torch.cuda, "_check_bf16_tensor_supported", lambda card: True)

        machine._fault_of.cache_clear()
        yield install
        machine._fault_of.cache_clear()

    @pytest.mark.parametrize(
        ("working", "current", "expected"),
        [((), 0, "cpu"), ((False,), 0, "cpu"), ((False, True), 0, "cuda:1"), ((True, True), 1, "cuda:1")],
    )
    def test_auto_passes_over_cards_that_torch_cannot_run(self, cards, working, current, expected):
        cards(*working, current=current)
        assert (str(machine.pick_device("auto")), str(machine.pick_device("cpu"))) == (expected, "cpu")

    @pytest.mark.parametrize(("working", "cause"), [((), "finds no GPU"), ((False,), r"GPU 0 .*no kernel image")])
    def test_asking_for_cuda_in_vain_names_the_cause(self, cards, working, cause):
        cards(*working)
        with pytest.raises(InputError, match=f"{cause}.*device='cpu'"):
            machine.pick_device("cuda")

    @pytest.mark.parametrize(("major", "native"), [(7, False), (8, True)])
    def test_bfloat16_is_used_only_where_it_is_native(self, cards, monkeypatch, major, native):
        cards(True, major=major)
        monkeypatch.setattr(torch, "autocast", lambda device, dtype, enabled: enabled)
        assert machine.mixed_precision(torch.device("cuda")) is native

    def test_sparse_features_stay_sparse(self, monkeypatch):
        monkeypatch.setattr(tensors, "to_device", lambda array, device: torch.from_numpy(array))
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (1 << 40, 1 << 40))
        x = sp.random_array((30, 50), density=0.1, format="csr", dtype=np.float32, rng=0)
        assert sp.issparse(tensors.Rows(x, np.arange(30), torch.device("cuda"))[np.arange(5)])

    @pytest.mark.parametrize("stage", ["teachers", "students"])
    def test_a_full_card_is_a_clear_error(self, monkeypatch, stage):
        def fit(*_, **__):
            raise torch.OutOfMemoryError("CUDA out of memory.")

        monkeypatch.setattr(f"amendflow.{stage}.train.fit", fit)
        with pytest.raises(AmendError, match=r"GPU ran out of memory.*device='cpu'"):
            amendflow.distill("demo:200", teacher_epochs=1)

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from amendflow.data.demo import demo_graph
from amendflow.graph.graph import adjacency
from amendflow.nn.batching import EdgeFinder, shuffled, with_neighbors
from amendflow.nn.losses.acka import acka_loss
from amendflow.nn.losses.logits import kl_loss, mix, soft_task_loss, task_loss
from amendflow.nn.losses.similarity import rad_loss

CPU = torch.device("cpu")


def normal(*shape, seed=0):
    return torch.randn(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def dense_acka(teacher, student, adj, nodes):
    """Eq. 4–7 as the paper writes them."""
    a = torch.tensor(adj.toarray() + np.eye(adj.shape[0]))
    a = (a / a.sum(0).sqrt() / a.sum(1, keepdim=True).sqrt())[nodes][:, nodes]
    centre = torch.eye(len(nodes), dtype=torch.float64) - 1 / len(nodes)

    def kernel(z):
        squares = (a[:, :, None] * (z[:, None] - z[None])).square().sum(2)
        return torch.exp(-squares / (2 * squares[(a - a.diag().diag()) > 0].mean()))

    def hsic(k, other):
        return torch.trace(k @ centre @ other @ centre) / (len(nodes) - 1) ** 2

    k, other = kernel(teacher), kernel(student)
    return 1 - hsic(k, other) / (hsic(k, k) * hsic(other, other)).sqrt()


@given(st.integers(0, 1000), st.integers(25, 60))
def test_sparse_acka_and_its_gradient_equal_the_dense_form(seed, size):
    rng = np.random.default_rng(seed)
    adj = adjacency(*rng.integers(60, size=(2, 200)), 60)
    nodes = rng.permutation(60)[:size]
    teacher, student = normal(size, 7, seed=seed), normal(size, 4, seed=seed + 1).requires_grad_()
    ours, theirs = (acka_loss(teacher, student, EdgeFinder(adj, CPU)(nodes)), dense_acka(teacher, student, adj, nodes))
    torch.testing.assert_close(ours, theirs, atol=1e-6, rtol=0)
    torch.testing.assert_close(*(torch.autograd.grad(loss, student) for loss in (ours, theirs)), atol=1e-6, rtol=0)


@pytest.mark.parametrize("edges", [[[], []], [[0], [1]]], ids=["no edges", "collapsed embeddings"])
def test_acka_stays_finite_where_cka_is_zero_over_zero(edges):
    found = EdgeFinder(adjacency(*np.array(edges, int), 4), CPU)(np.arange(4))
    student = torch.ones(4, 3, requires_grad=True)
    loss = acka_loss(torch.randn(4, 3), student, found)
    assert loss.isfinite()
    assert torch.autograd.grad(loss, student)[0].isfinite().all()


def test_batches_for_acka_hold_edges_where_random_ones_do_not():
    graph, rng = demo_graph(50_000, degree=4), np.random.default_rng(0)
    find, nodes = EdgeFinder(graph.adj, CPU), np.arange(graph.size)
    assert np.mean([len(find(batch).source) for batch in shuffled(nodes, 128, rng)]) < 2
    assert min(len(find(batch).source) for batch in with_neighbors(nodes, 128, graph.adj, rng)) > 40


def test_acka_is_a_weak_signal_since_the_adjacency_dominates_it(graph):
    edges = EdgeFinder(graph.adj, CPU)(np.arange(graph.size))
    assert 0 < acka_loss(normal(graph.size, 64), normal(graph.size, 64, seed=1), edges) < 0.05


def test_standardised_kl_equals_scipys():
    teacher, student = normal(9, 5), normal(9, 5, seed=1)
    p, q = (special.softmax(stats.zscore(z.numpy(), axis=1) / 0.5, axis=1) for z in (teacher, student))
    assert kl_loss(teacher, student, 0.5, True) == pytest.approx(stats.entropy(p, q, axis=1).mean(), rel=1e-4)


def test_two_standardised_logits_still_carry_the_teachers_margin():
    teacher, student = normal(50, 2), normal(50, 2, seed=1).requires_grad_()
    optimizer = torch.optim.Adam([student], 0.1)
    for _ in range(200):
        optimizer.zero_grad()
        kl_loss(teacher, student, 0.5, True).backward()
        optimizer.step()
    assert stats.spearmanr(teacher.diff().numpy(), student.detach().diff().numpy()).statistic > 0.95


def test_mixing_logits_equals_the_head_of_mixed_embeddings():
    z, head, order = normal(8, 6), torch.nn.Linear(6, 3).double(), torch.randperm(8)
    torch.testing.assert_close(mix(head(z), 0.3, order), head(0.3 * z + 0.7 * z[order]))


def test_rad_equals_the_gap_between_dense_cosine_matrices():
    teacher, student = normal(20, 6), normal(20, 9, seed=1)
    t, s = (torch.cosine_similarity(z[:, None], z[None], dim=2) for z in (teacher, student))
    torch.testing.assert_close(rad_loss(teacher, student), (t - s).square().mean())


@pytest.mark.parametrize("classes", [2, 15, 16, 47])
def test_cross_entropies_equal_torchs_for_few_and_many_classes(classes):
    logits, shares, y = normal(9, classes), normal(9, classes, seed=1).abs(), torch.arange(9) % classes
    torch.testing.assert_close(task_loss(logits, y), torch.nn.functional.cross_entropy(logits, y))
    torch.testing.assert_close(soft_task_loss(logits, shares), torch.nn.functional.cross_entropy(logits, shares))


def test_task_loss_reads_labelled_nodes_only():
    logits = normal(3, 4)
    assert task_loss(logits, torch.tensor([-1, -1, -1])) == 0
    torch.testing.assert_close(task_loss(logits, torch.tensor([-1, 2, -1])), -logits[1].log_softmax(0)[2])

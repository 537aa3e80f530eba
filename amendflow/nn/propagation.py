"""What a teacher reads from a graph: hop tokens (Eq. 1) and positions."""

import tempfile
from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from amendflow.arrays import Array, Csr, Floats, Matrix, Nodes
from amendflow.graph.graph import scramble
from amendflow.model.scaler import ROW_LENGTH
from amendflow.nn.batching import in_order
from amendflow.nn.tensors import spmm

TOKENS_IN_MEMORY = 1 << 30
"""Bytes of float32 tokens past which they are kept as float16 in a mapped temporary file."""
_COLUMNS_AT_ONCE = 48
"""Mapped tokens are propagated this many columns at a time, since a hop needs three copies of its input."""
WALK_STEPS = 3


def degrees(adj: Csr) -> Tensor:
    """`[nodes, 1]` numbers of neighbours."""
    return torch.from_numpy(np.diff(adj.indptr).astype(np.float32))[:, None]


def relative_degree(adj: Csr) -> Floats:
    """`[nodes, 1]`: log(1 + degree / mean degree), about centred. The ratio stays comparable as the graph grows."""
    counts = np.diff(adj.indptr)
    mean = adj.nnz / max(np.count_nonzero(counts), 1) or 1
    return np.asarray(np.log1p(counts / mean, dtype=np.float32)[:, None] - 0.6)


def homophily(adj: Csr, y: Nodes) -> float:
    """How much more often than by chance an edge joins nodes of one class, from 0 to 1; less on few edges."""
    source, target = (y[ends] for ends in adj.tocoo().coords)
    chance = np.square(np.bincount(source) / max(len(source), 1)).sum()
    return max(float((np.sum(source == target) - chance * len(source)) / ((1 - chance) * len(source) + 20)), 0.0)


def neighbor_mean(adj: Csr, values: Tensor) -> Tensor:
    """One step of a random walk, D⁻¹A·values; zero for a node without neighbours."""
    return spmm(adj, values).div_(degrees(adj).clamp_(min=1))


def hops(adj: Csr, x: Tensor, count: int) -> Iterator[Tensor]:
    """Eq. 1: X, ÂX, …, ÂᵏX with Â = D̃^-½ (A + I) D̃^-½."""
    scale = (degrees(adj) + 1).rsqrt()
    yield x
    scaled = torch.empty_like(x)
    for _ in range(count):
        x = spmm(adj, torch.mul(x, scale, out=scaled)).add_(scaled).mul_(scale)
        yield x


def hop_tokens(adj: Csr, x: Tensor, count: int, nodes: Nodes) -> Tensor:
    """The `[nodes, count + 1, width]` tokens of `nodes`."""
    shape = (len(nodes), count + 1, x.shape[1])
    if 4 * np.prod(shape) <= TOKENS_IN_MEMORY:
        tokens, step = torch.empty(shape), shape[2]
    else:
        with tempfile.TemporaryFile() as file:
            # Claiming the space first turns a full disk into an error here, not a bus error later.
            for part in in_order(nodes, 1 << 16):
                file.write(bytes(2 * len(part) * shape[1] * shape[2]))
            file.flush()
            tokens, step = torch.from_numpy(np.memmap(file, np.float16, "r+", shape=shape)), _COLUMNS_AT_ONCE
    for columns, part in zip(x.split(step, dim=1), tokens.split(step, dim=2), strict=True):
        for hop, values in enumerate(hops(adj, columns, count)):
            for places in in_order(np.arange(len(nodes)), 1 << 16):
                part[places[0] : places[-1] + 1, hop] = values.index_select(0, torch.from_numpy(nodes[places]))
    return tokens


def narrow(x: Matrix, seen: Nodes, axes: Tensor | None) -> Tensor:
    """Dense features, centred on the `seen` nodes; wide ones on `axes` from `main_axes`."""
    if axes is None:
        out = torch.from_numpy(x.toarray() if sp.issparse(x) else x)
        return out - out[seen].mean(dim=0) if sp.issparse(x) else out
    out = _times(x, axes)
    out -= out[seen].mean(dim=0)
    return out.mul_(ROW_LENGTH / out[seen].square().sum(dim=1).mean().sqrt().clamp(min=1e-12))


def main_axes(x: Matrix, adj: Csr, seen: Nodes, width: int, steps: int = 2) -> Tensor:
    """`[features, width]`: the directions in which ÂX varies most, by randomised subspace iteration.

    Those are the directions that survive propagation. With no `steps` over the graph, they are X's own.
    """
    known = x[seen]
    forward, backward = (known, sp.csr_array(known.T)) if sp.issparse(x) else (known, known.T)
    graph = adj[seen][:, seen] if len(seen) < x.shape[0] else adj
    basis = torch.randn(x.shape[1], width)
    for _ in range(2):
        projected = _times(forward, basis)
        projected -= projected.mean(dim=0)
        *_, smooth = hops(graph, projected, steps)
        basis = _orthonormal(_times(backward, smooth.sub_(smooth.mean(dim=0))))
    return basis


def scaled_axes(x: Matrix, axes: Tensor) -> Tensor:
    """`axes`, scaled so that the centred rows of `x` are as long on them as an encoded row is."""
    spread = _times(x, axes).var(dim=0, correction=0).sum().sqrt()
    return axes * (ROW_LENGTH / spread.clamp(min=1e-3))


def _times(x: Matrix, dense: Tensor) -> Tensor:
    return spmm(x, dense) if sp.issparse(x) else torch.from_numpy(x) @ dense


def _orthonormal(columns: Tensor) -> Tensor:
    """An orthonormal basis from the small Gram matrix, much faster than QR; lost ranks become zeros."""
    variances, axes = torch.linalg.eigh((columns.T @ columns).double())
    kept = variances > 1e-7 * variances[-1]
    basis: Tensor = columns @ (axes * torch.where(kept, variances.rsqrt(), 0)).float()
    return basis


def walk_rows(adj: Csr, keys: Array, width: int, seed: int) -> Tensor:
    """A random projection of where short random walks from each node end.

    A node's *position* is the mean of its neighbours' rows, so a new node has one too. Each node's
    random vector is keyed by its id, which keeps the basis the same when the graph grows.
    """
    if not width:
        return torch.zeros(len(keys), 0)
    words = np.stack([scramble(keys, seed, 2, word) for word in range(-(-width // 64))], axis=1)
    signs = np.unpackbits(words.view(np.uint8), axis=1, count=width)
    walk = torch.from_numpy(signs).float().mul_(2).sub_(1)
    total = torch.zeros_like(walk)
    for _ in range(WALK_STEPS):
        walk = neighbor_mean(adj, walk).add_(walk).div_(2)
        total += torch.nn.functional.normalize(walk, dim=1)
    return torch.nn.functional.normalize(total, dim=1).mul_(2)


def laplacian_eigenvectors(adj: Csr, keys: Array, width: int, seed: int) -> Tensor:
    """About the `width` smoothest eigenvectors of the normalised Laplacian, by subspace iteration.

    Starting from vectors keyed by id, and turning the result back towards them, keeps the basis
    comparable between a graph and the same graph with more nodes. An eigensolver's would be arbitrary.
    """
    linked = degrees(adj) > 0
    vectors = walk_rows(adj, keys, width, seed) * linked
    for _ in range(8):
        *_, vectors = hops(adj, vectors, 4)
        left, _, right = torch.linalg.svd(vectors, full_matrices=False)
        vectors = left @ right
    return vectors * linked * (0.3 * (linked.sum() / width).sqrt())


def communities(adj: Csr, keys: Array, seed: int) -> Nodes:
    """All nodes, in an order that keeps well-connected ones together."""
    *_, smooth = hops(adj, walk_rows(adj, keys, 24, seed), 3)
    smooth /= (degrees(adj) + 1).sqrt()
    return np.lexsort((smooth > smooth.median(dim=0).values).numpy().T)

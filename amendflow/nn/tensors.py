"""Feature rows and sparse products as torch sees them."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor

from amendflow.arrays import Array, Csr, Matrix, Nodes

DENSE_ABOVE = 0.3
"""Beyond this share of non-zeros, a dense product is faster than a sparse one."""


def to_device(array: Array, device: torch.device) -> Tensor:
    """`array` as a tensor there; on the CPU, without a copy."""
    return torch.from_numpy(array).to(device, non_blocking=True)


def take(values: Tensor, nodes: Nodes) -> Tensor:
    """`values[nodes]`, for row numbers that live on the host."""
    return values.index_select(0, to_device(nodes, values.device))


def spmm(matrix: Csr, dense: Tensor) -> Tensor:
    """`matrix @ dense` without a gradient; `embedding_bag` is torch's fastest kernel for it."""
    if not dense.shape[1] or not dense.shape[0]:
        return dense.new_zeros(len(matrix.indptr) - 1, dense.shape[1])
    weights = None if matrix.dtype == bool else to_device(matrix.data, dense.device).to(dense.dtype)
    return F.embedding_bag(
        to_device(matrix.indices, dense.device),
        dense.detach().contiguous(),
        to_device(matrix.indptr, dense.device),
        mode="sum",
        per_sample_weights=weights,
        include_last_offset=True,
    )


class _SparseProduct(torch.autograd.Function):
    """The gradient is one more `spmm`, several times faster than that of `embedding_bag` itself."""

    @staticmethod
    def forward(ctx: Any, matrix: Csr, dense: Tensor) -> Tensor:
        ctx.matrix = matrix
        return spmm(matrix, dense)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        # A matrix by columns has the arrays of its transpose by rows.
        return None, spmm(ctx.matrix.tocsc(), gradient)


def product(x: Tensor | Csr, weight: Tensor) -> Tensor:
    """`x @ weight` for dense or sparse `x`, differentiable in `weight`."""
    out: Tensor = x @ weight if isinstance(x, Tensor) else _SparseProduct.apply(x, weight)  # type: ignore[no-untyped-call]
    return out


def resident(values: Tensor, device: torch.device) -> Tensor:
    """`values` on the device if they fit there with room to spare, else where they are."""
    return values.to(device) if fits(values.nbytes, device) else values


def fits(size: int, device: torch.device) -> bool:
    """Whether `size` bytes leave most of a GPU's free memory for training."""
    return device.type != "cuda" or size < torch.cuda.mem_get_info(device)[0] // 3


class Picked(NamedTuple):
    """Feature rows with their nodes, for a layer that keeps something of each node."""

    x: Tensor | Csr
    nodes: Nodes


class Rows:
    """A feature matrix that hands out batches of rows, dense or sparse, whichever is faster.

    The choice is the same on every device, since dropout treats the two differently.
    """

    def __init__(self, x: Matrix, seen: Nodes, device: torch.device) -> None:
        self.size, self.width = map(int, x.shape)
        self.seen = len(seen)
        self.device = device
        self.mean = to_device(np.asarray(x[seen[:: len(seen) // 100_000 + 1]].mean(axis=0), np.float32), device)
        if sp.issparse(x):
            filled = np.diff(x.indptr)[seen].mean() / self.width
            x = x.toarray() if filled > DENSE_ABOVE else x
        self._x = x if sp.issparse(x) else resident(torch.from_numpy(x), device)

    def pick(self, nodes: Nodes) -> Picked:
        return Picked(self[nodes], nodes)

    def __getitem__(self, nodes: Nodes) -> Tensor | Csr:
        if isinstance(self._x, Tensor):
            return take(self._x, nodes).to(self.device, non_blocking=True)
        return self._x[nodes]

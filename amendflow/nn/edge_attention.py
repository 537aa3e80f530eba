"""GAT's attention with one number for each edge, where PyG sends a vector along each."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor

from amendflow.arrays import Csr
from amendflow.nn.tensors import to_device


class AttentionEdges:
    """The edges of `adj`, from its columns to its rows, on a device. Every row must have one, such as a loop."""

    def __init__(self, adj: Csr, device: torch.device) -> None:
        self._adj = adj
        self.sources = to_device(adj.indices, device)
        self.offsets = to_device(adj.indptr, device)
        self.targets = to_device(np.repeat(np.arange(adj.shape[0], dtype=np.int32), np.diff(adj.indptr)), device)
        self._by_source: list[Tensor] = []

    def to_targets(self, weights: Tensor, values: Tensor) -> Tensor:
        """For each target, the sum of its sources' `values` under the edges' `weights`."""
        return _weighted_sums(self.sources, self.offsets, weights, values)

    def to_sources(self, weights: Tensor, values: Tensor) -> Tensor:
        """The same against the edges' direction."""
        if not self._by_source:
            adj = self._adj
            back = sp.csr_array((np.arange(adj.nnz, dtype=np.int32), adj.indices, adj.indptr), shape=adj.shape).tocsc()
            self._by_source = [to_device(part, values.device) for part in (back.indices, back.indptr, back.data)]
        targets, offsets, order = self._by_source
        return _weighted_sums(targets, offsets, weights.index_select(0, order), values)

    def per_target(self, values: Tensor, reduce: str) -> Tensor:
        """The `sum` or `max` of the `values` on each target's edges."""
        return torch.segment_reduce(values, reduce, offsets=self.offsets, unsafe=True)


def attend(edges: AttentionEdges, x: Tensor, source: Tensor, target: Tensor, slope: float) -> Tensor:
    """One head of GAT: out_i = Σ_j softmax_j(LeakyReLU(source_j + target_i)) x_j, over the edges j → i.

    `x` is `[sources, width]`, and `source` and `target` have one score for each node. It works in float32 at least.
    """
    exact = torch.promote_types(x.dtype, torch.float32)
    with torch.autocast(x.device.type, enabled=False):
        out: Tensor = _Attend.apply(edges, x.to(exact).contiguous(), source.to(exact), target.to(exact), slope)  # type: ignore[no-untyped-call]
    return out


class _Attend(torch.autograd.Function):
    """With g the gradient of out and a the attention, that of edge j → i's score is w_ij (g_i·x_j − g_i·out_i),
    where w is a times LeakyReLU's slope. Its sums over i and over j are sparse products with w.
    """

    @staticmethod
    def forward(ctx: Any, edges: AttentionEdges, x: Tensor, source: Tensor, target: Tensor, slope: float) -> Tensor:
        scores = source.contiguous().index_select(0, edges.sources) + target.contiguous().index_select(0, edges.targets)
        scores = F.leaky_relu_(scores, slope)
        attention = (scores - edges.per_target(scores, "max").index_select(0, edges.targets)).exp_()
        attention /= edges.per_target(attention, "sum").index_select(0, edges.targets)
        out = edges.to_targets(attention, x)
        ctx.edges, ctx.slope = edges, slope
        ctx.save_for_backward(x, out, scores, attention)
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor, Tensor, None]:
        (x, out, scores, attention), edges, gradient = ctx.saved_tensors, ctx.edges, gradient.contiguous()
        w = torch.ops.aten.leaky_relu_backward(attention, scores, ctx.slope, False)
        along = torch.linalg.vecdot(gradient, out)
        source = torch.linalg.vecdot(x, edges.to_sources(w, gradient)) - edges.to_sources(w, along[:, None])[:, 0]
        target = torch.linalg.vecdot(gradient, edges.to_targets(w, x)) - along * edges.per_target(w, "sum")
        return None, edges.to_sources(attention, gradient), source, target, None


def _weighted_sums(indices: Tensor, offsets: Tensor, weights: Tensor, values: Tensor) -> Tensor:
    return F.embedding_bag(
        indices, values.detach(), offsets, mode="sum", per_sample_weights=weights.detach(), include_last_offset=True
    )

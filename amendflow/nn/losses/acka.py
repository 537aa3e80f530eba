"""Aggregation-enhanced centred kernel alignment (Eq. 4–7), exact in O(edges).

The kernel K_ij = exp(−Â_ij² ‖z_i − z_j‖² / 2σ²) is 1 off the edges, so K = 11ᵀ + S with S sparse.
Centring removes 11ᵀ, and HSIC needs nothing but S.
"""

import torch
from torch import Tensor

from amendflow.nn.batching import Edges


def srbf(z: Tensor, edges: Edges) -> Tensor:
    """Eq. 6, less 1, on each edge: `[nodes, width]` → `[edges]`. σ² is the mean of Â_ij² ‖z_i − z_j‖²."""
    differences = z.index_select(0, edges.source) - z.index_select(0, edges.target)
    distances = differences.square().sum(dim=1) * edges.weight.square()
    return torch.expm1(-distances / (2 * distances.mean() + 1e-12))


def hsic(s: Tensor, t: Tensor, edges: Edges, size: int) -> Tensor:
    """Eq. 5 times (b−1)²: ⟨S, T⟩ − (2/b)·(S1)·(T1) + (1ᵀS1)(1ᵀT1)/b², for edge values `s` and `t`."""
    s_rows, t_rows = (
        values.new_zeros(size).index_add(0, edges.source, values).index_add(0, edges.target, values)
        for values in (s, t)
    )
    return 2 * (s * t).sum() - 2 / size * (s_rows * t_rows).sum() + s_rows.sum() * t_rows.sum() / size**2


def acka_loss(teacher: Tensor, student: Tensor, edges: Edges) -> Tensor:
    """Eq. 7: 1 − CKA of the two embeddings' kernels; 0 for a batch without edges, where CKA is 0/0."""
    if not len(edges.source):
        return student.sum() * 0
    size = len(student)
    s, t = srbf(student, edges), srbf(teacher, edges)
    return 1 - hsic(s, t, edges, size) * (hsic(s, s, edges, size) * hsic(t, t, edges, size) + 1e-12).rsqrt()

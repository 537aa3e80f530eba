"""The baselines' losses on embeddings."""

import torch.nn.functional as F
from torch import Tensor


def rad_loss(teacher: Tensor, student: Tensor) -> Tensor:
    """NOSMOG's representational similarity: the mean squared gap between two cosine matrices.

    ‖TTᵀ − SSᵀ‖² = ‖TᵀT‖² − 2‖TᵀS‖² + ‖SᵀS‖², so no `[nodes, nodes]` matrix is built.
    """
    t, s = F.normalize(teacher, dim=1), F.normalize(student, dim=1)
    return ((t.T @ t).square().sum() - 2 * (t.T @ s).square().sum() + (s.T @ s).square().sum()) / len(s) ** 2


def code_similarity(z: Tensor, codebook: Tensor) -> Tensor:
    """The cosine between each embedding and each unit-length code: `[nodes, codes]`."""
    return F.normalize(z, dim=1) @ codebook.T

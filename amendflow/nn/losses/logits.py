"""Losses on logits: the task loss, and prediction mimicking with mixup (Eq. 8–11)."""

import torch
import torch.nn.functional as F
from torch import Tensor


def log_softmax(logits: Tensor) -> Tensor:
    """Over each node's classes. torch's CPU kernel is several times slower along a row shorter than its vectors."""
    return logits.T.log_softmax(0).T if logits.shape[1] < 16 else logits.log_softmax(1)


def soft_task_loss(logits: Tensor, shares: Tensor) -> Tensor:
    """Mean cross-entropy against a weight for each class."""
    return (log_softmax(logits) * shares).sum() / -len(logits)


def task_loss(logits: Tensor, y: Tensor) -> Tensor:
    """Mean cross-entropy over the nodes whose `y` is not -1; 0 if there are none."""
    return F.nll_loss(log_softmax(logits), y, ignore_index=-1, reduction="sum") / (y >= 0).sum().clamp(min=1)


def standardize(logits: Tensor) -> Tensor:
    """The Z-score of Eq. 11 over each node's classes.

    Two standardised logits are always ±1, which leaves no gradient. So with two classes the spread
    is taken over the whole batch: the scale still drops out, and each node keeps its margin.
    """
    centred = logits - logits.mean(dim=1, keepdim=True)
    variance = centred.square().mean(dim=1 if logits.shape[1] > 2 else (0, 1), keepdim=True)
    return centred * (variance + 1e-7).rsqrt()


def kl_loss(teacher: Tensor, student: Tensor, tau: float = 1.0, standardized: bool = False) -> Tensor:
    """Eq. 11: the mean over nodes of KL(softmax(teacher / τ) ‖ softmax(student / τ))."""
    if standardized:
        teacher, student = standardize(teacher), standardize(student)
    if tau != 1:
        teacher, student = teacher / tau, student / tau
    return F.kl_div(log_softmax(student), log_softmax(teacher), reduction="batchmean", log_target=True)


def mix(values: Tensor, lam: float, permutation: Tensor) -> Tensor:
    """Eq. 8–9: λZ + (1−λ)Z[π].

    Every head here is linear, so mixing logits gives exactly Eq. 10's head of mixed embeddings.
    """
    return torch.lerp(values.index_select(0, permutation), values, lam)

"""Each task's loss on labels, and its loss on a teacher's logits."""

from collections.abc import Callable
from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor

from amendflow.nn.losses.logits import kl_loss, task_loss
from amendflow.targets.base import Target


def squared_loss(logits: Tensor, y: Tensor) -> Tensor:
    """Half the mean squared error, over the nodes whose `y` is not NaN: `[nodes, 1]` each."""
    labelled = ~y.isnan()
    return ((logits - y.nan_to_num()).square() * labelled).sum() / (2 * labelled.sum().clamp(min=1))


def squared_gap(teacher: Tensor, student: Tensor, tau: float = 1.0, standardized: bool = False) -> Tensor:
    """Eq. 11 for normal distributions of spread τ. A number's scale is its meaning, so it is never standardised."""
    return (teacher - student).square().mean() / (2 * tau**2)


def set_loss(logits: Tensor, y: Tensor) -> Tensor:
    """Each label's cross-entropy, summed over labels and averaged over the nodes whose row of `y` is not NaN."""
    labelled = ~y[:, :1].isnan()
    return ((F.softplus(logits) - y.nan_to_num() * logits) * labelled).sum() / labelled.sum().clamp(min=1)


def set_gap(teacher: Tensor, student: Tensor, tau: float = 1.0, standardized: bool = False) -> Tensor:
    """Eq. 11 for each label on its own, summed. Labels do not compete, so they are never standardised together."""
    teacher, student = teacher / tau, student / tau
    return (F.softplus(student) - F.softplus(teacher) + teacher.sigmoid() * (teacher - student)).sum() / len(student)


class TaskLosses(NamedTuple):
    labels: Callable[[Tensor, Tensor], Tensor]
    """Of logits and `Target.loss_labels`."""
    mimic: Callable[..., Tensor]
    """With the arguments of `kl_loss`."""


_LOSSES = {
    "classification": TaskLosses(task_loss, kl_loss),
    "regression": TaskLosses(squared_loss, squared_gap),
    "multilabel": TaskLosses(set_loss, set_gap),
}


def losses_for(target: Target) -> TaskLosses:
    return _LOSSES[target.task]

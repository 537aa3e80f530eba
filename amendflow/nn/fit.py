"""The fit loop that every teacher and every student goes through."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from amendflow.arrays import Nodes
from amendflow.errors import DivergedError
from amendflow.model.card import Curve as Curve
from amendflow.nn.machine import mixed_precision
from amendflow.observer import Observer

Losses = dict[str, Tensor]
"""Named loss terms; `total` is the one that is minimised."""

WARM_UP = 0.15
MIN_LEAD = 0.01
"""An epoch that leads the last by less log loss than this was lucky, and its weights had not settled."""


@dataclass(frozen=True)
class Schedule:
    epochs: int
    lr: float
    weight_decay: float

    def rate(self, progress: float) -> float:
        """One cycle: a linear warm-up, then half a cosine down to zero."""
        if progress < WARM_UP:
            return self.lr * progress / WARM_UP
        return self.lr * (1 + math.cos(math.pi * (progress - WARM_UP) / (1 - WARM_UP))) / 2


def batch_size_for(rows: int) -> int:
    """Small enough for many steps an epoch, and large enough for fast matrix products."""
    return int(min(4096, max(64, 6 * math.sqrt(rows))))


def epochs_for(rows: int, epochs: float, power: float) -> int:
    """`epochs` for 2,000 rows, falling with that `power` of their number, and faster past 50,000."""
    return max(3, round(epochs * math.pow(2000 / rows, power) * math.pow(min(1, 50_000 / rows), 0.25)))


def rate_for(rows: int, lr: float) -> float:
    """`lr` for up to 2,000 rows, and up to twice that for the larger batches of more."""
    return lr * min(math.pow(max(rows / 2000, 1), 0.4), 2)


def decay_for(rows: int, weight_decay: float, power: float) -> float:
    """`weight_decay` for 2,000 rows. More rows mean more steps to decay in, and less need of it."""
    return weight_decay * math.pow(2000 / max(rows, 1000), power)


def fit(
    model: nn.Module,
    *,
    stage: str,
    schedule: Schedule,
    batches: Callable[[], Sequence[Nodes]],
    losses: Callable[[Nodes], Losses],
    validate: Callable[[], dict[str, float]],
    objective: Callable[[dict[str, float]], float],
    observer: Observer,
    margin: float = 0.0,
) -> tuple[Curve, int]:
    """Train with AdamW. Return the curve, and the number of the epoch whose weights `model` is left with.

    That is the epoch whose validation scores have the most `objective`, if it beats the last by more than
    `margin`. Else it is the last, as it is where `validate` gives no scores, when refitting on all labels.
    """
    optimizer = _AdamW(list(model.parameters()), schedule.weight_decay)
    device = optimizer.parameters[0].device
    curve: Curve = []
    best_score, best_epoch, best_weights = -math.inf, 0, None
    for epoch in range(schedule.epochs):
        model.train()
        epoch_batches = batches()
        history = []
        for step, nodes in enumerate(epoch_batches):
            with mixed_precision(device):
                terms = losses(nodes)
            optimizer.step(terms["total"], schedule.rate((epoch + (step + 0.5) / len(epoch_batches)) / schedule.epochs))
            history.append(torch.stack([term.detach().float() for term in terms.values()]))
        # The only point in an epoch at which the host waits for the device.
        metrics = dict(zip([f"loss/{name}" for name in terms], torch.stack(history).mean(0).tolist(), strict=True))
        if not math.isfinite(metrics["loss/total"]):
            raise DivergedError(f"The {stage}'s loss turned NaN in epoch {epoch + 1}. Lower its rate or loss weights.")
        model.eval()
        with torch.no_grad():
            scores = validate()
        if scores and objective(scores) >= best_score:
            best_score, best_epoch = objective(scores), epoch + 1
            best_weights = {name: value.clone() for name, value in model.state_dict().items()}
        curve.append(metrics | {f"val/{name}": score for name, score in scores.items()})
        observer.advance(stage, epoch + 1, schedule.epochs, curve[-1])
    if best_weights is not None and best_score > objective(scores) + margin:
        model.load_state_dict(best_weights)
        return curve, best_epoch
    return curve, len(curve)


class _AdamW:
    """torch's fused AdamW kernel. Its optimizer class would import the compiler stack, at a second a process."""

    def __init__(self, parameters: list[nn.Parameter], weight_decay: float) -> None:
        self.parameters: list[Tensor] = [parameter for parameter in parameters if parameter.numel()]
        self._weight_decay = weight_decay
        self._means = [torch.zeros_like(parameter) for parameter in self.parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in self.parameters]
        self._steps = [parameter.new_zeros(()) for parameter in self.parameters]

    def step(self, loss: Tensor, lr: float) -> None:
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        with torch.no_grad():
            adamw(
                self.parameters,
                [gradient.contiguous() for gradient in gradients],
                self._means,
                self._squares,
                [],
                self._steps,
                fused=True,
                amsgrad=False,
                beta1=0.8,
                beta2=0.99,
                lr=lr,
                weight_decay=self._weight_decay,
                eps=1e-8,
                maximize=False,
            )

"""What training one configuration leaves behind."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from amendflow.arrays import Array
from amendflow.model.bundle import Bundle
from amendflow.model.card import Card

Epochs = list[tuple[str, int, dict[str, float]]]
"""The stage, epoch and metrics of each epoch."""


class PrunedError(Exception):
    """Raised by an observer to stop a student that is not going to win."""


class History:
    """An observer that remembers."""

    def __init__(self) -> None:
        self.epochs: Epochs = []

    def advance(self, stage: str, step: int, steps: int, metrics: Mapping[str, float]) -> None:
        self.epochs.append((stage, step, dict(metrics)))


@dataclass
class Outcome:
    epochs: Epochs
    seconds: dict[str, float] = field(default_factory=dict)
    cached: list[str] = field(default_factory=list)
    metric: str = "accuracy"
    pruned: bool = False
    kept: int | None = None
    """The epoch whose weights the student kept, if it finished."""
    failure: str | None = None
    card: Card | None = None
    extras: dict[str, Any] = field(default_factory=dict)
    bundle: Bundle | None = None
    """The model to ship."""
    scored: Bundle | None = None
    """The model that the scores are of: `bundle` itself, unless that was refitted."""
    teacher_weights: dict[str, Array] = field(default_factory=dict)

    def validation_curve(self) -> dict[int, float]:
        """The student's selection metric, by epoch."""
        return {step: metrics[f"val/{self.metric}"] for stage, step, metrics in self.epochs if stage == "student"}

    def objective(self) -> float | None:
        """The selection metric of the student as it was kept, or as it was when it stopped."""
        curve = self.validation_curve()
        return curve[self.kept or max(curve)] if curve else None

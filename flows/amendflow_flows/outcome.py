"""What training one configuration leaves behind."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from amendflow.arrays import Array
from amendflow.graph.graph import Role
from amendflow.model.bundle import Bundle
from amendflow.model.card import Card

if TYPE_CHECKING:
    from amendflow.pipeline import Pipeline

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
    teacher_scores: dict[str, float] = field(default_factory=dict)
    """On validation nodes, under the names that an epoch's scores have."""

    def validate(self, pipeline: "Pipeline") -> None:
        """Train as far as the student, and note how it and its teacher do on validation nodes."""
        data, wanted = pipeline.data, pipeline.config.metric
        self.metric = data.metric(wanted)
        if pipeline.teacher.exists:
            scores = data.validation_scores(pipeline.teacher.logits[data.arrival(Role.VALID)][data.validation], wanted)
            self.teacher_scores = {f"val/{name}": score for name, score in scores.items()}
        self.kept = pipeline.student.epoch

    def student_epochs(self) -> list[dict[str, float]]:
        return [metrics for stage, _, metrics in self.epochs if stage == "student"]

    def student_scores(self) -> dict[str, float]:
        """Those of the student as it was kept, or as it was when it stopped; none if it never began."""
        epochs = self.student_epochs()
        return epochs[(self.kept or len(epochs)) - 1] if epochs else {}

    def objective(self) -> float | None:
        """The selection metric among the `student_scores`."""
        return self.student_scores().get(f"val/{self.metric}")

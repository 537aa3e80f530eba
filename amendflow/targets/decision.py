"""What validation nodes teach about turning a network's outputs into answers."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict

from amendflow.arrays import Array, Floats, Label
from amendflow.errors import AmendError


class Decision(BaseModel):
    """The constants of a calibration. Each `Target` reads those that it has set."""

    model_config = ConfigDict(frozen=True)

    temperature: float = 1.0
    """Probabilities come from logits / temperature."""
    weights: tuple[float, ...] | None = None
    """The predicted class has the highest probability × weight. That is how a `threshold` on classes acts."""
    threshold: float | None = None
    """The probability from which the positive class, or a label of a set, is predicted."""
    interval: tuple[float, float] = (0.0, 0.0)
    """How far below and above its output the truth lies, on the scale on which a number is fitted."""
    smearing: tuple[float, float] = (1.0, 0.0)
    """The mean cosh and sinh of those errors, which undo the bias of fitting on an asinh scale."""


class Flagging(BaseModel):
    """A threshold, and what it does on some nodes."""

    positive: Label
    threshold: float
    precision: float
    recall: float
    share: float
    """Of all nodes, those that are flagged."""


@dataclass(frozen=True, eq=False)
class Answers:
    """One model's answers for many nodes."""

    predicted: Array
    """In the form of the labels: class indices, numbers, or a row of booleans for each node."""
    evidence: Floats
    """Each class's or label's probability; for numbers, the interval's two ends."""

    def __getitem__(self, rows: Array) -> "Answers":
        return Answers(self.predicted[rows], self.evidence[rows])


class Prediction:
    """The answer for one node.

    Attributes:
        label: The class; the number; or the labels of a set, joined by `|`.
        confidence: The calibrated probability of a class.
        probabilities: That of each class, or of each label of a set.
        low: With `high`, a number's 90% interval.
        known_neighbors: How many of the node's neighbours the model knew.
        unknown_neighbors: How many of those given it did not know, and so passed over.
        explanation: Its `Explanation`, if reasons were asked for; else `None`.

    Example:
        >>> answer = predictor.predict_one(row, ["u17", "u52", "stranger"])
        >>> answer.label in predictor.classes, answer.known_neighbors, answer.unknown_neighbors
        (True, 2, 1)
    """

    __slots__ = ("__dict__", "known_neighbors", "label", "unknown_neighbors")
    label: Any
    known_neighbors: int
    unknown_neighbors: int
    explanation: Any = None

    @property
    def probabilities(self) -> dict[Label, float]:
        """In the order of `Predictor.classes`."""
        raise AmendError("This model predicts a number, which has `low` and `high` in place of probabilities.")

    @property
    def confidence(self) -> float:
        """The calibrated probability of `label`."""
        raise AmendError("Only a class has a confidence; a label set has `probabilities`, a number `low` and `high`.")

    def as_dict(self) -> dict[str, Any]:
        """The answer as HTTP gives it.

        Example:
            >>> predictor.predict_one(row, ["u17"]).as_dict()["known_neighbors"]
            1
        """
        answer = {"prediction": self.label, **self._details(), "known_neighbors": self.known_neighbors}
        return answer | {"explanation": self.explanation.as_dict()} if self.explanation else answer

    def _details(self) -> dict[str, Any]:
        raise NotImplementedError

    def __repr__(self) -> str:
        shown = (f", {name}={value:.3f}" for name, value in self._details().items() if isinstance(value, float))
        return f"Prediction(label={self.label!r}{''.join(shown)})"

"""The one type behind which classes, numbers and label sets differ."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from amendflow.arrays import Array, Floats, Label
from amendflow.config import DecisionSettings
from amendflow.errors import InputError, option
from amendflow.targets.decision import Answers, Decision, Flagging, Prediction
from amendflow.targets.metrics import Weights

MAX_TOLD = 24
"""How many classes or labels a node tells its neighbours about; the rarest beyond that are left out."""

TreeJob = tuple[dict[str, Any], Array]
"""LightGBM's objective, and the values to fit with it."""
Operator = Callable[..., str]
"""Adds an ONNX operator, given its kind and its inputs as names or constants, and returns its output's name."""


class Target(BaseModel, ABC):
    """What is predicted. `y` is always an array of labels in this target's own form, with a mark for none.

    A network has `width` outputs, called logits whatever the task.
    """

    model_config = ConfigDict(frozen=True)

    task: str
    classes: tuple[Label, ...] = ()
    """The classes, or the labels that a set may hold; none for a number."""
    shares: tuple[float, ...] = ()
    """The share of the training labels that each of `classes` has, once `fitted`."""

    METRICS: ClassVar[tuple[str, ...]]
    """Those by which a model can be chosen."""
    NO_LABEL: ClassVar[float] = np.nan

    @property
    def width(self) -> int:
        """The number of a network's outputs."""
        return len(self.classes)

    @property
    def told(self) -> list[int]:
        """Which entries of its label's vector a node tells its neighbours."""
        return sorted(np.argsort(np.negative(self.shares), kind="stable")[:MAX_TOLD].tolist())

    @abstractmethod
    def describe(self) -> str:
        """Such as `3 classes`."""

    def labelled(self, y: Array) -> Array:
        """Marks the nodes that have a label."""
        return np.asarray(~np.isnan(y if y.ndim == 1 else y[:, 0]))

    def only(self, y: Array, kept: Array) -> Array:
        """`y` without the labels of the nodes that `kept` does not mark."""
        return np.where(kept.reshape(-1, *[1] * (y.ndim - 1)), y, self.NO_LABEL)

    @abstractmethod
    def parse(self, cells: Sequence[Any]) -> Array:
        """Labels as users write them, in the form of `y`. One that this target cannot hold is an `InputError`."""

    def fitted(self, train: Array, known: Array) -> Self:
        """With what it learns from the `train` labels, and from all that are `known` before the test."""
        return self.model_copy(update={"shares": tuple(self.vectors(train).mean(axis=0, dtype=float).tolist())})

    @abstractmethod
    def vectors(self, y: Array) -> Floats:
        """`[nodes, width]`: what a perfect model's `mean` would be; zeros for a node without a label."""

    def loss_labels(self, y: Array) -> Array:
        """`y` as this task's loss takes it."""
        return np.where(self.labelled(y)[:, None], self.vectors(y), np.float32(np.nan))

    @abstractmethod
    def mean(self, logits: Floats) -> Floats:
        """The expected label vectors, which is where models are averaged."""

    @abstractmethod
    def logits(self, mean: Floats) -> Floats:
        """The inverse of `mean`."""

    def usual_logits(self) -> Floats:
        """`[width]`: the outputs of a model that knows nothing but the training labels."""
        return self.logits(np.array([self.shares or (0.0,)], np.float32))[0]  # type: ignore[no-any-return]

    def from_teacher(self, given: Floats) -> Floats:
        """What the user's own teacher says, as logits."""
        return given

    @abstractmethod
    def tree_jobs(self, y: Array) -> list[TreeJob]:
        """The boosters whose predictions, side by side, go to `from_trees`."""

    def from_trees(self, predictions: Floats) -> Floats:
        """The boosters' predictions as a `mean`."""
        return predictions

    @abstractmethod
    def loss(self, logits: Floats, y: Array) -> float:
        """What epochs and blends are compared by; lower is better."""

    @abstractmethod
    def calibrate(self, logits: Floats, y: Array, settings: DecisionSettings) -> Decision:
        """Fit a `Decision` on validation nodes."""

    def thresholded(self, decision: Decision, answers: Answers, y: Array, settings: DecisionSettings) -> Decision:
        """`decision` under the threshold that `settings` ask for, set on these answers for validation nodes."""
        return decision

    @abstractmethod
    def answers(self, logits: Floats, decision: Decision) -> Answers:
        """The answers for many nodes."""

    @abstractmethod
    def prediction(self, logits: list[float], decision: Decision) -> Prediction:
        """`answers` for one node, without NumPy."""

    @abstractmethod
    def onnx(self, op: Operator, logits: str, pick: Callable[[Callable[[Decision], Any]], str]) -> dict[str, str]:
        """`answers` as ONNX outputs, by name. `pick` gives each row a constant of its own `Decision`."""

    @abstractmethod
    def columns(self, answers: Answers, probabilities: bool) -> dict[str, Any]:
        """The columns of `amend predict`, after the id."""

    def _probability_columns(self, answers: Answers) -> dict[str, Any]:
        return {f"probability_{label}": answers.evidence[:, place] for place, label in enumerate(self.classes)}

    def check(self, metric: str, settings: DecisionSettings) -> None:
        """Refuse settings that mean nothing for this target."""
        if metric not in ("auto", *self.METRICS):
            raise InputError(f"The metric {metric} is not for {self.describe()}. Choose: {', '.join(self.METRICS)}.")
        for name in settings.threshold_rules():
            raise InputError(f"{option(name)} needs two classes, and the labels are {self.describe()}.")

    def metric(self, wanted: str, validation: Array) -> str:
        """The score by which teachers' epochs, trials and champions are chosen."""
        return self.METRICS[0] if wanted == "auto" else wanted

    @property
    @abstractmethod
    def group_metric(self) -> str:
        """The score that still means something in a small group of nodes."""

    def score(self, metric: str, y: Array, answers: Answers) -> float:
        """One of the `scores`; NaN if these labels leave it undefined."""
        return float(self.weighted_score(metric, y, answers, None))

    @abstractmethod
    def weighted_score(self, metric: str, y: Array, answers: Answers, weights: Weights) -> Any:
        """`score` in each resample of the nodes."""

    @abstractmethod
    def constant(self, y: Array) -> Answers:
        """The best that one answer for all of these nodes can do, chosen with their labels in sight."""

    @abstractmethod
    def details(self, y: Array, answers: Answers) -> dict[str, Any]:
        """A closer look at these answers, as fields of a model's card. They hold no single node's values."""

    def flagging(self, y: Array, answers: Answers, decision: Decision) -> Flagging | None:
        """What the threshold that the user asked for does on these nodes."""
        return None

    @abstractmethod
    def scores(self, y: Array, answers: Answers) -> dict[str, float]:
        """Every headline score."""

    def epoch_scores(self, logits: Floats, y: Array, metric: str) -> dict[str, float]:
        """The scores logged after each epoch."""
        return {metric: self.score(metric, y, self.answers(logits, Decision(threshold=0.5)))}

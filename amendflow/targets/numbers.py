"""One number for each node. `y` holds it in its own unit, or NaN."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

import numpy as np

from amendflow.arrays import Array, Floats
from amendflow.config import DecisionSettings
from amendflow.errors import InputError
from amendflow.tables.columns import Column
from amendflow.targets import details, metrics
from amendflow.targets.base import Operator, Target, TreeJob
from amendflow.targets.decision import Answers, Decision, Prediction

COVERAGE = 0.9
HEAVY_TAILS = 12.0
"""The kurtosis past which a few labels would decide a squared error; a normal distribution has 3."""


class _Number(Prediction):
    __slots__ = ("high", "low")

    def __init__(self, value: float, low: float, high: float) -> None:
        self.label, self.low, self.high = value, low, high

    def _details(self) -> dict[str, Any]:
        return {"low": self.low, "high": self.high}


class Numbers(Target):
    """The network fits (y − centre) / scale or, with heavy tails, (asinh(y / knee) − centre) / scale."""

    task: Literal["regression"] = "regression"
    column: Column = Column(name="label", kind="number")
    """How the labels were written."""
    knee: float | None = None
    """Where the scale turns from linear to logarithmic."""
    centre: float = 0.0
    scale: float = 1.0
    limits: tuple[float, float] = (-1e30, 1e30)
    """Of the network's output, so that an odd row cannot explode through sinh."""

    METRICS = ("r2",)

    @property
    def width(self) -> int:
        return 1

    @property
    def told(self) -> list[int]:
        return [0]

    def describe(self) -> str:
        return "numbers"

    def parse(self, cells: Sequence[Any]) -> Array:
        return np.array(list(map(self.column.read, cells)), float)

    def fitted(self, train: Array, known: Array) -> Self:
        if train.min() == train.max():
            raise InputError("All training nodes have the same label. Label more nodes, or choose another split.")
        knee = None
        if np.mean(((train - train.mean()) / train.std()) ** 4) > HEAVY_TAILS:
            knee = float(np.median(np.abs(train[train != 0])))
            train = np.arcsinh(train / knee)
        centre, scale = float(train.mean()), float(train.std())
        limits = self.limits if knee is None else ((train.min() - centre) / scale, (train.max() - centre) / scale)
        return self.model_copy(
            update={"knee": knee, "centre": centre, "scale": scale, "limits": tuple(map(float, limits))}
        )

    def vectors(self, y: Array) -> Floats:
        fitted = ((y if self.knee is None else np.arcsinh(y / self.knee)) - self.centre) / self.scale
        return np.nan_to_num(fitted).astype(np.float32)[:, None]

    def mean(self, logits: Floats) -> Floats:
        return logits

    def logits(self, mean: Floats) -> Floats:
        return mean.astype(np.float32)

    def from_teacher(self, given: Floats) -> Floats:
        return self.vectors(given[:, 0])

    def tree_jobs(self, y: Array) -> list[TreeJob]:
        return [({"objective": "l2"}, self.vectors(y)[:, 0])]

    def loss(self, logits: Floats, y: Array) -> float:
        """The log loss of a normal distribution, but for a constant."""
        return 0.5 * math.log(float(np.square(logits - self.vectors(y)).mean()) + 1e-12)

    def calibrate(self, logits: Floats, y: Array, settings: DecisionSettings) -> Decision:
        """A split-conformal interval, and Duan's smearing estimate of the mean."""
        errors = self.scale * (self.vectors(y) - logits.clip(*self.limits))[:, 0].astype(float)
        tail = (1 - COVERAGE) / 2
        low, high = np.quantile(errors, [tail, 1 - tail], method="weibull").tolist()
        if self.knee is None:
            return Decision(interval=(low, high))
        # One wild error would multiply every prediction.
        tame = errors.clip(2 * low - high, 2 * high - low)
        return Decision(interval=(low, high), smearing=(float(np.cosh(tame).mean()), float(np.sinh(tame).mean())))

    def answers(self, logits: Floats, decision: Decision) -> Answers:
        fitted = logits[:, 0].astype(float).clip(*self.limits) * self.scale + self.centre
        value, low, high = self._in_own_unit(np, fitted, decision)
        return Answers(value, np.stack([np.minimum(low, value), np.maximum(high, value)], axis=1))

    def prediction(self, logits: list[float], decision: Decision) -> Prediction:
        fitted = min(max(logits[0], self.limits[0]), self.limits[1]) * self.scale + self.centre
        value, low, high = self._in_own_unit(math, fitted, decision)
        return _Number(value, min(low, value), max(high, value))

    def _in_own_unit(self, library: Any, fitted: Any, decision: Decision) -> tuple[Any, Any, Any]:
        (below, above), knee = decision.interval, self.knee
        if knee is None:
            return fitted, fitted + below, fitted + above
        mean = decision.smearing[0] * library.sinh(fitted) + decision.smearing[1] * library.cosh(fitted)
        return knee * mean, knee * library.sinh(fitted + below), knee * library.sinh(fitted + above)

    def onnx(self, op: Operator, logits: str, pick: Callable[[Callable[[Decision], Any]], str]) -> dict[str, str]:
        value = op("Add", op("Mul", op("Clip", logits, *self.limits), self.scale), self.centre)
        low, high = op("Add", value, pick(lambda d: d.interval[0])), op("Add", value, pick(lambda d: d.interval[1]))
        if self.knee is not None:
            odd = op("Mul", op("Sinh", value), pick(lambda d: d.smearing[0]))
            value = op("Mul", op("Add", odd, op("Mul", op("Cosh", value), pick(lambda d: d.smearing[1]))), self.knee)
            low, high = (op("Mul", op("Sinh", end), self.knee) for end in (low, high))
        return {"prediction": value, "low": op("Min", low, value), "high": op("Max", high, value)}

    def columns(self, answers: Answers, probabilities: bool) -> dict[str, Any]:
        if probabilities:
            raise InputError("This model predicts a number, which has `low` and `high` in place of probabilities.")
        return {"prediction": answers.predicted, "low": answers.evidence[:, 0], "high": answers.evidence[:, 1]}

    @property
    def group_metric(self) -> str:
        return "mae"

    def weighted_score(self, metric: str, y: Array, answers: Answers, weights: metrics.Weights) -> Any:
        errors, (low, high) = y - answers.predicted, answers.evidence.T
        if metric in ("mae", "coverage"):
            return metrics.average(np.abs(errors) if metric == "mae" else (low <= y) & (y <= high), weights)
        squared = metrics.average(np.square(errors), weights)
        if metric == "rmse":
            return np.sqrt(squared)
        if y.min() == y.max():
            return 0 * squared
        centred = y - y.mean()
        return 1 - metrics.ratio(squared, metrics.average(centred**2, weights) - metrics.average(centred, weights) ** 2)

    def scores(self, y: Array, answers: Answers) -> dict[str, float]:
        return {name: self.score(name, y, answers) for name in ("r2", "mae", "rmse", "coverage")}

    def constant(self, y: Array) -> Answers:
        ends = np.quantile(y, [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2])
        return Answers(np.full(len(y), y.mean()), np.broadcast_to(ends, (len(y), 2)))

    def details(self, y: Array, answers: Answers) -> dict[str, Any]:
        return details.of_numbers(y, answers)

"""Any number of labels for each node. `y` has a row of zeros and ones for it, or of NaN."""

import math
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, Literal

import numpy as np

from amendflow.arrays import Array, Floats, Label
from amendflow.config import DecisionSettings
from amendflow.targets import details, metrics
from amendflow.targets.base import Operator, Target, TreeJob
from amendflow.targets.decision import Answers, Decision, Prediction
from amendflow.targets.spelling import label_places, split_labels

JOINER = "|"


class _LabelSet(Prediction):
    __slots__ = ("_probabilities", "labels")

    def __init__(self, labels: tuple[Label, ...], logits: list[float], decision: Decision) -> None:
        half = 0.5 / decision.temperature
        self._probabilities = {label: 0.5 + 0.5 * math.tanh(half * z) for label, z in zip(labels, logits, strict=True)}
        threshold = decision.threshold or 0.5
        self.labels = [label for label, probability in self._probabilities.items() if probability >= threshold]
        self.label = JOINER.join(map(str, self.labels))

    @property
    def probabilities(self) -> dict[Label, float]:
        return self._probabilities

    def _details(self) -> dict[str, Any]:
        return {"probabilities": self._probabilities}


class LabelSets(Target):
    """Each label has a sigmoid of its own, and is predicted from one shared threshold up."""

    task: Literal["multilabel"] = "multilabel"
    separator: str = JOINER
    """Between the labels in a cell."""

    METRICS = ("average_precision", "micro_f1", "macro_f1")

    def describe(self) -> str:
        return f"sets of {self.width} labels"

    def split(self, cell: Any) -> list[Any] | None:
        """The labels in one cell, which is text or a list; `None` if it is empty. A separator alone is no label."""
        return split_labels(cell, self.separator, self.width)

    def parse(self, cells: Sequence[Any]) -> Array:
        sets = list(map(self.split, cells))
        y = np.zeros((len(sets), self.width), np.float32)
        rows = np.repeat(np.arange(len(sets)), [len(labels or ()) for labels in sets])
        y[rows, label_places(self.classes, [label for labels in sets for label in labels or ()])] = 1
        y[np.array([labels is None for labels in sets], bool)] = np.nan
        return y

    def vectors(self, y: Array) -> Floats:
        return np.asarray(y == 1, np.float32)

    def mean(self, logits: Floats) -> Floats:
        return np.asarray(np.exp(-np.logaddexp(0, -logits)))

    def logits(self, mean: Floats) -> Floats:
        mean = mean.clip(1e-6, 1 - 1e-6)
        return np.log(mean / (1 - mean), dtype=np.float32)

    def tree_jobs(self, y: Array) -> list[TreeJob]:
        return [({"objective": "binary"}, column) for column in y.T.copy()]

    def loss(self, logits: Floats, y: Array) -> float:
        return float((np.logaddexp(0, logits) - y * logits).sum(axis=1).mean())

    def calibrate(self, logits: Floats, y: Array, settings: DecisionSettings) -> Decision:
        """The temperature with the least log loss, and the threshold with the best micro-F1."""
        temperature = min(np.geomspace(0.5, 2, 15).tolist(), key=lambda t: self.loss(logits / t, y))
        probabilities = self.mean(logits / temperature)
        options = np.linspace(0.05, 0.7, 27).tolist() if settings.decision == "auto" else [0.5]
        threshold = max(options, key=lambda t: self.score("micro_f1", y, Answers(probabilities >= t, probabilities)))
        return Decision(temperature=temperature, threshold=threshold)

    def answers(self, logits: Floats, decision: Decision) -> Answers:
        probabilities = self.mean(logits / np.float32(decision.temperature))
        return Answers(probabilities >= (decision.threshold or 0.5), probabilities)

    def prediction(self, logits: list[float], decision: Decision) -> Prediction:
        return _LabelSet(self.classes, logits, decision)

    def onnx(self, op: Operator, logits: str, pick: Callable[[Callable[[Decision], Any]], str]) -> dict[str, str]:
        probabilities = op("Sigmoid", op("Div", logits, pick(lambda decision: decision.temperature)))
        labels = op("GreaterOrEqual", probabilities, pick(lambda decision: decision.threshold))
        return {"probabilities": probabilities, "labels": labels}

    def columns(self, answers: Answers, probabilities: bool) -> dict[str, Any]:
        names = list(map(str, self.classes))
        joined = np.array([JOINER.join(compress(names, row)) for row in answers.predicted.tolist()], object)
        return {"prediction": joined} | (self._probability_columns(answers) if probabilities else {})

    @property
    def group_metric(self) -> str:
        return "micro_f1"

    def weighted_score(self, metric: str, y: Array, answers: Answers, weights: metrics.Weights) -> Any:
        truth = y == 1
        if metric == "average_precision":
            pairs = zip(truth.T, answers.evidence.T, strict=True)
            return metrics.mean_of_defined(np.array([metrics.average_precision(*pair, weights) for pair in pairs]))
        hits = metrics.average(truth & answers.predicted, weights)
        either = metrics.average(truth, weights) + metrics.average(answers.predicted, weights)
        if metric == "micro_f1":
            hits, either = hits.sum(axis=0, keepdims=True), either.sum(axis=0, keepdims=True)
        return metrics.mean_of_defined(metrics.ratio(2 * hits, either))

    def constant(self, y: Array) -> Answers:
        """The commonest labels, as many as give the best micro-F1."""
        shares = y.mean(axis=0, dtype=float)
        falling = np.sort(shares)[::-1]
        last = (falling.cumsum() / (np.arange(1, self.width + 1) + shares.sum())).argmax()
        return Answers(np.broadcast_to(shares >= falling[last], y.shape), np.broadcast_to(shares, y.shape))

    def details(self, y: Array, answers: Answers) -> dict[str, Any]:
        return details.of_label_sets(y == 1, answers)

    def scores(self, y: Array, answers: Answers) -> dict[str, float]:
        return {name: self.score(name, y, answers) for name in self.METRICS}

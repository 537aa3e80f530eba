"""One class for each node. `y` holds its index, or -1."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

import numpy as np

from amendflow.arrays import Array, Floats, Label
from amendflow.config import DecisionSettings
from amendflow.errors import InputError, option
from amendflow.targets import details, metrics
from amendflow.targets.base import Operator, Target, TreeJob
from amendflow.targets.calibration import best_temperature, threshold_for
from amendflow.targets.decision import Answers, Decision, Flagging, Prediction
from amendflow.targets.spelling import label_places

IMBALANCED = 0.6
"""The share of training labels past which one class makes accuracy a poor guide."""
RARE = 0.1
"""The share under which ROC AUC flatters, since nearly all of its curve lies at useless precisions."""
GOOD_ENOUGH = 0.01
"""The weakest class weights are taken that come this close to the best macro-F1."""
_RANKING = ("roc_auc", "average_precision")


class _Class(Prediction):
    __slots__ = ("_classes", "_logits", "_temperature")

    def __init__(self, classes: tuple[Label, ...], logits: list[float], decision: Decision) -> None:
        self._classes, self._logits, self._temperature = classes, logits, decision.temperature
        if (weights := decision.weights) is not None:
            logits = [z / decision.temperature + math.log(w) for z, w in zip(logits, weights, strict=True)]
        self.label = classes[logits.index(max(logits))]

    @property
    def confidence(self) -> float:
        return self.probabilities[self.label]

    @property
    def probabilities(self) -> dict[Label, float]:
        top = max(self._logits)
        odds = [math.exp((logit - top) / self._temperature) for logit in self._logits]
        total = sum(odds)
        return {label: value / total for label, value in zip(self._classes, odds, strict=True)}

    def _details(self) -> dict[str, Any]:
        probabilities = self.probabilities
        return {"confidence": probabilities[self.label], "probabilities": probabilities}


class Classes(Target):
    """Probabilities are a softmax."""

    task: Literal["classification"] = "classification"
    positive: int | None = None
    """Of two classes, the index of the one of interest: by default the rarer, once `fitted`."""

    METRICS = ("accuracy", "macro_f1", *_RANKING)
    NO_LABEL = -1

    @property
    def told(self) -> list[int]:
        return super().told if self.positive is None else [self.positive]

    @property
    def imbalanced(self) -> bool:
        """Whether one class dominates the training labels."""
        return max(self.shares, default=0) > IMBALANCED

    def describe(self) -> str:
        return f"{self.width} classes"

    def labelled(self, y: Array) -> Array:
        return y >= 0

    def parse(self, cells: Sequence[Any]) -> Array:
        return np.array(label_places(self.classes, cells), int)

    def fitted(self, train: Array, known: Array) -> Self:
        if len(np.unique(train)) < 2:
            raise InputError("All training nodes have the same class. Label more nodes, or choose another split.")
        shares = np.bincount(train, minlength=self.width) / len(train)
        rarer = int(np.bincount(known, minlength=2).argmin()) if self.width == 2 else None
        positive = rarer if self.positive is None else self.positive
        return self.model_copy(update={"shares": tuple(shares.tolist()), "positive": positive})

    def vectors(self, y: Array) -> Floats:
        return np.asarray(y[:, None] == np.arange(self.width), np.float32)

    def loss_labels(self, y: Array) -> Array:
        return y

    def mean(self, logits: Floats) -> Floats:
        out: Floats = np.exp(logits - logits.max(axis=1, keepdims=True))
        out /= out.sum(axis=1, keepdims=True)
        return out

    def logits(self, mean: Floats) -> Floats:
        logs = np.log(np.maximum(mean, 1e-7), dtype=np.float32)
        return np.asarray(logs - logs.mean(axis=1, keepdims=True))

    def tree_jobs(self, y: Array) -> list[TreeJob]:
        return [({"objective": "binary"} if self.width == 2 else {"objective": "softmax", "num_class": self.width}, y)]

    def from_trees(self, predictions: Floats) -> Floats:
        return np.hstack([1 - predictions, predictions]) if self.width == 2 else predictions

    def loss(self, logits: Floats, y: Array) -> float:
        return best_temperature(logits, y)[1]

    def calibrate(self, logits: Floats, y: Array, settings: DecisionSettings) -> Decision:
        """The best temperature and, where one class dominates, weights for the rare ones."""
        plain = Decision(temperature=best_temperature(logits, y)[0])
        if not self.imbalanced or settings.decision != "auto":
            return plain
        probabilities, shares = self.answers(logits, plain).evidence, np.array(self.shares)
        rarity = np.where(shares > 0, shares.max() / np.maximum(shares, 1e-12), 1)
        options = [rarity**power for power in np.linspace(0, 1, 11)]
        scores = np.array([metrics.macro_f1(y, (probabilities * weights).argmax(axis=1)) for weights in options])
        first = int(np.argmax(scores >= scores.max() - GOOD_ENOUGH))
        return plain.model_copy(update={"weights": tuple(options[first].tolist())}) if first else plain

    def thresholded(self, decision: Decision, answers: Answers, y: Array, settings: DecisionSettings) -> Decision:
        if self.positive is None or not settings.threshold_rules():
            return decision
        threshold = threshold_for(y == self.positive, answers.evidence[:, self.positive], settings)
        weights = tuple(1 - threshold if place == self.positive else threshold for place in (0, 1))
        return decision.model_copy(update={"weights": weights, "threshold": threshold})

    def answers(self, logits: Floats, decision: Decision) -> Answers:
        probabilities = self.mean(logits / np.float32(decision.temperature))
        weighted = probabilities if decision.weights is None else probabilities * decision.weights
        return Answers(weighted.argmax(axis=1), probabilities)

    def prediction(self, logits: list[float], decision: Decision) -> Prediction:
        return _Class(self.classes, logits, decision)

    def onnx(self, op: Operator, logits: str, pick: Callable[[Callable[[Decision], Any]], str]) -> dict[str, str]:
        probabilities = op("Softmax", op("Div", logits, pick(lambda decision: decision.temperature)), axis=1)
        weighted = op("Mul", probabilities, pick(lambda decision: decision.weights or [1] * self.width))
        return {"probabilities": probabilities, "label": op("ArgMax", weighted, axis=1, keepdims=0)}

    def columns(self, answers: Answers, probabilities: bool) -> dict[str, Any]:
        chosen = answers.predicted
        columns = {
            "prediction": np.array(self.classes, object if isinstance(self.classes[0], str) else None)[chosen],
            "confidence": answers.evidence[np.arange(len(chosen)), chosen],
        }
        return columns | (self._probability_columns(answers) if probabilities else {})

    def check(self, metric: str, settings: DecisionSettings) -> None:
        if self.width > 2 and metric in _RANKING:
            raise InputError(f"The metric {metric} needs two classes, and there are {self.width}. Use macro_f1.")
        if self.width > 2 and self.positive is not None:
            raise InputError(f"{option('positive')} needs two classes, and there are {self.width}.")
        super().check(metric, settings if self.width > 2 else DecisionSettings())

    def metric(self, wanted: str, validation: Array) -> str:
        ranks = self.positive is not None and len(np.unique(validation)) != 1
        if wanted in _RANKING and not ranks:
            raise InputError(f"The metric {wanted} needs both classes among the validation nodes. Label more nodes.")
        if wanted != "auto" or not self.imbalanced:
            return super().metric(wanted, validation)
        return "macro_f1" if not ranks else "average_precision" if self.shares[self.told[0]] < RARE else "roc_auc"

    @property
    def group_metric(self) -> str:
        return "macro_f1" if self.imbalanced else "accuracy"

    def weighted_score(self, metric: str, y: Array, answers: Answers, weights: metrics.Weights) -> Any:
        if metric in _RANKING:
            place = 1 if self.positive is None else self.positive
            rank = metrics.roc_auc if metric == "roc_auc" else metrics.average_precision
            return rank(y == place, answers.evidence[:, place], weights) if y.min() != y.max() else math.nan
        if metric == "macro_f1":
            return metrics.macro_f1(y, answers.predicted, weights)
        return metrics.average(y == answers.predicted, weights)

    def score(self, metric: str, y: Array, answers: Answers) -> float:
        if metric == "calibration_error":
            return metrics.calibration_error(y, answers.evidence)
        return super().score(metric, y, answers)

    def constant(self, y: Array) -> Answers:
        shares = np.bincount(y, minlength=self.width) / len(y)
        return Answers(np.full(len(y), shares.argmax()), np.broadcast_to(shares, (len(y), self.width)))

    def details(self, y: Array, answers: Answers) -> dict[str, Any]:
        found = details.of_classes(y, answers, self.width)
        if self.positive is not None and y.min() != y.max():
            decided = [found["per_class"][key][self.positive] for key in ("recall", "precision")]
            ranking = details.of_ranking(y == self.positive, answers.evidence[:, self.positive])
            found["ranking"] = ranking | {"positive": self.classes[self.positive], "decided": decided}
        return found

    def flagging(self, y: Array, answers: Answers, decision: Decision) -> Flagging | None:
        if self.positive is None or decision.threshold is None:
            return None
        found = metrics.per_class(y, answers.predicted, self.width)
        return Flagging(
            positive=self.classes[self.positive],
            threshold=decision.threshold,
            precision=found["precision"][self.positive],
            recall=found["recall"][self.positive],
            share=(answers.predicted == self.positive).mean(),
        )

    def scores(self, y: Array, answers: Answers) -> dict[str, float]:
        names = [
            "accuracy",
            "macro_f1",
            "calibration_error",
            *(_RANKING if self.width == 2 and y.min() != y.max() else ()),
        ]
        return {name: self.score(name, y, answers) for name in names}

    def epoch_scores(self, logits: Floats, y: Array, metric: str) -> dict[str, float]:
        # Only the order of the evidence matters here, and logits do not tie where probabilities round to 1.
        answers = Answers(logits.argmax(axis=1), logits - logits[:, ::-1] if self.width == 2 else logits)
        return {name: self.score(name, y, answers) for name in dict.fromkeys(["accuracy", metric])}

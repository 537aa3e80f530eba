"""For each task, the one score that reasons add up to."""

from abc import ABC, abstractmethod

import numpy as np

from amendflow.arrays import Array, Floats, Label
from amendflow.errors import InputError, option, unknown
from amendflow.targets.base import Target
from amendflow.targets.decision import Decision
from amendflow.targets.spelling import label_places

_STEP = 1e-6
"""Between outputs closer than this, a slope would be rounding error."""


class Explained(ABC):
    """A score of a network's outputs. Where there are classes or labels, it is about a `chosen` one for each node."""

    verbs = "is", "are"
    """Between one node, or several, and a label."""
    noun = "class"
    """Before a label that is a number."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.labels = [label if isinstance(label, str) else f"{self.noun} {label}" for label in target.classes]

    @abstractmethod
    def choose(self, logits: Floats, decision: Decision) -> Array:
        """Each node's class or label, unless the user names one."""

    def name(self, chosen: int | None = None) -> str:
        """Such as `log-odds of fraud`. Without `chosen`, it holds for every node."""
        return f"log-odds of {'the likeliest label' if chosen is None else self.labels[chosen]}"

    def scores(self, logits: Floats, chosen: Array, decision: Decision) -> Floats:
        """Each node's score."""
        return np.asarray(logits[np.arange(len(logits)), chosen] / decision.temperature)

    def slopes(self, logits: Floats, start: Floats, chosen: Array, decision: Decision) -> Floats:
        """Times `logits - start`, they sum to the score's distance from that of `start`."""
        return self._marks(chosen) / decision.temperature

    def _marks(self, chosen: Array) -> Array:
        return np.asarray(chosen[:, None] == np.arange(self.target.width))


class _OfLabelSets(Explained):
    verbs = "has", "have"
    noun = "label"

    def choose(self, logits: Floats, decision: Decision) -> Array:
        return np.asarray(logits.argmax(axis=1))


class _OfClasses(Explained):
    """log(p / (1 − p)) = −log Σ exp(margin), over the other classes' margins above the chosen one."""

    @property
    def _positive(self) -> int | None:
        return getattr(self.target, "positive", None)

    def choose(self, logits: Floats, decision: Decision) -> Array:
        if self._positive is None:
            return self.target.answers(logits, decision).predicted
        return np.full(len(logits), self._positive)

    def name(self, chosen: int | None = None) -> str:
        chosen = self._positive if chosen is None else chosen
        return "log-odds of the predicted class" if chosen is None else super().name(chosen)

    def scores(self, logits: Floats, chosen: Array, decision: Decision) -> Floats:
        return np.asarray(-_log_sum_exp(self._margins(logits, chosen, decision))[:, 0])

    def slopes(self, logits: Floats, start: Floats, chosen: Array, decision: Decision) -> Floats:
        """The log of a sum changes by Σ L(term) / L(sum) · Δ log term, where L is the logarithmic mean."""
        now, then = (self._margins(each, chosen, decision) for each in (logits, start))
        sums = _log_sum_exp(now), _log_sum_exp(then)
        shares = np.exp(_log_of_logarithmic_mean(now, then) - _log_of_logarithmic_mean(*sums))
        out, marks = np.empty(logits.shape), self._marks(chosen)
        out[marks], out[~marks] = shares.sum(axis=1), -shares.ravel()
        return out / decision.temperature

    def _margins(self, logits: Floats, chosen: Array, decision: Decision) -> Floats:
        marks = self._marks(chosen)
        return np.asarray((logits[~marks].reshape(len(logits), -1) - logits[marks][:, None]) / decision.temperature)


def _log_sum_exp(rows: Floats) -> Floats:
    top = rows.max(axis=1, keepdims=True)
    return np.asarray(top + np.log(np.exp(rows - top).sum(axis=1, keepdims=True)))


def _log_of_logarithmic_mean(a: Floats, b: Floats) -> Floats:
    """log((exp(a) − exp(b)) / (a − b)), without overflow."""
    gap = np.maximum(np.abs(a - b), np.finfo(float).tiny)
    return np.asarray(np.maximum(a, b) + np.log(-np.expm1(-gap) / gap))


class _OfNumbers(Explained):
    def choose(self, logits: Floats, decision: Decision) -> Array:
        return np.zeros(len(logits), int)

    def name(self, chosen: int | None = None) -> str:
        return "the predicted number"

    def scores(self, logits: Floats, chosen: Array, decision: Decision) -> Floats:
        return self.target.answers(logits, decision).predicted

    def slopes(self, logits: Floats, start: Floats, chosen: Array, decision: Decision) -> Floats:
        logits = np.where(np.abs(logits - start) < _STEP, start + _STEP, logits)
        rise = self.scores(logits, chosen, decision) - self.scores(start, chosen, decision)
        return np.asarray(rise[:, None] / (logits - start))


_BY_TASK: dict[str, type[Explained]] = {
    "classification": _OfClasses,
    "multilabel": _OfLabelSets,
    "regression": _OfNumbers,
}


def label_place(target: Target, label: Label) -> int:
    """The place of the class or label that the user wants explained."""
    if not target.classes:
        raise InputError(f"This model predicts a number, so leave {option('label')} out.")
    if (place := label_places(target.classes, [label])[0]) < 0:
        raise unknown("label", str(label), map(str, target.classes))
    return place


def explained(target: Target) -> Explained:
    """The score of this target's task."""
    return _BY_TASK[target.task](target)

"""Scores. Those that run after every epoch are a few NumPy calls; the tests hold them to scikit-learn's.

`Weights` say how often each node counts in each of many resamples. With them, a score has one entry for each resample.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from amendflow.arrays import Array, Floats

CONFIDENCE_BINS = 10

Weights = Floats | None
"""`[nodes, resamples]`, or `None` to count each node once."""


def totals(groups: Array, size: int, weights: Weights = None, of: Array | None = None) -> Array:
    """How many nodes each of `size` groups has; only those that `of` marks."""
    if weights is None:
        return np.bincount(groups if of is None else groups[of], minlength=size)
    counted = np.ones(len(groups), bool) if of is None else of
    starts = np.append(0, counted.cumsum())
    members = sp.csc_array((np.ones(starts[-1], weights.dtype), groups[counted], starts), (size, len(groups)))
    return np.asarray(members @ weights)


def average(values: Array, weights: Weights = None) -> Any:
    """The mean over nodes, which are the first axis."""
    return values.mean(axis=0) if weights is None else ratio(values.T @ weights, weights.sum(axis=0))


def ratio(part: Any, whole: Any) -> Any:
    """NaN where both are zero."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.divide(part, whole)


def mean_of_defined(scores: Array) -> Any:
    """The mean over the first axis of the scores that are not NaN, or 0 if none is."""
    return np.nansum(scores, axis=0) / np.maximum((~np.isnan(scores)).sum(axis=0), 1)


def confusion(y: Array, predicted: Array, classes: int) -> Array:
    """Counts by true class (rows) and predicted class (columns)."""
    return np.bincount(y * classes + predicted, minlength=classes**2).reshape(classes, classes)


def per_class(y: Array, predicted: Array, classes: int) -> dict[str, Array]:
    return from_counts(*(np.bincount(v, minlength=classes) for v in (y[y == predicted], y, predicted)))


def from_counts(hits: Array, support: Array, chosen: Array) -> dict[str, Array]:
    """Each class's or label's scores, from how often it was rightly predicted, true, and predicted."""
    return {
        "precision": hits / np.maximum(chosen, 1),
        "recall": hits / np.maximum(support, 1),
        "f1": 2 * hits / np.maximum(support + chosen, 1),
        "support": support,
    }


def macro_f1(y: Array, predicted: Array, weights: Weights = None) -> Any:
    """The mean F1 of the classes that occur or are predicted."""
    size = max(y.max(), predicted.max()) + 1
    either = totals(y, size, weights) + totals(predicted, size, weights)
    return mean_of_defined(ratio(2 * totals(y, size, weights, y == predicted), either))


def ranking(positive: Array, score: Floats) -> tuple[Array, Array]:
    """True and false positives at each distinct threshold, from the highest down."""
    _, level = np.unique(-score, return_inverse=True)
    return np.bincount(level, positive).cumsum(), np.bincount(level, ~positive).cumsum()


def _places(positive: Array, score: Floats) -> tuple[Array, Array, int]:
    """How many of the positives' distinct scores lie above each node's, and above or at it; and the most, plus one."""
    levels = np.unique(-score[positive])
    above = np.searchsorted(levels, -score)
    return above, above + (np.append(levels, np.nan)[above] == -score), len(levels) + 1


def roc_auc(positive: Array, score: Floats, weights: Weights = None) -> Any:
    """The chance that a positive outranks a negative; a tie counts half."""
    above, reached, size = _places(positive, score)
    true = totals(above, size, weights, positive)
    false = (totals(above, size, weights, ~positive) + totals(reached, size, weights, ~positive)).cumsum(axis=0)
    return 1 - ratio((true * false).sum(axis=0, dtype=float), true.sum(axis=0, dtype=float) * false[-1])


def average_precision(positive: Array, score: Floats, weights: Weights = None) -> Any:
    """The mean, over positives, of the precision at the threshold that just flags it."""
    above, _, size = _places(positive, score)
    true, flagged = totals(above, size, weights, positive), totals(above, size, weights).cumsum(axis=0)
    found = true.cumsum(axis=0)
    return ratio((true * found / np.maximum(flagged, 1)).sum(axis=0), found[-1])


def reliability(y: Array, probabilities: Floats) -> dict[str, Array]:
    """The mean confidence, accuracy and number of nodes in each used bin of confidence in the likeliest class."""
    confidence = probabilities.max(axis=1)
    bins = np.minimum(confidence * CONFIDENCE_BINS, CONFIDENCE_BINS - 1).astype(int)
    counts = np.bincount(bins)
    used = counts > 0
    return {
        "confidence": np.bincount(bins, confidence)[used] / counts[used],
        "accuracy": np.bincount(bins, probabilities.argmax(axis=1) == y)[used] / counts[used],
        "nodes": counts[used],
    }


def calibration_error(y: Array, probabilities: Floats) -> float:
    bins = reliability(y, probabilities)
    return float(np.abs(bins["confidence"] - bins["accuracy"]) @ bins["nodes"] / len(y))

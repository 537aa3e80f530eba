"""Scores. Those that run after every epoch are a few NumPy calls; the tests hold them to scikit-learn's."""

import numpy as np

from amendflow.arrays import Array, Floats

CONFIDENCE_BINS = 10


def confusion(y: Array, predicted: Array, classes: int) -> Array:
    """Counts by true class (rows) and predicted class (columns)."""
    return np.bincount(y * classes + predicted, minlength=classes**2).reshape(classes, classes)


def per_class(y: Array, predicted: Array, classes: int) -> dict[str, Array]:
    hits, support, chosen = (np.bincount(v, minlength=classes) for v in (y[y == predicted], y, predicted))
    return {
        "precision": hits / np.maximum(chosen, 1),
        "recall": hits / np.maximum(support, 1),
        "f1": 2 * hits / np.maximum(support + chosen, 1),
        "support": support,
    }


def macro_f1(y: Array, predicted: Array) -> float:
    """The mean F1 of the classes that occur or are predicted."""
    present = np.bincount(np.concatenate([y, predicted])) > 0
    return float(per_class(y, predicted, len(present))["f1"][present].mean())


def ranking(positive: Array, score: Floats) -> tuple[Array, Array]:
    """True and false positives at each distinct threshold, from the highest down."""
    _, level = np.unique(-score, return_inverse=True)
    return np.bincount(level, positive).cumsum(), np.bincount(level, ~positive).cumsum()


def roc_auc(positive: Array, score: Floats) -> float:
    true, false = ranking(positive, score)
    return float(np.trapezoid(np.append(0, true), np.append(0, false)) / (true[-1] * false[-1]))


def average_precision(positive: Array, score: Floats) -> float:
    true, false = ranking(positive, score)
    return float(np.diff(true, prepend=0) @ (true / (true + false)) / true[-1])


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

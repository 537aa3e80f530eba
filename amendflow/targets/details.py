"""Each task's closer look at one model's answers: counts and means over groups of nodes, as plain lists."""

from typing import Any

import numpy as np

from amendflow.arrays import Array, Floats
from amendflow.targets import metrics
from amendflow.targets.decision import Answers

CONFUSION_CLASSES = 30
TOP_SHARES = (0.001, 0.01, 0.05)
_CURVE_POINTS = 100
_GROUPS = 10
_MIN_GROUP = 10
"""The mean and quartiles of fewer nodes would give one node's label away."""


def of_classes(y: Array, answers: Answers, classes: int) -> dict[str, Any]:
    """Scores by class, the confusion of the commonest classes, and accuracy by confidence."""
    common = np.sort(np.argsort(-np.bincount(y, minlength=classes), kind="stable")[:CONFUSION_CLASSES])
    counts = metrics.confusion(y, answers.predicted, classes)[common][:, common]
    return {
        "per_class": _lists(metrics.per_class(y, answers.predicted, classes)),
        "confusion": _lists({"classes": common, "counts": counts}),
        "reliability": {"student": _lists(metrics.reliability(y, answers.evidence))},
    }


def of_ranking(positive: Array, probability: Floats) -> dict[str, Any]:
    """The precision-recall curve, and both at each of `TOP_SHARES`. Nodes that tie share the places that are left."""
    true, false = metrics.ranking(positive, probability)
    points = np.unique(np.searchsorted(true, np.linspace(1, true[-1], _CURVE_POINTS)))
    flagged = np.ceil(np.round(np.multiply(TOP_SHARES, len(positive)), 6))
    hits = np.interp(flagged, np.append(0, true + false), np.append(0, true))
    top = {"share": np.array(TOP_SHARES), "nodes": flagged.astype(int), "precision": hits / flagged}
    return {
        "share": float(positive.mean()),
        "curve": _lists({"recall": true[points] / true[-1], "precision": (true / (true + false))[points]}),
        "top": _lists(top | {"recall": hits / true[-1]}),
    }


def of_label_sets(truth: Array, answers: Answers) -> dict[str, Any]:
    """Scores by label."""
    found = metrics.from_counts(*(marks.sum(axis=0) for marks in (truth & answers.predicted, truth, answers.predicted)))
    ranked = [metrics.average_precision(*pair) for pair in zip(truth.T, answers.evidence.T, strict=True)]
    return {"per_class": _lists(found | {"average_precision": np.nan_to_num(ranked)})}


def of_numbers(y: Array, answers: Answers) -> dict[str, Any]:
    """The actual values, and how often the interval holds them, in groups of nodes with like predictions."""
    if len(y) < _MIN_GROUP:
        return {}
    groups = np.array_split(np.argsort(answers.predicted, kind="stable"), min(_GROUPS, len(y) // _MIN_GROUP))
    low, high = answers.evidence.T
    means = {"predicted": answers.predicted, "actual": y, "coverage": (low <= y) & (y <= high)}
    found = {name: np.array([values[group].mean() for group in groups]) for name, values in means.items()}
    lower, upper = np.transpose([np.quantile(y[group], [0.25, 0.75], method="hazen") for group in groups])
    return {"by_prediction": _lists(found | {"lower_quartile": lower, "upper_quartile": upper})}


def _lists(arrays: dict[str, Array]) -> dict[str, Any]:
    return {name: array.tolist() for name, array in arrays.items()}

"""The card's closer look at the test nodes."""

from typing import Any

import numpy as np

from amendflow.arrays import Array
from amendflow.graph.graph import Role
from amendflow.preparation.prepared import Prepared
from amendflow.targets import metrics
from amendflow.targets.classes import Classes
from amendflow.targets.decision import Answers

_DEGREE_BINS = {"0": 0, "1": 1, "2": 2, "3–4": 3, "5–9": 5, "10–29": 10, "30–99": 30, "100+": 100}
_CONFUSION_CLASSES = 30


def details(data: Prepared, answers: dict[str, Answers]) -> dict[str, Any]:
    """The student's results by class and by confidence, and every model's by degree."""
    if not isinstance(data.target, Classes):
        return {}
    nodes = data.held_out(Role.TEST)
    y, classes, student = data.graph.y[nodes], len(data.graph.classes), answers["student"]
    bins = np.digitize(np.diff(data.graph.adj.indptr)[nodes], list(_DEGREE_BINS.values())) - 1
    used, bins, counts = np.unique(bins, return_inverse=True, return_counts=True)
    common = np.sort(np.argsort(-np.bincount(y, minlength=classes), kind="stable")[:_CONFUSION_CLASSES])
    return {
        "per_class": _lists(metrics.per_class(y, student.predicted, classes)),
        "confusion": _lists(
            {"classes": common, "counts": metrics.confusion(y, student.predicted, classes)[common][:, common]}
        ),
        "reliability": {name: _lists(metrics.reliability(y, given.evidence)) for name, given in answers.items()},
        "by_degree": {
            "bins": np.array(list(_DEGREE_BINS))[used].tolist(),
            "nodes": counts.tolist(),
            "accuracy": _lists(
                {name: np.bincount(bins, given.predicted == y) / counts for name, given in answers.items()}
            ),
        },
    }


def _lists(arrays: dict[str, Array]) -> dict[str, Any]:
    return {name: array.tolist() for name, array in arrays.items()}

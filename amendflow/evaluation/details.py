"""The card's closer look at the test nodes."""

import math
from typing import Any

import numpy as np

from amendflow.arrays import Array
from amendflow.evaluation.margins import bootstrap_noise
from amendflow.targets.base import Target
from amendflow.targets.decision import Answers, Decision, Flagging

_DEGREE_BINS = {"0": 0, "1": 1, "2": 2, "3–4": 3, "5–9": 5, "10–29": 10, "30–99": 30, "100+": 100}
_MIN_BIN = 5
"""A score of fewer nodes, or of nodes with one label, says nothing, except about those nodes."""


def details(
    target: Target, metric: str, y: Array, answers: dict[str, Answers], degrees: Array | None = None
) -> dict[str, Any]:
    """Fields of a `Card`, from the answers of the `student` and of any other models for the same nodes."""
    found = evidence(target, metric, y, answers) | target.details(y, answers["student"])
    return found if degrees is None else found | {"by_degree": _by_degree(target, y, answers, degrees)}


def evidence(target: Target, metric: str, y: Array, answers: dict[str, Answers]) -> dict[str, Any]:
    """The fields that a verdict rests on: the scores of blind answers, and every model's noise.

    Guessing beats any constant answer in macro-F1, and on rare labels in average precision. So the student's own
    answers, given to the wrong nodes, are a second floor.
    """
    student = answers["student"]
    if math.isnan(target.score(metric, y, student)):
        metric = target.METRICS[0]
    blind = {"constant": target.constant(y), "shuffled": student[np.random.default_rng(1).permutation(len(y))]}
    noise = bootstrap_noise(target, metric, y, answers | blind)
    return {
        "judged_by": metric,
        "blind": {name: target.scores(y, given) for name, given in blind.items()},
        "noise": {name: values.round(5).tolist() for name, values in noise.items()},
    }


def flagging(target: Target, decision: Decision, **nodes: tuple[Array, Answers]) -> dict[str, Flagging]:
    """What the user's threshold does on each set of labels and answers; nothing if there is no threshold."""
    return {name: found for name, given in nodes.items() if (found := target.flagging(*given, decision))}


def _by_degree(target: Target, y: Array, answers: dict[str, Answers], degrees: Array) -> dict[str, Any]:
    places, metric = np.digitize(degrees, list(_DEGREE_BINS.values())) - 1, target.group_metric
    bins = {name: np.flatnonzero(places == place) for place, name in enumerate(_DEGREE_BINS)}
    bins = {name: rows for name, rows in bins.items() if len(rows) >= _MIN_BIN and (y[rows] != y[rows[0]]).any()}
    scores = {
        name: [target.score(metric, y[rows], given[rows]) for rows in bins.values()] for name, given in answers.items()
    }
    return {"bins": list(bins), "nodes": list(map(len, bins.values())), "metric": metric, metric: scores}

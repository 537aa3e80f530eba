"""Fitting a `Decision` on validation nodes."""

import math

import numpy as np
from scipy.optimize import minimize_scalar

from amendflow.arrays import Array, Floats
from amendflow.targets.decision import Decision
from amendflow.targets.metrics import macro_f1

GOOD_ENOUGH = 0.01
"""The weakest class weights are taken that come this close to the best macro-F1."""


def best_temperature(logits: Floats, y: Array) -> tuple[float, float]:
    """The temperature with the least log loss, and that loss."""
    # Platt's slightly soft targets keep the temperature from zero where every node is right.
    doubt = 1 / (len(y) + 2)
    below_top = np.ascontiguousarray((logits - logits.max(axis=1, keepdims=True)).T)
    target = (1 - doubt) * below_top[y, np.arange(len(y))].mean() + doubt * below_top.mean()

    def log_loss(log_temperature: float) -> float:
        sharpness = math.exp(-log_temperature)
        return float(np.log(np.exp(below_top * sharpness).sum(axis=0)).mean() - target * sharpness)

    found = minimize_scalar(log_loss, bounds=(-5, 4), options={"xatol": 0.01})
    return math.exp(found.x), float(found.fun)


def calibrate(logits: Floats, y: Array, prior: Array | None = None) -> Decision:
    """The `best_temperature` and, given the classes' `prior`, weights for the rare ones."""
    plain = Decision(temperature=best_temperature(logits, y)[0])
    if prior is None:
        return plain
    probabilities = plain.probabilities(logits)
    rarity = np.where(prior > 0, prior.max() / np.maximum(prior, 1e-12), 1)
    options = [plain] + [
        Decision(temperature=plain.temperature, weights=tuple(rarity**power)) for power in np.linspace(0.1, 1, 10)
    ]
    scores = [macro_f1(y, option.choose(probabilities)) for option in options]
    return next(option for option, score in zip(options, scores, strict=True) if score >= max(scores) - GOOD_ENOUGH)

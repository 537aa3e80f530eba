"""Fitting a `Decision` on validation nodes."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from amendflow.arrays import Array, Floats
from amendflow.evaluation.metrics import macro_f1
from amendflow.serving.decision import Decision

GOOD_ENOUGH = 0.01
"""The weakest class weights are taken that come this close to the best macro-F1."""


def calibrate(logits: Floats, y: Array, prior: Array | None = None) -> Decision:
    """The temperature with the least log loss and, given the classes' `prior`, weights for the rare ones."""
    # Platt's slightly soft targets keep the temperature from zero where every node is right.
    doubt = 1 / (len(y) + 2)

    def log_loss(log_temperature: float) -> float:
        logs = log_softmax(logits / np.float32(np.exp(log_temperature)), axis=1)
        return -float((1 - doubt) * logs[np.arange(len(y)), y].mean() + doubt * logs.mean())

    plain = Decision(temperature=np.exp(minimize_scalar(log_loss, bounds=(-5, 4), options={"xatol": 0.01}).x))
    if prior is None:
        return plain
    probabilities = plain.probabilities(logits)
    rarity = np.where(prior > 0, prior.max() / np.maximum(prior, 1e-12), 1)
    options = [plain] + [
        Decision(temperature=plain.temperature, weights=tuple(rarity**power)) for power in np.linspace(0.1, 1, 10)
    ]
    scores = [macro_f1(y, option.choose(probabilities)) for option in options]
    return next(option for option, score in zip(options, scores, strict=True) if score >= max(scores) - GOOD_ENOUGH)

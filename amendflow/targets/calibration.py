"""Fitting temperatures and thresholds on validation nodes."""

import math

import numpy as np

from amendflow.arrays import Array, Floats
from amendflow.config import DecisionSettings
from amendflow.errors import InputError, option
from amendflow.targets.metrics import ranking

MIN_FLAGGED = 10
"""A precision that fewer validation nodes show is luck."""


def best_temperature(logits: Floats, y: Array) -> tuple[float, float]:
    """The temperature with the least log loss, and that loss."""
    from scipy.optimize import minimize_scalar  # Slow to import, and serving never calibrates.

    # Platt's slightly soft targets keep the temperature from zero where every node is right.
    doubt = 1 / (len(y) + 2)
    below_top = np.ascontiguousarray((logits - logits.max(axis=1, keepdims=True)).T)
    target = (1 - doubt) * below_top[y, np.arange(len(y))].mean() + doubt * below_top.mean()

    def log_loss(log_temperature: float) -> float:
        sharpness = math.exp(-log_temperature)
        return float(np.log(np.exp(below_top * sharpness).sum(axis=0)).mean() - target * sharpness)

    found = minimize_scalar(log_loss, bounds=(-5, 4), options={"xatol": 0.01})
    return math.exp(found.x), float(found.fun)


def threshold_for(positive: Array, probability: Floats, settings: DecisionSettings) -> float:
    """The lowest threshold that reaches `min_precision`, or the one that flags the nearest to `flag_share`."""
    true, false = ranking(positive, probability)
    flagged, levels = true + false, np.append(np.unique(probability)[::-1], 0).astype(float)
    if settings.flag_share:
        last = np.abs(flagged / len(positive) - settings.flag_share).argmin()
    else:
        precision = np.where(flagged >= min(MIN_FLAGGED, max(positive.sum(), 1)), true / flagged, 0)
        if precision.max() < (wanted := settings.min_precision or 0):
            raise InputError(
                f"No threshold reaches a precision of {wanted:g} on validation nodes; the best is "
                f"{math.floor(1000 * precision.max()) / 1000:g}. Lower {option('min_precision')}."
            )
        last = np.flatnonzero(precision >= wanted)[-1]
    return float(np.clip(levels[last : last + 2].mean(), 1e-9, 1 - 1e-9))

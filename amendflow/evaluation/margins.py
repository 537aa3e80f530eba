"""How much of the gap between two models may be chance: a paired bootstrap of the metric itself."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from amendflow.arrays import Array, Floats
from amendflow.targets.base import Target
from amendflow.targets.decision import Answers

RESAMPLES = 200
"""Enough to know a standard error to within 5%."""
STANDARD_ERRORS = 1.96
"""In a margin, which is then half of a 95% interval."""
_ROWS = (4_000, 50_000)
"""The least and the most rows that stand in for a larger set of nodes."""
_RARE_ROWS = 400
"""How many of those rows the rarest class should have, since its nodes decide the noise."""
_POISSON = np.searchsorted(
    np.cumsum([1 / math.e / math.factorial(count) for count in range(8)]), (np.arange(256) + 0.5) / 256
).astype(np.float32)
"""For each random byte, how often a node is drawn."""


@dataclass(frozen=True)
class Margin:
    """One model's score minus another's, and the standard error of that."""

    gap: float
    error: float

    @classmethod
    def of(cls, gap: float, first: Sequence[float] | Floats, second: Sequence[float] | Floats) -> "Margin":
        """From both models' `bootstrap_noise`. With none, any gap may be chance."""
        return cls(gap, float(np.std(np.subtract(first, second), ddof=1)) if len(first) > 1 else math.inf)

    @classmethod
    def unpaired(cls, gap: float, *noises: Sequence[float]) -> "Margin":
        """Between scores on different nodes, from the `bootstrap_noise` of those that have any."""
        return cls(gap, math.sqrt(sum(np.var(noise, ddof=1) for noise in noises if len(noise) > 1)))

    @property
    def width(self) -> float:
        """Gaps under this may be chance."""
        return STANDARD_ERRORS * self.error

    @property
    def ahead(self) -> bool:
        """Whether the first model is better by more than chance."""
        return self.gap > self.width

    @property
    def behind(self) -> bool:
        """Whether the first model is worse by more than chance."""
        return self.gap < -self.width


def paired_margin(target: Target, metric: str, y: Array, first: Answers, second: Answers | None = None) -> Margin:
    """By how much `first` beats `second` on the same nodes.

    Args:
        target: What is predicted.
        metric: One of `target.METRICS`.
        y: The nodes' labels.
        first: One model's answers for them.
        second: Another's. Without it, the gap is the first model's score, and the margin is that of the score.

    Example:
        >>> from amendflow.targets.classes import Classes
        >>> target, y = Classes(classes=("a", "b")), np.arange(100) % 2
        >>> margin = paired_margin(target, "accuracy", y, Answers(y, target.vectors(y)), target.constant(y))
        >>> margin.gap, margin.ahead
        (0.5, True)
    """
    if second is None:
        (alone,) = bootstrap_noise(target, metric, y, {"first": first}).values()
        return Margin.of(target.score(metric, y, first), alone, np.zeros_like(alone))
    noise = bootstrap_noise(target, metric, y, {"first": first, "second": second})
    return Margin.of(target.score(metric, y, first) - target.score(metric, y, second), *noise.values())


def bootstrap_noise(target: Target, metric: str, y: Array, answers: Mapping[str, Answers]) -> dict[str, Floats]:
    """How far each model's score strays from its mean, in each resample that leaves the metric defined.

    A resample counts each node a Poisson number of times. The resamples depend only on the number of nodes and on
    the target, so the results of two calls on the same nodes are paired too.
    """
    rng = np.random.default_rng(0)
    limit = int(np.clip(_RARE_ROWS / max(min(target.shares, default=0), 1e-9), *_ROWS))
    rows = rng.choice(len(y), limit, replace=False) if len(y) > limit else np.arange(len(y))
    weights = _POISSON.take(np.frombuffer(rng.bytes(len(rows) * RESAMPLES), np.uint8)).reshape(-1, RESAMPLES)
    scores = np.empty((len(answers), RESAMPLES))
    for place, given in enumerate(answers.values()):
        scores[place] = target.weighted_score(metric, y[rows], given[rows], weights)
    scores = scores[:, np.isfinite(scores).all(axis=0)]
    if scores.size:
        # Noise falls with the root of the number of nodes.
        scores = (scores - scores.mean(axis=1, keepdims=True)) * math.sqrt(len(rows) / len(y))
    return dict(zip(answers, scores, strict=True))

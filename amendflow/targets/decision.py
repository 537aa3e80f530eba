"""From logits to probabilities and a label."""

import numpy as np
from pydantic import BaseModel, ConfigDict

from amendflow.arrays import Array, Floats


class Decision(BaseModel):
    """Probabilities are softmax(logits / temperature); the label has the highest probability × weight."""

    model_config = ConfigDict(frozen=True)

    temperature: float
    weights: tuple[float, ...] | None = None
    """Set only where one class dominates, so that rare ones are still predicted."""

    def probabilities(self, logits: Floats) -> Floats:
        scaled = logits / np.float32(self.temperature)
        out: Floats = np.exp(scaled - scaled.max(axis=1, keepdims=True))
        out /= out.sum(axis=1, keepdims=True)
        return out

    def choose(self, probabilities: Floats) -> Array:
        return np.asarray((probabilities if self.weights is None else probabilities * self.weights).argmax(axis=-1))


def decide(logits: Floats, context: Floats, with_edges: Decision, without_edges: Decision) -> tuple[Array, Floats]:
    """Each row's class index and probabilities. A context of zeros stands for no edges."""
    linked = np.asarray(context.any(axis=1))
    chosen, probabilities = np.empty(len(logits), int), np.empty_like(logits)
    for rows, decision in ((linked, with_edges), (~linked, without_edges)):
        probabilities[rows] = found = decision.probabilities(logits[rows])
        chosen[rows] = decision.choose(found)
    return chosen, probabilities

"""From encoded nodes to answers. Scores and served predictions both come from here."""

from dataclasses import dataclass

import numpy as np

from amendflow.arrays import Array, Floats, Matrix
from amendflow.model.network import Network
from amendflow.model.store import Batch, Neighborhoods, NodeStore
from amendflow.targets.base import Target
from amendflow.targets.decision import Answers, Decision

_BLOCK = 512
"""Rows in one pass through the network, so that its inputs and activations stay in cache."""


@dataclass(frozen=True, eq=False)
class Outputs:
    """What the network says of a batch."""

    logits: Floats
    linked: Array
    """Marks the nodes that had a context."""
    known_neighbors: Array


@dataclass(frozen=True, eq=False)
class Model:
    """A student with the nodes that it knows, and one calibration each for nodes with and without a context."""

    network: Network
    store: NodeStore
    target: Target
    with_edges: Decision
    without_edges: Decision

    def neighborhoods(self, batch: Batch) -> Neighborhoods:
        """What the batch's nodes take from their neighbours."""
        return self.store.neighborhoods(batch, self.opinion)

    def opinion(self, x: Matrix) -> Floats:
        """The expected label vectors of nodes with a context of zeros."""
        return self.network.opinion(x, self.target, self.without_edges)

    def outputs(self, batch: Batch) -> Outputs:
        """The network's outputs for the batch's nodes."""
        found = self.neighborhoods(batch)
        logits, linked = np.empty((len(batch.nodes), self.target.width), np.float32), np.empty(len(batch.nodes), bool)
        for start in range(0, len(logits), _BLOCK):
            block = slice(start, start + _BLOCK)
            context = self.store.context(found.values[block])
            logits[block] = self.network.logits(batch.x[block] if self.network.reads_features else None, context)
            linked[block] = context[:, self.store.linking].any(axis=1)
        return Outputs(logits, linked, found.known)

    def answers(self, outputs: Outputs) -> Answers:
        """The calibrated answers."""
        answers, alone = self.target.answers(outputs.logits, self.with_edges), ~outputs.linked
        if alone.any():
            others = self.target.answers(outputs.logits[alone], self.without_edges)
            answers.predicted[alone], answers.evidence[alone] = others.predicted, others.evidence
        return answers

"""The reason of a student whose context is the mean of its neighbours' rows."""

import numpy as np

from amendflow.arrays import Array, Floats
from amendflow.model.opinions import NodeTable, OpinionStore
from amendflow.reasons.context import Block, ContextReasons, Shares
from amendflow.reasons.wording import counted
from amendflow.targets.explained import Explained


class OpinionReasons(ContextReasons):
    """The entries of a row mean nothing to a user, so all neighbours together are one reason."""

    def __init__(self, store: OpinionStore, score: Explained) -> None:
        self._store, self._score = store, score
        self.names = ["neighbours"]
        self.baseline = np.zeros(store.arrays["rows"].shape[1] + 1, np.float32)

    def _told(self, block: Block) -> tuple[NodeTable, Floats, Floats]:
        """The table, and each half's row and weight in it."""
        table, places = block.told
        return table, table.rows[places[block.span]], table.weights[places[block.span]]

    def _from_training(self, block: Block) -> Array:
        """Marks the nodes whose context is stored, and not made from their halves."""
        store, known = self._store, block.nodes < self._store.size
        if "context" in store.arrays:
            return np.asarray(known & (block.count(np.s_[:]) == 0))
        return known & store.own_rows

    def shares(self, block: Block, slopes: Floats) -> Shares:
        effects = (block.context * slopes).sum(axis=1, keepdims=True)
        return Shares(effects, lambda _, rows: self._texts(block, slopes * np.sign(effects), rows))

    def _texts(self, block: Block, slopes: Floats, rows: Array) -> list[str]:
        (_, told, weights), owner = self._told(block), block.halves.owner
        pushes = weights * (told * slopes[owner, :-1]).sum(axis=1)
        order = np.lexsort((-pushes, owner))
        leaders, counts = block.ends(order[pushes[order] > 0], rows), block.count(np.s_[:])[rows].tolist()
        texts = [counted(count, "neighbour") for count in counts]
        classes = self._score.labels
        if self._store.belief_gain and classes:
            votes = np.zeros((len(block), len(classes)), int)
            np.add.at(votes, (owner, told[:, : len(classes)].argmax(axis=1)), 1)
            commonest = zip(votes[rows].max(axis=1).tolist(), votes[rows].argmax(axis=1).tolist(), texts, strict=True)
            texts = [
                f"{most} of {text} {'look' if most > 1 else 'looks'} like {classes[at]}" for most, at, text in commonest
            ]
        return [
            "its neighbours in training" if stored else f"{text}; led by {ids}" if ids else text
            for text, ids, stored in zip(texts, leaders, self._from_training(block)[rows].tolist(), strict=True)
        ]

    def without_each(self, block: Block) -> tuple[Array, Floats]:
        (table, told, weights), owner = self._told(block), block.halves.owner
        total = np.bincount(owner, weights)[owner]
        left = np.where(block.count(np.s_[:])[owner] > 1, total - weights, 0)
        sums = block.values[owner, :-1] * (total + table.shrinkage)[:, None] - told * weights[:, None]
        means = sums / np.where(left > 0, left + table.shrinkage, np.inf)[:, None]
        values = np.column_stack([means, np.log1p(left * table.count_scale)]).astype(np.float32)
        halves = np.flatnonzero(~self._from_training(block)[owner])
        return halves, values[halves]

"""From a batch of nodes to the effect of every reason, the words for the largest, and the neighbours that mattered."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from amendflow.arrays import Array, Csr, Floats, Matrix
from amendflow.model.bundle import Bundle
from amendflow.model.fact_store import FactStore
from amendflow.model.links import HalfEdges
from amendflow.model.network import forward
from amendflow.model.opinions import OpinionStore
from amendflow.model.store import Batch
from amendflow.reasons.attribution import first_layer_slopes
from amendflow.reasons.columns import OwnColumns
from amendflow.reasons.context import Block, ContextReasons, Shares
from amendflow.reasons.explanation import Neighbor
from amendflow.reasons.fact_words import FactWords
from amendflow.reasons.facts import FactReasons
from amendflow.reasons.opinions import OpinionReasons
from amendflow.tables.columns import Table
from amendflow.targets.explained import explained

_ROWS, _CELLS = 2_048, 1 << 22
"""A block has at most this many nodes, and this many effects."""
_ROUNDING = 1e-5
"""A change of less than this share of the scores is float32's, and not a neighbour's."""
_DENSE_FROM = 0.02
"""From this share of filled slots, one product of matrices is faster than a product for each slot."""


@dataclass(frozen=True, eq=False)
class Effects:
    """Of one block of a batch."""

    rows: slice
    """Where the block is in the batch."""
    block: Block
    chosen: Array
    """The class or label that each node's score is about."""
    scores: Floats
    baselines: Floats
    values: Floats
    """`[nodes, reasons]`, in the order of `Explainer.names`. A row sums to the score less the baseline."""
    of_slots: Csr
    shares: Shares
    hidden: Floats


class Explainer:
    """It changes nothing, so threads may share it. The store must not change during a call."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle, self._own, store = bundle, OwnColumns(bundle.encoder), bundle.store
        self.score = explained(bundle.target)
        if isinstance(store, FactStore):
            words = FactWords(store, self._own, self.score, bundle.label_column)
            self._context: ContextReasons = FactReasons(store, self._own, words)
        else:
            assert isinstance(store, OpinionStore)
            self._context = OpinionReasons(store, self.score)
        self.names = self._own.names + self._context.names
        self._start = bundle.network.hidden(None, self._context.baseline[None])
        features, directions = bundle.network.features, self._context.directions
        self._slots = features if directions is None else np.hstack([features, directions])

    def each_block(
        self,
        batch: Batch,
        use: Callable[[Effects], None],
        name_of: Callable[[int], str] = str,
        label: int | None = None,
    ) -> None:
        """Give `use` the effects of one block after another. `label` is the class to explain, if not the usual one."""
        step = min(_ROWS, _CELLS // len(self.names) + 1)

        def witness(first: int, values: Floats, halves: HalfEdges, told: Any) -> None:
            for start in range(first, first + len(values), step):
                rows = slice(start, min(start + step, first + len(values)))
                span = slice(*np.searchsorted(halves.owner, np.array([rows.start, rows.stop], halves.owner.dtype)))
                own, part = replace(halves[span], owner=halves.owner[span] - start), values[start - first :][:step]
                block = Block(batch.nodes[rows], part, self._bundle.store.context(part), own, told, span, name_of)
                use(self._effects(rows, block, batch.x[rows], label))

        self._bundle.neighborhoods(replace(batch, witness=witness))

    def _calibrated(self, context: Floats, function: Callable[..., Array], *arguments: Array) -> Array:
        """`function` of the `arguments` and of the `Decision` that goes with each context."""
        bundle = self._bundle
        out, alone = function(*arguments, bundle.with_edges), ~context[:, bundle.store.linking].any(axis=1)
        if alone.any():
            out[alone] = function(*(each[alone] for each in arguments), bundle.without_edges)
        return out

    def _effects(self, rows: slice, block: Block, x: Matrix, label: int | None) -> Effects:
        network, score, calibrated = self._bundle.network, self.score, partial(self._calibrated, block.context)
        hidden = network.hidden(x if network.reads_features else None, block.context)
        logits = forward(hidden, network.layers)
        chosen = calibrated(score.choose, logits) if label is None else np.full(len(block), label)
        logits, start = logits.astype(float), forward(self._start, network.layers).astype(float).repeat(len(block), 0)
        slopes = first_layer_slopes(
            hidden, self._start, network.layers, calibrated(score.slopes, logits, start, chosen)
        )
        shares = self._context.shares(block, slopes @ network.context.T)
        of_slots = self._slot_effects(x, slopes if shares.slopes is None else np.hstack([slopes, shares.slopes]))
        values = np.hstack([self._own.effects(of_slots) + shares.columns, shares.topics])
        scores, baselines = (calibrated(score.scores, each, chosen) for each in (logits, start))
        return Effects(rows, block, chosen, scores, baselines, values, of_slots, shares, hidden)

    def _slot_effects(self, x: Matrix, slopes: Floats) -> Csr:
        x = sp.csr_array(x)
        rows = np.arange(x.shape[0]).repeat(np.diff(x.indptr))
        if x.nnz >= _DENSE_FROM * x.shape[0] * x.shape[1]:
            of_slots = (slopes @ self._slots.T)[rows, x.indices]
        else:
            of_slots = np.einsum("ij,ij->i", slopes[rows], self._slots[x.indices])
        return sp.csr_array((x.data * of_slots, x.indices, x.indptr), x.shape)

    def largest(self, effects: Effects, features: Table | Matrix, count: int) -> tuple[Array, Floats, Array]:
        """`[nodes, up to count]`: each node's reasons, their effects, and their texts; `None` where there is no effect.

        `features` are those of the whole batch, before encoding.
        """
        sizes, count = -np.abs(effects.values), min(count, len(self.names))
        top = np.sort(np.argpartition(sizes, count - 1)[:, :count])
        top = np.take_along_axis(top, np.argsort(np.take_along_axis(sizes, top, 1), kind="stable"), 1)
        values, texts = np.take_along_axis(effects.values, top, 1), np.full(top.shape, None, object)
        features, columns = features[np.arange(effects.rows.start, effects.rows.stop)], len(self._own.names)
        for reason in np.unique(top[values != 0]).tolist():
            rows, ranks = np.nonzero((top == reason) & (values != 0))
            if reason < columns:
                texts[rows, ranks] = self._own.texts(reason, rows, features, effects.of_slots)
            else:
                texts[rows, ranks] = effects.shares.texts(reason - columns, rows)
        return top, values, texts

    def neighbors(self, effects: Effects, count: int) -> list[tuple[Neighbor, ...]]:
        """For each node, those without which its score would differ most."""
        block, network = effects.block, self._bundle.network
        halves, values = self._context.without_each(block)
        owner, changes = block.halves.owner[halves], np.empty(len(halves))
        for start in range(0, len(halves), _ROWS):
            part = slice(start, start + _ROWS)
            nodes, context = owner[part], self._bundle.store.context(values[part])
            hidden = effects.hidden[nodes] + (context - block.context[nodes]) @ network.context
            logits = forward(hidden, network.layers).astype(float)
            changes[part] = effects.scores[nodes] - self._calibrated(
                context, self.score.scores, logits, effects.chosen[nodes]
            )
        felt = np.abs(changes) > _ROUNDING * (np.abs(effects.scores) + np.abs(effects.baselines))[owner]
        order = np.lexsort((-np.abs(changes), owner))
        order = order[(np.arange(len(order)) - np.searchsorted(owner, owner) < count) & felt[order]]
        found: list[list[Neighbor]] = [[] for _ in range(len(block))]
        for node, row, change in zip(
            *(each[order].tolist() for each in (owner, block.halves.other[halves], changes)), strict=True
        ):
            found[node].append(Neighbor(block.name_of(row), change))
        return list(map(tuple, found))

"""A store whose rows are a teacher's opinions of its nodes, and whose context is their weighted mean."""

import math
import operator
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from amendflow.arrays import Array, Csr, Floats, Matrix
from amendflow.model.links import HalfEdges, Links
from amendflow.model.store import (
    Batch,
    Context,
    Link,
    Neighborhoods,
    NodeStore,
    OneNode,
    Withheld,
    distinct,
    label_time,
)

NEWCOMER_WEIGHT = 0.5
"""A row made from a node's columns alone says about half as much as a typical one of the teacher's."""


@dataclass(frozen=True, eq=False)
class NodeTable:
    """One short row for each known node."""

    rows: Floats
    weights: Floats
    """How much each node counts as a neighbour; 0 for one that is not known yet."""
    shrinkage: float = 0.0
    """The weight of a row of zeros that joins every mean, so that few neighbours say less than many."""
    count_scale: float = 0.0
    """One over the mean degree, so that counts mean the same in a graph that has grown; 0 hides counts."""

    @property
    def context_width(self) -> int:
        return int(self.rows.shape[1]) + 1

    def context(self, neighbors: Csr, multiply: Callable[[Csr, Floats], Floats] = operator.matmul) -> Floats:
        """For each row of `neighbors`: the weighted mean of their rows, then log(1 + their weight · count_scale).

        Without any, all is zero. `multiply` lets training bring a faster sparse product than SciPy's.
        """
        weighted = sp.csr_array((self.weights[neighbors.indices], neighbors.indices, neighbors.indptr), neighbors.shape)
        counts = weighted.sum(axis=1)
        out = np.empty((len(counts), self.context_width), np.float32)
        totals = np.where(counts > 0, counts + self.shrinkage, 1)
        np.divide(multiply(weighted, self.rows), totals[:, None], out=out[:, :-1])
        out[:, -1] = np.log1p(counts * self.count_scale)
        return out


@dataclass(eq=False, kw_only=True)
class OpinionStore(NodeStore):
    """A `NodeTable` with the graph's edges: its arrays are `rows` and `weights`.

    The teacher has not seen a newcomer. Its row is that of a typical node of the classes that the student, from its
    columns alone, thinks it has. Bundles of formats 1 and 2 have no edges, and an array `context` in their place.
    """

    shrinkage: float = 0.0
    count_scale: float = 0.0
    typical: Floats | None = None
    """`[classes, width]`: the mean row of each class. Without it, as published, newcomers are nothing."""
    belief_gain: float = 0.0
    """A row starts with its node's label vector, or the belief in it, times this."""
    taught: int = 0
    """How many of the nodes the teacher has seen."""
    own_rows: bool = False
    """Whether a node that has a row takes that for its context, as in NOSMOG."""

    @classmethod
    def of(cls, table: NodeTable, links: Links, **more: Any) -> "OpinionStore":
        """The store of `table`. It shares the table's arrays, and copies them before it changes any."""
        arrays = {"rows": table.rows.view(), "weights": table.weights.view()} | more.pop("arrays", {})
        for values in arrays.values():
            values.flags.writeable = False
        size = len(table.weights)
        return cls(links, size, arrays, shrinkage=table.shrinkage, count_scale=table.count_scale, taught=size, **more)

    @classmethod
    def restore(cls, values: Mapping[str, Any], arrays: Mapping[str, Array], /, **common: Any) -> Self:
        return cls(typical=arrays.get("typical"), **values, **common)

    @property
    def reads_labels(self) -> bool:
        return self.typical is not None

    def constants(self) -> tuple[dict[str, Any], dict[str, Array]]:
        values = {
            name: getattr(self, name) for name in ("shrinkage", "count_scale", "belief_gain", "taught", "own_rows")
        }
        return values, {} if self.typical is None else {"typical": self.typical}

    def newcomers(self, x: Matrix, opinion: Callable[[Matrix], Floats]) -> tuple[Floats, Floats]:
        """The rows and weights of nodes that the teacher has not seen."""
        count = x.shape[0]
        if self.typical is None or not count:
            return np.zeros((count, self.arrays["rows"].shape[1]), np.float32), np.zeros(count, np.float32)
        return opinion(x) @ self.typical, np.full(count, NEWCOMER_WEIGHT, np.float32)

    def _new_rows(self, batch: Batch, opinion: Callable[[Matrix], Floats]) -> tuple[Floats, Floats]:
        count, new = max(batch.size - self.size, 0), np.flatnonzero(batch.nodes >= self.size)
        rows, weights = np.zeros((count, self.arrays["rows"].shape[1]), np.float32), np.zeros(count, np.float32)
        rows[batch.nodes[new] - self.size], weights[batch.nodes[new] - self.size] = self.newcomers(
            batch.x[new], opinion
        )
        return rows, weights

    def neighborhoods(self, batch: Batch, opinion: Callable[[Matrix], Floats]) -> Neighborhoods:
        size, given = max(batch.size, self.size), self.new_edges(batch)
        halves = self.halves_of(batch, self.both_halves(given, size))
        filled = self.filled_in(batch, lambda nodes: self.arrays["weights"][nodes] == 0)
        if halves.time is not None and self.clock:
            # A row sums up what its node saw, so a later node's row would tell of the future.
            # It may hold its node's label too, and then counts only from when a label would.
            times, horizons = self.times_of(batch)
            theirs, horizons = self.with_new("times", self.new_times(batch), halves.other), horizons[halves.owner]
            if filled:
                filled.write(filled.times, theirs, halves.other)
            earlier = theirs <= times[halves.owner]
            if self.reads_labels:
                earlier &= label_time(self.clock, theirs) <= horizons
            halves = halves[(halves.time <= horizons) & (earlier | np.isinf(horizons))]
        near, places = distinct(halves.other, size)
        rows, weights = self._new_rows(batch if (near >= self.size).any() else _none_of(batch), opinion)
        table = NodeTable(
            self.with_new("rows", rows, near), self.with_new("weights", weights, near), self.shrinkage, self.count_scale
        )
        if filled:
            for new, out in zip(self.newcomers(filled.x, opinion), (table.rows, table.weights), strict=True):
                filled.write(new, out, near)
        counted = table.weights[places] > 0
        shape = len(batch.nodes), len(near)
        adj = sp.csr_array((np.ones(counted.sum(), bool), (halves.owner[counted], places[counted])), shape)
        values, known = table.context(adj), np.diff(adj.indptr)
        stored = np.flatnonzero((batch.nodes < self.size) & (batch.withheld != Withheld.EDGES))
        if "context" in self.arrays:
            stored = stored[known[stored] == 0]
            values[stored] = self.arrays["context"][batch.nodes[stored]]
        elif self.own_rows:
            stored = stored[self.arrays["weights"][batch.nodes[stored]] > 0]
            values[stored, :-1] = self.arrays["rows"][batch.nodes[stored]]
        if batch.witness:
            counting = HalfEdges(np.arange(len(known)).repeat(known), near[adj.indices])
            batch.witness(0, values, counting, (table, adj.indices))
        return Neighborhoods(values, known)

    def add(self, batch: Batch, labels: Floats, opinion: Callable[[Matrix], Floats], has_columns: Array) -> None:
        """The teacher's opinion of a known node stands, whatever its columns are now; a label replaces its belief."""
        self._grow(batch)
        rows, weights = self.arrays["rows"], self.arrays["weights"]
        guessed = np.flatnonzero(has_columns & (batch.nodes >= self.taught) & (weights[batch.nodes] <= NEWCOMER_WEIGHT))
        x = batch.x if len(guessed) == len(batch.nodes) else batch.x[guessed]
        rows[batch.nodes[guessed]], weights[batch.nodes[guessed]] = self.newcomers(x, opinion)
        if self.typical is not None:
            labelled = ~np.isnan(labels[:, 0])
            nodes, labels = batch.nodes[labelled], labels[labelled]
            unseen = nodes >= self.taught
            rows[nodes[unseen]], weights[nodes[unseen]] = labels[unseen] @ self.typical, 1
            rows[nodes, : labels.shape[1]] = self.belief_gain * labels

    def for_one(self, weights: Floats, bias: Floats) -> OneNode:
        return _OneNode(self, np.vstack([weights, bias]))


def _none_of(batch: Batch) -> Batch:
    return Batch(batch.nodes[:0], batch.x[:0])


class _OneNode(OneNode):
    def __init__(self, store: OpinionStore, layer: Floats) -> None:
        self._store, self._layer, self._arrays = store, layer, store.arrays
        self._context = np.ones(len(layer), np.float32)
        # NumPy divides by an array in half the time that it takes with a float.
        self._mean, self._divisor = self._context[:-2], np.ones((), np.float32)
        self.has_context = bool(len(self._mean))

    def from_neighbors(self, row: tuple[Array, Floats], own: int, places: set[int], time: float) -> Context | None:
        store, arrays = self._store, self._arrays
        if store.clock or (own >= 0 and (store.own_rows or ("context" in arrays and not places))):
            return None
        near = np.fromiter(places.union(store.links.others(own)) if own >= 0 else places, np.intp)
        weights = arrays["weights"].take(near)
        listed = weights.tolist()
        if not (total := sum(listed)):
            return self._layer[-1], 0
        self._divisor[()] = total + store.shrinkage
        weights /= self._divisor
        weights.dot(arrays["rows"].take(near, 0), self._mean)
        self._context[-2] = math.log1p(total * store.count_scale)
        return self._context.dot(self._layer), len(listed) - listed.count(0.0)

    def from_links(self, row: tuple[Array, Floats], own: int, links: Collection[Link], time: float) -> Context | None:
        return self.from_neighbors(row, own, {link[0] for link in links if link[0] >= 0} - {own}, time)

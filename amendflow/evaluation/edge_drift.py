"""How far today's edges are from those that a model was trained on. Its store has those, so a card needs none."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from amendflow.arrays import Array, Nodes
from amendflow.evaluation.change import EDGES, Change, Drift, Severity, chance, percent, shares_differ
from amendflow.evaluation.drift import NOTABLE_RATIO, NOTABLE_SHARE, some_of
from amendflow.graph.graph import Role
from amendflow.model.bundle import Bundle
from amendflow.model.links import HalfEdges, Links
from amendflow.model.store import Batch, NodeStore
from amendflow.tables.relations import EdgeLayout

_NODES = 5_000
"""How many nodes' edges are read."""
FEWER = 0.8
"""A graph that keeps under this share of its edges per node has been cut. Growth and expiry are slower."""
_STALE = 0.5
"""New nodes often lack edges. If this share more of them do, the edge file is older than the node file."""
_NOTABLE_DISTANCE = 0.2
"""Between the distribution functions of a weight."""
_MAIN_TYPE = 0.02
"""The share of the edges from which a type's loss is a collapse."""


@dataclass(frozen=True, eq=False)
class _Around:
    """The edges of some nodes."""

    count: int
    halves: HalfEdges

    @classmethod
    def stored(cls, links: Links, nodes: Nodes) -> "_Around":
        return cls(len(nodes), links.around(nodes))

    @classmethod
    def seen(cls, store: NodeStore, batch: Batch, rows: Nodes) -> "_Around":
        """What these rows of the batch see when they are predicted."""
        given, horizons = store.both_halves(store.new_edges(batch), batch.size), store.times_of(batch)[1][rows]
        halves = store.halves_of(Batch(batch.nodes[rows], batch.x[:0]), given)
        if store.clock and halves.time is not None:
            halves = halves[halves.time <= horizons[halves.owner]]
        return cls(len(rows), halves)

    @property
    def degrees(self) -> Array:
        return np.bincount(self.halves.owner, minlength=self.count)

    @property
    def alone(self) -> float:
        return float((self.degrees == 0).mean())

    def type_shares(self, layout: EdgeLayout) -> Array:
        assert self.halves.relation is not None
        counts = np.bincount(self.halves.relation >> layout.directed, minlength=len(layout.types) + 1)
        return np.asarray(counts / len(self.halves))


def graph_drift(bundle: Bundle, links: Links, rows: Array) -> Drift:
    """The changes in a whole graph.

    Args:
        bundle: The model whose training is compared with.
        links: Today's edges, in the model's layout.
        rows: Each of today's nodes' row in the model, or -1.
    """
    store, known, new = bundle.store, np.flatnonzero(rows >= 0), np.flatnonzero(rows < 0)
    if has_edges := len(store.links) > 0:
        before, known_before = len(store.links) / store.size, store.links.degrees(rows[known]).sum()
        degrees = links.degrees(np.arange(len(rows)))
    else:
        # Bundles of formats 1 and 2 know only how many neighbours a node had on average.
        before = 2 * bundle.card.graph.edges / bundle.card.graph.nodes
        known_before = before * len(known)
        degrees = np.bincount(_first_of_pairs(links.around(np.arange(len(rows)))).owner, minlength=len(rows))
    ratio = float(degrees.mean() / before) if before else 1.0
    changes: list[Change] = []
    if not FEWER < ratio < 1 / FEWER:
        # New nodes have had less time to link, so the mean can fall while no node loses an edge.
        diluted = len(known) > 0 and degrees[known].sum() >= FEWER * known_before
        severity = Severity.COLLAPSED if ratio < 1 and not diluted else Severity.MOVED
        changes.append(_per_node(before, float(degrees.mean()), severity))
    then = _Around.stored(store.links, some_of(np.arange(store.size), _NODES))
    now = _Around.stored(links, some_of(np.arange(len(rows)), _NODES))
    if has_edges:
        changes += _alone(then, _Around.stored(links, some_of(known, _NODES)), "the known nodes")
        changes += _alone(then, _Around.stored(links, some_of(new, _NODES)), "the new nodes", _STALE)
        changes += [*_gone(bundle, links, rows), *_edge_columns(store.layout, then, now)]
    return Drift(tuple(changes), {"edges": ratio})


def batch_drift(bundle: Bundle, batch: Batch, rows: Nodes) -> Drift:
    """The changes in what these rows of a batch see, against what the model's labelled nodes saw."""
    store, sizes = bundle.store, bundle.card.graph
    # A node that a bundle of format 1 or 2 knows has a context there, whose edges cannot be counted.
    rows = rows if len(store.links) else rows[batch.nodes[rows] >= store.size]
    if not len(rows):
        return Drift()
    now = _Around.seen(store, batch, some_of(rows, _NODES))
    after, before, degrees = float(now.degrees.mean()), 2 * sizes.edges / sizes.nodes, now.degrees
    changes, counts = [], (sizes.nodes, now.count)
    if len(store.links):
        nodes: Nodes = np.flatnonzero(np.isin(bundle.roles, (Role.TRAIN, Role.VALID, Role.TEST)))
        if store.clock:
            # The first nodes had few to link to.
            nodes = nodes[np.argsort(store.arrays["times"][nodes], kind="stable")[len(nodes) * 2 // 3 :]]
        nodes = some_of(nodes, _NODES)
        then = _Around.seen(store, Batch(nodes, sp.csr_array((len(nodes), 0))), np.arange(len(nodes)))
        before, degrees, counts = float(then.degrees.mean()), np.append(degrees, then.degrees), (then.count, now.count)
        changes = [*_alone(then, now, "nodes"), *_edge_columns(store.layout, then, now)]
    ratio = after / before if before else 1.0
    if not FEWER < ratio < 1 / FEWER and abs(after - before) > chance(*counts) * degrees.std():
        changes.insert(0, _per_node(before, after, Severity.THINNED if ratio < 1 else Severity.MOVED))
    return Drift(tuple(changes), {"edges": ratio})


def _per_node(before: float, after: float, severity: Severity) -> Change:
    return Change(EDGES, f"a node has {after:,.3g} edges on average, and had {before:,.3g}", severity)


def _first_of_pairs(halves: HalfEdges) -> HalfEdges:
    return halves[np.unique(halves.pairs(), return_index=True)[1]]


def _alone(then: _Around, now: _Around, who: str, notable: float = NOTABLE_SHARE) -> Iterator[Change]:
    before, after = then.alone, now.alone if now.count else then.alone
    if abs(after - before) > notable and shares_differ(before, after, then.count, now.count):
        sentence = f"{percent(after)} of {who} have no edges, and {percent(before)} had none"
        yield Change(EDGES, sentence, Severity.THINNED if after > before else Severity.MOVED)


def _gone(bundle: Bundle, links: Links, rows: Array) -> Iterator[Change]:
    """Scrambled edges leave every count as it was."""
    known = np.flatnonzero(rows >= 0)
    today = np.full(bundle.store.size, -1)
    today[rows[known]], nodes = known, some_of(known, _NODES)
    then = bundle.store.links.around(rows[nodes])
    then = replace(then, other=today[then.other])[today[then.other] >= 0]
    if len(then) and (gone := 1 - np.isin(then.pairs(), links.around(nodes).pairs()).mean()) > NOTABLE_SHARE:
        yield Change(EDGES, f"{percent(gone)} of the edges among the known nodes are gone", Severity.THINNED)


def _edge_columns(layout: EdgeLayout, then: _Around, now: _Around) -> Iterator[Change]:
    if not len(then.halves) or not len(now.halves):
        return
    # One node's edges tend to be alike, so they are no more evidence than the node.
    counts = int(np.count_nonzero(then.degrees)), int(np.count_nonzero(now.degrees))
    if layout.type_column:
        kinds = [*(f"the type {name!r}" for name in layout.types), "no type that the model knows"]
        for kind, before, after in zip(kinds, then.type_shares(layout), now.type_shares(layout), strict=True):
            low, high = sorted((before, after))
            if (high - low > NOTABLE_SHARE or high > NOTABLE_RATIO * low) and shares_differ(low, high, *counts):
                vanished = after < before / 10 and before > _MAIN_TYPE
                sentence = f"{percent(after)} of edges have {kind}, and {percent(before)} had"
                yield Change(EDGES, sentence, Severity.COLLAPSED if vanished else Severity.MOVED)
    for place, column in enumerate(layout.weights):
        assert then.halves.weights is not None and now.halves.weights is not None
        yield from _weight(column.name, then.halves.weights[:, place], now.halves.weights[:, place], counts)


def _weight(name: str, then: Array, now: Array, counts: tuple[int, int]) -> Iterator[Change]:
    before, after = (float(np.isnan(values).mean()) for values in (then, now))
    halved = 1 - after < (1 - before) / 2
    if (halved or abs(after - before) > NOTABLE_SHARE) and shares_differ(before, after, *counts):
        sentence = f"{name} is missing for {percent(after)} of edges, and was for {percent(before)}"
        yield Change(EDGES, sentence, Severity.COLLAPSED if halved else Severity.MOVED)
        return
    then, now = (np.sort(values[~np.isnan(values)]) for values in (then, now))
    if not len(then) or not len(now):
        return
    points = np.quantile(np.append(then, now), np.linspace(0, 1, 41), method="lower")
    below = [np.searchsorted(values, points, "right") / len(values) for values in (then, now)]
    # A share's spread is at most a half.
    noise = chance(counts[0] * (1 - before), counts[1] * (1 - after)) / 2
    if np.abs(below[0] - below[1]).max() > max(_NOTABLE_DISTANCE, noise):
        if math.isclose(now[0], now[-1]):
            yield Change(EDGES, f"{name} is {now[0]:,.6g} for all edges", Severity.COLLAPSED)
        else:
            medians = f"its median is {np.median(now):,.6g}, and was {np.median(then):,.6g}"
            yield Change(EDGES, f"{name} on edges has moved: {medians}")

"""The facts of a batch of nodes, each as things stood at its time."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from amendflow.arrays import Array, Floats, Nodes
from amendflow.model.facts import Fact, Recipe
from amendflow.model.links import HalfEdges, first_past, joined
from amendflow.model.store import Batch, Neighborhoods, NodeStore, distinct, label_time, owned

EDGES_AT_ONCE = 1 << 16
"""Few enough for their signals to stay in cache."""


class _Totals:
    """Some nodes' totals as of any time: what each had at the `start`, and the `gains` that came at `times`."""

    def __init__(self, start: Floats, owner: Nodes, times: Floats | None, rows: Floats, sources: Nodes) -> None:
        count, self._times = len(start), None
        if times is None or not len(owner) or not start.shape[1]:
            gains = sp.csr_array((np.ones(len(owner)), (owner, sources)), (count, len(rows))) if len(owner) else None
            self._running = (start if gains is None else start + gains @ rows).astype(np.float32)
            return
        events = HalfEdges(owner, sources, time=times).sorted(count, by_time=True)
        self._times, counts = events.time, np.bincount(owner, minlength=count)
        self._bounds = np.concatenate([[0], counts.cumsum()])
        # Each node has a row for its start, then one after each of its gains.
        self._running = np.empty((count + len(owner), start.shape[1]), np.float32)
        firsts, gained, sources = self._bounds[:-1] + np.arange(count), np.ones(len(self._running), bool), events.other
        gained[firsts] = False
        del events
        sums = np.zeros(len(self._running))
        for column in range(start.shape[1]):
            sums[firsts], sums[gained] = 0, np.ascontiguousarray(rows[:, column])[sources]
            np.cumsum(sums, out=sums)
            sums += np.repeat(start[:, column] - sums[firsts], counts + 1)
            self._running[:, column] = sums

    def at(self, nodes: Nodes, limits: Floats) -> Floats:
        if self._times is not None:
            nodes = first_past(self._times, self._bounds[nodes], self._bounds[nodes + 1], limits) + nodes
        return self._running.take(nodes, 0)


class FactsOfMany:
    """It reads the edges of the batch's nodes, and of their neighbours only the late ones."""

    def __init__(self, store: NodeStore, recipe: Recipe, batch: Batch) -> None:
        self._store, self._batch, self._recipe = store, batch, recipe
        self._size = max(batch.size, store.size)
        self._new_rows, self._new_times = self._unstored_rows(), store.new_times(batch)
        self._filled = store.filled_in(batch, lambda nodes: store.arrays["rows"][nodes, 1] == 0)
        self._times, self._horizons = store.times_of(batch)
        self._delay = store.clock.label_delay if store.clock else 0.0
        self._label_limits = self._horizons
        if batch.label_cutoffs is not None:
            self._label_limits = np.minimum(self._label_limits, batch.label_cutoffs)

    def _unstored_rows(self) -> Floats:
        """The rows, without labels, from the store's size up."""
        store, batch = self._store, self._batch
        rows = np.zeros((self._size - store.size, store.arrays["rows"].shape[1]), np.float32)
        rows[:, 0] = 1
        new = np.flatnonzero(batch.nodes >= store.size)
        x = batch.x if len(new) == len(batch.nodes) else batch.x[new]
        rows[batch.nodes[new] - store.size] = self._recipe.rows(x)
        return rows

    def _rows(self, nodes: Nodes) -> Floats:
        rows, columns = self._store.with_new("rows", self._new_rows, nodes), slice(self._recipe.label_slot)
        if self._filled:
            self._filled.write(self._recipe.rows(self._filled.x)[:, columns], rows[:, columns], nodes)
        return rows

    def _node_times(self, nodes: Nodes) -> Floats:
        times = self._store.with_new("times", self._new_times, nodes)
        return self._filled.write(self._filled.times, times, nodes) if self._filled else times

    def neighborhoods(self) -> Neighborhoods:
        store, recipe, nodes = self._store, self._recipe, self._batch.nodes
        given = store.both_halves(store.new_edges(self._batch), self._size)
        halves = store.halves_of(self._batch, given)
        if store.clock and halves.time is not None:
            if self._filled:
                ends = np.maximum(self._node_times(nodes[halves.owner]), self._node_times(halves.other))
                np.maximum(halves.time, ends, out=halves.time)
            halves = halves[halves.time <= self._horizons[halves.owner]]
        if (halves.owner[1:] < halves.owner[:-1]).any():
            halves = halves.sorted(len(nodes))
        near, places = distinct(halves.other, self._size)
        halves = replace(halves, other=places)
        self._near_rows, self._own_rows = self._rows(near), self._rows(nodes)
        self._near_times = self._node_times(near) if store.clock else np.empty(0)
        if store.clock:
            self._near_told = label_time(store.clock, self._near_times)
            self._own_told = label_time(store.clock, self._node_times(nodes))
        given = owned(HalfEdges(given.owner, given.other, time=given.time), near)
        self._totals = self._near_totals(near, given)
        del given

        values, shared = np.empty((len(nodes), len(recipe.facts)), np.float32), recipe.shared(self._batch.x)
        known = np.bincount(halves.owner, minlength=len(nodes))
        starts = np.concatenate([[0], known.cumsum()])
        cost = starts + np.arange(len(starts))
        cuts = np.unique(np.append(np.searchsorted(cost, np.arange(0, cost[-1], EDGES_AT_ONCE)), len(nodes)))
        for first, last in pairwise(cuts):
            part = halves[starts[first] : starts[last]]
            pair = None if store.layout.plain else np.unique(part.pairs(), return_index=True, return_inverse=True)
            if pair:
                known[first:last] = np.bincount(part.owner[pair[1]] - first, minlength=last - first)
            signals = self._signals(part, pair and pair[2])
            values[first:last] = self._facts(part, signals, first, shared[first:last]).T
            if self._batch.witness:
                self._batch.witness(first, values[first:last], replace(part, other=near[part.other]), signals)
        return Neighborhoods(values, known)

    def _near_totals(self, near: Nodes, given: HalfEdges) -> list[_Totals]:
        """The neighbours' totals, of rows and of labels. Stored edges that some node must not see are taken out."""
        store, (row_slots, label_slots) = self._store, self._recipe.total_slots
        start = np.zeros((len(near), store.arrays["totals"].shape[1]))
        start[near < store.size] = store.arrays["totals"][near[near < store.size]]
        stored = store.links.around(near[:0])
        if store.clock:
            limits = self._label_limits[self._label_limits > -np.inf] - self._delay if label_slots else self._horizons
            earliest = limits.min(initial=self._horizons.min(initial=np.inf))
            if label_slots and np.isfinite(earliest):
                # Taking the delay off need not undo adding it to the last bit, and reading too many edges is harmless.
                earliest -= 4 * np.spacing(abs(earliest) + self._delay)
            if earliest < store.latest:
                stored = store.links.around(near, earliest)
        if self._filled:
            # These are in the totals without their columns, and too early.
            theirs = store.links.around(self._filled.nodes)
            theirs = replace(theirs, owner=theirs.other, other=self._filled.nodes[theirs.owner]).sorted(self._size)
            stored = joined([stored[~np.isin(stored.other, self._filled.nodes)], owned(theirs, near)])
        events = joined([HalfEdges(part.owner, part.other, time=part.time) for part in (stored, given)])
        far, sources = distinct(events.other, self._size)
        rows = self._rows(far)[:, row_slots + label_slots]
        if len(stored):
            owner, undone = stored.owner, sources[: len(stored)]
            kept = store.with_new("rows", self._new_rows, far)[:, row_slots + label_slots] if self._filled else rows
            start -= sp.csr_array((np.ones(len(owner)), (owner, undone)), (len(near), len(far))) @ kept
        split, times = len(row_slots), events.time if store.clock else None
        if self._filled and times is not None:
            times = np.maximum(times, self._node_times(far)[sources])
        told = np.flatnonzero(rows[sources, split] > 0) if label_slots else sources[:0]
        label_times = None
        if store.clock and times is not None:
            label_times = np.maximum(times[told], label_time(store.clock, self._node_times(far)[sources[told]]))
        return [
            _Totals(start[:, :split], events.owner, times, rows[:, :split], sources),
            _Totals(start[:, split:], events.owner[told], label_times, rows[:, split:], sources[told]),
        ]

    def _signals(self, halves: HalfEdges, pair: Nodes | None) -> dict[tuple[str, int], Floats]:
        """Each signal of each half. Halves with the same `pair` join the same two nodes."""
        recipe, owner, other = self._recipe, halves.owner, halves.other
        row_slots, label_slots = recipe.total_slots
        rows, own, limits = self._near_rows.take(other, 0), self._own_rows.take(owner, 0), self._label_limits[owner]
        hidden = limits == -np.inf
        own_label = np.ones(len(owner), np.float32)
        if self._store.clock and halves.time is not None:
            rows[self._near_told[other] > limits, recipe.label_slot] = 0
            known_at = self._own_told[owner]
            own_label = (np.maximum(halves.time, known_at) <= limits).astype(np.float32)
        repeats = np.ones(len(owner), np.float32)
        if pair is not None:
            repeats, own_label = (np.bincount(pair, each).astype(np.float32)[pair] for each in (repeats, own_label))
        totals = self._totals[0].at(other, self._horizons[owner]) - repeats[:, None] * own[:, row_slots]
        label_totals = self._totals[1].at(other, limits) - own_label[:, None] * own[:, label_slots]
        rows[hidden, recipe.label_slot] = label_totals[hidden] = 0
        signals: dict[tuple[str, int], Floats] = dict(
            zip(recipe.signals[0], recipe.neighbor_signals(rows, totals, label_totals), strict=True)
        )
        for signal, which in recipe.signals[1]:
            signals[signal, which] = self._edge_signal(signal, which, halves).astype(np.float32, copy=False)
        return signals

    def _edge_signal(self, signal: str, which: int, halves: HalfEdges) -> Floats:
        if signal == "weight":
            assert halves.weights is not None
            return np.ascontiguousarray(halves.weights[:, which])
        assert halves.time is not None
        if self._store.clock:
            own = self._times[halves.owner]
            gap = own - self._near_times[halves.other] if signal == "age" else halves.time - own
            return np.where(np.isinf(gap), np.nan, gap)
        owners, places = np.unique(halves.owner, return_inverse=True)
        firsts = np.full(len(owners), np.nan)
        np.fmin.at(firsts, places, halves.time)
        return np.asarray(halves.time - firsts[places])

    @cached_property
    def _plan(self) -> dict[int, dict[tuple[str, int], list[tuple[int, Fact]]]]:
        """The facts with their places, by group and by signal."""
        plan: dict[int, dict[tuple[str, int], list[tuple[int, Fact]]]] = {}
        for place, fact in enumerate(self._recipe.facts):
            plan.setdefault(fact.group, {}).setdefault((fact.signal, fact.which), []).append((place, fact))
        return plan

    def _facts(self, halves: HalfEdges, signals: Mapping[tuple[str, int], Floats], first: int, own: Floats) -> Floats:
        """`[facts, nodes]` for the nodes from `first` on, whose shared columns are `own`."""
        out = np.full((len(self._recipe.facts), len(own)), np.nan, np.float32)
        for group, by_signal in self._plan.items():
            chosen = self._recipe.members(group, halves)
            owner = (halves.owner[chosen] - first).astype(np.intp)
            edges = np.bincount(owner, minlength=len(own))
            for key, facts in by_signal.items():
                if key[0] == "own":
                    out[facts[0][0]] = own[:, key[1]]
                else:
                    _sum_up(signals[key][chosen], owner, edges, facts, out)
        return out


def _sum_up(values: Floats, owner: Nodes, counts: Array, facts: list[tuple[int, Fact]], out: Floats) -> None:
    """Write each of `facts`, all of one signal, into its row of `out`. `counts` are each owner's number of values."""
    if not (present := values == values).all():
        values, owner = values[present], owner[present]
        counts = np.bincount(owner, minlength=len(counts))
    for place, fact in facts:
        if fact.statistic in ("max", "min"):
            (np.fmax if fact.statistic == "max" else np.fmin).at(out[place], owner, values)
        elif fact.statistic == "mean":
            np.divide(np.bincount(owner, values, len(counts)), counts, out=out[place], where=counts > 0)
        else:
            out[place] = counts if fact.statistic == "count" else np.bincount(owner, values, len(counts))

"""The facts of one new node: the fast path beside `FactStore.neighborhoods`, which the tests hold it to."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from amendflow.arrays import Array, Floats
from amendflow.model.facts import Ramps, Recipe
from amendflow.model.store import Context, Link, NodeStore, OneNode

_ZERO, _ONE = np.zeros((), np.float32), np.ones((), np.float32)
_BANDS = 3
"""An edge's code is its relation times this, plus its first weight's band, or 2 if it has none."""


class FactsOfOne(OneNode):
    """Every fact is one entry of a work array over another: a sum over a count, or anything else over 1."""

    def __init__(
        self,
        store: NodeStore,
        recipe: Recipe,
        ramps: Ramps,
        weights: Floats,
        bias: Floats,
        latest_label: Callable[[], float],
    ) -> None:
        self._store, self._latest_label, layout = store, latest_label, store.layout
        self._projection, self._cut = recipe.projection, float(np.float32(recipe.cut))
        self._no_type = len(layout.types) << layout.directed
        self._no_weights = (math.nan,) * len(layout.weights)
        self._by_edge = recipe.signals[1]
        rows = np.eye(1, recipe.label_slot + 1 + len(recipe.told), dtype=np.float32)
        self._bare = recipe.neighbor_signals(rows, *(0 * rows[:, slots] for slots in recipe.total_slots))[:, 0]

        signals = [*recipe.signals[0], *recipe.signals[1]]
        groups = sorted({fact.group for fact in recipe.facts} | {0})
        relation, band = np.divmod(np.arange(((len(layout.types) + 1) << layout.directed) * _BANDS), _BANDS)
        wanted = np.array([recipe.groups[group] for group in groups])
        member = ((wanted[:, :1] < 0) | (wanted[:, :1] == relation)) & ((wanted[:, 1:] < 0) | (wanted[:, 1:] == band))
        self._member = member.astype(np.float32)
        self._banded = bool((wanted[:, 1] >= 0).any())
        extremes = [fact for fact in recipe.facts if fact.statistic in ("max", "min")]
        self._extreme_signals = np.array([signals.index(fact[:2]) for fact in extremes], np.intp)
        # A minimum is the maximum of the negatives, and NaN keeps an edge out of either.
        signs = np.array([1 if fact.statistic == "max" else -1 for fact in extremes], np.float32)
        inside = member[[groups.index(fact.group) for fact in extremes]].T
        self._signs = np.ascontiguousarray(np.where(inside, signs, np.float32(np.nan)))

        block = len(groups) * len(signals)
        ends = np.cumsum([block, block, len(extremes), recipe.projection.shape[1]])
        self._work = np.ones(ends[-1] + 1, np.float32)
        sums, counts, self._extremes, self._own, _ = np.split(self._work, ends)
        self._sums, self._counts = sums.reshape(len(groups), -1), counts.reshape(len(groups), -1)
        tops, bottoms = [], []
        for fact in recipe.facts:
            if fact.signal == "own":
                top = ends[2] + fact.which
            elif fact in extremes:
                top = ends[1] + extremes.index(fact)
            else:
                top = groups.index(fact.group) * len(signals) + signals.index(fact[:2])
            tops.append(top + block * (fact.statistic == "count"))
            bottoms.append(top + block if fact.statistic == "mean" and fact.signal != "own" else ends[-1])
        self._tops, self._bottoms = np.array(tops, np.intp)[ramps.source], np.array(bottoms, np.intp)[ramps.source]
        turned = np.array([fact.statistic == "min" for fact in recipe.facts], bool)[ramps.source]
        # One more input is always 1, for the bias.
        self._tops, self._bottoms = np.append(self._tops, ends[-1]), np.append(self._bottoms, ends[-1])
        self._slope = np.append(np.where(turned, -ramps.slope, ramps.slope), _ZERO)
        self._shift, self._layer = np.append(ramps.shift, _ONE), np.vstack([weights, bias])

    def from_neighbors(self, row: tuple[Array, Floats], own: int, places: set[int], time: float) -> Context | None:
        if self._by_edge or self._store.clock:
            return self.from_links(row, own, [(at, self._no_type, math.nan, *self._no_weights) for at in places], time)
        if own >= 0:
            return None
        signals = self._store.arrays["signals"].take(list(places), 0)
        return self._first_layer(row, signals, [self._no_type * _BANDS + 2] * len(places)), len(places)

    def from_links(self, row: tuple[Array, Floats], own: int, links: Sequence[Link], time: float) -> Context | None:
        store = self._store
        if own >= 0:
            return None
        if clock := store.clock:
            horizon = time + clock.score_after if time == time else math.inf
            if horizon < store.latest or horizon <= self._latest_label() + clock.label_delay:
                return None
            links, born = self._in_time(links, time, horizon)
            time = time if time == time else store.latest
        if not links:
            return self._first_layer(row, np.empty((0, self._sums.shape[1]), np.float32), []), 0
        places, relations, times, *weights = zip(*links, strict=True)
        signals = store.arrays["signals"].take(places, 0, mode="clip")
        if store.layout.add_missing_nodes and min(places) < 0:
            signals[np.array(places) < 0] = self._bare
        if self._by_edge:
            start = time if clock else min((moment for moment in times if moment == moment), default=math.nan)
            columns = [
                weights[which]
                if signal == "weight"
                else [time - moment if moment > -math.inf else math.nan for moment in map(born.__getitem__, places)]
                if signal == "age"
                else [moment - start if moment > -math.inf else math.nan for moment in times]
                for signal, which in self._by_edge
            ]
            signals = np.concatenate([signals, np.array(columns, np.float32).T], 1)
        if self._banded:
            cut, pairs = self._cut, zip(relations, np.array(weights[0], np.float32).tolist(), strict=True)
            codes = [_BANDS * relation + (weight >= cut if weight == weight else 2) for relation, weight in pairs]
        else:
            codes = [_BANDS * relation for relation in relations]
        return self._first_layer(row, signals, codes), len(set(places))

    def _in_time(self, links: Sequence[Link], time: float, horizon: float) -> tuple[list[Link], dict[int, float]]:
        """The links that exist by the `horizon`, each with the time from which it does; and their ends' times."""
        times = self._store.arrays["times"].data
        born = {at: times[at] if at >= 0 else -math.inf for at, *_ in links}
        start = time if time == time else -math.inf
        # `max` keeps its first argument where the last is NaN.
        dated = {(at, relation, max(start, born[at], moment), *rest) for at, relation, moment, *rest in links}
        return [link for link in dated if link[2] <= horizon], born

    @np.errstate(invalid="ignore")
    def _first_layer(self, row: tuple[Array, Floats], signals: Floats, codes: list[int]) -> Floats:
        row[1].dot(self._projection.take(row[0], 0), self._own)
        places = np.array(codes, np.intp)
        member, present = self._member.take(places, 1), signals == signals
        member.dot(np.where(present, signals, _ZERO), self._sums)
        member.dot(present.astype(np.float32), self._counts)
        if len(self._extremes):
            signed = signals.take(self._extreme_signals, 1)
            signed *= self._signs.take(places, 0)
            np.fmax.reduce(signed, 0, out=self._extremes, initial=math.nan)
        inputs = self._work.take(self._tops)
        inputs /= self._work.take(self._bottoms)
        inputs *= self._slope
        inputs += self._shift
        np.fmax(inputs, _ZERO, inputs)
        return np.minimum(inputs, _ONE, out=inputs).dot(self._layer)  # type: ignore[no-any-return]

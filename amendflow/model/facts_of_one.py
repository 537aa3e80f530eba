"""The facts of one new node: the fast path beside `FactStore.neighborhoods`, which the tests hold it to."""

import math
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache

import numpy as np

from amendflow.arrays import Array, Floats
from amendflow.model.facts import Ramps, Recipe
from amendflow.model.store import Context, Link, NodeStore, OneNode

_ZERO, _ONE = np.zeros((), np.float32), np.ones((), np.float32)
_FEW_EDGES, _REMEMBERED = 64, 512
"""The masks of that many edges are kept, for that many lists of codes."""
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
        self._projection, cut = recipe.projection, np.float32(recipe.cut)
        # Weights from here up reach the cut once they are rounded to float32.
        self._cut = (float(cut) + float(np.nextafter(cut, np.float32(-np.inf)))) / 2
        self._no_type = len(layout.types) << layout.directed
        self._no_columns = [self._no_type * _BANDS + 2]
        self._of_codes = lru_cache(_REMEMBERED)(self._masks)
        self._no_weights = (math.nan,) * len(layout.weights)
        self._by_edge = bool(recipe.signals[1])
        rows = np.eye(1, recipe.label_slot + 1 + len(recipe.told), dtype=np.float32)
        self._bare = recipe.neighbor_signals(rows, *(0 * rows[:, slots] for slots in recipe.total_slots))[:, 0]

        of_edges = [*(("weight", which) for which in range(len(layout.weights))), ("age", 0), ("wait", 0)]
        signals = [*recipe.signals[0], *(of_edges if self._by_edge else ())]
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
        self._zeros, self._ones = np.zeros_like(self._slope), np.ones_like(self._slope)
        self._shift, self._layer = np.append(ramps.shift, _ONE), np.vstack([weights, bias])

    def from_neighbors(self, row: tuple[Array, Floats], own: int, places: set[int], time: float) -> Context | None:
        if self._by_edge or self._store.clock:
            return self.from_links(row, own, [(at, self._no_type, math.nan, *self._no_weights) for at in places], time)
        if own >= 0:
            return None
        signals = self._store.arrays["signals"].take(list(places), 0)
        return self._first_layer(row, signals, self._no_columns * len(places)), len(places)

    def from_links(self, row: tuple[Array, Floats], own: int, links: Collection[Link], time: float) -> Context | None:
        store = self._store
        if own >= 0:
            return None
        clock, nan, never = store.clock, math.nan, -math.inf
        if clock:
            start, horizon = (time, time + clock.score_after) if time == time else (never, math.inf)
            if horizon < store.latest or horizon <= self._latest_label() + clock.label_delay:
                return None
            times, time = store.arrays["times"].data, time if time == time else store.latest
        elif self._by_edge and store.layout.time:
            time = min((link[2] for link in links if link[2] == link[2]), default=nan)
        places, codes, values, born, seen = [], [], [], never, set()
        for at, relation, moment, *weights in links:
            if clock:
                born = times[at] if at >= 0 else never
                # `max` keeps its first argument where the last is NaN.
                moment = max(start, born, moment)
                if moment > horizon or (link := (at, relation, moment, *weights)) in seen:
                    continue
                seen.add(link)
            places.append(at)
            band = (weights[0] >= self._cut if weights[0] == weights[0] else 2) if self._banded else 0
            codes.append(_BANDS * relation + band)
            values += weights
            values += time - born if born > never else nan, moment - time if moment > never else nan
        if not places:
            return self._first_layer(row, np.empty((0, self._sums.shape[1]), np.float32), []), 0
        signals = store.arrays["signals"].take(places, 0, None, "clip")
        if min(places) < 0:
            signals[np.array(places) < 0] = self._bare
        if self._by_edge:
            signals = np.concatenate((signals, np.array(values, np.float32).reshape(len(places), -1)), 1)
        return self._first_layer(row, signals, codes), len(set(places))

    def _masks(self, codes: Sequence[int]) -> tuple[Floats, Floats]:
        """For edges with these codes: which groups each is in, and its sign in each extreme."""
        places = np.array(codes, np.intp)
        return self._member.take(places, 1), self._signs.take(places, 0)

    @np.errstate(invalid="ignore")
    def _first_layer(self, row: tuple[Array, Floats], signals: Floats, codes: list[int]) -> Floats:
        """`signals` are changed."""
        row[1].dot(self._projection.take(row[0], 0), self._own)
        member, signs = self._of_codes(tuple(codes)) if len(codes) <= _FEW_EDGES else self._masks(codes)
        if len(self._extremes):
            signed = signals.take(self._extreme_signals, 1)
            signed *= signs
            np.fmax.reduce(signed, out=self._extremes, initial=math.nan)
        missing = np.isnan(signals)
        np.putmask(signals, missing, _ZERO)
        member.dot(signals, self._sums)
        member.dot((~missing).astype(np.float32), self._counts)
        inputs = self._work.take(self._tops)
        inputs /= self._work.take(self._bottoms)
        inputs *= self._slope
        inputs += self._shift
        np.fmax(inputs, self._zeros, inputs)
        return np.fmin(inputs, self._ones, inputs).dot(self._layer)  # type: ignore[no-any-return]

"""The reasons of a student whose context is facts about its neighbours."""

import numpy as np

from amendflow.arrays import Array, Floats, Nodes
from amendflow.model.fact_store import FactStore
from amendflow.model.facts import Fact
from amendflow.reasons.columns import OwnColumns
from amendflow.reasons.context import Block, ContextReasons, Shares
from amendflow.reasons.fact_words import FactWords, Topic


class FactReasons(ContextReasons):
    """Facts about one thing in one group of edges, such as the mean and the highest amount, are one reason.

    Effects are measured from the inputs' means in training, but those of a node's own words from their absence.
    """

    def __init__(self, store: FactStore, own: OwnColumns, words: FactWords) -> None:
        assert store.ramps
        self._store, self._recipe, self._ramps, self._words = store, store.recipe, store.ramps, words
        facts, source = store.recipe.facts, store.ramps.source
        self._of_input = (source[:, None] == np.arange(len(facts))).astype(np.float32)
        self._of_rise = self._of_input * (store.ramps.slope != 0)[:, None]

        about = {place: words.topic(fact) for place, fact in enumerate(facts) if fact.signal != "own"}
        self._groups = sorted({0, *(topic.group for topic in about.values())})
        # The first topics are each group's number of edges.
        self._topics = list(dict.fromkeys([*(Topic("edge", 0, group) for group in self._groups), *about.values()]))
        self._to_topics = np.zeros((len(facts), len(self._topics)), np.float32)
        self._to_topics[list(about), [self._topics.index(topic) for topic in about.values()]] = 1
        self.names = list(map(words.name, self._topics))

        self._mixed: list[int] = []
        self._to_columns = np.zeros((len(facts), len(own.names)), np.float32)
        for place in sorted(set(range(len(facts))) - about.keys()):
            slot = words.slot(facts[place])
            if slot is None or own.is_word(slot):
                self._mixed.append(place)
            else:
                self._to_columns[place, own.of_slot[slot]] = 1
        self.directions = store.recipe.projection[:, [facts[place].which for place in self._mixed]]
        absent = store.ramps(np.zeros((1, len(facts)), np.float32))[0]
        self.baseline = np.where(np.isin(source, self._mixed), absent, store.ramps.usual)

    def shares(self, block: Block, slopes: Floats) -> Shares:
        moved = block.context - self.baseline
        effects = (moved * slopes) @ self._of_input
        topics = effects @ self._to_topics
        # Without edges in a group, all that is missing about them has one cause. Group 0 is all edges.
        for place, group in enumerate(self._groups):
            empty = np.flatnonzero(block.count(self._recipe.members(group, block.halves)) == 0)
            inside = np.ix_(empty, np.flatnonzero([group in (0, topic.group) for topic in self._topics]))
            total, topics[inside] = topics[inside].sum(axis=1), 0
            topics[empty, place] = total

        def texts(topic: int, rows: Array) -> list[str]:
            places = np.flatnonzero(self._to_topics[:, topic])
            if not len(places):
                return self._words.texts(self._topics[topic], block, rows, places, places)
            leaders = places[(effects[np.ix_(rows, places)] * np.sign(topics[rows, topic, None])).argmax(axis=1)]
            high = (moved[rows] * self._of_rise.T[leaders]).sum(axis=1) > 0
            return self._words.texts(self._topics[topic], block, rows, leaders, high)

        mixtures = block.values[:, self._mixed]
        onward = np.divide(effects[:, self._mixed], mixtures, out=np.zeros_like(mixtures), where=mixtures != 0)
        return Shares(topics, texts, effects @ self._to_columns, onward)

    def without_each(self, block: Block) -> tuple[Array, Floats]:
        _, firsts, pair = np.unique(block.halves.pairs(), return_index=True, return_inverse=True)
        owner = block.halves.owner[firsts]
        values = block.values[owner]

        def without(fact: Fact) -> Floats:
            inside = self._recipe.members(fact.group, block.halves)
            signal = block.told[fact.signal, fact.which][block.span][inside]
            present = signal == signal
            return _of_the_others(fact.statistic, signal[present], pair[inside][present], owner)

        for place, fact in enumerate(self._recipe.facts):
            if fact.signal != "own":
                values[:, place] = without(fact)
            if fact.signal == "wait" and not self._store.clock:
                values[:, place] -= without(Fact("wait", statistic="min"))  # Waits count from the first edge.
        return firsts, values


def _of_the_others(statistic: str, values: Floats, pair: Nodes, owner: Nodes) -> Floats:
    """For each pair, which has an `owner`, the statistic of the `values` of that owner's other pairs."""
    if statistic in ("max", "min"):
        sign = 1 if statistic == "max" else -1
        own = np.full(len(owner), np.nan, np.float32)
        np.fmax.at(own, pair, sign * values)
        ranked = np.lexsort((-own, owner))
        first = np.searchsorted(owner, owner)
        # The best pair of each owner is left with the second best, and every other with the best.
        rank = first + (ranked[first] == np.arange(len(owner)))
        exists = rank < np.searchsorted(owner, owner, "right")
        return np.where(exists, sign * own[ranked.take(rank, mode="clip")], np.nan)
    counts, sums = (np.bincount(pair, each, len(owner)) for each in (None, values))
    counts, sums = (np.bincount(owner, each)[owner] - each for each in (counts, sums))
    if statistic == "mean":
        return np.asarray(sums / np.where(counts > 0, counts, np.nan))
    return np.asarray(counts if statistic == "count" else sums, float)

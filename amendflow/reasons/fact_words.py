"""Facts about neighbours in the user's words."""

import math
from typing import NamedTuple

import numpy as np

from amendflow.arrays import Array
from amendflow.model.fact_store import FactStore
from amendflow.model.facts import Fact
from amendflow.reasons.columns import OwnColumns
from amendflow.reasons.context import Block
from amendflow.reasons.wording import amount, counted, duration, number, share, short
from amendflow.targets.decision import Decision
from amendflow.targets.explained import Explained

_STATISTICS = {"mean": "typically", "sum": "in all", "max": "highest", "min": "lowest"}
_WAITS = {"mean": "typically", "max": "the last", "min": "the first"}
_AGES = {"mean": "typically", "max": "the first", "min": "the last"}
_OF_EDGES = ("edge", "weight", "wait")
_COLUMNAR = ("column", "far_column")


class Topic(NamedTuple):
    """What one reason is about."""

    signal: str
    which: int
    """The place of a weight, or of one of the user's columns; -1 for a mixture of several columns."""
    group: int


class FactWords:
    """Names for topics, and sentences with one node's values."""

    def __init__(self, store: FactStore, own: OwnColumns, score: Explained, label_column: str) -> None:
        self._recipe, self._layout, self._clock = store.recipe, store.layout, store.clock
        self._own, self._score, self._label_column = own, score, label_column
        self._slots = [np.flatnonzero(direction) for direction in store.recipe.projection.T]

    def slot(self, fact: Fact) -> int | None:
        """The input slot that a fact about a column reads; `None` if it mixes several."""
        slots = self._slots[fact.which]
        return int(slots[0]) if len(slots) == 1 and self._recipe.projection[slots[0], fact.which] == 1 else None

    def topic(self, fact: Fact) -> Topic:
        """The reason that a fact is part of."""
        if fact.signal not in _COLUMNAR:
            return Topic(fact.signal, fact.which if fact.signal == "weight" else 0, fact.group)
        columns = np.unique(self._own.of_slot[self._slots[fact.which]])
        return Topic(fact.signal, int(columns[0]) if len(columns) == 1 else -1, fact.group)

    def _group(self, topic: Topic) -> tuple[str, str]:
        """What stands before and after `neighbours` or `edges`."""
        layout, (relation, band) = self._layout, self._recipe.groups[topic.group]
        if band >= 0:
            cut, link = amount(self._recipe.cut, layout.weights[0]), "with" if topic.signal in _OF_EDGES else "by"
            return "", f" {link} {layout.weights[0].name} {f'{cut} or more' if band else f'under {cut}'}"
        if relation < 0:
            return "", ""
        kind, incoming = divmod(relation, 2) if layout.directed else (relation, None)
        way = "" if incoming is None else "incoming " if incoming else "outgoing "
        if not layout.type_column:
            return way, ""
        return way, f" by {short(layout.types[kind])}" if kind < len(
            layout.types
        ) else f" of unknown {layout.type_column}"

    def _subject(self, topic: Topic) -> str:
        before, after = self._group(topic)
        noun = "edges" if topic.signal in _OF_EDGES else "neighbours"
        return f"{'neighbours of ' * topic.signal.startswith('far_')}{before}{noun}{after}"

    def name(self, topic: Topic) -> str:
        """Such as `amount of edges by transfer`."""
        if topic.signal in _COLUMNAR:
            what = self._own.names[topic.which] if topic.which >= 0 else "columns"
        elif topic.signal == "weight":
            what = self._layout.weights[topic.which].name
        else:
            names = {"edge": "number", "degree": "other edges", "age": "arrival", "wait": "timing"}
            what = names.get(topic.signal, self._label_column)
        return f"{what} of {self._subject(topic)}"

    def texts(self, topic: Topic, block: Block, rows: Array, leaders: Array, high: Array) -> list[str]:
        """For each of `rows`, by its fact that pushed hardest, which is `high` or low beside its mean in training."""
        before, after = self._group(topic)
        if topic.signal == "edge":
            counts = block.count(self._recipe.members(topic.group, block.halves))[rows].tolist()
            return [counted(count, f"{before}edge") + after for count in counts]
        if topic.signal == "label":
            return self._labels(topic, block, rows, leaders)
        name, subject, facts = self.name(topic), self._subject(topic), self._recipe.facts
        return [
            self._sentence(name, subject, facts[place], value, above) if value == value else f"{name}: unknown"
            for place, value, above in zip(leaders.tolist(), block.values[rows, leaders].tolist(), high, strict=True)
        ]

    def _sentence(self, name: str, subject: str, fact: Fact, value: float, high: bool) -> str:
        if fact.statistic == "count":
            return f"{name}: known for {value:.0f}"
        statistic = _STATISTICS[fact.statistic]
        if fact.signal in _COLUMNAR:
            if (slot := self.slot(fact)) is None:
                return f"{name}, as a whole"
            if fact.statistic == "mean" and (trait := self._own.trait(slot)):
                return f"{share(self._own.share(slot, value))} of {subject} have {trait}"
            if unscaled := self._own.unscaled(slot, value):
                return f"{name}: {statistic} {unscaled}"
            return f"{self._own.part(slot)} of {subject}: {'high' if high else 'low'}"
        if fact.signal == "far_label":
            if classes := self._score.labels:
                return f"{share(value)} of {subject} {self._score.verbs[1]} {classes[self._recipe.told[fact.which]]}"
            return f"{name}: {statistic} {self._label_amount(value)}"
        if fact.signal == "weight":
            return f"{name}: {statistic} {amount(value, self._layout.weights[fact.which])}"
        if fact.signal == "degree":
            return f"{name}: {statistic} {number(round(math.expm1(value), 1))}"
        return f"{name}: {self._time(fact, value)}"

    def _time(self, fact: Fact, value: float) -> str:
        column = self._clock.column if self._clock else self._layout.time
        assert column
        statistic, later = (_WAITS, value >= 0) if fact.signal == "wait" else (_AGES, value < 0)
        origin = "this node" if self._clock else "the first edge"
        return f"{statistic[fact.statistic]} {duration(abs(value), column)} {'after' if later else 'before'} {origin}"

    def _label_amount(self, value: float) -> str:
        return number(self._score.target.prediction([value], Decision()).label)

    def _labels(self, topic: Topic, block: Block, rows: Array, leaders: Array) -> list[str]:
        """Neighbours are counted once each, however many edges lead to them."""
        facts, (before, after) = self._recipe.facts, self._group(topic)
        inside = np.arange(len(block.halves))[self._recipe.members(topic.group, block.halves)]
        inside = inside[np.unique(block.halves.pairs()[inside], return_index=True)[1]]
        told = [which for signal, which in self._recipe.signals[0] if signal == "label"]
        labels = np.stack([block.told["label", which][block.span][inside] for which in told], axis=1)
        labelled = labels[:, 0] == labels[:, 0]
        inside, labels, everyone = inside[labelled], labels[labelled], block.count(inside)[rows].tolist()
        known = block.count(inside)[rows].tolist()
        subjects = [
            counted(count, f"{'labelled ' * (count < total)}{before}neighbour") + after
            for count, total in zip(known, everyone, strict=True)
        ]
        sums = np.stack([np.bincount(block.halves.owner[inside], each, len(block))[rows] for each in labels.T], axis=1)
        if not (classes := self._score.labels):
            means = (sums[:, 0] / np.maximum(known, 1)).tolist()
            texts = []
            for row, place, subject, mean in zip(rows.tolist(), leaders.tolist(), subjects, means, strict=True):
                extreme = facts[place].statistic in ("max", "min")
                value = self._label_amount(float(block.values[row, place]) if extreme else mean)
                statistic = _STATISTICS[facts[place].statistic if extreme else "mean"]
                texts.append(f"{self._label_column} of {subject}: {statistic} {value}")
        else:
            # A count is about no label in particular, so the commonest stands for it.
            named = np.array([-1 if facts[at].statistic == "count" else told.index(facts[at].which) for at in leaders])
            named, texts = np.where(named < 0, sums.argmax(axis=1), named), [""] * len(rows)
            for entry in np.unique(named).tolist():
                some, label = np.flatnonzero(named == entry), classes[self._recipe.told[told[entry]]]
                for at, ids in zip(some.tolist(), block.ends(inside[labels[:, entry] > 0], rows[some]), strict=True):
                    count = round(sums[at, entry])
                    verb = self._score.verbs[count != 1 and known[at] != 1]
                    texts[at] = f"{count} of {subjects[at]} {verb} {label}{': ' * bool(ids)}{ids}"
        return [text if count else subject for text, count, subject in zip(texts, known, subjects, strict=True)]

"""Facts about a node's neighbours, such as "the share of fraud among those it shares a device with"."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import scipy.sparse as sp

from amendflow.arrays import Array, Floats, Matrix
from amendflow.model.links import HalfEdges

Signal = Literal["own", "edge", "column", "label", "degree", "far_column", "far_label", "weight", "age", "wait"]
"""What is summed up over a node's edges. Each is a number, or missing.

`column` and `label` are the neighbour's. `degree` is log(1 + its other edges), and `far_column` and `far_label` are
means over its other neighbours. `weight` is the edge's. `age` is how long before the node the neighbour appeared.
`wait` is how long after the node the edge did or, without a clock, after the node's first edge. `edge` is always 1.
`own` is not summed up: it is one of the node's own columns.
"""
EDGE_SIGNALS = ("weight", "age", "wait")


class Fact(NamedTuple):
    """One statistic of one signal, over the edges of one group."""

    signal: Signal
    which: int = 0
    """Which column, label or weight."""
    statistic: Literal["count", "mean", "sum", "max", "min"] = "mean"
    group: int = 0


class Group(NamedTuple):
    """The edges of one relation, or of one band of the first weight; the default is all edges."""

    relation: int = -1
    band: int = -1
    """0 for weights under the recipe's `cut`, and 1 for the others."""


@dataclass(frozen=True, eq=False)
class Recipe:
    """Which facts a model computes, and the layout of the rows that they come from.

    A node's row is: 1; whether it has columns; its shared columns; whether it has a label; its label's told entries.
    Its totals are the sum, over its edges, of those entries of its neighbours' rows that `total_slots` lists.
    """

    facts: tuple[Fact, ...]
    groups: tuple[Group, ...]
    cut: float
    projection: Floats
    """`[inputs, shared columns]`: each shared column is an input, or a direction among many."""
    told: tuple[int, ...]
    """Which entries of a label's vector a row has."""

    def keep(self, chosen: Sequence[int]) -> "Recipe":
        """With only these of the facts, and only the shared columns that they read."""
        facts = [self.facts[place] for place in chosen]
        columnar = ("own", "column", "far_column")
        columns = sorted({fact.which for fact in facts if fact.signal in columnar})
        facts = [fact._replace(which=columns.index(fact.which)) if fact.signal in columnar else fact for fact in facts]
        return replace(self, facts=tuple(facts), projection=np.ascontiguousarray(self.projection[:, columns]))

    @property
    def label_slot(self) -> int:
        """Where a row says whether it has a label."""
        return 2 + int(self.projection.shape[1])

    @cached_property
    def far_columns(self) -> list[int]:
        """The shared columns that totals have."""
        return sorted({fact.which for fact in self.facts if fact.signal == "far_column"})

    @cached_property
    def total_slots(self) -> tuple[list[int], list[int]]:
        """The entries of a row that go into totals: those that are known at once, and those of its label."""
        labels = range(self.label_slot, self.label_slot + 1 + len(self.told))
        wanted = any(fact.signal == "far_label" for fact in self.facts)
        return [0, 1, *(2 + column for column in self.far_columns)], list(labels) if wanted else []

    @cached_property
    def signals(self) -> tuple[list[tuple[Signal, int]], list[tuple[Signal, int]]]:
        """The distinct signals that depend on the neighbour alone, and those that depend on the edge."""
        found = sorted({(fact.signal, fact.which) for fact in (*self.facts, Fact("edge")) if fact.signal != "own"})
        return [key for key in found if key[0] not in EDGE_SIGNALS], [key for key in found if key[0] in EDGE_SIGNALS]

    def members(self, group: int, halves: HalfEdges) -> Array | slice:
        """The places of the `halves` that are in one of the `groups`."""
        relation, band = self.groups[group]
        if relation >= 0:
            return np.flatnonzero(halves.relation == relation)
        if band < 0 or halves.weights is None:
            return np.s_[:]
        weight, cut = halves.weights[:, 0], np.float32(self.cut)
        return np.flatnonzero(weight >= cut if band else weight < cut)

    def shared(self, x: Matrix) -> Floats:
        """The shared columns of encoded rows."""
        return np.asarray(x @ self.projection if sp.issparse(x) or x.size else np.zeros((len(x), self.label_slot - 2)))

    def rows(self, x: Matrix, labels: Floats | None = None) -> Floats:
        """The rows of nodes with columns. `labels` are their label vectors, NaN for none."""
        rows = np.zeros((x.shape[0], self.label_slot + 1 + len(self.told)), np.float32)
        rows[:, :2], rows[:, 2 : self.label_slot] = 1, self.shared(x)
        if labels is not None:
            rows[:, self.label_slot :] = self.label_part(labels)
        return rows

    def label_part(self, labels: Floats) -> Floats:
        """The end of the rows with these label vectors."""
        known = ~np.isnan(labels[:, :1])
        return np.hstack([known, np.where(known, labels[:, self.told], 0)], dtype=np.float32)

    def neighbor_signals(self, rows: Floats, totals: Floats, label_totals: Floats) -> Floats:
        """`[signals, neighbours]`, NaN where one is missing, from neighbours' rows and their totals."""
        out = np.empty((len(self.signals[0]), len(rows)), np.float32)
        # Dividing by these takes a mean, or gives NaN.
        columns, labels, far_columns, far_labels = (
            np.where(counts > 0.5, counts, np.float32(np.nan)).astype(np.float32, copy=False).ravel()
            for counts in (rows[:, 1], rows[:, self.label_slot], totals[:, 1], label_totals[:, :1])
        )
        for values, (signal, which) in zip(out, self.signals[0], strict=True):
            if signal == "column":
                np.multiply(rows[:, 2 + which], columns, out=values)
            elif signal == "label":
                np.multiply(rows[:, self.label_slot + 1 + which], labels, out=values)
            elif signal == "far_column":
                np.divide(totals[:, 2 + self.far_columns.index(which)], far_columns, out=values)
            elif signal == "far_label":
                np.divide(label_totals[:, 1 + which], far_labels, out=values)
            else:
                values[:] = np.log1p(np.maximum(totals[:, 0], 0)) if signal == "degree" else 1
        return out

    def constants(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """JSON values, and arrays."""
        lists = {name: list(map(list, getattr(self, name))) for name in ("facts", "groups")}
        return lists | {"cut": self.cut, "told": self.told}, {"projection": self.projection}

    @classmethod
    def restore(cls, values: Mapping[str, Any], arrays: Mapping[str, Array]) -> "Recipe":
        """The inverse of `constants`."""
        facts, groups = (tuple(kind(*v) for v in values[name]) for kind, name in ((Fact, "facts"), (Group, "groups")))
        return cls(facts, groups, values["cut"], arrays["projection"], tuple(values["told"]))  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Ramps:
    """The piecewise-linear encoding of facts (Gorishniy et al. 2022).

    Input i is clip(facts[source[i]]·slope[i] + shift[i], 0, 1), and 0 where that fact is missing. A fact's first
    input has no slope, and so says whether it is there. The last input of all says whether the node has an edge.
    """

    source: Array
    slope: Floats
    shift: Floats
    usual: Floats
    """The mean of each input in training, from which reasons are measured."""

    def __call__(self, facts: Floats) -> Floats:
        out: Floats = facts.take(self.source, 1)
        out *= self.slope
        out += self.shift
        np.fmax(out, np.float32(0), out=out)
        return np.minimum(out, np.float32(1), out=out)

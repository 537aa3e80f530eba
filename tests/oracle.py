"""Neighbour facts by their definitions, in plain Python, and random tables to hold the store to them on."""

import math
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

import numpy as np
import pandas as pd

TYPES = ("device", "payment", "referral")
CLASSES = ("a", "b", "c")
_STATISTICS = {"count": len, "sum": sum, "mean": fmean, "max": max, "min": min}


class Node(NamedTuple):
    """The default is a node that only the edges name."""

    columns: tuple | None = None
    label: str | None = None
    time: float = -math.inf


class Edge(NamedTuple):
    """As one of its ends sees it."""

    other: str
    type: str | None
    incoming: bool
    weights: tuple
    time: float | None


@dataclass
class Oracle:
    """`options` are those of `distill`; `rows` are those of an edge table, with `None` for a missing value."""

    nodes: dict
    rows: list
    options: dict
    edges: dict = field(default_factory=dict)

    def __post_init__(self):
        self.clock = "time_column" in self.options
        for row in self.rows:
            ends = row["source"], row["target"]
            if ends[0] == ends[1] or not (self.options.get("add_missing_nodes") or set(ends) <= self.nodes.keys()):
                continue
            time = row.get("time")
            if self.clock:
                time = max(*(self.node(end).time for end in ends), -math.inf if time is None else time)
            weights = tuple(row[name] for name in self.options.get("edge_weight", ()))
            for own, other, incoming in ((*ends, False), (*ends[::-1], self.options.get("directed", False))):
                self.edges.setdefault(own, set()).add(Edge(other, row.get("type"), incoming, weights, time))

    def node(self, name):
        return self.nodes.get(name, Node())

    def horizon(self, name, now=False):
        return self.node(name).time + self.options.get("score_after", 0) if self.clock and not now else math.inf

    def around(self, name, horizon):
        return [edge for edge in self.edges.get(name, ()) if not self.clock or edge.time <= horizon]

    def facts(self, name, recipe, types, now=False, labels=True):
        """Each of the recipe's facts about one node; NaN where it is missing."""
        horizon, own = self.horizon(name, now), self.node(name)
        edges = self.around(name, horizon)

        def column(other, which):
            return (columns := self.node(other).columns) and columns[which]

        def label(other, which):
            node = self.node(other)
            known = not self.clock or node.time + self.options.get("label_delay", 0) < horizon
            return float(node.label == CLASSES[recipe.told[which]]) if labels and node.label and known else None

        def signal(kind, which, edge):
            further = [far.other for far in self.around(edge.other, horizon) if far.other != name]
            match kind:
                case "edge":
                    return 1
                case "column" | "label":
                    return {"column": column, "label": label}[kind](edge.other, which)
                case "far_column" | "far_label":
                    read = {"far_column": column, "far_label": label}[kind]
                    return summed("mean", [read(far, which) for far in further])
                case "degree":
                    return math.log1p(len(further))
                case "weight":
                    return edge.weights[which]
                case "age":
                    return None if self.node(edge.other).time == -math.inf else own.time - self.node(edge.other).time
                case "wait":
                    start = own.time if self.clock else summed("min", [each.time for each in edges])
                    return None if edge.time is None else edge.time - start
            raise AssertionError(f"The oracle does not define the signal {kind}.")

        def inside(group, edge):
            if group.relation >= 0:
                code, incoming = divmod(group.relation, 2) if self.options.get("directed") else (group.relation, 0)
                return (edge.type, edge.incoming) == ([*types, None][code], incoming)
            return group.band < 0 or (edge.weights[0] is not None and (edge.weights[0] >= recipe.cut) == group.band)

        keys = {fact[:2] for fact in recipe.facts if fact.signal != "own"}
        signals = {edge: {key: signal(*key, edge) for key in keys} for edge in edges}
        groups = [[signals[edge] for edge in edges if inside(group, edge)] for group in recipe.groups]
        found = [
            own.columns[which] if kind == "own" else summed(statistic, [each[kind, which] for each in groups[group]])
            for kind, which, statistic, group in recipe.facts
        ]
        return [math.nan if value is None else value for value in found]


def summed(statistic, values):
    values = [value for value in values if value is not None]
    return _STATISTICS[statistic](values) if values or statistic in ("count", "sum") else None


def random_tables(options, seed, size=36, step=1.0):
    """Nodes, and edges with the columns that `options` name: with repeats, loops, gaps, a hub and many equal times."""
    rng = np.random.default_rng(seed)
    ids = [f"n{place}" for place in range(size)]
    nodes = pd.DataFrame({"id": ids, "height": rng.normal(size=size), "width": rng.exponential(size=size)})
    nodes["label"] = [CLASSES[place % 3] if place < 3 or rng.random() < 0.7 else None for place in range(size)]
    if "time_column" in options:
        nodes["joined"] = step * rng.integers(8, size=size)
    ends = [*ids[:-1], *[ids[0]] * 6, *(f"device{place}" for place in range(5) if options.get("add_missing_nodes"))]

    def cells():
        found = {"type": str(rng.choice(TYPES))} if "edge_type" in options else {}
        found |= {name: rng.integers(-4, 5) / 2 for name in options.get("edge_weight", ())}
        found |= {"time": step * rng.integers(11)} if "edge_time" in options else {}
        # One cell is always filled: an edge with nothing but its ends has a rule of its own.
        kept = rng.integers(max(len(found), 1))
        return {k: v if at == kept or rng.random() < 0.85 else None for at, (k, v) in enumerate(found.items())}

    pairs = rng.choice(ends, (2 * size, 2)).tolist()
    pairs += pairs[:10] + [pair[::-1] for pair in pairs[5:20]] + [[ids[1]] * 2]
    rows = [{"source": source, "target": target} | cells() for source, target in pairs]
    rows += rows[30:36] + [row | {"source": row["target"], "target": row["source"]} for row in rows[34:40]]
    return nodes, [rows[place] for place in rng.permutation(len(rows))]

"""Rows of neighbour facts to learn from, under all the conditions that serving meets."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from amendflow.arrays import Array, Floats, Nodes
from amendflow.graph.graph import Role
from amendflow.model.fact_store import FactStore
from amendflow.model.facts import Ramps, Recipe
from amendflow.model.store import Batch, Withheld
from amendflow.preparation.cohorts import cohorts, date_slots
from amendflow.preparation.prepared import Prepared

# A model that always had its neighbours' labels leans on them, and fails on newcomers. So beside its row as it is,
# each node gets further rows with these probabilities.
NO_LABELS = 0.1
NO_EDGE_COLUMNS = 0.06
NO_EDGES = 0.04
ALONE = 0.17
"""The share of a network's rows that lose their edges, drawn anew at each step."""
STALENESS = 0.35
"""In time, a row lacks the labels of up to this share of the training period, as a model's rows do while it ages."""
_KNOTS = ndtr(np.linspace(-2.6, 2.6, 9))
"""The quantiles between which a fact's ramps run. They are close in the tails, where rare classes lie."""


@dataclass(frozen=True, eq=False)
class Examples:
    """Rows of facts. The first `plain` of them are of distinct nodes, with nothing withheld."""

    recipe: Recipe
    nodes: Nodes
    facts: Floats
    plain: int

    @property
    def own(self) -> Array:
        """Marks the facts that are the node's own columns."""
        return np.array([fact.signal == "own" for fact in self.recipe.facts])

    def without_edges(self, facts: Floats) -> Floats:
        """What these rows would be if their nodes had no edges."""
        totals = [fact.statistic in ("count", "sum") for fact in self.recipe.facts]
        return np.where(self.own, facts, np.where(totals, np.float32(0), np.float32(np.nan)))

    @property
    def alone_share(self) -> float:
        """How many rows to show without their edges. Where many nodes truly have none, that says something itself."""
        return max(ALONE - float(np.mean(self.facts[: self.plain, 0] == 0)), ALONE / 6)


def fact_store(data: Prepared, recipe: Recipe, role: Role, known: Array, ramps: Ramps | None = None) -> FactStore:
    """The graph once the nodes of `role` have arrived, with the labels that `known` marks."""
    graph, rows = data.graph, recipe.rows(data.x, data.label_vectors(np.s_[:], known))
    if graph.bare is not None:
        rows[graph.bare, 1:] = 0
    links = data.views[data.arrival(role)].links
    return FactStore.of(recipe, rows, links, graph.times, layout=graph.edge_layout, clock=graph.clock, ramps=ramps)


def labels_before(data: Prepared, role: Role) -> Array:
    """Marks the nodes whose labels those of `role` may see."""
    return np.asarray((data.roles == Role.TRAIN) | ((data.roles == Role.VALID) & (role == Role.TEST)))


def served_facts(data: Prepared, recipe: Recipe, role: Role) -> Floats:
    """The facts of the held-out nodes of `role`, as a model would compute them on their arrival."""
    store = fact_store(data, recipe, role, labels_before(data, role))
    return store.neighborhoods(data.batch(data.held_out(role))).values


def draw_examples(data: Prepared, recipe: Recipe, nodes: Nodes, rng: np.random.Generator) -> Examples:
    """Rows for some nodes of the training view."""
    graph, known = data.graph, labels_before(data, Role.TRAIN)

    def some(share: float) -> Nodes:
        return nodes[rng.random(len(nodes)) < share]

    conditions = [
        (nodes, np.inf, Withheld.NOTHING),
        (some(NO_LABELS), -np.inf, Withheld.NOTHING),
        (some(NO_EDGES), np.inf, Withheld.EDGES),
        (some(NO_EDGE_COLUMNS * bool(graph.edge_layout.columns)), np.inf, Withheld.EDGE_COLUMNS),
    ]
    counts = [len(part) for part, _, _ in conditions]
    rows = [np.concatenate([part for part, _, _ in conditions])]
    cutoffs, withheld = (np.repeat([condition[place] for condition in conditions], counts) for place in (1, 2))
    if graph.clock and graph.times is not None:
        times = np.sort(graph.times[data.train])
        places = np.searchsorted(times, graph.times[rows[0]]) - rng.random(len(cutoffs)) * STALENESS * len(times)
        cutoffs = np.minimum(cutoffs, np.where(places > 0, times[places.clip(0, len(times) - 1).astype(int)], -np.inf))
    batch = Batch(rows[0], data.x[rows[0]], label_cutoffs=cutoffs, withheld=withheld)
    parts = [fact_store(data, recipe, Role.TRAIN, known).neighborhoods(batch).values]
    for new in () if graph.clock else cohorts(data, rng):
        rows.append(nodes[new[nodes]])
        parts.append(fact_store(data, recipe, Role.TRAIN, known & ~new).neighborhoods(data.batch(rows[-1])).values)
    facts = np.vstack(parts)
    if not graph.clock:
        # A date helps to recognise the training period's events, and a newcomer's lies after all of them.
        dated = date_slots(data) @ (recipe.projection != 0)
        for place, fact in enumerate(recipe.facts):
            if fact.signal in ("own", "column", "far_column") and dated[fact.which]:
                rng.shuffle(facts[len(nodes) :, place])
    return Examples(recipe, np.concatenate(rows), facts, len(nodes))


@dataclass(frozen=True, eq=False)
class FactEncoding:
    """The `ramps` of the chosen facts, and how a network's first layer is best set up on them."""

    ramps: Ramps
    rise: Floats
    """How far each ramp climbs in normal scores, so that together a fact's ramps make it normally distributed."""
    gain: Floats
    """How loud each ramp is: facts that the trees used more are louder."""
    own: Array
    """Marks the ramps of the node's own columns."""

    @classmethod
    def fit(cls, facts: Floats, gain: Floats, own: Array) -> Self:
        """For rows of facts, of which the first is the number of edges."""
        table: list[tuple[float, ...]] = []
        for place, values in enumerate(facts[:: len(facts) // 50_000 + 1].T):
            values = np.sort(values[values == values]).astype(float)
            knots = _knots(values)
            ranks = (np.searchsorted(values, knots) + np.searchsorted(values, knots, "right")) / (2 * len(values) or 1)
            scores = ndtri(ranks.clip(_KNOTS[0], _KNOTS[-1]))
            table.append((place, 0, 1, scores[0] if len(scores) else 0))
            steps = zip(knots[:-1], np.diff(knots), np.diff(scores), strict=True)
            table += [(place, 1 / length, -start / length, rise) for start, length, rise in steps]
        table.append((0, 1, 0, 0))
        source, slope, shift, rise = np.array(table, np.float32).T.copy()
        ramps = Ramps(source.astype(np.int64), slope, shift, np.zeros_like(slope))
        ramps.usual[:] = ramps(facts[:: len(facts) // 5_000 + 1]).mean(axis=0)
        return cls(ramps, rise, gain[ramps.source].astype(np.float32), own[ramps.source])

    def inputs(self, facts: Floats) -> Array:
        """The ramps in 255 steps, which is as good for training and a quarter of the size."""
        out = np.empty((len(facts), len(self.rise)), np.uint8)
        for start in range(0, len(facts), 1024):
            out[start : start + 1024] = self.ramps(facts[start : start + 1024]) * np.float32(255) + np.float32(0.5)
        return out


def _knots(values: Floats) -> Floats:
    """Quantiles of sorted `values`; where ties leave few, also of the distinct values."""
    if not len(values):
        return values
    knots = np.unique(np.quantile(values, _KNOTS, method="nearest"))
    if spare := len(_KNOTS) - len(knots):
        knots = np.union1d(knots, np.quantile(np.unique(values), np.linspace(0, 1, spare + 1), method="nearest"))
    # A ramp across rounding errors would tell apart values that two code paths compute in different orders.
    return np.asarray(knots[np.diff(knots, prepend=-np.inf) > 1e-3 * np.maximum(np.abs(knots), 0.1 * values.std())])

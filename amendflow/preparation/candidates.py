"""The neighbour facts that might matter on a graph. Trees then choose among them."""

import numpy as np
import scipy.sparse as sp

from amendflow.arrays import Array, Floats, Matrix, Nodes
from amendflow.model.facts import Fact, Group, Recipe, Signal
from amendflow.nn.batching import sample
from amendflow.nn.propagation import main_axes
from amendflow.preparation.prepared import Prepared

BUDGET = 600
"""About how many candidates there are at most. Each costs a pass over the edges."""
MAX_RELATIONS = 24
"""Edges of rarer relations count only among all edges."""
HAS_EDGES = Fact("edge", statistic="count")
"""The first candidate, which every model keeps."""
_MAX_NUMBERS, _MAX_TOKENS, _AXES = 192, 48, 24
_MIN_COLUMNS, _FAR_COLUMNS = 8, 32
_SAMPLE = 20_000


def candidates(data: Prepared, hops: int) -> Recipe:
    """Every statistic of every signal in every group of edges, as far as the `BUDGET` goes.

    With one hop, nothing is taken from neighbours' neighbours.
    """
    nodes, layout = sample(data.train, _SAMPLE), data.graph.edge_layout
    halves = data.views[0].links.around(sample(nodes, _SAMPLE // 4))
    groups, cut = _groups(halves.relation, halves.weights)
    projection, told = _shared_columns(data, nodes), tuple(data.target.told)
    labels, columns = range(len(told)), range(projection.shape[1])
    timed: list[Signal] = ["age", "wait"] if data.graph.clock else ["wait"] if layout.time else []

    facts = [HAS_EDGES, *(Fact("own", column) for column in columns)]
    facts += [Fact("far_label", label) for label in labels if hops > 1]
    for group in range(len(groups)):
        facts += [HAS_EDGES._replace(group=group)] * (group > 0) + [Fact("label", 0, "count", group)]
        facts += [Fact("label", label, "mean", group) for label in labels]
        facts += [Fact("degree", 0, statistic, group) for statistic in ("mean", "max", "min")]
        if len(told) == 1:
            facts += [Fact("label", 0, statistic, group) for statistic in ("sum", "max", "min")]
            facts += [Fact("far_label", 0, "mean", group)] * (group > 0 and hops > 1)
        for weight in range(len(layout.weights)):
            facts += [Fact("weight", weight, statistic, group) for statistic in ("mean", "sum", "max", "min")]
        facts += [Fact(signal, 0, statistic, group) for signal in timed for statistic in ("mean", "max", "min")]

    shared = np.asarray(data.x[nodes] @ projection)
    for rank, column in enumerate(_by_promise(data, projection, nodes).tolist()):
        facts += [Fact("column", column)]
        if len(facts) < BUDGET or rank < _MIN_COLUMNS:
            facts += [Fact("far_column", column)] * (hops > 1 and rank < _FAR_COLUMNS)
            facts += [Fact("column", column, "mean", group) for group in range(1, len(groups))]
            # The extremes of a yes-or-no column follow from its mean.
            if len(np.unique(shared[:1000, column])) > 2:
                facts += [Fact("column", column, s, group) for group in range(len(groups)) for s in ("max", "min")]
    return Recipe(tuple(facts), groups, cut, projection, told)


def _groups(relations: Array | None, weights: Floats | None) -> tuple[tuple[Group, ...], float]:
    """All edges; each relation; and the edges under and over a cut of the first weight, at 0 if it has both signs."""
    groups, cut = [Group()], 0.0
    if relations is not None and np.count_nonzero(counts := np.bincount(relations)) > 1:
        commonest = np.argsort(-counts, kind="stable")[: min(MAX_RELATIONS, np.count_nonzero(counts))]
        groups += [Group(relation) for relation in sorted(commonest.tolist())]
    if weights is not None and len(first := weights[:, 0][~np.isnan(weights[:, 0])]) and first.min() < first.max():
        cut = 0.0 if first.min() < 0 <= first.max() else float(max(np.median(first), first[first > first.min()].min()))
        groups += [Group(band=0), Group(band=1)]
    return tuple(groups), cut


def _shared_columns(data: Prepared, nodes: Nodes) -> Floats:
    """The numbers, and the words and categories that go most with the label. Axes stand in for many others."""
    width, scaler, x = data.encoder.width, data.encoder.scaler, data.x[nodes]
    is_number = np.zeros(width, bool)
    is_number[: len(scaler.in_bag)] = ~scaler.in_bag
    order = np.argsort(-_correlation(x, _told(data, nodes)), kind="stable")
    slots = np.sort(np.append(order[is_number[order]][:_MAX_NUMBERS], order[~is_number[order]][:_MAX_TOKENS]))
    projection = np.zeros((width, len(slots)), np.float32)
    projection[slots, np.arange(len(slots))] = 1
    if width - len(slots) < 2 * _AXES:
        return projection
    seen = data.views[0]
    return np.hstack([projection, main_axes(data.x, seen.adj, seen.nodes, _AXES).numpy()])


def _by_promise(data: Prepared, projection: Floats, nodes: Nodes) -> Array:
    """The shared columns, by how much their mean over neighbours goes with the label."""
    nodes = sample(nodes, _SAMPLE // 4)
    halves = data.views[0].links.around(nodes)
    near, places = np.unique(halves.other, return_inverse=True)
    shares = 1 / np.bincount(halves.owner)[halves.owner]
    means = sp.csr_array((shares, (halves.owner, places)), (len(nodes), len(near))) @ (data.x[near] @ projection)
    return np.argsort(-_correlation(means, _told(data, nodes)), kind="stable")


def _told(data: Prepared, nodes: Nodes) -> Floats:
    return data.target.vectors(data.graph.y[nodes])[:, data.target.told]


def _correlation(x: Matrix, y: Floats) -> Floats:
    """For each column of `x`, the size of its strongest correlation with a column of `y`."""
    y = (y - y.mean(axis=0)) / np.maximum(y.std(axis=0), 1e-6)
    spread = np.sqrt(np.maximum((x * x).mean(axis=0) - np.square(x.mean(axis=0)), 1e-8))
    return np.asarray(np.abs(x.T @ y).max(axis=1) / spread / len(y))

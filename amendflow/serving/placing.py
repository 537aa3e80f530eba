"""Giving the nodes and edges that a caller names their rows in a model's store."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from amendflow.arrays import Array
from amendflow.errors import InputError
from amendflow.graph.edges import Edges
from amendflow.graph.graph import Role
from amendflow.model.bundle import Bundle, WaitingEdge
from amendflow.model.store import Batch
from amendflow.serving.records import Given


@dataclass(frozen=True, eq=False)
class Placed:
    """A batch, and what could not go into it."""

    batch: Batch
    rows: Array
    """The row of each of the given names, or -1."""
    passed_over: Array
    """Marks the given edges that have an end without a row."""


@dataclass(frozen=True)
class Added:
    """What `Predictor.add` did.

    Attributes:
        nodes: How many nodes are new to the model.
        updated: How many of those given it knew already.
        labels: How many came with a label.
        edges: How many edges are new to it.
        waiting: How many of those given name a node that it does not know. They count once that node is added.

    Example:
        >>> predictor.add([{"id": "n9", "features": row}], [{"source": "n9", "target": "u17"}])
        Added(nodes=1, updated=0, labels=0, edges=1, waiting=0)
    """

    nodes: int
    updated: int
    labels: int
    edges: int
    waiting: int


def place(bundle: Bundle, given: Given, now: bool = False) -> Placed:
    """New nodes get the rows after the store's."""
    store, edges, rows = bundle.store, given.edges, bundle.ids.rows(given.names)
    real = rows >= 0
    real[given.nodes] = True
    new = np.full(len(rows), store.layout.add_missing_nodes)
    new[given.nodes] = True
    new &= rows < 0
    size = store.size + int(new.sum())
    rows[new] = np.arange(store.size, size)
    short = rows.astype(np.int32)
    edges = replace(edges, source=short[edges.source], target=short[edges.target])
    passed_over = (edges.source < 0) | (edges.target < 0)
    if given.edge_table and (passed_over | ~(real[given.edges.source] | real[given.edges.target])).all():
        raise _no_match(given, real)
    edges = edges[~passed_over] if passed_over.any() else edges
    return Placed(Batch(rows[given.nodes], given.x, given.times, edges, size, now), rows, passed_over)


def check_edges_fit(given: Given, placed: Placed) -> None:
    """An edge to a stranger is counted in its node's answer. Edges that would leave no trace at all are a mistake."""
    edges = given.edges
    if not len(edges) or not len(given.nodes) or not placed.passed_over.all():
        return
    if not np.isin([edges.source, edges.target], given.nodes).any():
        raise InputError(
            f"No edge names a node to be predicted, such as {given.names[given.nodes[0]]!r}: the first is between "
            f"{given.names[edges.source[0]]!r} and {given.names[edges.target[0]]!r}. Check how the ids are written."
        )


def id_of_row(bundle: Bundle, given: Given, placed: Placed) -> Callable[[int], str]:
    """The inverse of `place`."""
    size = bundle.store.size
    new = np.flatnonzero(placed.rows >= size)
    return lambda row: bundle.ids.name(row) if row < size else given.names[new[row - size]]


def _no_match(given: Given, real: Array) -> InputError:
    source, target = given.edges.source[0], given.edges.target[0]
    usual = f", whose ids look like {given.names[given.nodes[0]]!r}" if len(given.nodes) else ""
    return InputError(
        f"{given.edge_table} matches no node: each of its {len(given.edges):,} edges has an end, such as "
        f"{given.names[target if real[source] else source]!r}, that is neither known nor among the nodes{usual}."
    )


def with_waiting(bundle: Bundle, given: Given) -> Given:
    """`given`, with the edges that were added ahead of its nodes."""
    names = (given.names[node] for node in given.nodes.tolist()) if bundle.waiting else ()
    if not (waiting := [edge for name in names for edge in bundle.waiting.get(name, ())]):
        return given
    places = {name: at for at, name in enumerate(given.names)}
    every = [*given.names, *sorted({name for edge in waiting for name in edge[:2]} - places.keys())]
    places = {name: at for at, name in enumerate(every)}
    sources, targets, *rest = zip(*waiting, strict=True)
    parts = [[places[name] for name in sources], [places[name] for name in targets], *rest]
    both = zip(vars(given.edges).values(), parts, strict=True)
    return replace(given, names=every, edges=Edges(*(np.concatenate([a, np.array(b, a.dtype)]) for a, b in both)))


def check_addition(bundle: Bundle, given: Given, placed: Placed) -> Array:
    """The label vectors of the nodes to add, NaN for none, once nothing is seen to be wrong with them."""
    store, nodes = bundle.store, placed.batch.nodes
    if "context" in store.arrays:
        raise InputError("This model is from a release whose models hold no edges. Retrain it to add nodes to it.")

    def refuse(bad: Array, problem: str) -> None:
        if bad.any():
            raise InputError(f"The node {given.names[given.nodes[bad.argmax()]]!r} {problem}")

    refuse(np.bincount(given.nodes)[given.nodes] > 1, "is given twice. Keep one row for each node.")
    if given.has_columns is not None:
        refuse(~given.has_columns & (nodes >= store.size), "is new to the model, so it needs its features.")
    if store.clock and given.times is not None:
        stored = store.arrays["times"][np.minimum(nodes, store.size - 1)]
        moved = (nodes < store.size) & np.isfinite(stored) & (np.abs(stored - given.times) > 1e-6)
        refuse(moved, f"is known with another {store.clock.column.name}. A node's time cannot change.")
        if all(column.required for column in bundle.encoder.layout.columns or ()):
            refuse((nodes >= store.size) & np.isnan(given.times), f"needs its {store.clock.column.name}.")
    if len(given.edges) and (placed.rows[np.append(given.edges.source, given.edges.target)] < 0).all():
        raise InputError("No edge has an end that the model knows or is given. Check how their ids are written.")
    y = bundle.target.parse([None] * len(nodes) if given.labels is None else given.labels)
    return np.where(bundle.target.labelled(y)[:, None], bundle.target.vectors(y), np.float32(np.nan))


def commit_addition(bundle: Bundle, given: Given, placed: Placed, labels: Array) -> Added:
    """Change the bundle. Nothing here refuses."""
    store, batch, rows = bundle.store, placed.batch, placed.rows
    size, halves = store.size, len(store.links)
    has_columns = np.ones(len(batch.nodes), bool) if given.has_columns is None else given.has_columns
    store.add(batch, labels, bundle.opinion, has_columns)
    store.arrays["roles"][size : store.size] = Role.ADDED
    new = [given.names[at] for at in np.flatnonzero(rows >= size).tolist()]
    bundle.ids.extend(new)
    for name in new if bundle.waiting else ():
        bundle.waiting.pop(name, None)
    early = given.edges[placed.passed_over]
    for source, target, kind, weights, time in zip(*(part.tolist() for part in vars(early).values()), strict=True):
        values = tuple(value if value == value else None for value in weights)
        edge: WaitingEdge = given.names[source], given.names[target], kind, values, time if time == time else None
        for name in (given.names[end] for end in (source, target) if rows[end] < 0):
            if edge not in bundle.waiting.setdefault(name, []):
                bundle.waiting[name].append(edge)
    updated, labelled = int((batch.nodes < size).sum()), int((~np.isnan(labels[:, 0])).sum())
    return Added(len(new), updated, labelled, (len(store.links) - halves) // 2, len(early))

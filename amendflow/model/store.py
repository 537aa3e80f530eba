"""The nodes and edges that a model knows, and so what any node takes from its neighbours."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import partial
from typing import Any, Self

import numpy as np

from amendflow.arrays import Array, Floats, Matrix, Nodes
from amendflow.graph.edges import Edges
from amendflow.model.growing import with_room
from amendflow.model.links import HalfEdges, Links, joined, spans
from amendflow.tables.relations import Clock, EdgeLayout

Link = tuple[Any, ...]
"""One edge of one node: the other end's row (negative for a node without one), relation, time, and weights."""
Context = tuple[Floats, int]
"""The first layer's bias plus its context term, and the number of neighbours behind that."""


class Withheld(IntEnum):
    """What a node is made to do without, in training and scoring."""

    NOTHING = 0
    EDGE_COLUMNS = 1
    EDGES = 2


@dataclass(frozen=True, eq=False)
class Batch:
    """Nodes to predict or to add, by row number. Rows from the store's size up are new to it."""

    nodes: Nodes
    x: Matrix
    """Their encoded columns."""
    times: Floats | None = None
    """When each appeared, if the model has a clock; NaN where that is not given."""
    edges: Edges | None = None
    """Further edges among the store's nodes and these."""
    size: int = 0
    """How many rows there are with the new ones. A new row that is not among `nodes` is a node without columns.
    It is 0 where the nodes bring nothing that the store lacks, as in training."""
    now: bool = False
    """Whether every node sees all that is given, and not just what existed at its time."""
    label_cutoffs: Floats | None = None
    """For each node, a time from which it sees no label; -inf hides all, with or without a clock."""
    withheld: Array | None = None
    """Each node's `Withheld`."""
    witness: Callable[[int, Floats, HalfEdges, Any], None] | None = None
    """Is shown each block of nodes: the place of its first, its `Neighborhoods.values`, the halves that count, grouped
    by owner, and what they tell. That is each signal by half, or a `NodeTable` and each half's row in it."""


@dataclass(frozen=True, eq=False)
class Neighborhoods:
    """What each node of a batch takes from its neighbours."""

    values: Floats
    """`NodeStore.context` makes the network's input of these."""
    known: Array
    """How many neighbours of each node count."""


@dataclass(frozen=True, eq=False)
class FilledIn:
    """Stored nodes that only edges had named, and that a batch brings with their columns and times."""

    nodes: Nodes
    """In order."""
    x: Matrix
    times: Floats

    def write(self, values: Array, out: Array, nodes: Nodes) -> Array:
        """`out`, which has a row for each of `nodes`, with `values` in the rows of those that are here."""
        found = np.isin(nodes, self.nodes)
        out[found] = values[np.searchsorted(self.nodes, nodes[found])]
        return out


@dataclass(eq=False)
class NodeStore(ABC):
    """Each node has a row that it tells its neighbours. Subclasses say what is in it, and how rows are summed up."""

    links: Links
    size: int
    arrays: dict[str, Array]
    """Each has a row for each node, and may have spare rows past `size`. With a clock, one is `times`."""
    layout: EdgeLayout = field(default_factory=EdgeLayout)
    clock: Clock | None = None
    latest: float = -np.inf
    """No node or edge here is later than this."""

    @classmethod
    @abstractmethod
    def restore(cls, values: Mapping[str, Any], arrays: Mapping[str, Array], /, **common: Any) -> Self:
        """From its `constants`, and the fields that all stores have."""

    @property
    def linking(self) -> slice:
        """The inputs of a context that are all zero for a node without neighbours."""
        return slice(None)

    @property
    @abstractmethod
    def reads_labels(self) -> bool:
        """Whether neighbours' labels count."""

    @abstractmethod
    def neighborhoods(self, batch: Batch, opinion: Callable[[Matrix], Floats]) -> Neighborhoods:
        """The store stays as it is. `opinion` gives the model's probabilities for nodes from their columns alone."""

    def context(self, values: Floats) -> Floats:
        """The network's input."""
        return values

    @abstractmethod
    def add(self, batch: Batch, labels: Floats, opinion: Callable[[Matrix], Floats], has_columns: Array) -> None:
        """Keep the batch. `labels` are label vectors, NaN for none. Rows without `has_columns` bring only a label."""

    @abstractmethod
    def for_one(self, weights: Floats, bias: Floats) -> "OneNode":
        """The fast path beside `neighborhoods`, into a first layer with these context `weights`."""

    @abstractmethod
    def constants(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """What the store needs beside its nodes and edges: JSON values, and arrays."""

    def node_arrays(self) -> dict[str, Array]:
        """`arrays` without the spare rows."""
        return {name: values[: self.size] for name, values in self.arrays.items()}

    def times_of(self, batch: Batch) -> tuple[Floats, Floats]:
        """When each node of the batch appeared, and up to when it sees. One without a time sees everything."""
        times = np.full(len(batch.nodes), np.nan) if batch.times is None else batch.times.copy()
        if not self.clock:
            return times, np.full(len(times), np.inf)
        stored = np.isnan(times) & (batch.nodes < self.size)
        times[stored] = self.arrays["times"][batch.nodes[stored]]
        timeless = ~np.isfinite(times)
        horizons = np.where(timeless | batch.now, np.inf, times + self.clock.score_after)
        return np.where(timeless, self.latest, times), horizons

    def new_times(self, batch: Batch) -> Floats:
        """When each new row appeared; -inf for one without columns or without a time."""
        times = np.full(max(batch.size - self.size, 0), -np.inf)
        if batch.times is not None:
            new = batch.nodes >= self.size
            times[batch.nodes[new] - self.size] = np.fmax(batch.times[new], -np.inf)
        return times

    def filled_in(self, batch: Batch, is_bare: Callable[[Nodes], Array]) -> FilledIn | None:
        """Those of the batch's nodes, if any, that the store has without columns."""
        if not (self.layout.add_missing_nodes and batch.size):
            return None
        stored = np.flatnonzero(batch.nodes < self.size)
        stored = stored[is_bare(batch.nodes[stored])]
        nodes, firsts = np.unique(batch.nodes[stored], return_index=True)
        times = np.full(len(nodes), -np.inf) if batch.times is None else np.fmax(batch.times[stored[firsts]], -np.inf)
        return FilledIn(nodes, batch.x[stored[firsts]], times) if len(nodes) else None

    def with_new(self, name: str, new: Array, nodes: Nodes) -> Array:
        """The rows of `nodes` in one of `arrays`, which `new` continues."""
        if not len(new):
            return np.asarray(self.arrays[name].take(nodes, 0))
        if len(nodes) > self.size:
            return np.concatenate([self.arrays[name][: self.size], new]).take(nodes, 0)
        out = self.arrays[name].take(np.minimum(nodes, self.size - 1), 0)
        late = nodes >= self.size
        out[late] = new[nodes[late] - self.size]
        return np.asarray(out)

    def new_edges(self, batch: Batch) -> HalfEdges:
        """One half of each of the batch's edges that the store lacks.

        An edge that is given with nothing but its ends repeats any edge between them.
        """
        none = batch.nodes[:0]
        edges = Edges.plain(none, none, len(self.layout.weights)) if batch.edges is None else batch.edges
        if self.layout.columns and len(blank := self._blank(edges)):
            kept = np.ones(len(edges), bool)
            kept[blank] = ~self._has(HalfEdges(edges.source[blank], edges.target[blank]), HalfEdges.pairs)
            edges = edges[kept]
        times = partial(self.with_new, "times", self.new_times(batch)) if self.clock else None
        halves = HalfEdges.of(edges, self.layout, times)
        repeated = self._has(halves, HalfEdges.keys)
        return halves[~repeated] if repeated.any() else halves

    def _blank(self, edges: Edges) -> Array:
        """The places of the edges among stored nodes that have nothing but their ends."""
        places = np.flatnonzero(np.maximum(edges.source, edges.target) < self.size)
        if not len(places):
            return places
        untyped = (edges.type[places] == len(self.layout.types)) | (not self.layout.type_column)
        return places.compress(untyped & np.isnan(edges.time[places]) & np.isnan(edges.weights[places]).all(axis=1))

    def _has(self, halves: HalfEdges, key: Callable[[HalfEdges], Array]) -> Array:
        """Marks the halves that share their `key` with a stored one."""
        found = np.zeros(len(halves), bool)
        among = np.flatnonzero(np.maximum(halves.owner, halves.other) < self.size)
        if not len(among):
            return found
        # Each edge is looked for at its end of lower degree, so that a hub's edges are not read.
        given = halves[among]
        turn = self.links.degrees(given.owner) > self.links.degrees(given.other)
        given = joined([given[~turn], given[turn].turned(self.layout.directed)])
        owners = np.unique(given.owner)
        stored = self.links.around(owners)
        stored = replace(stored, owner=owners[stored.owner])
        found[np.concatenate([among[~turn], among[turn]])] = np.isin(key(given), key(stored))
        return found

    def halves_of(self, batch: Batch, given: HalfEdges) -> HalfEdges:
        """The stored and `given` halves that the batch's nodes own, but for what is withheld from them."""
        linked = (
            np.arange(len(batch.nodes)) if batch.withheld is None else np.flatnonzero(batch.withheld != Withheld.EDGES)
        )
        halves = joined([self.links.around(batch.nodes[linked]), owned(given, batch.nodes[linked])])
        if batch.withheld is None:
            return halves
        halves = replace(halves, owner=linked[halves.owner])
        stripped, layout = batch.withheld[halves.owner] == Withheld.EDGE_COLUMNS, self.layout
        if halves.relation is not None:
            halves.relation[stripped] = len(layout.types) << layout.directed
        for values in (halves.weights, None if self.clock else halves.time):
            if values is not None:
                values[stripped] = np.nan
        return halves

    def both_halves(self, halves: HalfEdges, size: int) -> HalfEdges:
        """Grouped by owner, as `owned` needs them."""
        return joined([halves, halves.turned(self.layout.directed)]).sorted(max(size, self.size))

    def _grow(self, batch: Batch) -> HalfEdges:
        """Make room for the batch's new rows, note their times, and link its new edges, which are returned."""
        size = max(batch.size, self.size)
        for name, values in self.arrays.items():
            self.arrays[name] = with_room(values, self.size, size)
        if self.clock and batch.times is not None:
            times = self.arrays["times"]
            times[self.size : size] = -np.inf
            dated = np.isinf(times[batch.nodes]) & np.isfinite(batch.times)
            times[batch.nodes[dated]] = batch.times[dated]
            for node in batch.nodes[dated & (batch.nodes < self.size)].tolist():
                self.links.postpone(node, times[node])
            self.latest = float(batch.times[dated].max(initial=self.latest))
        halves, self.size = self.new_edges(batch), size
        self.links.extend(halves, self.layout.directed)
        if self.clock and halves.time is not None:
            self.latest = float(halves.time.max(initial=self.latest))
        return halves


class OneNode(ABC):
    """The first layer's context term for one node, in as few NumPy calls as can be. Not safe between threads."""

    has_context = True

    @abstractmethod
    def from_neighbors(self, row: tuple[Array, Floats], own: int, places: set[int], time: float) -> Context | None:
        """For a node that has the neighbours `places`, and is the store's row `own` or -1; `None` if it needs a batch.

        `row` is the node's filled input slots and their values.
        """

    @abstractmethod
    def from_links(self, row: tuple[Array, Floats], own: int, links: Collection[Link], time: float) -> Context | None:
        """The same from distinct edges."""


def label_time(clock: Clock, times: Floats) -> Floats:
    """When the labels of nodes with these `times` first count. One of the very instant of scoring would be a leak."""
    return np.asarray(np.nextafter(times + clock.label_delay, np.inf))


def owned(halves: HalfEdges, nodes: Nodes) -> HalfEdges:
    """Those of `halves`, which are grouped by owner, that `nodes` own. Owners become places in `nodes`."""
    nodes = nodes.astype(halves.owner.dtype)
    owner, rows = spans(np.searchsorted(halves.owner, nodes), np.searchsorted(halves.owner, nodes, "right"))
    return replace(halves[rows], owner=owner)


def distinct(nodes: Nodes, size: int) -> tuple[Nodes, Nodes]:
    """The distinct `nodes`, and where each of `nodes` is among them, in time that does not grow with `size`."""
    if size > 8 * len(nodes):
        return np.unique(nodes, return_inverse=True)
    present = np.zeros(size, bool)
    present[nodes] = True
    return np.flatnonzero(present), (present.cumsum(dtype=np.int32) - 1)[nodes]

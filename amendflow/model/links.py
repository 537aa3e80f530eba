"""Each node's edges, as seen from that node."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from amendflow.arrays import Array, Csr, Floats, Nodes
from amendflow.graph.edges import Edges
from amendflow.graph.graph import scramble
from amendflow.model.growing import with_room
from amendflow.tables.relations import EdgeLayout


@dataclass(frozen=True, eq=False)
class HalfEdges:
    """Edges from `owner` to `other`. An edge has two halves, one for each end. What no edge has is `None`."""

    owner: Nodes
    other: Nodes
    relation: Array | None = None
    """The type's code; if edges are directed, twice that, plus 1 where the owner is the edge's target."""
    weights: Floats | None = None
    time: Floats | None = None
    """In a graph with a clock, when the edge and both of its ends existed."""

    def __len__(self) -> int:
        return len(self.other)

    def __getitem__(self, rows: Array | slice) -> "HalfEdges":
        if isinstance(rows, slice):
            return HalfEdges(**{name: values[rows] for name, values in self.parts().items()})
        places = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.intp, copy=False)
        return HalfEdges(**{name: values.take(places, 0) for name, values in self.parts().items()})

    def parts(self) -> dict[str, Array]:
        """The arrays that are there, by name."""
        return {name: values for name, values in vars(self).items() if values is not None}

    @classmethod
    def of(cls, edges: Edges, layout: EdgeLayout, times: Callable[[Nodes], Floats] | None) -> "HalfEdges":
        """One half of each distinct edge that is not a self-loop. `times` says when nodes appeared."""
        owner, other = edges.source.astype(np.int32), edges.target.astype(np.int32)
        time = edges.time if layout.time else None
        if times:
            time = np.fmax(edges.time, np.maximum(times(owner), times(other)))
        if not layout.directed:
            owner, other = np.minimum(owner, other), np.maximum(owner, other)
        relation = (edges.type << layout.directed).astype(np.int16) if layout.type_column or layout.directed else None
        halves = cls(owner, other, relation, edges.weights if layout.weights else None, time)
        kept = owner != other
        # Only edges whose ends repeat can be repeats, and a plain sort finds those without hashing every edge.
        pairs = halves.pairs()
        ordered = np.sort(pairs)
        if len(twice := ordered[1:][ordered[1:] == ordered[:-1]]):
            suspects = np.flatnonzero(twice.take(np.searchsorted(twice, pairs), mode="clip") == pairs)
            firsts = np.zeros(len(suspects), bool)
            firsts[np.unique(halves[suspects].keys(), return_index=True)[1]] = True
            kept[suspects] &= firsts
        return halves[kept]

    def turned(self, directed: bool) -> "HalfEdges":
        """The other halves."""
        relation = self.relation ^ 1 if directed and self.relation is not None else self.relation
        return replace(self, owner=self.other, other=self.owner, relation=relation)

    def pairs(self) -> Array:
        """One number for each owner and other."""
        return np.asarray((self.owner.astype(np.uint64) << np.uint64(32)) | self.other.astype(np.uint64))

    def keys(self) -> Array:
        """A number that two halves share only if they are alike in everything."""
        keys = self.pairs()
        for values in (self.relation, self.time, *(() if self.weights is None else self.weights.T)):
            if values is not None:
                keys = scramble(keys, 0) ^ np.where(values == values, values + 0.0, np.nan).astype(float).view(
                    np.uint64
                )
        return keys

    def sorted(self, owners: int, by_time: bool = False) -> "HalfEdges":
        """Grouped by owner, of whom there are at most `owners`, and within that in order of time if asked."""
        by = self.time if by_time else None
        order = np.arange(len(self), dtype=np.int32) if by is None else np.argsort(by).astype(np.int32)
        if owners > 8 * len(self):
            return self[order[np.argsort(self.owner[order], kind="stable")]]
        # Building a sparse matrix is a counting sort.
        places = sp.csr_array((order, (self.owner[order], np.arange(len(order), dtype=np.int32))), (owners, len(order)))
        return self[places.data]


def joined(parts: Sequence[HalfEdges]) -> HalfEdges:
    """All of `parts`, one after another."""
    filled = [part for part in parts if len(part)] or [parts[0]]
    if len(filled) == 1:
        return filled[0]
    return HalfEdges(**{name: np.concatenate([getattr(part, name) for part in filled]) for name in filled[0].parts()})


def spans(starts: Array, stops: Array) -> tuple[Nodes, Array]:
    """For every index from each start up to its stop: which span it is in, and the index."""
    counts = stops - starts
    span = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    return span, np.arange(len(span)) + np.repeat(starts - (counts.cumsum() - counts), counts)


def first_past(times: Floats, starts: Array, stops: Array, limits: Floats) -> Array:
    """In each sorted span of `times`, the first index whose time is past that span's limit, or else its stop."""
    low, high = starts.astype(np.int64), stops.astype(np.int64)
    active = np.flatnonzero(low < high)
    while len(active):
        middle = (low[active] + high[active]) >> 1
        past = times[middle] > limits[active]
        high[active[past]], low[active[~past]] = middle[past], middle[~past] + 1
        active = active[low[active] < high[active]]
    return low


class Links:
    """Both halves of every edge. Those of a saved model lie grouped by owner; later ones are kept beside them."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self._starts = arrays["starts"]
        self._stored = {name: values.view() for name, values in arrays.items() if name != "starts"}
        for values in self._stored.values():
            values.flags.writeable = False  # They may be shared, so `postpone` copies them first.
        self._added = {name: values[:0] for name, values in self._stored.items()}
        self._added_count = 0
        self._added_to: dict[int, list[int]] = {}

    @classmethod
    def of(cls, halves: HalfEdges, size: int, directed: bool) -> "Links":
        """From one half of each edge among `size` nodes."""
        return cls._grouped(joined([halves, halves.turned(directed)]), size)

    @classmethod
    def of_adjacency(cls, adj: Csr) -> "Links":
        """From a symmetric matrix, whose arrays it shares."""
        return cls({"starts": adj.indptr, "other": adj.indices})

    @classmethod
    def _grouped(cls, halves: HalfEdges, size: int) -> "Links":
        parts = halves.sorted(size, by_time=True).parts()
        counts = np.bincount(parts.pop("owner"), minlength=size)
        return cls(parts | {"starts": np.concatenate([[0], counts.cumsum()])})

    def among(self, known: Array) -> "Links":
        """The saved edges whose ends `known` both marks."""
        kept = np.repeat(known, np.diff(self._starts)) & known[self._stored["other"]]
        starts = np.concatenate([[0], kept.cumsum()])[self._starts]
        return Links({name: values[kept] for name, values in self._stored.items()} | {"starts": starts})

    def unshared(self) -> "Links":
        """The same saved edges, so that what is added to one is not added to the other."""
        return Links(self._stored | {"starts": self._starts})

    def __len__(self) -> int:
        return len(self._stored["other"]) + self._added_count

    def _bounds(self, nodes: Nodes) -> tuple[Array, Array]:
        last = len(self._starts) - 1
        return self._starts[np.minimum(nodes, last)], self._starts[np.minimum(nodes + 1, last)]

    def degrees(self, nodes: Nodes) -> Array:
        """How many edges each of `nodes` has."""
        starts, stops = self._bounds(nodes)
        added = [len(self._added_to.get(node, ())) for node in nodes.tolist()] if self._added_to else 0
        return np.asarray(stops - starts + np.array(added, int))

    def others(self, node: int) -> list[int]:
        """One node's neighbours."""
        ends = self._starts[node : node + 2].tolist()
        found: list[int] = self._stored["other"][ends[0] : ends[1]].tolist() if len(ends) == 2 else []
        return found + self._added["other"][self._added_to[node]].tolist() if node in self._added_to else found

    def around(self, nodes: Nodes, after: float | None = None) -> HalfEdges:
        """The halves that `nodes` own, or just those later than `after`. Owners are places in `nodes`."""
        starts, stops = self._bounds(nodes)
        if after is not None:
            starts = first_past(self._stored["time"], starts, stops, np.full(len(nodes), after))
        owner, rows = spans(starts, stops)
        stored = HalfEdges(owner, **{name: values[rows] for name, values in self._stored.items()})
        if not self._added_to:
            return stored
        lists = [self._added_to.get(node, ()) for node in nodes.tolist()]
        owner = np.repeat(np.arange(len(nodes), dtype=np.int32), list(map(len, lists)))
        rows = np.array([row for found in lists for row in found], int)
        added = HalfEdges(owner, **{name: values[rows] for name, values in self._added.items()})
        return joined([stored, added if after is None or added.time is None else added[added.time > after]])

    def extend(self, halves: HalfEdges, directed: bool) -> None:
        """Add edges, given one half of each. The two halves get neighbouring rows."""
        first, self._added_count = self._added_count, self._added_count + 2 * len(halves)
        for name, values in self._added.items():
            self._added[name] = with_room(values, first, self._added_count)
        for start, side in enumerate((halves, halves.turned(directed)), first):
            for name, values in self._added.items():
                values[start : self._added_count : 2] = getattr(side, name)
            for row, owner in zip(range(start, self._added_count, 2), side.owner.tolist(), strict=True):
                self._added_to.setdefault(owner, []).append(row)

    def postpone(self, node: int, time: float) -> None:
        """The edges of `node` turn out to be no older than `time`."""
        rows = np.array(self._added_to.get(node, ()), int)
        if len(rows):
            self._added["time"][rows] = self._added["time"][rows ^ 1] = np.maximum(self._added["time"][rows], time)
        (start,), (stop,) = self._bounds(np.array([node]))
        if start == stop or self._stored["time"][start] >= time:
            return
        self._stored = stored = {name: np.require(values, requirements="W") for name, values in self._stored.items()}
        owners = np.append(np.unique(stored["other"][start:stop]), node)
        owner, rows = spans(*self._bounds(owners))
        moved = rows[(owners[owner] == node) | (stored["other"][rows] == node)]
        stored["time"][moved] = np.maximum(stored["time"][moved], time)
        in_order = rows[np.lexsort((stored["time"][rows], owner))]
        for values in stored.values():
            values[rows] = values[in_order]

    def arrays(self, size: int) -> dict[str, Array]:
        """What `Links(arrays)` is made from."""
        whole = Links._grouped(self.around(np.arange(size)), size) if self._added_count else self
        return whole._stored | {"starts": whole._starts}

"""The graph as it stands at one stage of an inductive split."""

from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp

from amendflow.arrays import Array, Csr, Nodes
from amendflow.graph.graph import Graph
from amendflow.model.links import HalfEdges, Links

_ALL_LINKS: WeakKeyDictionary[Graph, Links] = WeakKeyDictionary()
"""Sorting a graph's edges is slow, and serves all its views, seeds and trials, and the refit."""


@dataclass(frozen=True, eq=False)
class View:
    """The graph while only the `known` nodes exist. Row numbers are those of the whole graph."""

    graph: Graph
    known: Array

    @cached_property
    def nodes(self) -> Nodes:
        return np.flatnonzero(self.known)

    @cached_property
    def adj(self) -> Csr:
        """Row u has the neighbours that u may read.

        With a clock these are no later than u, over edges that exist when u is scored. So no chain of rows, however
        long, reaches past u's time.
        """
        graph = self.graph
        if graph.clock and graph.times is not None:
            halves = self.links.around(np.arange(graph.size))
            assert halves.time is not None
            own = graph.times[halves.owner]
            halves = halves[(halves.time <= own + graph.clock.score_after) & (graph.times[halves.other] <= own)]
            return sp.csr_array((np.ones(len(halves), bool), (halves.owner, halves.other)), graph.adj.shape)
        if self.known.all():
            return graph.adj
        kept = np.repeat(self.known, np.diff(graph.adj.indptr)) & self.known[graph.adj.indices]
        inner = sp.csr_array((kept, graph.adj.indices.copy(), graph.adj.indptr.copy()), shape=graph.adj.shape)
        inner.eliminate_zeros()
        return inner.copy()

    @cached_property
    def links(self) -> Links:
        """The edges among the known nodes, as a `NodeStore` holds them."""
        graph = self.graph
        if graph.edge_layout.plain and not graph.clock:
            return Links.of_adjacency(self.adj)
        if graph not in _ALL_LINKS:
            halves = HalfEdges.of(
                graph.all_edges(), graph.edge_layout, None if graph.times is None else graph.times.take
            )
            _ALL_LINKS[graph] = Links.of(halves, graph.size, graph.edge_layout.directed)
        return _ALL_LINKS[graph] if self.known.all() else _ALL_LINKS[graph].among(self.known)

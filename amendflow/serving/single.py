"""One node's neighbours, found in as few steps as can be: the fast path beside `placing`."""

from collections.abc import Container, Sequence, Set
from functools import cached_property
from typing import Any

from amendflow.arrays import Array, Floats
from amendflow.model.bundle import Bundle
from amendflow.model.ids import id_text
from amendflow.model.store import Context, Link, OneNode
from amendflow.serving.records import EdgeReader

_NOBODY: Set[str] = frozenset()


class SingleNode:
    """Not safe between threads."""

    def __init__(self, bundle: Bundle, edges: EdgeReader) -> None:
        self._bundle, self._edges, self._row_of = bundle, edges, bundle.ids.__getitem__
        layout = bundle.store.layout
        self._directed, self._bare_nodes = int(layout.directed), layout.add_missing_nodes
        self._ends_only = layout.plain and not layout.add_missing_nodes

    @cached_property
    def one(self) -> OneNode:
        """The store's own fast path."""
        return self._bundle.store.for_one(self._bundle.network.context, self._bundle.network.bias)

    def context(
        self, row: tuple[Array, Floats], names: Any, node_id: Any, edges: Any, time: float
    ) -> tuple[Context | None, int]:
        """The node's context, or `None` if it needs a batch; and how many neighbours are unknown."""
        waiting, row_of = self._bundle.waiting, self._row_of
        if (waiting and id_text(node_id) in waiting) or (edges and names):
            return None, 0
        own = -1 if node_id is None else row_of(node_id)
        if edges:
            rows = self._edges.rows(edges)
            if not self._ends_only:
                return self._from_edges(row, own, node_id, rows, time)
            # An edge of other nodes gives `None`, which is nobody's id.
            names = [target if source == node_id else source if target == node_id else None for source, target in rows]
        near, strangers = set(map(row_of, names)), _NOBODY
        if -1 in near:
            strangers = {id_text(name) for name in names if row_of(name) < 0}
            if self._bare_nodes or _unusual(strangers, node_id):
                return None, 0
            near.remove(-1)
        near.discard(own)
        return self.one.from_neighbors(row, own, near, time), len(strangers)

    def _from_edges(
        self, row: tuple[Array, Floats], own: int, node_id: Any, edges: list[Sequence[Any]], time: float
    ) -> tuple[Context | None, int]:
        row_of, values, directed = self._row_of, self._edges.values, self._directed
        links: set[Link] = set()
        strangers: dict[str, int] = {}
        for edge in edges:
            incoming = edge[0] != node_id
            if incoming and edge[1] != node_id:
                return None, 0
            other, found = edge[not incoming], values(edge)
            if (at := row_of(other)) < 0:
                at = strangers.setdefault(id_text(other), -1 - len(strangers))
                if not self._bare_nodes:
                    continue
            links.add((at, 2 * found[0] + incoming, *found[1:]) if directed else (at, *found))
        if strangers and _unusual(strangers, node_id):
            return None, 0
        return self.one.from_links(row, own, links, time), 0 if self._bare_nodes else len(strangers)


def _unusual(strangers: Container[str], node_id: Any) -> bool:
    """Whether an unknown id is empty or the node's own."""
    return "" in strangers or id_text(node_id) in strangers

"""One node's neighbours, found in as few steps as can be: the fast path beside `placing`."""

from functools import cached_property
from typing import Any

from amendflow.arrays import Array, Floats
from amendflow.model.bundle import Bundle
from amendflow.model.ids import id_text
from amendflow.model.store import Context, OneNode
from amendflow.serving.records import EdgeReader


class SingleNode:
    """Not safe between threads."""

    def __init__(self, bundle: Bundle, edges: EdgeReader) -> None:
        self._bundle, self._edges, self._row_of = bundle, edges, bundle.ids.__getitem__

    @cached_property
    def one(self) -> OneNode:
        """The store's own fast path."""
        return self._bundle.store.for_one(self._bundle.network.context, self._bundle.network.bias)

    def context(
        self, row: tuple[Array, Floats], names: Any, node_id: Any, edges: Any, time: float
    ) -> tuple[Context | None, int]:
        """The node's context, or `None` if it needs a batch; and how many neighbours are unknown."""
        bundle, row_of = self._bundle, self._row_of
        layout, own = bundle.store.layout, -1 if node_id is None else row_of(node_id)
        if bundle.waiting and id_text(node_id) in bundle.waiting:
            return None, 0
        if edges:
            sources, targets, types, *rest = self._edges.columns(edges)
            others = [t if s == node_id else s if t == node_id else node_id for s, t in zip(sources, targets)]  # noqa: B905
            if names or node_id in others:
                return None, 0
            names = others
        places = list(map(row_of, names))
        near, unknown = set(places), 0
        if -1 in near:
            near.remove(-1)
            strangers = {id_text(name) for name, at in zip(names, places, strict=True) if at < 0}
            unknown = len(strangers)
            if "" in strangers or id_text(node_id) in strangers or (layout.add_missing_nodes and not edges):
                return None, 0
            if layout.add_missing_nodes:
                bare = {name: -1 - at for at, name in enumerate(strangers)}
                places = [at if at >= 0 else bare[id_text(name)] for name, at in zip(names, places, strict=True)]
                unknown = 0
        if not edges or (layout.plain and not layout.add_missing_nodes):
            near.discard(own)
            return self.one.from_neighbors(row, own, near, time), unknown
        if layout.directed:
            types = [2 * kind + (source != node_id) for kind, source in zip(types, sources, strict=True)]
        links = set(zip(places, types, *rest, strict=True))
        known = [link for link in links if link[0] >= 0] if unknown else list(links)
        return self.one.from_links(row, own, known, time), unknown

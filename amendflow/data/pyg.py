"""A graph from a PyTorch Geometric `Data`."""

from dataclasses import replace
from typing import Any

from amendflow.data.array_labels import array_labels
from amendflow.data.clock import clock_for
from amendflow.data.relations import with_edges
from amendflow.data.source import Reading, TableOptions
from amendflow.data.stores import (
    EDGE_KEYS,
    NODE_KEYS,
    Store,
    as_array,
    edge_values,
    ends_of,
    features_of,
    roles_of,
    stand_ins,
    times_of,
)
from amendflow.errors import InputError
from amendflow.graph.graph import Graph, adjacency, checked_matrix
from amendflow.tables.sheet import Sheet

PYG_OPTIONS = frozenset({"directed", "score_after", "label_delay", "unlabelled"})
"""The options that a `Data` does not settle by itself."""
UNUSED = "dropped: not an attribute that is read"


def from_pyg(data: Any, options: TableOptions) -> tuple[Graph, Reading]:
    """The graph, whose ids are row numbers, and what each attribute was taken to be."""
    store = attributes(data)
    if not {"edge_index", "y"} <= store.keys():
        raise InputError("A PyG Data needs edge_index and y.")
    labels = array_labels(as_array(store["y"]), options, "Data")
    x = checked_matrix("Data", features_of(store, len(labels.y)))
    if x.shape[0] != len(labels.y):
        raise InputError(f"Data: expected one label for each of {x.shape[0]:,} nodes, but y has {len(labels.y):,}.")
    ends = ends_of(store, (x.shape[0], x.shape[0]), "Data")
    if not ends.size:
        raise InputError("Data's edge_index is empty: it has no edges.")
    graph = Graph("graph", x, adjacency(ends[0, :0], ends[1, :0], len(labels.y)), labels.y, labels.target)
    nodes, edges = _by_level(store, graph.size, ends.shape[1])
    roles, masks = roles_of(nodes, graph.labelled, "Data")
    column, times = times_of(nodes, graph.size, "Data")
    options.check_clock(column is not None, "Give the Data a time for each node")
    clock = clock_for(column, options) if column else None
    graph = replace(graph, roles=roles, stand_ins=stand_ins(masks), times=times, clock=clock)
    further = Sheet(edge_values(edges, ends.shape[1], "Data"), "Data", first_row=0)
    graph, reading = with_edges(graph, ends[0], ends[1], further, with_edge_time(options, further))
    said = {"y": labels.said} | masks | ({column.name: "time"} if column else {})
    return graph, said | dict.fromkeys(sorted(store.keys() - NODE_KEYS - EDGE_KEYS), UNUSED) | reading


def attributes(store: Any) -> dict[str, Any]:
    """What a `Data`, or one store of a `HeteroData`, holds."""
    return {name: value for name, value in store.to_dict().items() if value is not None}


def with_edge_time(options: TableOptions, further: Sheet) -> TableOptions:
    """PyG's times are plain numbers, which would otherwise pass for weights."""
    if "edge_time" in further and "time" in further:
        raise InputError(f"{further.name} has both a time and an edge_time for its edges. Keep one.")
    return options.model_copy(update={"edge_time": next((n for n in ("edge_time", "time") if n in further), None)})


def _by_level(store: Store, nodes: int, edges: int) -> tuple[Store, Store]:
    """The attributes of nodes and of edges. Its length says whose `time` is."""
    if "time" not in store:
        return store, store
    length = as_array(store["time"]).size
    of_nodes, of_edges = length == nodes and "node_time" not in store, length == edges and "edge_time" not in store
    if of_nodes == of_edges:
        raise InputError(
            f"Cannot tell whose time this is: it has {length:,} values, for {nodes:,} nodes and {edges:,} edges. "
            "Call the nodes' node_time and the edges' edge_time."
        )
    untimed = {name: value for name, value in store.items() if name != "time"}
    return (store, untimed) if of_nodes else (untimed, store)

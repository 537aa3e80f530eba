"""A graph from a PyTorch Geometric `HeteroData`, in which one kind of node has labels."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from amendflow.arrays import Array, Frame
from amendflow.data.array_labels import array_labels
from amendflow.data.clock import clock_for
from amendflow.data.node_kinds import join_kinds
from amendflow.data.nodes import NodeTable
from amendflow.data.pyg import UNUSED, attributes, with_edge_time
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
from amendflow.graph.graph import Graph
from amendflow.tables.columns import Column, Table
from amendflow.tables.sheet import Sheet, check_width

_NAME = "HeteroData"


def from_hetero(data: Any, options: TableOptions) -> tuple[Graph, Reading]:
    """The graph, whose ids are like `account:17`, and what each attribute was taken to be."""
    stores = {kind: attributes(data[kind]) for kind in sorted(data.node_types)}
    if len(labelled := [kind for kind, store in stores.items() if "y" in store]) != 1:
        raise InputError(f"One kind of node in a {_NAME} must have y, but {' and '.join(labelled) or 'none'} has.")
    main = labelled[0]
    tables = {
        kind: _nodes(kind, stores[kind], data[kind].num_nodes, options) for kind in dict.fromkeys([main, *stores])
    }
    sizes = {kind: len(table.ids) for kind, table in tables.items()}
    nodes = join_kinds(tables.pop(main), tables)
    options.check_clock(nodes.time_column is not None, f"Give each {main!r} a time")
    if nodes.time_column is None:
        nodes.reading.update(
            {name: f"dropped: {main!r} has no time" for name, use in nodes.reading.items() if use == "time"}
        )
    ends, frame, passed = _edges(data, sizes)
    graph = nodes.graph("graph", clock_for(nodes.time_column, options) if nodes.time_column else None)
    further = Sheet(frame, _NAME, first_row=0)
    graph, reading = with_edges(graph, ends[0], ends[1], further, with_edge_time(options, further))
    return replace(graph, stand_ins=stand_ins(nodes.reading)), nodes.reading | passed | reading


def _nodes(kind: str, store: Store, size: int | None, options: TableOptions) -> NodeTable:
    where, labelled = f"{_NAME}[{kind!r}]", "y" in store
    size = len(store["y"]) if labelled else size
    if size is None:
        raise InputError(f"{where} needs x or num_nodes.")
    x = features_of(store, size)
    check_width(x.shape[1], where)
    x = np.asarray(x.toarray() if sp.issparse(x) else x, np.float32)
    if x.ndim != 2 or len(x) != size or np.isinf(x).any():
        raise InputError(f"{where}: x must be [{size:,} nodes, columns] and never infinite; it is {list(x.shape)}.")
    labels = roles = None
    reading = dict.fromkeys(sorted(store.keys() - NODE_KEYS), UNUSED)
    if labelled:
        labels = array_labels(as_array(store["y"]), options, where)
        roles, masks = roles_of(store, labels.labelled, where)
        reading |= {"y": labels.said.replace(" nodes", f" nodes of the kind {kind!r}", 1)} | masks
    columns = tuple(Column(name=f"{'' if labelled else f'{kind}_'}x{i}", kind="number") for i in range(x.shape[1]))
    time_column, times = times_of(store, size, where, required=labelled)
    reading |= {time_column.name: "time"} if time_column else {}
    ids = pd.Series([f"{kind}:{row}" for row in range(size)], dtype="str", name="id")
    return NodeTable(where, ids, Table(size, columns, tuple(x.T)), labels, roles, time_column, times, reading)


def _edges(data: Any, sizes: dict[str, int]) -> tuple[Array, Frame, Reading]:
    """All relations as one table. A relation's type is its middle name, or all three where that is shared."""
    starts = dict(zip(sizes, np.cumsum([0, *sizes.values()]).tolist(), strict=False))
    stores = {relation: attributes(data[relation]) for relation in sorted(data.edge_types)}
    uses = Counter(name for _, name, _ in stores)
    parts, frames, reading = [np.empty((2, 0), np.int32)], [], {}
    for (source, name, target), store in stores.items():
        where, whole = f"{_NAME}[{source!r}, {name!r}, {target!r}]", f"{source}__{name}__{target}"
        if not {source, target} <= sizes.keys():
            raise InputError(f"{where} joins a kind of node that has neither x nor num_nodes.")
        ends = ends_of(store, (sizes[source], sizes[target]), where)
        forward = stores.get((target, name.removeprefix("rev_"), source), {}) if name.startswith("rev_") else {}
        if "edge_index" in forward and np.array_equal(as_array(forward["edge_index"])[::-1], ends):
            reading[f"{whole} (edges)"] = "dropped: the mirror image of another relation"
            continue
        reading |= {f"{key} ({whole})": UNUSED for key in sorted(store.keys() - EDGE_KEYS)}
        frame = edge_values(store, ends.shape[1], where)
        frame = frame if "edge_time" in frame else frame.rename(columns={"time": "edge_time"})
        kind = name if uses[name] == 1 else whole
        frames.append(
            frame.assign(edge_type=f"{kind} " + frame.edge_type.astype(str) if "edge_type" in frame else kind)
        )
        parts.append(ends + np.array([[starts[source]], [starts[target]]], np.int32))
    if not (ends := np.concatenate(parts, axis=1)).size:
        raise InputError(f"The {_NAME} has no edges.")
    return ends, pd.concat(frames, ignore_index=True), reading

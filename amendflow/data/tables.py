"""A graph from a user's node and edge tables."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from amendflow.arrays import Array, Frame
from amendflow.data.clock import clock_for
from amendflow.data.node_kinds import join_kinds, with_bare_nodes
from amendflow.data.nodes import NodeTable, node_sheet, read_nodes, with_tagged_columns
from amendflow.data.relations import with_edges
from amendflow.data.source import Reading, TableOptions
from amendflow.errors import InputError, option
from amendflow.graph.graph import Graph
from amendflow.tables.columns import column_key
from amendflow.tables.edges import EdgeRows, scan_edges
from amendflow.tables.ends import places
from amendflow.tables.sheet import Sheet, texts

NodeInput = Path | Frame | Sequence[Path | Frame] | Mapping[str, Path | Frame]
"""One table, or one for each kind of node."""
_BINARY = frozenset({".parquet", ".parq", ".pq", ".xlsx", ".xlsm"})


def from_tables(name: str, nodes: NodeInput, edges: Path | Frame, options: TableOptions) -> tuple[Graph, Reading]:
    """The graph, and what each column of the tables was taken to be."""
    options.check_clock(bool(options.time_column))
    if options.edge_source and column_key(options.edge_source) == column_key(options.edge_target):
        raise InputError(f"{option('edge_source')} and {option('edge_target')} must be different columns.")
    kinds = _by_kind(nodes)
    if not any(map(_is_text, [*kinds.values(), edges])):
        options.allow_only(TableOptions.model_fields.keys() - {"encoding", "separator"}, "only for text files")
    table, node_columns = _node_table(kinds, options)
    clock = clock_for(table.time_column, options) if table.time_column else None
    ids = pa.chunked_array(table.ids, pa.large_string()).combine_chunks()
    rows = scan_edges(edges, ids, options, (options.edge_source, options.edge_target))
    if not len(rows.source):
        raise InputError(f"{rows.further.name} is empty: it has no edges.")
    _check_named_columns(options, table.name, node_columns, rows.further)

    found, bare = places(rows.ids, ids).copy(), None
    _check_ends(rows, found, table, options)
    if len(missing := np.flatnonzero(found < 0)):
        # In the order of their ids, so that the order of the edges changes nothing.
        missing = missing[pc.sort_indices(rows.ids.take(missing)).to_numpy()]
        found[missing] = len(ids) + np.arange(len(missing))
        table = with_bare_nodes(table, rows.ids.take(missing).to_pylist())
        bare = np.arange(len(table.ids)) >= len(ids)

    graph = table.graph(name, clock, bare)
    graph, reading = with_edges(graph, found[rows.source], found[rows.target], rows.further, options, rows.end_columns)
    ends = {f"{column} (edges)": end for column, end in zip(rows.end_columns, ("source", "target"), strict=True)}
    del rows
    pa.default_memory_pool().release_unused()
    return graph, table.reading | ends | reading


def _is_text(table: Path | Frame) -> bool:
    return isinstance(table, Path) and not table.is_dir() and _BINARY.isdisjoint(map(str.lower, table.suffixes))


def _node_table(given: Mapping[str, Path | Frame], options: TableOptions) -> tuple[NodeTable, list[str]]:
    """All nodes, and the names of the columns that they came with."""
    sheets = {
        kind: node_sheet(table, options, "The node table" + f" {kind!r}" * (len(given) > 1))
        for kind, table in given.items()
    }
    own = {kind: with_tagged_columns(options, sheet.frame.columns) for kind, sheet in sheets.items()}
    labelled = list(sheets)
    if len(sheets) > 1:
        label = options.label
        labelled = [kind for kind, s in sheets.items() if label in s and (texts(s.column(label)) != "").any()]
    if len(labelled) != 1:
        which = " and ".join(sheets[kind].name for kind in labelled) or "none"
        raise InputError(
            f"One node table must have labels in a column {options.label!r}, but {which} has. Put nodes of one kind "
            f"in one table, and name its label column with {option('label')}."
        )
    tables = {kind: read_nodes(sheet, own[kind], kind in labelled) for kind, sheet in sheets.items()}
    columns = [str(column) for sheet in sheets.values() for column in sheet.frame.columns]
    return join_kinds(tables.pop(labelled[0]), dict(sorted(tables.items()))), columns


def _by_kind(nodes: NodeInput) -> dict[str, Path | Frame]:
    """A kind is called after its file, or else by its place."""
    if isinstance(nodes, Mapping):
        return {str(kind): table for kind, table in nodes.items()}
    tables = nodes if isinstance(nodes, list | tuple) else [nodes]
    kinds = [table.name.partition(".")[0] if isinstance(table, Path) else "" for table in tables]
    if "" in kinds or len(set(map(column_key, kinds))) < len(kinds):
        kinds = [f"kind {place + 1}" for place in range(len(tables))]
    return dict(zip(kinds, tables, strict=True))


def _check_named_columns(options: TableOptions, nodes_name: str, node_columns: list[str], further: Sheet) -> None:
    have = [*node_columns, *map(str, further.frame.columns)]
    taken = {column_key(name) for name in (options.id, options.label, options.split_column) if name}
    for name, kind in options.columns.items():
        if column_key(name) in taken and name not in further:
            problem = "has no effect, since that column is the id, the label or the split, and never a feature"
            raise InputError(f"{option('columns', {name: kind})} {problem}.")
        if column_key(name) not in map(column_key, have):
            raise InputError(
                f"{nodes_name} has no column {name!r}, nor has {further.name} beside its ends; "
                f"they have: {', '.join(have[:40])}."
            )


def _check_ends(rows: EdgeRows, found: Array, nodes: NodeTable, options: TableOptions) -> None:
    if (found < 0).all():
        raise InputError(
            f"{rows.further.name} matches no node: it has ids such as {rows.ids[0].as_py()!r} in its columns "
            f"{' and '.join(map(repr, rows.end_columns))}, and {nodes.name} such as {nodes.ids.iloc[0]!r}."
        )
    if options.add_missing_nodes:
        return
    for column, end in zip(rows.end_columns, (rows.source, rows.target), strict=True):
        if (bad := found[end] < 0).any():
            problem = f"Add the node, remove the edge, or give {option('add_missing_nodes', True)}."
            cells = pd.Series(rows.ids.take(end), dtype="str", name=column)
            rows.further.refuse(bad, cells, f"is not an id in {nodes.name}. {problem}")

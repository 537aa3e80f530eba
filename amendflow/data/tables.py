"""A graph from a user's node and edge tables."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from amendflow.arrays import Array, Csr, Frame, Series
from amendflow.data.features import read_features, read_roles
from amendflow.data.labels import read_classes
from amendflow.data.source import Reading, TableOptions
from amendflow.errors import InputError
from amendflow.graph.graph import Graph, adjacency
from amendflow.tables.cells import MISSING
from amendflow.tables.columns import column_key
from amendflow.tables.edges import edge_sheets, ends, places
from amendflow.tables.files import header_with, read_whole
from amendflow.tables.kinds import NotAFeatureError, read_column
from amendflow.tables.sheet import Sheet, id_texts, texts

_TOTALS = ("total", "totals", "grand total", "sum")


def from_tables(name: str, nodes: Path | Frame, edges: Path | Frame, options: TableOptions) -> tuple[Graph, Reading]:
    """The graph, and what each column of the node table was taken to be."""
    remedy = "Name the id column with --id."
    if isinstance(nodes, Path):
        sheet = read_whole(nodes, header_with(options.id, nodes, remedy), options)
    else:
        sheet = Sheet(nodes, "The node table", decimal=options.decimal)
    if column_key(options.id) == column_key(options.label):
        raise InputError("The id and the label must be different columns.")
    ids = id_texts(sheet, sheet.column(options.id, remedy))
    sheet.refuse(ids.duplicated().to_numpy(), ids, "is also the id of an earlier row. Keep one row for each node.")
    labels = sheet.column(options.label, "Name the label column with --label.")
    y, classes = read_classes(sheet, labels, options.unlabelled)
    if y[-1] < 0 and ids.iloc[-1].casefold().rstrip(":") in _TOTALS:
        problem = "looks like a row of totals. Remove it or, if it is a node, move it up."
        sheet.refuse(np.arange(len(ids)) == len(ids) - 1, ids, problem)
    shown = ", ".join(repr(label) for label in classes[:8]) + (", …" if len(classes) > 8 else "")
    reading = {str(ids.name): "id", str(labels.name): f"label of {(y >= 0).sum():,} nodes: {shown}"}
    if options.unlabelled is None and (odd := [c for c in classes if str(c).lower() in MISSING]):
        reading[str(labels.name)] += f" (if {odd[0]!r} means no label, pass --unlabelled '{odd[0]}')"

    wanted = {column_key(sheet.column(key).name): kind for key, kind in options.columns.items()}
    roles = times = None
    if options.split_column:
        cells = sheet.column(options.split_column)
        roles, reading[str(cells.name)] = read_roles(sheet, cells), "split"
    if options.time_column:
        cells = sheet.column(options.time_column)
        times, reading[str(cells.name)] = (
            _times(sheet, cells, wanted.get(column_key(cells.name))),
            "time, for the split",
        )

    def copy_of(cells: Series) -> str | None:
        for what, original in (("id", ids), ("label", labels)):
            if all(texts(cells[:rows]).equals(texts(original[:rows])) for rows in (20, len(cells))):
                return f"a copy of the {what}"
        return None

    features = read_features(sheet, wanted, reading, copy_of)
    nodes_name = sheet.name
    del sheet
    adj = _adjacency(edges, pa.array(ids), nodes_name, options)
    pa.default_memory_pool().release_unused()
    return Graph(name, features, adj, y, classes, ids.tolist(), str(ids.name).strip(), roles, times=times), reading


def _times(sheet: Sheet, cells: Series, wanted: str | None) -> Array:
    try:
        column, times = read_column(sheet, cells, wanted)
        usable = not column.has_tokens
    except NotAFeatureError:
        usable = False
    if not usable:
        raise InputError(f"{sheet.name}, column {cells.name!r}: a time column must hold dates or numbers.")
    sheet.refuse(np.isnan(times), cells, "is not a time. A split in time needs one for every node.")
    return times


def _adjacency(edges: Path | Frame, ids: pa.Array, nodes_name: str, options: TableOptions) -> Csr:
    found: tuple[list[Array], list[Array]] = ([], [])
    for sheet in edge_sheets(edges, ids, options):
        for column, parts in zip(ends(sheet), found, strict=True):
            parts.append(places(column, ids))
            sheet.refuse(parts[-1] < 0, column, f"is not an id in {nodes_name}. Add the node, or remove the edge.")
    return adjacency(np.concatenate(found[0]), np.concatenate(found[1]), len(ids))

"""Nodes and edges that are given as tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp

from amendflow.arrays import Array, Floats, Frame, Matrix
from amendflow.errors import InputError, option
from amendflow.graph.edges import Edges
from amendflow.model.bundle import Bundle
from amendflow.model.encoder import row_marks
from amendflow.model.ids import LOOKUPS_PER_SCAN, IdIndex, ManyIds
from amendflow.serving.batches import Wanted
from amendflow.serving.records import Given, RecordReader, listed_rows
from amendflow.tables.columns import Table, column_key
from amendflow.tables.edges import EdgeTable, read_edges
from amendflow.tables.ends import places
from amendflow.tables.format import FileFormat
from amendflow.tables.parse import parse_column, parse_matrix, parse_table
from amendflow.tables.sheet import Sheet, id_texts

_FEW_CELLS = 2_000
"""Up to here, frames that are added are read row by row: setting up the columns' readers would take longer."""


@dataclass(frozen=True, eq=False)
class NodeRows:
    """Rows of a node table, read and encoded."""

    ids: pa.Array
    x: Matrix
    times: Floats | None
    features: Table | Matrix | None = None
    """As they were before encoding, if reasons are to quote them."""

    def __getitem__(self, rows: Array) -> "NodeRows":
        times = None if self.times is None else self.times[rows]
        features = None if self.features is None else self.features[rows]
        return NodeRows(self.ids.take(rows), self.x[rows], times, features)

    @classmethod
    def joined(cls, parts: Sequence["NodeRows"]) -> "NodeRows":
        """All of `parts`, one after another."""
        if len(parts) == 1:
            return parts[0]
        return cls(*map(_joined, zip(*(vars(part).values() for part in parts), strict=True)))

    def wanted(self, reasons: int) -> Wanted | None:
        """That many reasons for each of these nodes."""
        return Wanted(reasons, self.features) if reasons else None


def _joined(parts: Sequence[Any]) -> Any:
    first = parts[0]
    if isinstance(first, Table):
        values = zip(*(part.values for part in parts), strict=True)
        return Table(sum(part.size for part in parts), first.columns, tuple(map(np.concatenate, values)))
    if isinstance(first, pa.Array):
        return pa.concat_arrays(list(parts))
    return None if first is None else sp.vstack(parts, format="csr") if sp.issparse(first) else np.concatenate(parts)


def id_array(ids: IdIndex) -> pa.Array:
    """The ids that a model knows, in order."""
    if not (arrays := ids.arrays()):
        return pa.array(np.arange(ids.size)).cast(pa.large_string())
    starts = arrays["starts"]
    return pa.LargeStringArray.from_buffers(len(starts) - 1, pa.py_buffer(starts), pa.py_buffer(arrays["text"]))


class Names(ManyIds):
    """An Arrow array of ids, which makes Python strings only of those that are asked for."""

    def __init__(self, names: pa.Array) -> None:
        self._names = names

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, place: Any) -> Any:
        return self._names[int(place)].as_py()

    def __iter__(self) -> Iterator[str]:
        return iter(list[str](self._names.to_pylist()))

    def rows_in(self, ids: IdIndex) -> Array:
        return places(self._names, id_array(ids)).astype(int)


def read_ids(bundle: Bundle, sheet: Sheet) -> pa.Array:
    """The ids of a node table."""
    return pa.chunked_array(id_texts(sheet, sheet.column(bundle.id_column)), pa.large_string()).combine_chunks()


def read_nodes(bundle: Bundle, sheet: Sheet, now: bool = False, quoted: bool = False) -> NodeRows:
    """With a clock, the table needs its time column unless it is read as of `now`, or the model knows all its nodes."""
    ids, columns, clock = read_ids(bundle, sheet), bundle.encoder.layout.columns, bundle.store.clock
    features = parse_matrix(sheet, bundle.encoder.width) if columns is None else parse_table(sheet, columns)
    x = bundle.encoder.transform(features)
    _check_row_numbers(bundle, sheet, ids, x)
    times = np.full(len(sheet), np.nan) if clock else None
    if clock and clock.column.name in sheet:
        times = parse_column(sheet, sheet.column(clock.column.name), clock.column).astype(float)
    elif clock and not now and (bundle.ids.rows(Names(ids)) < 0).any():
        raise InputError(
            f"{sheet.name} has no column {clock.column.name!r}, which says what each node may see. Add it, or give "
            f"{option('now', True)} to let every node see everything."
        )
    return NodeRows(ids, x, times, features if quoted else None)


def _check_row_numbers(bundle: Bundle, sheet: Sheet, ids: pa.Array, x: Matrix) -> None:
    count = min(len(ids), len(bundle.first_rows))
    if count < 2 or len(ids) == bundle.ids.size or ids[:count].to_pylist() != list(map(str, range(count))):
        return
    if np.isclose(row_marks(x[:count]), bundle.first_rows[:count], rtol=1e-2, atol=1e-2).mean() < 0.5:
        raise InputError(
            f"{sheet.name} has the ids 0 to {ids[-1].as_py()}, which are those of known nodes, but other features. "
            f"Number new nodes from {bundle.ids.size} up."
        )


def read_edge_table(bundle: Bundle, edges: Path | Frame | None, ids: pa.Array, form: FileFormat) -> EdgeTable | None:
    """The edges of the nodes with these `ids`; `None` if there are none."""
    if edges is None or (not isinstance(edges, Path) and not len(edges)):
        return None
    size, given = bundle.ids.size, pd.DataFrame(edges) if isinstance(edges, list) else edges
    # The model's ids only help to tell which columns are ends, and how they are spelt. A few edges need only their own.
    if isinstance(given, pd.DataFrame) and LOOKUPS_PER_SCAN * given.size < size:
        cells = pa.array(sorted({str(cell).removesuffix(".0") for cell in given.to_numpy(object).flat}), ids.type)
        known = cells.filter(bundle.ids.rows(Names(cells)) >= 0)
    else:
        known = id_array(bundle.ids)
    table = read_edges(given, bundle.store.layout, pa.concat_arrays([ids, known]), form)
    if not len(table):
        raise InputError(f"{table.name} is empty. To do without edges, leave {option('edges')} out.")
    return table


def together(bundle: Bundle, nodes: NodeRows, edges: EdgeTable | None) -> Given:
    """Both under one list of names."""
    named = pa.concat_arrays([nodes.ids, *([edges.ids] if edges else [])]).dictionary_encode()
    own, ends = np.split(named.indices.to_numpy(), [len(nodes.ids)])
    found = Edges.plain(ends, ends, len(bundle.store.layout.weights))
    if edges:
        found = Edges(ends[edges.source], ends[edges.target], edges.type, edges.weights, edges.time)
    name = edges.name if edges and len(own) else None
    return Given(Names(named.dictionary), own, nodes.x, nodes.times, found, edge_table=name)


def read_frames(
    bundle: Bundle, nodes: Frame, edges: Frame | None, now: bool, quoted: bool = False
) -> tuple[Sheet, NodeRows, Given]:
    """The nodes to predict, and their edges."""
    rows = read_nodes(bundle, sheet := Sheet(nodes, "The node table"), now, quoted)
    given = together(bundle, rows, read_edge_table(bundle, edges, rows.ids, FileFormat()))
    # MLflow models that earlier releases logged pass a request's `neighbors` so, and all of those may be unknown.
    listed = isinstance(edges, pd.DataFrame) and list(edges) == [bundle.id_column, "neighbors"]
    return sheet, rows, replace(given, edge_table=None) if listed else given


def read_addition(bundle: Bundle, reader: RecordReader, nodes: Frame | list[Any], edges: Frame | list[Any]) -> Given:
    """What `Predictor.add` was given, of which at least one is a frame."""
    layout, columns = bundle.store.layout, bundle.encoder.layout.columns
    if isinstance(nodes, list):
        if nodes:
            return reader.read(nodes, listed_rows(edges, "edges"), adding=True)
        nodes = pd.DataFrame({bundle.id_column: []})
    if (
        columns is not None
        and _is_small(nodes, [bundle.id_column], [column.name for column in columns])
        and (isinstance(edges, list) or _is_small(edges, [layout.source, layout.target], layout.columns))
    ):
        label = next((name for name in nodes.columns if column_key(name) == column_key(bundle.label_column)), None)
        rows = listed_rows(nodes, "nodes")
        records = [{"id": row[bundle.id_column], "features": row, "label": row.get(label)} for row in rows]
        return reader.read(records, listed_rows(edges, "edges"), adding=True)
    return read_added_sheet(bundle, Sheet(nodes, "The node table"), edges, FileFormat())


def read_added_sheet(bundle: Bundle, sheet: Sheet, edges: Path | Frame | None, form: FileFormat) -> Given:
    """Nodes to add, with their labels if they have any. A table of nothing but ids and labels is about known nodes."""
    labels = sheet.column(bundle.label_column).tolist() if bundle.label_column in sheet else None
    own = {column_key(bundle.id_column), column_key(bundle.label_column)}
    bare = bundle.encoder.width > 0 and set(map(column_key, sheet.frame.columns)) <= own
    if bare:
        x = sp.csr_array((len(sheet), bundle.encoder.width), dtype=np.float32)
        rows = NodeRows(read_ids(bundle, sheet), x, np.full(len(sheet), np.nan) if bundle.store.clock else None)
    else:
        rows = read_nodes(bundle, sheet, now=True)
    given = together(bundle, rows, read_edge_table(bundle, edges, rows.ids, form))
    return replace(given, labels=labels, has_columns=np.full(len(sheet), not bare), edge_table=None)


def _is_small(frame: Frame, ids: list[str], others: list[str]) -> bool:
    """Nor may it need what only the readers of columns check: repeated names, and ids that floats have rounded."""
    names = frame.columns.tolist()
    return (
        frame.size <= _FEW_CELLS
        and {*ids, *others} <= set(names)
        and len(set(map(column_key, names))) == len(names)
        and all(frame[name].dtype.kind != "f" for name in ids)
    )


def answer_frame(columns: dict[str, Array]) -> Frame:
    """Columns of text are text even where they hold none."""
    return pd.DataFrame({name: pd.array(v, "str") if v.dtype == object else v for name, v in columns.items()})


def with_ids(bundle: Bundle, sheet: Sheet, answers: Frame) -> Frame:
    """The `answers`, one for each row of the sheet, under its ids and its index."""
    frame = answers.set_axis(sheet.frame.index)
    frame.insert(0, bundle.id_column, sheet.column(bundle.id_column).array, allow_duplicates=True)
    return frame

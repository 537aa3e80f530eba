"""Reading an edge table: its ends as numbers, and its further columns as a layout says."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from amendflow.arrays import Array, Floats, Frame, Nodes, Series
from amendflow.errors import InputError
from amendflow.tables.ends import (
    ENDS,
    Names,
    edge_header,
    find_ends,
    has_names,
    is_saved_index,
    places,
    spelt_as,
    upright,
)
from amendflow.tables.files import read_chunks
from amendflow.tables.format import FileFormat
from amendflow.tables.parse import parse_column
from amendflow.tables.relations import EdgeLayout, type_name
from amendflow.tables.sheet import Sheet, id_texts

__all__ = ["EdgeRows", "EdgeTable", "edge_sheets", "ends", "parse_edges", "places", "read_edges", "scan_edges"]

_CHUNK = 2_000_000
_FRAME = "The edge table"


@dataclass(frozen=True, eq=False)
class EdgeRows:
    """An edge table whose ends are found, and whose further columns are still as they were written."""

    ids: pa.Array
    """The distinct ids that the edges name."""
    source: Nodes
    target: Nodes
    end_columns: tuple[str, str]
    further: Sheet


@dataclass(frozen=True, eq=False)
class EdgeTable:
    """One entry for each row of an edge table, in the arrays of `Edges`. The ends are places in `ids`."""

    name: str
    ids: pa.Array
    source: Nodes
    target: Nodes
    type: Array
    weights: Floats
    time: Floats

    def __len__(self) -> int:
        return len(self.source)


def read_edges(edges: Path | Frame, layout: EdgeLayout, ids: pa.Array, form: FileFormat) -> EdgeTable:
    """Edges as a model with this `layout` reads them. `ids` help to find the header and the ends."""
    rows = scan_edges(edges, ids, form, (layout.source, layout.target), remembered=layout)
    return EdgeTable(rows.further.name, rows.ids, rows.source, rows.target, *parse_edges(rows.further, layout))


def scan_edges(
    edges: Path | Frame, ids: pa.Array, form: FileFormat, names: Names, remembered: EdgeLayout | None = None
) -> EdgeRows:
    """Read the table a chunk at a time. It must have the columns in `names`, unless a model `remembered` them."""
    sheets = edge_sheets(edges, ids, form, names, len(remembered.columns) if remembered else 0)
    first = next(sheets)
    if not len(first):
        none = np.empty(0, np.int32)
        return EdgeRows(pa.array([], pa.large_string()), none, none, ENDS, Sheet(pd.DataFrame(), first.name))
    if remembered and not all(name and name in first for name in names):
        names = (None, None)
    pair = find_ends(first, ids, names)
    others = [place for place in range(first.frame.shape[1]) if place not in pair]
    codes: tuple[list[Array], list[Array]] = ([], [])
    spellings, frames, count = [], [], 0
    for sheet in chain([first], sheets):
        for place, parts in zip(pair, codes, strict=True):
            found, distinct = _distinct_ids(sheet, sheet.frame.iloc[:, place])
            parts.append(found + count)
            spellings.append(distinct)
            count += len(distinct)
        frames.append(sheet.frame.iloc[:, others])
    merged = pa.concat_arrays(spellings).dictionary_encode()
    named = spelt_as(merged.dictionary, ids).dictionary_encode()
    numbers = named.indices.to_numpy()[merged.indices.to_numpy()]
    source, target = (np.concatenate([numbers[part] for part in parts]) for parts in codes)
    columns = first.frame.columns
    end_columns = (str(columns[pair[0]]).strip(), str(columns[pair[1]]).strip()) if has_names(first.frame) else ENDS
    further = replace(first, frame=pd.concat(frames, ignore_index=True))
    return EdgeRows(named.dictionary, source, target, end_columns, further)


def edge_sheets(
    edges: Path | Frame, ids: pa.Array, form: FileFormat, names: Names = (None, None), value_columns: int = 0
) -> Iterator[Sheet]:
    """The table in chunks, with one edge in each row."""
    if not isinstance(edges, Path):
        if isinstance(edges, pd.DataFrame) and any(name and name not in edges for name in edges.index.names):
            edges = edges.reset_index()
        yield Sheet(upright(edges, ids, _FRAME, value_columns), _FRAME, decimal=form.decimal)
        return
    sheets = read_chunks(edges, edge_header(ids, names), form, _CHUNK)
    first = next(sheets)
    yield replace(first, frame=upright(first.frame, ids, first.name, value_columns))
    yield from sheets


def ends(sheet: Sheet) -> tuple[Series, Series]:
    """The two ends as ids, where no ids are at hand to find them by."""
    source, target = find_ends(sheet, pa.array([], pa.large_string()))
    return id_texts(sheet, sheet.frame.iloc[:, source]), id_texts(sheet, sheet.frame.iloc[:, target])


def _distinct_ids(sheet: Sheet, cells: Series) -> tuple[Array, pa.Array]:
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    try:
        names = id_texts(sheet, pd.Series(distinct, name=cells.name))
    except InputError:
        id_texts(sheet, cells)  # The same complaint, with the right row.
        raise
    return codes.astype(np.int32), pa.chunked_array(names, pa.large_string()).combine_chunks()


def parse_edges(sheet: Sheet, layout: EdgeLayout) -> tuple[Array, Floats, Floats]:
    """The types, weights and times in an edge table's further columns. Without any, they are all missing."""
    size = len(sheet)
    types = np.full(size, len(layout.types), np.int16)
    weights, times = np.full((size, len(layout.weights)), np.nan, np.float32), np.full(size, np.nan)
    if all(map(is_saved_index, sheet.frame.columns)):
        return types, weights, times
    if absent := [name for name in layout.columns if name not in sheet]:
        raise InputError(f"{sheet.name} lacks columns that the model needs: {', '.join(absent[:20])}.")
    if layout.type_column:
        codes, spelt = type_names(sheet.column(layout.type_column))
        known = {name: code for code, name in enumerate(layout.types)}
        types = np.array([known.get(name, len(known)) for name in spelt], np.int16)[codes]
    for place, column in enumerate(layout.weights):
        weights[:, place] = parse_column(sheet, sheet.column(column.name), column)
    if layout.time:
        times = parse_column(sheet, sheet.column(layout.time.name), layout.time).astype(float)
    return types, weights, times


def type_names(cells: Series) -> tuple[Array, list[str]]:
    """Each cell's place in a list of types, in which one type may stand more than once."""
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    return codes, [type_name(value) for value in distinct]

"""Finding the two ends in an edge table."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from amendflow.arrays import Array, Frame, Series
from amendflow.errors import InputError
from amendflow.tables.columns import column_key
from amendflow.tables.files import FindHeader, read_chunks
from amendflow.tables.format import FileFormat
from amendflow.tables.sheet import Sheet, id_texts

ENDS = ("source", "target")


def edge_sheets(edges: Path | Frame, ids: pa.Array, form: FileFormat) -> Iterator[Sheet]:
    """The table in chunks that are large beside `ids`, since each chunk's look-up hashes those again."""
    if isinstance(edges, Path):
        return read_chunks(edges, _header(ids), form, max(500_000, len(ids)))
    return iter([Sheet(edges, "The edge table")])


def ends(sheet: Sheet) -> tuple[Series, Series]:
    """The columns `source` and `target`, or else the first two, as ids."""
    if all(name in sheet for name in ENDS):
        source, target = (sheet.column(name) for name in ENDS)
    else:
        # A frame saved with its index starts with a column that has no name.
        named = [i for i, name in enumerate(sheet.frame.columns) if column_key(name) not in ("", "unnamed: 0")]
        if len(named) < 2:
            raise InputError(f"{sheet.name} needs two columns, source and target, with a node's id in each.")
        source, target = (sheet.frame.iloc[:, place] for place in named[:2])
    return id_texts(sheet, source), id_texts(sheet, target)


def places(names: Series, ids: pa.Array) -> Array:
    """Where each of `names` stands in `ids`, or -1."""
    return pc.index_in(pa.array(names), value_set=ids).fill_null(-1).to_numpy()  # type: ignore[no-any-return]


def _header(ids: pa.Array) -> FindHeader:
    def find(rows: list[list[str]]) -> tuple[Sequence[str], int]:
        for place, row in enumerate(rows):
            if set(ENDS) <= set(map(column_key, row)):
                return row, place + 1
        for place, row in enumerate(rows):
            cells = [cell for cell in row if cell]
            # A row that names a node is an edge: such a file has no header.
            if len(cells) > 1 and pc.is_in(ids, pa.array(cells[:2], ids.type)).true_count:
                return [*ENDS, *(f"column {i + 1}" if cell else "" for i, cell in enumerate(row) if i > 1)], place
            if len(cells) > 1 and not cells[0].startswith(("#", "%")):
                return row, place + 1
        return rows[0], 1

    return find

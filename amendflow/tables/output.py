"""Writing a table, a chunk at a time, in the format that the file's name asks for."""

import csv
import gzip
import json
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

import orjson
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from amendflow.arrays import Frame
from amendflow.errors import InputError
from amendflow.files import is_stream, open_output

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH, _EXACT_NUMBER = 1_048_576, 16_384, 32_767, 10**15
"""Excel's limits."""
_HEAD = 1 << 20
"""Enough of a text file to hold its first row."""
_GZIP_LEVEL = 6
"""That of the gzip command. Python's default takes several times as long."""


class _Format(NamedTuple):
    write: Callable[[Iterator[Frame], IO[bytes]], None]
    header: Callable[[IO[bytes]], list[str]]


def write_table(frames: Iterable[Frame], path: Path) -> None:
    """Write `frames`, at least one and all with the same columns, as one table. A file appears only when whole."""
    form = output_format(path)
    with open_output(path) as file, ExitStack() as stack:
        if _gzipped(path):
            file = cast(IO[bytes], stack.enter_context(gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0)))
        form.write(iter(frames), file)


def output_format(path: Path) -> _Format:
    """The format that the last suffix names, `.gz` apart. A stream without a suffix gets CSV."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix or (".csv" if is_stream(path) else "")
    if suffix not in _FORMATS:
        raise InputError(f"Cannot tell the format of {path}. End its name in {', '.join(_FORMATS)}; .gz may follow.")
    return _FORMATS[suffix]


def written_columns(path: Path) -> list[str] | None:
    """The columns of a table that `write_table` could have written, or `None` for any other file.

    A JSON table without rows has no columns.
    """
    form = output_format(path)
    try:
        with gzip.open(path) if _gzipped(path) else path.open("rb") as file:
            return form.header(cast(IO[bytes], file))
    except (OSError, EOFError, ValueError, LookupError, StopIteration, csv.Error, zipfile.BadZipFile, zlib.error):
        return None


def without_formulas(frame: Frame) -> Frame:
    """`frame` with an apostrophe before any text that a spreadsheet would run as a formula. Numbers stay."""

    def quoted(cells: pd.Series) -> pd.Series:
        if not pd.api.types.is_string_dtype(cells) and not isinstance(cells.dtype, pd.CategoricalDtype):
            return cells
        cells = cells.astype("str")
        live = cells.str.match(r"\s*[=+\-@＝＋－＠]|[\t\r]")
        return cells.mask(live & ~cells.str.fullmatch(r"[+-]?\d+(\.\d+)?"), "'" + cells) if live.any() else cells

    out = pd.DataFrame({name: quoted(cells) for name, cells in frame.items()})
    return out.set_axis(quoted(pd.Series(frame.columns, dtype="str")), axis="columns")


def _gzipped(path: Path) -> bool:
    return path.name.lower().endswith(".gz")


def _write_arrow(frames: Iterator[Frame], open_writer: Callable[[pa.Schema], Any]) -> None:
    tables = (pa.Table.from_pandas(frame, preserve_index=False) for frame in frames)
    first = next(tables)
    with open_writer(first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))


def _delimited(mark: str) -> _Format:
    def write(frames: Iterator[Frame], file: IO[bytes]) -> None:
        options = pyarrow.csv.WriteOptions(delimiter=mark)
        _write_arrow(
            map(without_formulas, frames), lambda schema: pyarrow.csv.CSVWriter(file, schema, write_options=options)
        )

    return _Format(write, lambda file: next(csv.reader([file.readline(_HEAD).decode()], delimiter=mark)))


def _write_parquet(frames: Iterator[Frame], file: IO[bytes]) -> None:
    _write_arrow(frames, lambda schema: pyarrow.parquet.ParquetWriter(file, schema))


def _rows(frames: Iterator[Frame]) -> Iterator[dict[str, Any]]:
    for frame in frames:
        table = pa.Table.from_pandas(frame, preserve_index=False)
        # Through text, so that a float32 0.9 is not written as 0.8999999761581421.
        columns = [c.cast(pa.string()).cast(pa.float64()) if c.type == pa.float32() else c for c in table.columns]
        yield from pa.table(columns, table.column_names).to_pylist()


def _write_json_lines(frames: Iterator[Frame], file: IO[bytes]) -> None:
    file.writelines(orjson.dumps(row, str) + b"\n" for row in _rows(frames))


def _write_json(frames: Iterator[Frame], file: IO[bytes]) -> None:
    file.write(b"[")
    file.writelines((b",\n" if place else b"\n") + orjson.dumps(row, str) for place, row in enumerate(_rows(frames)))
    file.write(b"\n]\n")


def _json_header(file: IO[bytes]) -> list[str]:
    head = file.read(_HEAD).decode(errors="replace")
    if head == "[\n]\n":
        return []
    first, _ = json.JSONDecoder().raw_decode(head.removeprefix("[").lstrip())
    if not isinstance(first, dict) or not first:
        raise ValueError("not a table")
    return list(first)


def _write_excel(frames: Iterator[Frame], file: IO[bytes]) -> None:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: Any) -> Any:
        if not isinstance(value, str) and not (isinstance(value, int) and abs(value) >= _EXACT_NUMBER):
            return value
        if len(value := str(value)) > _CELL_LENGTH or ILLEGAL_CHARACTERS_RE.search(value):
            raise InputError(f"An Excel cell cannot hold {value[:60]!r}. Write .parquet or .csv.")
        text = WriteOnlyCell(sheet, value)
        text.data_type = "s"  # openpyxl would take "=1+1" for a formula.
        return text

    first = next(frames)
    try:
        sheet.append(list(map(cell, first.columns)))
        for number, row in enumerate(_rows(chain([first], frames)), 2):
            if number > _SHEET_ROWS or len(row) > _SHEET_COLUMNS:
                raise InputError(
                    f"An Excel sheet holds {_SHEET_ROWS:,} rows of {_SHEET_COLUMNS:,} columns. Write .parquet or .csv."
                )
            sheet.append(list(map(cell, row.values())))
    finally:
        sheet.close()
    book.save(file)


def _excel_header(file: IO[bytes]) -> list[str]:
    import openpyxl

    (sheet,) = openpyxl.load_workbook(file, read_only=True).worksheets  # A second sheet is the user's.
    return list(map(str, next(sheet.values)))


_PARQUET = _Format(_write_parquet, lambda file: list(pyarrow.parquet.read_schema(file).names))
_FORMATS = {
    ".csv": _delimited(","),
    ".tsv": _delimited("\t"),
    ".parquet": _PARQUET,
    ".pq": _PARQUET,
    ".jsonl": _Format(_write_json_lines, _json_header),
    ".json": _Format(_write_json, _json_header),
    ".xlsx": _Format(_write_excel, _excel_header),
}

"""Reading tables from files in chunks: CSV and its relatives, Parquet, Excel and JSON Lines."""

import codecs
import gzip
import json
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
import pyarrow.parquet as pq

from amendflow.arrays import Frame
from amendflow.errors import InputError, option
from amendflow.tables import delimited
from amendflow.tables.cells import as_text
from amendflow.tables.columns import column_key
from amendflow.tables.format import FileFormat
from amendflow.tables.numerals import Mark
from amendflow.tables.sheet import Sheet, check_width

HEADER_WITHIN = 50
"""How many rows may stand above the header."""
_MAX_CHUNK_CELLS = 4_000_000
_PARQUET = re.compile(r"\.(parquet|parq|pq)(\.(gz|gzip|snappy|zstd?|br|lz4))?$")
_JSON_LINES = re.compile(r"\.(jsonl|ndjson|json)(\.gz)?$")
_NUMBER = re.compile(r"[+-]?\d[\d.,]*([eE][+-]?\d+)?")

FindHeader = Callable[[list[list[str]]], tuple[Sequence[str], int]]
"""From a file's first rows: its column names, and how many of the rows are not data."""


def header_with(name: str, path: Path, remedy: str = "") -> FindHeader:
    """The header is the first row with a cell `name`; a title may stand above it."""

    def find(rows: list[list[str]]) -> tuple[Sequence[str], int]:
        filled = [sum(map(bool, row)) for row in rows]
        for place, row in enumerate(rows):
            # Below a row that is as full, a cell such as the country ID is data.
            if column_key(name) in map(column_key, row) and max([2, *filled[:place]]) < max(filled[place], 3):
                return row, place + 1
        widest = filled.index(max(filled))
        cells = ", ".join(filter(None, rows[widest][:20]))[:400]
        numeric = [[bool(_NUMBER.fullmatch(cell)) for cell in row] for row in rows[widest : widest + 2]]
        if any(numeric[0]) and numeric[0] == numeric[-1]:
            raise InputError(
                f"{path} has no header: its first row ({cells}) is data. "
                f"Add a first line that names the columns, {name!r} among them."
            )
        if len(re.split(r"[^\w]", rows[widest][0])) > 2 and filled[widest] == 1:
            raise InputError(f"{path} has one column, {cells!r}. Name what separates fields with {option('separator')}")
        raise InputError(f"{path} has no column {name!r}; it has: {cells}. {remedy}".strip())

    return find


def read_chunks(path: Path, find_header: FindHeader, form: FileFormat, rows: int) -> Iterator[Sheet]:
    """The file, or folder of Parquet files, as sheets of about `rows` rows; at least one, even if it is empty."""
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    name = path.name.lower()
    if name.endswith((".xls", ".xlsb", ".ods")):
        raise InputError(f"{path} is a kind of spreadsheet that cannot be read. Save it as .xlsx or CSV.")
    frames: Iterator[Frame] | None
    if path.is_dir() or _PARQUET.search(name):
        frames = _parquet_folder(path, rows) if path.is_dir() else _parquet(path, rows)
    elif name.endswith((".xlsx", ".xlsm")):
        frames = _excel(path, find_header)
    else:
        frames = _json_lines(path, form, rows) if _JSON_LINES.search(name) else None
    try:
        if frames is None:
            yield from _text(path, find_header, form, rows)
            return
        done = 0
        for frame in frames:
            yield Sheet(frame, str(path), done + 1, form.decimal)
            done += len(frame)
    except UnicodeError as error:
        raise InputError(
            f"Cannot read {path}: it is not {form.encoding} text. Save it as UTF-8, or name its encoding, "
            f"such as {option('encoding', 'cp1252')} or {option('encoding', 'utf-16')}"
        ) from error
    except (pa.ArrowException, OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {str(error)[:400]}") from error


def read_whole(path: Path, find_header: FindHeader, form: FileFormat) -> Sheet:
    """The file as one sheet."""
    sheets = list(read_chunks(path, find_header, form, 1_000_000))
    return replace(sheets[0], frame=pd.concat([sheet.frame for sheet in sheets], ignore_index=True))


def _parquet(path: Path, rows: int) -> Iterator[Frame]:
    with _seekable(path) as source, pq.ParquetFile(source) as file:
        schema = file.schema_arrow
        check_width(len(schema), str(path))
        # Of an index that counts up, pandas saves only the range.
        ranges = [i for i in (schema.pandas_metadata or {}).get("index_columns", ()) if isinstance(i, dict)]
        batches = file.iter_batches(_chunk_rows(rows, len(schema)))
        done = 0
        for batch in batches if file.metadata.num_rows else [schema.empty_table()]:
            frame = _frame(batch)
            for index in ranges:
                if index["name"] is not None and index["name"] not in frame:
                    values = range(index["start"], index["stop"], index["step"])[done : done + len(frame)]
                    frame.insert(0, index["name"], values)
            yield frame
            done += len(frame)


def _parquet_folder(path: Path, rows: int) -> Iterator[Frame]:
    """The parts in the order of their names. Folders such as `year=2024` give a column."""
    if (path / "_delta_log").exists():
        raise InputError(f"{path} is a Delta table, whose folder also holds deleted rows. Export it as Parquet.")
    parts = pyarrow.dataset.dataset(path, format="parquet", partitioning="hive")
    if not parts.files:
        raise InputError(f"{path} is a folder without Parquet files.")
    schemas = [parts.schema, *(part.physical_schema for part in parts.get_fragments())]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    check_width(len(schema), str(path))
    parts = pyarrow.dataset.dataset(path, schema, format="parquet", partitioning="hive")
    batches = parts.to_batches(batch_size=_chunk_rows(rows, len(schema)), batch_readahead=1, fragment_readahead=1)
    yield from map(_frame, filter(len, batches) if parts.count_rows() else [schema.empty_table()])


def _frame(batch: pa.RecordBatch) -> Frame:
    # Integers with gaps must not pass through floats, which would round long ids.
    return batch.to_pandas(
        ignore_metadata=True, types_mapper=lambda t: pd.ArrowDtype(t) if pa.types.is_integer(t) else None
    )


def _excel(path: Path, find_header: FindHeader) -> Iterator[Frame]:
    """The one worksheet that has the header."""
    try:
        book = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise InputError(f"Cannot read {path} as an Excel workbook: {error}") from error
    tables, problems = {}, []
    for title, cells in book.items():
        blank = cells.map(as_text) == ""
        if len(cells := cells.mask(blank, None)[~blank.all(axis="columns")]):
            try:
                names, skipped = find_header(cells[:HEADER_WITHIN].map(as_text).to_numpy().tolist())
            except InputError as problem:
                problems.append(problem)
                continue
            frame = cells[skipped:].set_axis([*names, *[""] * (cells.shape[1] - len(names))], axis="columns")
            tables[title] = frame.loc[:, (frame.columns != "") | frame.notna().any().to_numpy()]
    if len(tables) > 1:
        raise InputError(f"{path} has several sheets that could be the table: {', '.join(tables)}. Save one alone.")
    if not tables:
        raise problems[0] if problems else InputError(f"{path} is empty.")
    yield tables.popitem()[1].reset_index(drop=True).infer_objects()


def _json_lines(path: Path, form: FileFormat, rows: int) -> Iterator[Frame]:
    """A record may leave out a key, so the columns are known only after a first pass."""
    names = list(dict.fromkeys(chain.from_iterable(_records(path, form))))
    if not names:
        raise InputError(f"{path} is empty.")
    check_width(len(names), str(path))
    records = _records(path, form)
    while chunk := list(islice(records, _chunk_rows(rows, len(names)))):
        yield pd.DataFrame(chunk, columns=names, dtype=object).infer_objects()


def _records(path: Path, form: FileFormat) -> Iterator[dict[str, Any]]:
    with _open_text(path, form) as lines:
        for number, line in enumerate(lines, 1):
            if line.strip():
                try:
                    record = json.loads(line)
                except (ValueError, RecursionError):
                    record = None
                if not isinstance(record, dict):
                    raise InputError(f"{path}, line {number} is not a JSON object. Write one whole object a line.")
                yield record


def _open_text(path: Path, form: FileFormat) -> IO[str]:
    """The file's text without a byte-order mark, and with every kind of line end as LF."""
    encoding = "utf-8-sig" if codecs.lookup(form.encoding).name == "utf-8" else form.encoding
    return gzip.open(path, "rt", encoding=encoding) if path.suffix.lower() == ".gz" else path.open(encoding=encoding)


def _chunk_rows(rows: int, columns: int) -> int:
    return rows if columns <= 8 else min(rows, max(_MAX_CHUNK_CELLS // columns, 2048))


@contextmanager
def _seekable(path: Path) -> Iterator[Path | IO[bytes]]:
    """A Parquet file, unpacked if all of it is gzipped. Tools also name one `.gz` for the compression inside it."""
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    if not packed:
        yield path.resolve()
        return
    with gzip.open(path) as source, tempfile.TemporaryFile() as plain:
        shutil.copyfileobj(source, plain)
        yield plain


def _text(path: Path, find_header: FindHeader, form: FileFormat, rows: int) -> Iterator[Sheet]:
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, "table")
        with _open_text(path, form) as source, plain.open("w", encoding="utf-8", newline="") as copy:
            shutil.copyfileobj(source, copy, 1 << 20)
        separator, width = delimited.layout(plain, form.separator)
        with closing(delimited.batches(plain, str(path), separator, width, _chunk_rows(rows, width))) as raw:
            batches = filter(len, map(_filled, raw))
            if (first := next(batches, None)) is None:
                raise InputError(f"{path} is empty.")
            top = zip(*(column.fill_null("").to_pylist() for column in first[:HEADER_WITHIN].columns), strict=True)
            names, skipped = find_header([[cell.strip() for cell in row[:width]] for row in top])
            done, marks = 0, dict[str, Mark]()
            for batch in chain([first[skipped:]], batches):
                frame = _named(batch, names, path, done, separator)
                yield Sheet(frame, str(path), done + 1, form.decimal, separator, marks)
                done += len(batch)


def _has_text(column: pa.Array) -> pa.Array:
    return pc.not_equal(pc.utf8_trim_whitespace(column), "").fill_null(False)


def _filled(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Without the rows that hold nothing but separators and spaces."""
    filled = _has_text(batch[0])
    for column in batch.columns[1:]:
        if filled.false_count:
            filled = pc.or_(filled, _has_text(column))
    return batch.filter(filled) if filled.false_count else batch


def _named(batch: pa.RecordBatch, names: Sequence[str], path: Path, done: int, separator: str) -> Frame:
    """The batch under its header, once every row is seen to have the header's number of fields."""
    width = max(place for place, name in enumerate(names) if name) + 1
    if swallowed := delimited.swallowed_rows(batch, separator):
        raise InputError(
            f"{path}, row {done + swallowed[0] + 1} has a stray quote, which makes one cell of it and the next "
            f"{swallowed[1]:,} rows. {delimited.QUOTE_REMEDY}"
        )
    checks = [("fewer", pc.is_null(batch[width - 1])), *(("more", _has_text(c)) for c in batch.columns[width:])]
    for amount, bad in checks:
        if bad.true_count:
            place = pc.index(bad, True).as_py()
            raise InputError(
                f"{path}, row {done + place + 1} (it starts with {batch[0][place].as_py()[:60]!r}) has {amount} "
                f"fields than the header's {width}. Mend or remove it; quote values that hold the separator, "
                f"or name another than {separator!r} with {option('separator')}"
            )
    return batch.select(range(width)).to_pandas().set_axis(names[:width], axis="columns")

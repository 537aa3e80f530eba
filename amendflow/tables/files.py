"""Reading CSV, TSV and Parquet files in chunks, as people really save them."""

import glob
import gzip
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from amendflow.errors import InputError
from amendflow.tables.columns import column_key
from amendflow.tables.format import FileFormat
from amendflow.tables.numbers import decimal_mark
from amendflow.tables.sheet import Sheet, check_width

HEADER_WITHIN = 50
"""How many rows may stand above the header."""
_READER_MB = 750
_SAMPLE_CELLS = 50_000
_MAX_CHUNK_CELLS = 4_000_000

# Without padding, DuckDB takes every row above an overlong one for a title and drops it. With the
# impossible `nullstr`, an empty field is "" and only padding is NULL.
_READ_CSV = """
    SELECT * FROM read_csv(?, encoding = ?, header = false, all_varchar = true, quote = '"', escape = '"',
        comment = '', null_padding = true, nullstr = chr(1), parallel = false,
        hive_partitioning = false, max_line_size = 4000000, buffer_size = 8000000)
"""

FindHeader = Callable[[list[list[str]]], tuple[Sequence[str], int]]
"""From a file's first rows: its column names, and how many of the rows are not data."""


def header_with(name: str, path: Path, remedy: str = "") -> FindHeader:
    """The header is the first row with a cell `name`; a title may stand above it."""

    def find(rows: list[list[str]]) -> tuple[Sequence[str], int]:
        for place, row in enumerate(rows):
            if column_key(name) in map(column_key, row):
                return row, place + 1
        widest = max(rows, key=lambda row: sum(map(bool, row)))
        raise InputError(f"{path} has no column {name!r}; it has: {', '.join(widest[:20])[:400]}. {remedy}".strip())

    return find


def read_chunks(path: Path, find_header: FindHeader, form: FileFormat, rows: int) -> Iterator[Sheet]:
    """The file as sheets of about `rows` rows; at least one, even if it is empty."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{path} is a spreadsheet. Save it as CSV.")
    try:
        parquet = path.name.lower().removesuffix(".gz").endswith((".parquet", ".pq"))
        yield from _parquet(path, rows) if parquet else _text(path, find_header, form, rows)
    except (duckdb.Error, pa.ArrowException, OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {_cause(error, form)}") from error


def read_whole(path: Path, find_header: FindHeader, form: FileFormat) -> Sheet:
    sheets = list(read_chunks(path, find_header, form, 1_000_000))
    return Sheet(pd.concat([sheet.frame for sheet in sheets], ignore_index=True), str(path), 1, sheets[0].decimal)


def _cause(error: Exception, form: FileFormat) -> str:
    if "encoded" in str(error):
        return f"it is not {form.encoding} text. Save it as UTF-8, or give --encoding (utf-16, latin-1)."
    if "sniffing" in str(error):
        return "it has an unclosed or stray quote, mixes kinds of line ending, or is not a table. Save it again."
    lines = str(error).split("Possible")[0].strip().splitlines()
    return " ".join(line[:200] for line in lines[:4])


def _parquet(path: Path, rows: int) -> Iterator[Sheet]:
    with _unpacked(path) as source, pq.ParquetFile(source) as file:
        check_width(len(file.schema_arrow), str(path))
        batches = file.iter_batches(_chunk_rows(rows, len(file.schema_arrow)))
        done = 0
        for batch in batches if file.metadata.num_rows else [file.schema_arrow.empty_table()]:
            # Integers with gaps must not pass through floats, which would round long ids.
            frame = batch.to_pandas(
                ignore_metadata=True, types_mapper=lambda t: pd.ArrowDtype(t) if pa.types.is_integer(t) else None
            )
            yield Sheet(frame, str(path), done + 1)
            done += len(frame)


def _chunk_rows(rows: int, columns: int) -> int:
    return rows if columns <= 8 else min(rows, max(_MAX_CHUNK_CELLS // columns, 2048))


@contextmanager
def _unpacked(path: Path) -> Iterator[Path]:
    """Both readers need to seek: on a gzipped file they would hold all of it in memory."""
    if path.suffix.lower() != ".gz":
        yield path.resolve()
        return
    with tempfile.TemporaryDirectory() as folder:
        with gzip.open(path) as packed, Path(folder, "table").open("wb") as plain:
            shutil.copyfileobj(packed, plain)
        yield Path(plain.name)


def _text(path: Path, find_header: FindHeader, form: FileFormat, rows: int) -> Iterator[Sheet]:
    contained = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with _unpacked(path) as source, duckdb.connect(config={"temp_directory": "", **contained}) as connection:
        connection.execute("SET enable_progress_bar = false")
        result = connection.sql(_READ_CSV, params=[glob.escape(str(source)), form.encoding])
        check_width(len(result.columns), str(path))
        # Without a limit, DuckDB keeps all that it has read of the file.
        connection.execute(f"SET memory_limit = '{_READER_MB + len(result.columns) // 4}MB'")
        batches = (_filled(batch) for batch in result.to_arrow_reader(_chunk_rows(rows, len(result.columns))))
        first: pa.RecordBatch = next(batches, ())
        if not len(first):
            raise InputError(f"{path} is empty.")
        # DuckDB does not consider spaces as separators, and edge lists often have them.
        if first.num_columns == 1 and pc.all(pc.match_substring_regex(first[0][-HEADER_WITHIN:], r"\S +\S")).as_py():
            width = len(first[0][-1].as_py().split())
            first, batches = (_split_on_spaces(first, width), (_split_on_spaces(batch, width) for batch in batches))
        top = zip(*(column.fill_null("").to_pylist() for column in first[:HEADER_WITHIN].columns), strict=True)
        names, skipped = find_header([[cell.strip() for cell in row] for row in top])
        sample = first[skipped : skipped + _SAMPLE_CELLS // first.num_columns + 20]
        decimal = form.decimal or decimal_mark(pd.Series(pa.chunked_array(sample.columns), dtype="str").dropna())
        done = 0
        for batch in chain([first[skipped:]], batches):
            yield Sheet(_named(batch, names, path, done), str(path), done + 1, decimal)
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


def _split_on_spaces(batch: pa.RecordBatch, width: int) -> pa.RecordBatch:
    cells = pc.list_slice(
        pc.utf8_split_whitespace(pc.utf8_trim_whitespace(batch[0])), 0, width + 1, return_fixed_size_list=True
    )
    return pa.record_batch({str(place): pc.list_element(cells, place) for place in range(width + 1)})


def _named(batch: pa.RecordBatch, names: Sequence[str], path: Path, done: int) -> pd.DataFrame:
    """The batch under its header, once every row is seen to have the header's number of fields."""
    width = max(place for place, name in enumerate(names) if name) + 1
    checks = [("fewer", pc.is_null(batch[width - 1])), *(("more", _has_text(c)) for c in batch.columns[width:])]
    for amount, bad in checks:
        if bad.true_count:
            place = pc.index(bad, True).as_py()
            raise InputError(
                f"{path}, row {done + place + 1} (it starts with {batch[0][place].as_py()[:60]!r}) has {amount} "
                f"fields than the header's {width}. Mend or remove it; quote values that hold the separator."
            )
    return batch.select(range(width)).to_pandas().set_axis(names[:width], axis="columns")

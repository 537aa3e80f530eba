"""Reading CSV and its relatives as batches of text cells."""

import csv
import glob
from collections import Counter
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from amendflow.errors import InputError
from amendflow.tables.sheet import check_width

SEPARATORS = "\t;,|"
"""Where two fit a file equally well, the earlier is less likely to be part of a value."""
MAX_LINE = 4_000_000
QUOTE_REMEDY = 'Remove it, or put the value in quotes and double the quote inside: "5"" disk".'
_TOP_LINES = 200
_READER_MB = 750

# With the impossible `nullstr`, an empty field is "" and only the padding of a short row is NULL.
_READ_CSV = f"""
    SELECT * FROM read_csv(?, delim = ?, columns = ?, auto_detect = false, header = false, quote = '"', escape = '"',
        new_line = '\\n', comment = '', null_padding = true, nullstr = chr(1), parallel = false, compression = 'none',
        hive_partitioning = false, max_line_size = {MAX_LINE}, buffer_size = {2 * MAX_LINE})
"""


def layout(file: Path, separator: str | None) -> tuple[str, int]:
    """The separator under which most of the first rows have one width, and the width of the widest of them."""
    with file.open(encoding="utf-8") as text:
        lines = [line for _ in range(_TOP_LINES) if (line := text.readline(MAX_LINE)).strip()]
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    widths = {mark: _widths(lines, mark) for mark in separator or SEPARATORS}

    def agreeing(mark: str) -> int:
        return max((count for width, count in Counter(widths[mark]).items() if width > 1), default=0)

    best = max(widths, key=agreeing)
    spaced = [len(line.split()) for line in lines if not line.startswith(("#", "%"))] or [1]
    if separator == " " or (not separator and 2 * agreeing(best) < len(spaced) and min(spaced) > 1 == widths[best][-1]):
        return " ", max(spaced)
    return best, max(widths[best], default=1)


def _widths(lines: list[str], separator: str) -> list[int]:
    widths: list[int] = []
    with suppress(csv.Error):
        widths.extend(map(len, csv.reader(lines, delimiter=separator)))
    return widths or [1]


def batches(file: Path, name: str, separator: str, width: int, rows: int) -> Generator[pa.RecordBatch, None, None]:
    """A UTF-8 file with LF line ends, in `width` columns and one more, which shows the rows that are too long."""
    check_width(width, name)
    spaced = separator == " "
    columns = {f"c{place}": "VARCHAR" for place in range(1 if spaced else width + 1)}
    contained = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with duckdb.connect(config={"temp_directory": "", **contained}) as connection:
        connection.execute("SET enable_progress_bar = false")
        # Without a limit, DuckDB keeps all that it has read of the file.
        connection.execute(f"SET memory_limit = '{_READER_MB + width // 4}MB'")
        query = _READ_CSV.replace("""'"'""", "''") if spaced else _READ_CSV
        try:
            result = connection.sql(query, params=[glob.escape(str(file)), "\x02" if spaced else separator, columns])
            for batch in result.to_arrow_reader(rows):
                yield _split_on_spaces(batch, width) if spaced else batch
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            _refuse_bad_line(file, name, separator, width)
            lines = str(error).split("Possible")[0].strip().splitlines()
            raise InputError(f"Cannot read {name}: {' '.join(line[:200] for line in lines[:4])}") from error


def _split_on_spaces(batch: pa.RecordBatch, width: int) -> pa.RecordBatch:
    cells = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(batch[0].fill_null("")))
    cells = pc.list_slice(cells, 0, width + 1, return_fixed_size_list=True)
    return pa.record_batch({str(i): pc.utf8_trim(pc.list_element(cells, i), '"') for i in range(width + 1)})


def _refuse_bad_line(file: Path, name: str, separator: str, width: int) -> None:
    """Say where a file that could not be read goes wrong."""
    with file.open(encoding="utf-8") as text:
        reader, line, row = csv.reader(text, delimiter=separator, strict=True), 1, 0
        try:
            for cells in reader:
                if len(cells) > width + 1:
                    raise InputError(
                        f"{name}, row {row} (line {line}) has more fields than the header. "
                        "Mend or remove it; quote values that hold the separator."
                    )
                line, row = reader.line_num + 1, row + any(cells)
        except csv.Error:
            raise InputError(f"{name}, row {row} (line {line}) has a stray or unclosed quote. {QUOTE_REMEDY}") from None


def swallowed_rows(batch: pa.RecordBatch, separator: str) -> tuple[int, int] | None:
    """The first row, if any, in which a stray quote made one cell of the rows up to the next quote; and how many.

    That is valid CSV. It differs from text of several lines in that each line has just the separators of a row.
    """
    for place, column in enumerate(batch.columns):
        for row in pc.indices_nonzero(pc.match_substring(column, "\n")).to_pylist():
            first, *whole, last = column[row].as_py().split("\n")
            whole = [line for line in whole if line.strip()]
            counts = {first.count(separator) + place, *(line.count(separator) for line in whole)}
            if last.count(separator) != place or len(counts) > 1 or 0 in counts:
                continue
            if counts != {sum(cells[row].is_valid for cells in batch.columns) - 1}:
                continue
            # Prose has a space after its commas, and seldom starts a line with something like an id.
            start, own = (whole[0] if whole else last).partition(separator), batch[0][row].as_py()
            alike = any(map(str.isdigit, start[0])) == any(map(str.isdigit, own))
            if len(whole) > 2 or (alike and not start[2].startswith(" ")):
                return row, len(whole) + 1
    return None

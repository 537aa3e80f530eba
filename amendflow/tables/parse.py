"""Parsing whole columns whose kind is known."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from amendflow.arrays import Array, Floats, Series
from amendflow.errors import InputError
from amendflow.tables.cells import LARGEST, as_days
from amendflow.tables.columns import CellError, Column, Table
from amendflow.tables.numbers import check_marks, read_numbers
from amendflow.tables.sheet import Sheet, texts

_ISO_TIME = r"^[1-9]\d{3}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?"
_ISO_FORMS = {rf"^[1-9]\d{{3}}-\d\d-\d\d$|{_ISO_TIME}$": None, rf"{_ISO_TIME}(Z|[+-]\d\d:\d\d)$": "UTC"}
"""The forms that Arrow parses as Python does, and the time zone to ask it for."""


def parse_table(sheet: Sheet, columns: Sequence[Column]) -> Table:
    """The sheet's values for a model's columns."""
    if absent := [column.name for column in columns if column.required and column.name not in sheet]:
        raise InputError(f"{sheet.name} lacks columns that the model needs: {', '.join(absent[:20])}.")
    empty = pd.Series("", sheet.frame.index, "str")
    values = tuple(parse_column(sheet, sheet.column(c.name) if c.name in sheet else empty, c) for c in columns)
    if "," in sheet.marks.values():
        check_marks(sheet, [c.name for c in columns if c.kind == "number" and not c.decimal and c.name in sheet])
    return Table(len(sheet), tuple(columns), values)


def parse_column(sheet: Sheet, cells: Series, column: Column) -> Array:
    """`column.read` of every cell; an error names the row."""
    if column.kind in ("number", "boolean"):
        return read_numbers(sheet, cells, column)
    if column.kind == "date":
        days, bad = read_dates(cells, column.date_format)
        if not bad.any():
            return days
    if cells.dtype == object or column.kind == "vector":
        codes, distinct = np.arange(len(cells)), cells
    else:
        codes, distinct = pd.factorize(texts(cells))
    shape = (len(distinct), column.size) if column.kind == "vector" else len(distinct)
    values, problems = np.empty(shape, object if column.has_tokens else float), {}
    for code, cell in enumerate(distinct.tolist()):
        try:
            values[code] = column.parse(cell)
        except CellError as problem:
            problems[code] = str(problem)
    sheet.refuse_cells(codes, problems, cells)
    return values if distinct is cells else values[codes]


def read_dates(cells: Series, pattern: str | None) -> tuple[Floats, Array]:
    """The column as days since 1970 with NaN for missing, and a mask of the cells that are not dates."""
    if cells.dtype.kind == "M":
        return _days_of(pa.array(cells)), np.zeros(len(cells), bool)
    text = texts(cells)
    days, left = np.empty(len(text)), np.ones(len(text), bool)
    spelt = pc.replace_substring(pa.array(text), " UTC", "Z")
    for form, zone in _ISO_FORMS.items():
        if left.any() and (fits := np.asarray(pc.match_substring_regex(spelt, form))).any():
            with suppress(pa.ArrowInvalid):
                days[fits] = _days_of(spelt.filter(fits).cast(pa.timestamp("us", zone)))
                left &= ~fits
    codes, distinct = pd.factorize(text[left])
    days[left] = np.array([_days(cell, pattern) for cell in distinct.tolist()], float)[codes]
    return days, np.isinf(days)


def _days_of(moments: pa.Array) -> Floats:
    microseconds = moments.to_numpy(zero_copy_only=False).astype("datetime64[us]") - np.datetime64(0, "us")
    return np.asarray(microseconds / np.timedelta64(1, "s") / 86_400)


def _days(cell: str, pattern: str | None) -> float:
    try:
        return as_days(cell, pattern)
    except ValueError:
        return np.inf


def parse_matrix(sheet: Sheet, width: int) -> Floats:
    """The features of a model trained on a matrix: a column `features` of vectors, or x0, x1, … in any order."""
    if "features" in sheet and len(sheet):
        x = parse_column(sheet, sheet.column("features"), Column(name="features", kind="vector", size=width))
    else:
        first = next((m for name in sheet.frame.columns if (m := re.fullmatch(r"(\D*)0", str(name).strip()))), None)
        columns = [Column(name=f"{first[1] if first else 'x'}{i}", kind="number") for i in range(width)]
        x = np.array(parse_table(sheet, columns).values).reshape(width, len(sheet)).T
    if not (finite := np.abs(x) <= LARGEST).all():
        row, place = np.argwhere(~finite)[0]
        raise InputError(f"{sheet.name}, row {sheet.first_row + row}: feature {place} is missing or infinite.")
    return x

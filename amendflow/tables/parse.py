"""Parsing whole columns whose kind is known."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from amendflow.arrays import Array, Floats, Series
from amendflow.errors import InputError
from amendflow.tables.cells import LARGEST, as_days
from amendflow.tables.columns import Column, Table
from amendflow.tables.numbers import read_numbers
from amendflow.tables.sheet import Sheet, texts


def parse_table(sheet: Sheet, columns: Sequence[Column]) -> Table:
    if absent := [column.name for column in columns if column.required and column.name not in sheet]:
        raise InputError(f"{sheet.name} lacks columns that the model needs: {', '.join(absent[:20])}.")
    empty = pd.Series("", sheet.frame.index, "str")
    values = tuple(parse_column(sheet, sheet.column(c.name) if c.name in sheet else empty, c) for c in columns)
    return Table(len(sheet), tuple(columns), values)


def parse_column(sheet: Sheet, cells: Series, column: Column) -> Array:
    if column.has_tokens:
        codes, distinct = pd.factorize(texts(cells))
        return np.asarray(distinct.to_numpy(object)[codes])
    if column.kind == "date":
        days, bad = read_dates(cells, column.date_format)
        written = "YYYY-MM-DD" + (f" or {column.date_format}" if column.date_format else "")
        sheet.refuse(bad, cells, f"is not a date. Write it as {written}, or leave it empty.")
        return days
    return finite_numbers(sheet, cells, *read_numbers(sheet, cells))


def finite_numbers(sheet: Sheet, cells: Series, numbers: Floats, bad: Array) -> Floats:
    """`numbers`, once none of the cells is seen to be `bad` or infinite."""
    sheet.refuse(bad, cells, "is not a number. Correct it or leave it empty; in training, --column sets another kind.")
    sheet.refuse(np.abs(numbers) > LARGEST, cells, f"is infinite or beyond {LARGEST}. Replace it, or leave it empty.")
    return numbers


def read_dates(cells: Series, pattern: str | None) -> tuple[Floats, Array]:
    """The column as days since 1970 with NaN for missing, and a mask of the cells that are not dates."""
    codes, distinct = pd.factorize(texts(cells))
    days = np.array([_days(cell, pattern) for cell in distinct.tolist()], float)[codes]
    return days, np.isinf(days)


def _days(cell: str, pattern: str | None) -> float:
    try:
        return as_days(cell, pattern)
    except (ValueError, re.error):
        return np.inf


def parse_matrix(sheet: Sheet, width: int) -> Floats:
    """The features of a model trained on a matrix: a column `features` of vectors, or x0, x1, … in any order."""
    if "features" in sheet and len(sheet):
        try:
            x = np.array(sheet.column("features").tolist(), float)
        except (TypeError, ValueError):
            x = np.empty(0)
        if x.shape != (len(sheet), width):
            raise InputError(f"{sheet.name}: each cell of 'features' must be a list of {width} numbers.")
    else:
        first = next((m for name in sheet.frame.columns if (m := re.fullmatch(r"(\D*)0", str(name).strip()))), None)
        columns = [Column(name=f"{first[1] if first else 'x'}{i}", kind="number") for i in range(width)]
        x = np.array(parse_table(sheet, columns).values).reshape(width, len(sheet)).T
    if not (finite := np.abs(x) <= LARGEST).all():
        row, place = np.argwhere(~finite)[0]
        raise InputError(f"{sheet.name}, row {sheet.first_row + row}: feature {place} is missing or infinite.")
    return x

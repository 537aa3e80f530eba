"""Columns of numbers: how one is written, and its values. `Column.number` reads each distinct cell."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from amendflow.arrays import Array, Floats, Series
from amendflow.tables.cells import LARGEST, is_collection
from amendflow.tables.columns import CellError, Column, Kind, both_ways
from amendflow.tables.numerals import OTHER_MARK, Mark, Numeral, numeral
from amendflow.tables.sheet import Sheet, texts

_NEAR_THOUSANDS = 100
"""A column that reaches this may pass 1,000 later; one that stays below has no use for a thousands separator."""


def learn_numbers(sheet: Sheet, cells: Series, kind: Kind, any_currency: bool = False) -> tuple[Column, Floats]:
    """How a training column is written, by its own cells, and its values."""
    style: dict[str, Any] = {"name": str(cells.name).strip(), "kind": kind, "decimal": "."}
    values, percents = _plain(sheet, cells), set[bool]()
    if values is None:
        codes, found = _numerals(cells)
        mark = _shown(sheet, found) or sheet.decimal or _usual(sheet, found)
        signs = [cell.currency for cell in found if cell.currency]
        style["currency"] = "" if not signs or (any_currency and len(set(signs)) > 1) else signs[0]
        values = _values(sheet, cells, codes, found, Column(**style), mark)
        style["decimal"] = mark = mark or "."
        style["grouped"] = any(OTHER_MARK[mark] in cell.digits and cell.shown != OTHER_MARK[mark] for cell in found)
        if mark == "," and (np.abs(values) >= _NEAR_THOUSANDS).any() and any("," in c.digits for c in found):
            style["grouped"] = True
        percents = {cell.percent for cell in found if cell.point != 0 and cell.digits}
    beyond_one = bool((np.abs(values) > 1).any())
    style["percent"] = True if percents == {True} and not beyond_one else False if beyond_one > any(percents) else None
    return Column(**style), values


def read_numbers(sheet: Sheet, cells: Series, column: Column) -> Floats:
    """`column.read` of every cell. Only a text file, or the user, can set another decimal mark than training had."""
    key = str(cells.name)
    expects_groups = column.grouped and column.decimal == ","
    values = _plain(sheet, cells, expects_groups or sheet.marks.get(key) == ",")
    if values is not None and not (column.percent and (np.abs(values) > 1).any()):
        return values
    codes, found = _numerals(cells)
    mark, shown = sheet.decimal, _shown(sheet, found)
    if sheet.separator or column.decimal is None:
        if shown:
            sheet.marks[key] = shown
        mark = sheet.marks.get(key) or mark or (None if column.grouped else _usual(sheet, found))
    values = _values(sheet, cells, codes, found, column, mark)
    if shown and not mark:
        # Other rows of a frame never change a row's value, but they can show it to be in doubt.
        as_shown = _values(sheet, cells, codes, found, column, shown)
        sheet.refuse(np.abs(as_shown - values) > 0, cells, both_ways(shown))
    return values


def check_marks(sheet: Sheet, names: Sequence[str]) -> None:
    """Refuse a column like `1.234` that was read by custom, if another column goes against that custom."""
    if sheet.decimal:
        return
    shown, assumed = set(), []
    for cells in map(sheet.column, names):
        codes, found = _numerals(cells)
        if mark := _shown(sheet, found):
            shown.add(mark)
        elif written := next((cell.mark for cell in found if cell.mark), None):
            assumed.append((written, cells, np.array([bool(cell.mark) for cell in found])[codes]))
    for written, cells, doubtful in assumed:
        if OTHER_MARK[written] in shown:
            sheet.refuse(doubtful, cells, both_ways(written))


def _plain(sheet: Sheet, cells: Series, doubt_points: bool = False) -> Floats | None:
    """The values, if all are finite numbers as programs write them; this is only a faster way to the same result."""
    values: Floats | None = None
    if cells.dtype.kind in "biuf":
        values = cells.to_numpy(float, na_value=np.nan)
    elif isinstance(cells.dtype, pd.StringDtype):
        text = pa.array(texts(cells))
        doubt_points = doubt_points or sheet.decimal == "," or sheet.separator == ";"
        if not (doubt_points and pc.any(pc.match_substring(text, ".")).as_py()):
            with suppress(pa.ArrowInvalid):
                values = pc.if_else(pc.equal(text, ""), None, text).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return None if values is None or (np.abs(values) > LARGEST).any() else values


def _numerals(cells: Series) -> tuple[Array, list[Numeral]]:
    """Each row's place among the distinct cells, and those. A float stays one: as text, 1.234 would be in doubt."""
    try:
        codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    except (TypeError, pa.ArrowException):
        codes, distinct = np.arange(len(cells)), cells
    return codes, [Numeral(None, None) if is_collection(cell) else numeral(cell) for cell in distinct.tolist()]


def _shown(sheet: Sheet, found: list[Numeral]) -> Mark | None:
    """The decimal mark that a column's own cells show, unless they show both."""
    if shown := {cell.shown for cell in found} - {None}:
        return shown.pop() if len(shown) == 1 else None
    if sheet.decimal or not (doubtful := [cell for cell in found if cell.mark]):
        return None
    # No format writes both 512 and, with three decimals, 1,230. Nor do dollars or pounds come with decimal commas.
    whole = any(cell.digits.isdigit() and cell.point for cell in found)
    thousands = whole and any(cell.digits.endswith("0") for cell in doubtful)
    if doubtful[0].mark == ",":
        return "." if thousands or doubtful[0].currency in ("$", "£", "¥", "₹") else None
    return "," if thousands and sheet.separator == ";" else None


def _usual(sheet: Sheet, found: list[Numeral]) -> Mark | None:
    """Spreadsheets put semicolons between fields where the comma is the decimal mark."""
    marks = {cell.mark for cell in found} - {None}
    return "," if sheet.separator == ";" and marks == {","} and all(cell.shown != "." for cell in found) else None


def _values(
    sheet: Sheet, cells: Series, codes: Array, found: list[Numeral], column: Column, mark: Mark | None
) -> Floats:
    values, problems = np.empty(len(found)), {}
    for code, cell in enumerate(found):
        try:
            values[code] = column.number(cell, mark)
        except CellError as problem:
            problems[code] = str(problem)
    sheet.refuse_cells(codes, problems, cells)
    return values[codes]

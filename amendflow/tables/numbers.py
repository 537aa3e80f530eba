"""Columns of numbers: how one is written, and its values. `Column.number` reads each distinct cell."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from amendflow.arrays import Array, Floats, Series
from amendflow.errors import option
from amendflow.tables.cells import LARGEST, is_collection
from amendflow.tables.columns import CellError, Column, Kind, both_ways
from amendflow.tables.numerals import OTHER_MARK, POINT_CURRENCIES, Mark, Numeral, numeral
from amendflow.tables.sheet import Sheet, texts

_NEAR_THOUSANDS = 100
"""A column that reaches this may pass 1,000 later; one that stays below has no use for a thousands separator."""


def learn_numbers(
    sheet: Sheet, cells: Series, kind: Kind, as_asked: bool = False, feature: bool = True
) -> tuple[Column, Floats]:
    """How a training column is written, by its own cells, and its values.

    It may mix currencies, or per cents and bare numbers, only if it is read as numbers `as_asked`.
    Only a `feature` could be read as another kind.
    """
    column = Column(name=str(cells.name).strip(), kind=kind)
    values, found, mark = _plain(sheet, cells), list[Numeral](), sheet.decimal
    if values is None:
        codes, found = _numerals(cells)
        mark = _shown(found) or mark or _implied(sheet, found)
        signs = list(dict.fromkeys(cell.currency for cell in found if cell.currency))
        percents = [cell.point or cell.comma or 0 for cell in found if cell.percent]
        column = Column(
            name=column.name,
            kind=kind,
            currency=signs[0] if len(signs) == 1 or (signs and not as_asked) else "",
            percent=True if percents and max(map(abs, percents)) <= 1 and not as_asked else None,
        )
        other_kind = f" If the column holds codes, give {option('columns', {column.name: 'category'})}"
        values = _values(sheet, cells, codes, found, column, mark, other_kind if feature else "")
    elif (values % 1 > 0).any():
        mark = "."
    mark = mark or ("." if (values % 1 > 0).any() else None)
    largest = np.nanmax(np.abs(values), initial=0)
    grouped = any(mark and OTHER_MARK[mark] in cell.digits and cell.shown != OTHER_MARK[mark] for cell in found)
    style = {
        "decimal": mark,
        "grouped": grouped or bool(mark == "," and largest >= _NEAR_THOUSANDS),
        "percent": False if largest > 1 and not any(cell.percent for cell in found) else column.percent,
    }
    return column.model_copy(update=style), values


def read_numbers(sheet: Sheet, cells: Series, column: Column) -> Floats:
    """`column.read` of every cell. Only a text file, or the user, can set another decimal mark than training had."""
    key = str(cells.name)
    expects_groups = column.grouped and column.decimal == ","
    values = _plain(sheet, cells, expects_groups or sheet.marks.get(key) == ",")
    if values is not None and not (column.percent and (np.abs(values) > 1).any()):
        return values
    codes, found = _numerals(cells)
    mark, shown = sheet.decimal, _shown(found)
    if sheet.separator:
        if shown:
            sheet.marks[key] = shown
        mark = sheet.marks.get(key) or mark
        if not (mark or column.grouped or column.decimal == ","):
            mark = _implied(sheet, found)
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
        if mark := _shown(found) or _of_thousands(sheet, found):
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


def _shown(found: list[Numeral]) -> Mark | None:
    """The decimal mark that a column's cells prove, unless they have both."""
    shown = {cell.shown for cell in found} - {None}
    return shown.pop() if len(shown) == 1 else None


def _of_thousands(sheet: Sheet, found: list[Numeral]) -> Mark | None:
    """The decimal mark, if the other one must group thousands: no format writes 512 and, with decimals, 1,230."""
    doubtful = [cell for cell in found if cell.mark]
    if doubtful and doubtful[0].mark == "," and doubtful[0].currency in POINT_CURRENCIES:
        return "."
    if not any(c.digits.endswith("0") for c in doubtful) or not any(c.digits.isdigit() and c.point for c in found):
        return None
    return "." if doubtful[0].mark == "," else "," if sheet.separator == ";" else None


def _implied(sheet: Sheet, found: list[Numeral]) -> Mark | None:
    """The mark of cells that prove none. Spreadsheets put semicolons between fields where it is the comma."""
    if any(cell.shown for cell in found):
        return None
    by_custom = sheet.separator == ";" and {cell.mark for cell in found} - {None} == {","}
    return _of_thousands(sheet, found) or ("," if by_custom else None)


def _values(
    sheet: Sheet, cells: Series, codes: Array, found: list[Numeral], column: Column, mark: Mark | None, remedy: str = ""
) -> Floats:
    values, problems = np.empty(len(found)), {}
    for code, cell in enumerate(found):
        try:
            values[code] = column.number(cell, mark)
        except CellError as problem:
            problems[code] = str(problem) + (remedy if cell.point is None and cell.comma is None else "")
    sheet.refuse_cells(codes, problems, cells)
    return values[codes]

"""Numbers as spreadsheets write them: decimal commas, grouped thousands, currency signs and per cents."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from amendflow.arrays import Array, Floats, Series
from amendflow.tables.cells import as_number
from amendflow.tables.sheet import Sheet, texts

_STYLES = {
    ".": r"[+-]?(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?([eE][+-]?\d+)?%?",
    ",": r"[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?([eE][+-]?\d+)?%?",
}
_DECORATION = re.compile(r"[$€£¥]\s*|\s*[$€£¥]|\s+(?=%)|(?<=\d)[\s'’](?=\d{3}(?!\d))")


def decimal_mark(cells: Series) -> str | None:
    """The mark that these cells show to be the decimal one; `None` if they leave it open, as 1,234 does."""
    point, comma = (cells.str.fullmatch(style) for style in _STYLES.values())
    return "." if (point & ~comma).any() else "," if (comma & ~point).any() else None


def read_numbers(sheet: Sheet, column: Series) -> tuple[Floats, Array]:
    """The column as floats with NaN for missing, and a mask of the cells that are not numbers."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(float, na_value=np.nan), np.zeros(len(column), bool)
    text = texts(column)
    if sheet.decimal != ",":
        with suppress(pa.ArrowInvalid):
            cells = pa.array(text)
            plain = pc.if_else(pc.equal(cells, ""), None, cells).cast(pa.float64())
            return plain.to_numpy(zero_copy_only=False), np.zeros(len(column), bool)
    codes, distinct = pd.factorize(text)
    cells = pd.Series([_DECORATION.sub("", cell).replace("−", "-") for cell in distinct.tolist()], dtype="str")
    mark = decimal_mark(cells) or sheet.decimal
    styled = cells.str.fullmatch(_STYLES[mark or "."])
    if mark is None:
        sheet.refuse(
            (styled & cells.str.contains(",")).to_numpy()[codes],
            column,
            "could have a decimal comma or a thousands separator. Say which with --decimal , or --decimal .",
        )
    plain = cells.str.replace(".", "").str.replace(",", ".") if mark == "," else cells.str.replace(",", "")
    numbers = [_number(cell) for cell in plain.where(styled, cells).tolist()]
    return np.array(numbers, float)[codes], np.array([number is None for number in numbers], bool)[codes]


def _number(cell: str) -> float | None:
    try:
        # float() would read 1_2 as 12.
        return None if "_" in cell else float(cell[:-1] + "e-2") if cell.endswith("%") else as_number(cell)
    except ValueError:
        return None

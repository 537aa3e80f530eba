"""Working out what a feature column holds."""

from itertools import product
from typing import get_args

import numpy as np
import pandas as pd

from amendflow.arrays import Array, Series
from amendflow.errors import InputError, unknown
from amendflow.tables.cells import BOOLEANS, MISSING, as_words
from amendflow.tables.columns import Column, Kind
from amendflow.tables.numbers import read_numbers
from amendflow.tables.parse import finite_numbers, parse_column, read_dates
from amendflow.tables.sheet import Sheet, texts

MOSTLY = 0.9
"""If this share of a column is numbers, or dates, the rest are mistakes and not categories."""
_SAMPLE = 2_000
_PAIRS = ({"true", "false"}, {"yes", "no"}, {"y", "n"}, {"t", "f"})
_DAYS = [
    sep.join(order) for sep in "/.-" for year in ("%Y", "%y") for order in (("%d", "%m", year), ("%m", "%d", year))
]
_DAYS += ["%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"]
_PATTERNS = ["".join(pair) for pair in product(_DAYS, ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"))]


class NotAFeatureError(Exception):
    """The column holds nothing to learn from; the message says why."""


def read_column(sheet: Sheet, cells: Series, wanted: str | None = None) -> tuple[Column, Array]:
    """What the column is, and its parsed values. `wanted` is a kind, or a `strptime` pattern for dates."""
    name = str(cells.name).strip()
    if wanted is None or wanted == "date":
        sample = texts(cells.iloc[:: len(cells) // _SAMPLE + 1])
        if not len(sample := sample[~sample.str.lower().isin(MISSING)]):
            sample = (sample := texts(cells))[~sample.str.lower().isin(MISSING)][:_SAMPLE]
        if not len(sample):
            raise NotAFeatureError("empty")
        if wanted is None and (kind := _numeric_kind(sheet, cells, sample)):
            return Column(name=name, kind=kind), finite_numbers(sheet, cells, *read_numbers(sheet, cells))
        column = _date_column(sheet, cells, sample) or Column(
            name=name, kind="date" if wanted else _token_kind(sample, cells)
        )
    elif "%" in wanted:
        column = Column(name=name, kind="date", date_format=wanted)
    elif wanted in get_args(Kind):
        column = Column.model_validate({"name": name, "kind": wanted})
    else:
        raise unknown("kind of column", wanted, [*get_args(Kind), "drop"])
    return column, parse_column(sheet, cells, column)


def _numeric_kind(sheet: Sheet, cells: Series, sample: Series) -> Kind | None:
    if cells.dtype.kind in "iuf":
        return "number"
    spelt = set(sample.str.lower().unique())
    if any(spelt <= pair for pair in _PAIRS):
        return "boolean"
    if sample.str.fullmatch(r"0\d+").any():
        return None  # Codes, such as postcodes.
    if spelt <= {"0", "1"}:
        return "number"
    # The sample alone may leave the decimal mark open; the whole column settles or refuses that later.
    _, bad = read_numbers(Sheet(sheet.frame, sheet.name, decimal=sheet.decimal or "."), sample)
    numeric = ~bad & ~sample.str.lower().isin(BOOLEANS).to_numpy()
    return (
        "number"
        if numeric.mean() >= MOSTLY or (not bad.any() and spelt - {"0", "1"} <= BOOLEANS.keys() and numeric.any())
        else None
    )


def _date_column(sheet: Sheet, cells: Series, sample: Series) -> Column | None:
    name = str(cells.name).strip()
    if (
        sample.str.fullmatch(r"(\d{1,4}[-/. ]\w{1,9}[-/. ]|[A-Za-z]{3,9} \d{1,2}, )\d{1,4}([ T].{0,30})?").mean()
        < MOSTLY
    ):
        return None

    def fitting(patterns: list[str | None], among: Series, share: float) -> list[str | None]:
        return [pattern for pattern in patterns if (~read_dates(among, pattern)[1]).mean() >= share]

    if fitting([None], sample, MOSTLY):
        return Column(name=name, kind="date")
    readings = {pattern: read_dates(cells, pattern) for pattern in fitting([*_PATTERNS], sample[:20], 0.8)}
    ranked = sorted(readings, key=lambda pattern: readings[pattern][1].sum())
    if not ranked:
        return None
    days, bad = readings[ranked[0]]
    for other in ranked[1:]:
        if readings[other][1].sum() == bad.sum() and not np.array_equal(readings[other][0], days, equal_nan=True):
            raise InputError(
                f"{sheet.name}, column {name!r}: dates such as {sample.iloc[0]!r} could have the day or the month "
                f"first. Say which: --column '{name}={ranked[0]}' or --column '{name}={other}'."
            )
    return Column(name=name, kind="date", date_format=ranked[0])


def _token_kind(sample: Series, cells: Series) -> Kind:
    if isinstance(cells.iloc[cells.notna().argmax()], list | dict | np.ndarray):
        raise InputError(f"Column {cells.name!r} holds lists. Spread it over one column for each entry, or drop it.")
    distinct = pd.unique(sample)
    if len(distinct) <= max(len(sample) // 10, min(20, len(sample) // 2)):
        return "category"
    if np.mean([len(as_words(cell)) for cell in distinct]) >= 2:
        return "text"
    if texts(cells).nunique() > 0.95 * len(cells):
        raise NotAFeatureError("nearly every value is different, like an id")
    return "category"

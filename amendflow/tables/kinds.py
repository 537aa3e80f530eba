"""Working out what a feature column holds."""

import re
from collections import Counter
from contextlib import suppress
from itertools import product
from typing import get_args

import numpy as np
import pandas as pd

from amendflow.arrays import Array, Series
from amendflow.errors import InputError, option, unknown
from amendflow.tables.cells import BOOLEANS, MISSING, as_terms, as_vector, is_collection
from amendflow.tables.columns import Column, Kind
from amendflow.tables.numbers import learn_numbers
from amendflow.tables.numerals import numeral
from amendflow.tables.parse import parse_column, read_dates
from amendflow.tables.sheet import Sheet, texts

MOSTLY = 0.9
"""If this share of a column is numbers, or dates, the rest are mistakes and not categories."""
_SAMPLE = 2_000
_PAIRS = ({"true", "false"}, {"yes", "no"}, {"y", "n"}, {"t", "f"})
_DAYS = [
    sep.join(order) for sep in "/.-" for year in ("%Y", "%y") for order in (("%d", "%m", year), ("%m", "%d", year))
]
_DAYS += ["%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"]
_DAYS += ["%a, %d %b %Y", "%Y年%m月%d日"]
_HOURS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_PATTERNS = ["".join(pair) for pair in product(_DAYS, _HOURS)]
_LIKE_A_DATE = (
    r"([A-Z][a-z]{2}, )?(\d{1,4}[-/. 年][^-/. 月]{1,9}[-/. 月]|[A-Za-z]{3,9} \d{1,2}, )\d{1,4}日?([ T].{0,40})?"
)
_CODE = re.compile(r"(?<![\d.,eE+-])0\d|^\+")
"""A leading zero or plus marks groups of digits as a code or a telephone number, and not a vector."""
_VECTOR_SAMPLE = 100


class NotAFeatureError(Exception):
    """The column holds nothing to learn from; the message says why."""


def read_column(sheet: Sheet, cells: Series, wanted: str | None = None) -> tuple[Column, Array]:
    """What the column is, and its parsed values. `wanted` is a kind, or a `strptime` pattern for dates."""
    name = str(cells.name).strip()
    if wanted in ("number", "boolean"):
        return learn_numbers(sheet, cells, "number" if wanted == "number" else "boolean", as_asked=True)
    if wanted in ("category", "text"):
        column = Column(name=name, kind="text" if wanted == "text" else "category", tokenizer=2)
    elif wanted and "%" in wanted:
        column = Column(name=name, kind="date", date_format=wanted)
    elif wanted not in (None, "date", "vector"):
        raise unknown("kind of column", str(wanted), [*get_args(Kind), "drop"])
    elif not len(filled := _sample(cells)):
        raise NotAFeatureError("empty")
    elif wanted == "vector":
        column = _vector_column(name, filled, 0) or Column(name=name, kind="vector")
    elif not wanted and is_collection(filled.iloc[0]):
        if isinstance(filled.iloc[0], dict):
            raise InputError(
                f"{sheet.name}, column {name!r} holds records. Give each of their fields a column, "
                f"or leave it out with {option('columns', {name: 'drop'})}."
            )
        column = _vector_column(name, filled, MOSTLY) or Column(name=name, kind="text", tokenizer=2)
    elif wanted:
        column = _date_column(sheet, cells, texts(filled)) or Column(name=name, kind="date")
    elif cells.dtype.kind in "iuf":
        return learn_numbers(sheet, cells, "number")
    elif kind := _numeric_kind(sample := texts(filled)):
        return learn_numbers(sheet, cells, kind)
    else:
        column = (
            _date_column(sheet, cells, sample)
            or _vector_column(name, sample, MOSTLY)
            or Column(name=name, kind=_token_kind(sample, cells), tokenizer=2)
        )
    return column, parse_column(sheet, cells, column)


def _sample(cells: Series) -> Series:
    """Some of the cells that are not missing."""
    for some in (cells.iloc[:: len(cells) // _SAMPLE + 1], cells):
        some = some.dropna()
        if some.dtype == object:
            some = some[np.array([not isinstance(c, str) or c.strip().lower() not in MISSING for c in some], bool)]
        elif some.dtype.kind not in "biufM":
            some = some[~texts(some).str.lower().isin(MISSING)]
        if len(some):
            break
    return some.iloc[:_SAMPLE]


def _vector_column(name: str, sample: Series, share: float) -> Column | None:
    """Lists of whole numbers in many lengths are sets of codes; with fractions, a differing length is a mistake."""
    sample = sample.iloc[:: len(sample) // _VECTOR_SAMPLE + 1]
    sizes, fractions = Counter[int](), False
    for cell in sample:
        if isinstance(cell, str):
            # NumPy prints a long vector with a gap. Taking it for one gets it refused, and not read as words.
            cell = cell.replace("...", "0") if cell.startswith("[") else "" if share and _CODE.search(cell) else cell
        elif share and hasattr(cell, "__iter__") and any(isinstance(entry, str) for entry in cell):
            continue
        with suppress(ValueError):
            if (vector := as_vector(cell)) is not None:
                sizes[len(vector)] += 1
                fractions = fractions or bool((vector % 1 > 0).any())
    if not sizes:
        return None
    size, count = sizes.most_common(1)[0]
    bare = size == 1 and isinstance(sample.iloc[0], str) and not sample.iloc[0].startswith("[")
    if bare or (sizes.total() if fractions else count) < share * len(sample):
        return None
    return Column(name=name, kind="vector", size=size)


def _numeric_kind(sample: Series) -> Kind | None:
    spelt = set(sample.str.lower().unique())
    if any(spelt <= pair for pair in _PAIRS):
        return "boolean"
    if sample.str.fullmatch(r"0\d+").any():
        return None  # Codes, such as postcodes.
    if spelt <= {"0", "1"}:
        return "number"
    if sample.str.fullmatch(r"-?\d+(\.\d+)?").all():
        return "number"
    bad = ~sample.isin([cell for cell in sample.unique() if numeral(cell)[:2] != (None, None)]).to_numpy()
    numeric = ~bad & ~sample.str.lower().isin(BOOLEANS).to_numpy()
    return (
        "number"
        if numeric.mean() >= MOSTLY or (not bad.any() and spelt - {"0", "1"} <= BOOLEANS.keys() and numeric.any())
        else None
    )


def _date_column(sheet: Sheet, cells: Series, sample: Series) -> Column | None:
    name = str(cells.name).strip()
    if sample.str.fullmatch(_LIKE_A_DATE).mean() < MOSTLY:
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
                f"first. Say which: {option('columns', {name: ranked[0]})} or {option('columns', {name: other})}."
            )
    return Column(name=name, kind="date", date_format=ranked[0])


def _token_kind(sample: Series, cells: Series) -> Kind:
    distinct = pd.unique(sample)
    if len(distinct) <= max(len(sample) // 10, min(20, len(sample) // 2)):
        return "category"
    if np.mean([len(as_terms(cell)) for cell in distinct]) >= 2:
        return "text"
    if texts(cells).nunique() > 0.95 * len(cells):
        raise NotAFeatureError("nearly every value is different, like an id")
    return "category"

"""When nodes appear, and the durations that count from then."""

import re

import numpy as np

from amendflow.arrays import Array, Series
from amendflow.data.source import TableOptions
from amendflow.errors import InputError, option
from amendflow.tables.columns import Column
from amendflow.tables.kinds import NotAFeatureError, read_column
from amendflow.tables.relations import Clock
from amendflow.tables.sheet import Sheet

_SECONDS = {"w": 604_800, "week": 604_800, "d": 86_400, "day": 86_400, "h": 3_600, "hour": 3_600}
_SECONDS |= {"m": 60, "min": 60, "minute": 60, "s": 1, "sec": 1, "second": 1}
_NUMBER = r"\d+\.?\d*(?:e[+-]?\d+)?|\.\d+"
_PART = re.compile(rf"({_NUMBER}) *(weeks?|days?|hours?|minutes?|min|seconds?|sec|[wdhsWDHS]|m) *")


def read_times(sheet: Sheet, cells: Series, wanted: str | None, required: bool = True) -> tuple[Column, Array]:
    """The time column and its values. Where none is `required`, a node without one has always been there."""
    try:
        column, times = read_column(sheet, cells, None if wanted == "drop" else wanted)
        usable = column.kind in ("date", "number")
    except NotAFeatureError:
        usable = False
    if not usable:
        raise InputError(f"{sheet.name}, column {cells.name!r}: a time column must hold dates or numbers.")
    empty = np.isnan(times)
    problem = "is not a time. A split in time needs one for every node."
    sheet.refuse(empty & required, cells, problem)
    return column, np.where(empty, -np.inf, times.astype(float))


def clock_for(column: Column, options: TableOptions) -> Clock:
    """The clock of this time column, with the options' durations in its unit."""
    durations = {name: _duration(name, getattr(options, name), column) for name in ("score_after", "label_delay")}
    return Clock(column=column, **durations)


def _duration(name: str, given: str | None, column: Column) -> float:
    text = (given or "0").strip()
    if re.fullmatch(_NUMBER, text) and np.isfinite(float(text)) and (column.kind != "date" or not float(text)):
        return float(text)
    if column.kind != "date":
        raise InputError(
            f"{option(name, given)}: {column.name!r} holds numbers, so give a number of its units, 0 or more."
        )
    if (seconds := seconds_in(text)) is None:
        raise InputError(
            f"{option(name, given)}: {column.name!r} holds dates, so give a duration such as 2w, 1d, 6h, 30m or 45s."
        )
    return seconds / 86_400


def seconds_in(text: str) -> float | None:
    """The length of a duration such as `1h30m`; `None` if `text` is none."""
    if not text or _PART.sub("", text):
        return None
    return sum(float(count) * _SECONDS[unit.lower().removesuffix("s") or "s"] for count, unit in _PART.findall(text))

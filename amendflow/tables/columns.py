"""Feature columns, and a table of their parsed values."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from amendflow.arrays import Array, Floats
from amendflow.errors import INTERFACE, InputError, missing_value, option
from amendflow.tables.cells import (
    LARGEST,
    as_category,
    as_days,
    as_terms,
    as_text,
    as_vector,
    as_words,
    is_collection,
    without_zero_fraction,
)
from amendflow.tables.numerals import OTHER_MARK, POINT_CURRENCIES, Mark, Numeral, numeral

Kind = Literal["number", "boolean", "date", "category", "text", "vector"]


class CellError(ValueError):
    """A cell cannot be read. The message goes on from the cell's value: "is not a date"."""


class Column(BaseModel):
    """How one column of a table is read. The defaults are how bundles of formats 1 and 2 read theirs."""

    model_config = ConfigDict(frozen=True)

    name: str
    kind: Kind
    date_format: str | None = None
    """The `strptime` pattern of dates that are not ISO 8601."""
    required: bool = True
    """A column that is not required may be absent from a table or a row, and is then missing."""
    decimal: Mark | None = None
    """The decimal mark of the training table, if it showed one."""
    grouped: bool = False
    """Whether the other mark stands between thousands in a number that could be read both ways."""
    currency: str = ""
    """The sign that amounts had in training. Another one is refused."""
    percent: bool | None = None
    """Whether training had per cents up to 100%, or bare numbers beyond 1: either way 26 and 26% are not mixed."""
    size: int = 1
    """How many numbers a cell holds."""
    tokenizer: Literal[1, 2] = 1
    """With 2, a category matches in any spelling of its number, and text without spaces is split."""

    @property
    def has_tokens(self) -> bool:
        """Whether the column is read as words or categories, and not as numbers."""
        return self.kind in ("category", "text")

    def read(self, value: Any) -> Any:
        """One cell as the model takes it: a float (days since 1970 for a date, NaN if missing), a vector, or text."""
        try:
            return self.parse(value)
        except CellError as problem:
            raise InputError(f"{self.name}: {as_text(value)[:80]!r} {problem}") from None

    def parse(self, value: Any) -> Any:
        """`read`, for callers that say themselves where the cell is: it raises `CellError`."""
        kind = self.kind
        if kind == "vector":
            return self._vector(value)
        if is_collection(value):
            if kind != "text" or isinstance(value, dict):
                raise CellError(f"is a {type(value).__name__}: expected one value.")
            return " ".join(map(as_text, value))
        if kind == "date":
            try:
                return as_days(value, self.date_format)
            except ValueError:
                written = "YYYY-MM-DD" + (f" or {self.date_format}" if self.date_format else "")
                raise CellError(f"is not a date. Write it as {written}, or leave it empty.") from None
        return as_text(value) if self.has_tokens else self.number(numeral(value))

    def number(self, cell: Numeral, decimal: Mark | None = None) -> float:
        """The cell's value. `decimal` is the mark of its file, if known, and goes before that of training."""
        if cell.mark and not decimal:
            if self.grouped or self.decimal == cell.mark:
                decimal = self.decimal
            elif cell.mark == "," and cell.currency not in POINT_CURRENCIES:
                raise CellError(both_ways(cell.mark))
        number = cell.comma if cell.point is None or (cell.mark and decimal == ",") else cell.point
        if number is None:
            raise CellError(f"is not a {self.kind}. Correct it, or use {missing_value()} for a missing value.")
        if abs(number) > LARGEST:
            raise CellError(_infinite())
        if self.currency and cell.currency not in ("", self.currency):
            raise CellError(f"is not in {self.currency}, the currency of this column. Convert it.")
        if self.percent and not cell.percent and abs(number) > 1:
            raise CellError(f"has no % sign, unlike the rest of its column. Write '{number:g}%' or {number / 100:g}.")
        if self.percent is False and cell.percent:
            raise CellError("has a % sign, unlike in training. Write the number as it was written there.")
        return number

    def tokens(self, text: str) -> list[str]:
        """The category, or the distinct words, of a cell that has been read."""
        if self.kind == "text":
            return as_words(text) if self.tokenizer == 1 else as_terms(text)
        return as_category(text if self.tokenizer == 1 else without_zero_fraction(text))

    def _vector(self, value: Any) -> Floats:
        try:
            vector = as_vector(value)
        except ValueError:
            raise CellError(f"is not a list of {self.size} numbers.") from None
        if vector is None:
            return np.full(self.size, np.nan)
        if len(vector) != self.size:
            raise CellError(f"has {len(vector)} numbers, but the vectors of this column have {self.size}.")
        if (np.abs(vector) > LARGEST).any():
            raise CellError(_infinite())
        return vector


def both_ways(mark: Mark) -> str:
    """What is wrong with a number such as `1,234` whose decimal mark is not known."""
    problem = f"could have a decimal {'comma' if mark == ',' else 'point'} or a thousands separator."
    if INTERFACE.get() == "http":
        return f"{problem} Send it as a JSON number."
    return f"{problem} Say which with {option('decimal', mark)} or {option('decimal', OTHER_MARK[mark])}{_or_number()}"


def _or_number() -> str:
    return "" if INTERFACE.get() == "cli" else " when reading a file, or give it as a float."


def _infinite() -> str:
    return f"is infinite or beyond {LARGEST}. Replace it, or use {missing_value()} for a missing value."


@dataclass(frozen=True, eq=False)
class Table:
    """Parsed feature columns: text for those that have tokens, else floats with NaN for missing.

    A column of vectors is `[size, column.size]`.
    """

    size: int
    columns: tuple[Column, ...]
    values: tuple[Array, ...]

    def __getitem__(self, rows: Array) -> "Table":
        return Table(len(rows), self.columns, tuple(values[rows] for values in self.values))


def column_key(name: object) -> str:
    """What column names are compared by: they match in any letter case."""
    return str(name).strip().casefold()

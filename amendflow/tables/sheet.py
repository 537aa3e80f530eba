"""A table with a name, so that every complaint can say where."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from amendflow.arrays import Array, Frame, Series
from amendflow.errors import InputError
from amendflow.tables.cells import as_text
from amendflow.tables.columns import column_key

MAX_COLUMNS = 20_000


@dataclass(frozen=True, eq=False)
class Sheet:
    frame: Frame
    name: str
    first_row: int = 1
    """The number of the frame's first row, counting from the row below the header."""
    decimal: str | None = None
    """The decimal mark of numbers written as text, where it is known."""

    def __post_init__(self) -> None:
        if not isinstance(self.frame, pd.DataFrame):
            raise InputError(f"{self.name} must be a pandas DataFrame, not {type(self.frame).__name__}.")
        check_width(self.frame.shape[1], self.name)

    def __len__(self) -> int:
        return len(self.frame)

    @cached_property
    def _places(self) -> dict[str, int]:
        places: dict[str, int] = {}
        for place, name in enumerate(self.frame.columns):
            if places.setdefault(column_key(name), place) != place and column_key(name):
                raise InputError(f"{self.name} has two columns called {name!r} (letter case aside). Rename one.")
        return places

    def __contains__(self, name: str) -> bool:
        return column_key(name) in self._places

    def column(self, name: str, remedy: str = "") -> Series:
        if name not in self:
            have = ", ".join(map(str, self.frame.columns[:20]))
            raise InputError(f"{self.name} has no column {name!r}; it has: {have}. {remedy}".strip())
        return self.frame.iloc[:, self._places[column_key(name)]]

    def refuse(self, bad: Array, column: Series, problem: str) -> None:
        """Raise for the first row that `bad` marks, if any."""
        if bad.any():
            place = int(np.argmax(bad))
            value: Any = column.iloc[place]
            others = f" ({bad.sum() - 1:,} more rows like it)" if bad.sum() > 1 else ""
            raise InputError(
                f"{self.name}, row {self.first_row + place}, column {str(column.name)!r}{others}: "
                f"{as_text(value)[:80]!r} {problem}"
            )


def check_width(columns: int, name: str) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{name} has {columns:,} columns; the limit is {MAX_COLUMNS:,}. Put words in one text column.")


def texts(column: Series) -> Series:
    """`as_text` of every cell."""
    if isinstance(column.dtype, pd.StringDtype):
        return column.astype("str").fillna("").str.strip()
    if pd.api.types.is_integer_dtype(column.dtype):
        return pd.Series(pa.array(column).cast(pa.large_string()).fill_null(""), column.index, "str", column.name)
    return pd.Series([as_text(value) for value in column], column.index, "str", column.name)


def id_texts(sheet: Sheet, column: Series) -> Series:
    """`texts` for a column of ids, which must be there and must be exact."""
    if pd.api.types.is_float_dtype(column.dtype):
        exact = 2 ** (np.finfo(getattr(column.dtype, "numpy_dtype", column.dtype)).nmant + 1)
        rounded = np.abs(column.to_numpy(float, na_value=0)) >= exact
        sheet.refuse(rounded, column, "is too long for a floating-point column. Store ids as text or integers.")
    ids = texts(column)
    sheet.refuse((ids == "").to_numpy(), column, "is not an id. Fill it in, or remove the row.")
    return ids

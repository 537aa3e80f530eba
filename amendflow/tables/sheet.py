"""A table with a name, so that every complaint can say where."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from amendflow.arrays import Array, Frame, Series
from amendflow.errors import InputError
from amendflow.tables.cells import as_text
from amendflow.tables.columns import column_key
from amendflow.tables.numerals import Mark

MAX_COLUMNS = 20_000


@dataclass(frozen=True, eq=False)
class Sheet:
    frame: Frame
    name: str
    first_row: int = 1
    """The number of the frame's first row, counting from the row below the header."""
    decimal: Mark | None = None
    """The decimal mark that the user named."""
    separator: str | None = None
    """What stands between fields, if the table is a text file."""
    marks: dict[str, Mark] = field(default_factory=dict)
    """The decimal mark that each column has shown so far. The chunks of a file share it."""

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

    @cached_property
    def _levels(self) -> dict[str, int]:
        return {column_key(name): level for level, name in enumerate(self.frame.index.names) if name is not None}

    def __contains__(self, name: str) -> bool:
        return column_key(name) in self._places or column_key(name) in self._levels

    def column(self, name: str, remedy: str = "") -> Series:
        """The column, or else the level of the frame's index, that has this name in any letter case."""
        if name not in self:
            have = ", ".join(map(str, self.frame.columns[:20]))
            if not self._levels and not isinstance(self.frame.index, pd.RangeIndex):
                remedy += f" If it is the index, name that: frame.rename_axis({name!r})."
            raise InputError(f"{self.name} has no column {name!r}; it has: {have}. {remedy.strip()}".strip())
        if column_key(name) not in self._places:
            return self.frame.index.get_level_values(self._levels[column_key(name)]).to_series(self.frame.index)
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

    def refuse_cells(self, codes: Array, problems: dict[int, str], column: Series) -> None:
        """Raise for the first row whose code, its place among the column's distinct cells, has a problem."""
        if problems:
            bad = np.isin(codes, list(problems))
            self.refuse(bad, column, problems[codes[np.argmax(bad)]])


def check_width(columns: int, name: str) -> None:
    """Refuse a table with more than `MAX_COLUMNS` columns."""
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

"""Feature columns, and a table of their parsed values."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from amendflow.arrays import Array
from amendflow.errors import InputError, missing_value
from amendflow.tables.cells import LARGEST, as_days, as_number

Kind = Literal["number", "boolean", "date", "category", "text"]


class Column(BaseModel):
    """How one column of a node table is read."""

    model_config = ConfigDict(frozen=True)

    name: str
    kind: Kind
    date_format: str | None = None
    """The `strptime` pattern of dates that are not ISO 8601."""
    required: bool = True
    """A column that is not required may be absent from a table or a row, and is then missing."""

    @property
    def has_tokens(self) -> bool:
        return self.kind in ("category", "text")

    def read(self, value: Any) -> Any:
        """One cell as the model takes it: a float (days since 1970 for a date, NaN if missing), or else its text."""
        if isinstance(value, list | dict):
            raise InputError(f"{self.name}: expected one value, not a {type(value).__name__}.")
        if self.has_tokens:
            return value
        try:
            number = as_days(value, self.date_format) if self.kind == "date" else as_number(value)
        except ValueError:
            raise InputError(f"{self.name}: {str(value)[:80]!r} is not a {self.kind}.") from None
        if abs(number) > LARGEST:
            raise InputError(f"{self.name} is infinite. Use {missing_value()} for a missing value.")
        return number


@dataclass(frozen=True, eq=False)
class Table:
    """Parsed feature columns: text for those that have tokens, else floats with NaN for missing."""

    size: int
    columns: tuple[Column, ...]
    values: tuple[Array, ...]

    def __getitem__(self, rows: Array) -> "Table":
        return Table(len(rows), self.columns, tuple(values[rows] for values in self.values))


def column_key(name: object) -> str:
    """What column names are compared by: they match in any letter case."""
    return str(name).strip().casefold()

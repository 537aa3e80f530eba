"""Feature columns, and a table of their parsed values."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict

from amendflow.arrays import Array

Kind = Literal["number", "boolean", "date", "category", "text"]


class Column(BaseModel):
    """How one column of a node table is read."""

    model_config = ConfigDict(frozen=True)

    name: str
    kind: Kind
    date_format: str | None = None
    """The `strptime` pattern of dates that are not ISO 8601."""

    @property
    def has_tokens(self) -> bool:
        return self.kind in ("category", "text")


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

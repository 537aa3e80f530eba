"""How a model reads edges and time. It remembers this, so prediction needs no options."""

from pydantic import BaseModel, ConfigDict

from amendflow.tables.cells import as_category, as_text, without_zero_fraction
from amendflow.tables.columns import Column


def type_name(value: object) -> str:
    """An edge's type as a layout spells it: in any letter case, and with 3.0 as 3."""
    return as_category(without_zero_fraction(as_text(value)))[0]


class EdgeLayout(BaseModel):
    """What the columns of an edge table mean. The default is an undirected table of two ends and nothing more."""

    model_config = ConfigDict(frozen=True)

    source: str = "source"
    target: str = "target"
    type_column: str | None = None
    types: tuple[str, ...] = ()
    """The known types, each as `type_name` spells it. Any other type, or none, has the code `len(types)`."""
    weights: tuple[Column, ...] = ()
    """Numbers on an edge, of either sign."""
    time: Column | None = None
    directed: bool = False
    add_missing_nodes: bool = False
    """Whether an id that only the edges have is a node without columns."""

    @property
    def columns(self) -> list[str]:
        """The names of the further columns that are read."""
        names = [self.type_column, *(weight.name for weight in self.weights), self.time and self.time.name]
        return [name for name in names if name]

    def type_code(self, cell: object) -> int:
        """The code of one cell of the type column."""
        name = type_name(cell)
        return self.types.index(name) if name in self.types else len(self.types)

    @property
    def plain(self) -> bool:
        """Whether an edge says nothing but that its ends are neighbours."""
        return not (self.type_column or self.weights or self.time or self.directed)


class Clock(BaseModel):
    """When a node appears, is scored and gets its label. Dates count in days since 1970, and numbers as they are."""

    model_config = ConfigDict(frozen=True)

    column: Column
    score_after: float = 0.0
    label_delay: float = 0.0

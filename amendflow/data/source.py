"""Where a graph comes from: a small value that can be stored, and read again later."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import model_validator

from amendflow.errors import InputError
from amendflow.observer import SILENT, Observer
from amendflow.tables.format import FileFormat

if TYPE_CHECKING:
    from amendflow.graph.graph import Graph

Reading = dict[str, str]
"""What each column of a node table was taken to be."""


class TableOptions(FileFormat):
    id: str = "id"
    label: str = "label"
    columns: dict[str, str] = {}  # noqa: RUF012 - pydantic copies defaults
    """Kinds to use in place of the inferred ones; also `drop`, or a `strptime` pattern."""
    split_column: str | None = None
    time_column: str | None = None
    unlabelled: str | None = None
    """A label value that stands for no label."""

    def implied_settings(self) -> dict[str, str]:
        if self.split_column and self.time_column:
            raise InputError("Give a split column or a time column, not both.")
        return {"split": "column"} if self.split_column else {"split": "time"} if self.time_column else {}


class Source(TableOptions):
    """A built-in data set, or a node file and an edge file."""

    dataset: str | None = None
    nodes: Path | None = None
    edges: Path | None = None

    @model_validator(mode="after")
    def _one_graph(self) -> Self:
        if self.dataset and (self.nodes or self.edges):
            raise InputError("Give --dataset, or --nodes and --edges, not both.")
        if bool(self.nodes) != bool(self.edges):
            raise InputError("--nodes and --edges go together.")
        return self

    @property
    def name(self) -> str:
        """The default name of the experiment and of the registered model."""
        if self.nodes is None:
            return (self.dataset or "demo").lower().replace(":", "-")
        stem = self.nodes.name.partition(".")[0]
        # Every project has a nodes.csv; its folder tells them apart.
        name = f"{self.nodes.absolute().parent.name}-{stem}" if stem.lower() == "nodes" else stem
        return re.sub(r"[^\w.-]+", "-", name).strip("-.")[:80] or "graph"

    def flags(self) -> list[str]:
        """The command-line options that say the same."""
        given = self.model_dump(mode="json", exclude_defaults=True)
        pairs = [("column", f"{name}={kind}") for name, kind in given.pop("columns", {}).items()]
        return [word for key, value in [*given.items(), *pairs] for word in (f"--{key.replace('_', '-')}", value)]

    def load(self, observer: Observer = SILENT) -> "tuple[Graph, Reading]":
        if self.nodes is None:
            from amendflow.data.catalog import load_dataset

            return load_dataset(self.dataset or "demo", observer), {}
        from amendflow.data.tables import from_tables

        return from_tables(self.name, self.nodes, self.edges, self)

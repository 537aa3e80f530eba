"""Where a graph comes from: a small value that can be stored, and read again later."""

import re
from collections.abc import Set
from datetime import timedelta
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, model_validator

from amendflow.errors import InputError, option
from amendflow.observer import SILENT, Observer
from amendflow.tables.cells import as_text
from amendflow.tables.format import FileFormat

if TYPE_CHECKING:
    from amendflow.graph.graph import Graph

Reading = dict[str, str]
"""What each column of the tables was taken to be."""

ANY_GRAPH = frozenset({"task", "positive"})
"""The options that do not depend on how a graph is given."""


def is_own_teacher(teacher: Any) -> bool:
    """Whether this is a file, a table, an array or a module, and not the name of a teacher to train."""
    return bool(re.search(r"[./\\]", teacher)) if isinstance(teacher, str) else teacher is not None


def _as_duration(value: Any) -> Any:
    if isinstance(value, timedelta):
        return f"{value.total_seconds()}s"
    return str(value) if isinstance(value, Real) else value


def _as_label(value: Any) -> Any:
    return value if value is None else as_text(value)


Duration = Annotated[str | None, BeforeValidator(_as_duration)]
LabelText = Annotated[str | None, BeforeValidator(_as_label)]


class TableOptions(FileFormat):
    """How the user's graph is read; `docs/data.md` and `docs/graphs.md` describe each option."""

    id: str = "id"
    label: str = "label"
    columns: dict[str, str] = {}  # noqa: RUF012 - pydantic copies defaults
    """Kinds to use in place of the inferred ones, in both tables; also `drop`, or a `strptime` pattern."""
    split_column: str | None = None
    time_column: str | None = None
    unlabelled: LabelText = None
    """A label value that stands for no label."""
    task: Literal["auto", "classification", "regression", "multilabel"] = "auto"
    positive: LabelText = None
    """The class of interest among two."""
    edge_source: str | None = None
    edge_target: str | None = None
    edge_type: str | None = None
    edge_time: str | None = None
    edge_weight: Annotated[tuple[str, ...], BeforeValidator(lambda v: (v,) if isinstance(v, str) else v or ())] = ()
    directed: bool = False
    add_missing_nodes: bool = False
    score_after: Duration = None
    label_delay: Duration = None

    def implied_settings(self) -> dict[str, str]:
        """The split that these options ask for, if any."""
        if self.split_column and self.time_column:
            raise InputError(f"Give {option('split_column')} or {option('time_column')}, not both.")
        return {"split": "column"} if self.split_column else {"split": "time"} if self.time_column else {}

    def given(self) -> list[str]:
        """The names of the options that differ from their defaults."""
        return [name for name in self.model_dump(exclude_defaults=True) if name in TableOptions.model_fields]

    def allow_only(self, allowed: Set[str], why: str) -> None:
        """Refuse any other option, since it would have no effect."""
        if idle := [option(name) for name in self.given() if name not in allowed | ANY_GRAPH]:
            raise InputError(f"{', '.join(idle)}: {why}.")

    def check_clock(self, timed: bool, remedy: str = "") -> None:
        """Refuse durations where nodes have no time to count them from."""
        if not timed:
            remedy = remedy or f"Name it with {option('time_column')}"
            why = f"no effect without the time at which each node appeared. {remedy}"
            self.allow_only(TableOptions.model_fields.keys() - {"score_after", "label_delay"}, why)


class Source(TableOptions):
    """A built-in data set, or node files and an edge file."""

    dataset: str | None = None
    nodes: Path | tuple[Path, ...] | None = None
    """One file, or one for each kind of node."""
    edges: Path | None = None
    teacher: Path | None = None
    """The predictions of the user's own teacher."""

    @model_validator(mode="after")
    def _one_graph(self) -> Self:
        if self.dataset and (self.nodes or self.edges):
            raise InputError("Give --dataset, or --nodes and --edges, not both.")
        if bool(self.nodes) != bool(self.edges):
            raise InputError("--nodes and --edges go together.")
        if not self.nodes:
            self.allow_only(set(), "only for your own files, given with --nodes and --edges")
        self.check_clock(bool(self.time_column))
        return self

    @property
    def node_files(self) -> tuple[Path, ...]:
        """Empty for a built-in data set."""
        return (self.nodes,) if isinstance(self.nodes, Path) else self.nodes or ()

    @property
    def files(self) -> tuple[Path, ...]:
        """Every file that is read."""
        return (*self.node_files, *filter(None, (self.edges, self.teacher)))

    @property
    def name(self) -> str:
        """The default name of the experiment and of the registered model."""
        if not self.node_files:
            return (self.dataset or "demo").lower().replace(":", "-")
        stem = (first := self.node_files[0]).name.partition(".")[0]
        # Every project has a nodes.csv; its folder tells them apart.
        name = f"{first.absolute().parent.name}-{stem}" if stem.lower() == "nodes" else stem
        return re.sub(r"[^\w.-]+", "-", name).strip("-.")[:80] or "graph"

    def flags(self) -> list[str]:
        """The command-line options that say the same."""
        given = self.model_dump(mode="json", exclude_defaults=True)
        given["column"] = [f"{name}={kind}" for name, kind in given.pop("columns", {}).items()]
        words = []
        for key, values in given.items():
            for value in values if isinstance(values, list) else [values]:
                words += [f"--{key.replace('_', '-')}", *([] if value is True else [value])]
        return words

    def load(self, observer: Observer = SILENT) -> "tuple[Graph, Reading]":
        """Read the graph as it is now."""
        graph, reading = self._graph(observer)
        if not self.teacher:
            return graph, reading
        from amendflow.data.own_teacher import with_own_teacher

        graph, taught = with_own_teacher(graph, self.teacher, self)
        return graph, reading | taught

    def _graph(self, observer: Observer) -> "tuple[Graph, Reading]":
        if not self.nodes:
            from amendflow.data.catalog import load_dataset
            from amendflow.data.labels import as_asked

            return as_asked(load_dataset(self.dataset or "demo", observer), self), {}
        from amendflow.data.tables import from_tables

        return from_tables(self.name, self.node_files, self.edges, self)

"""Reading one node table."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from amendflow.arrays import Array, Frame, Label, Series
from amendflow.data.clock import read_times
from amendflow.data.features import read_features, read_roles
from amendflow.data.labels import read_classes
from amendflow.data.source import Reading, TableOptions
from amendflow.errors import InputError, option
from amendflow.graph.graph import Graph
from amendflow.tables.cells import MISSING
from amendflow.tables.columns import Column, Table, column_key
from amendflow.tables.files import header_with, read_whole
from amendflow.tables.relations import Clock
from amendflow.tables.sheet import Sheet, id_texts, texts
from amendflow.targets.classes import Classes

_TOTALS = ("total", "totals", "grand total", "sum")


@dataclass(frozen=True, eq=False)
class NodeTable:
    """The nodes of one kind. A kind without labels has no classes, and one without times no time column."""

    name: str
    ids: Series
    features: Table
    y: Array
    classes: tuple[Label, ...]
    roles: Array | None
    time_column: Column | None
    times: Array | None
    reading: Reading

    def graph(self, name: str, clock: Clock | None, bare: Array | None = None) -> Graph:
        """These nodes, as yet without edges."""
        adj, ids = sp.csr_array((len(self.y), len(self.y)), dtype=bool), self.ids.tolist()
        return Graph(
            name, self.features, adj, self.y, Classes(classes=self.classes), ids, str(self.ids.name).strip(), self.roles,
            times=self.times, clock=clock, bare=bare,
        )  # fmt: skip


def node_sheet(nodes: Path | Frame, options: TableOptions, name: str = "The node table") -> Sheet:
    """A file or a frame, whole."""
    if isinstance(nodes, Path):

        def find(rows: list[list[str]]) -> tuple[Sequence[str], int]:
            return header_with(with_tagged_columns(options, rows[0]).id, nodes, _id_remedy())(rows)

        return read_whole(nodes, find, options)
    return Sheet(nodes, name, decimal=options.decimal)


def with_tagged_columns(options: TableOptions, names: Iterable[object]) -> TableOptions:
    """Where a table has no `id` or `label`, and no option names one: the column that Neo4j tags :ID or :LABEL."""
    keys = [column_key(name) for name in names]
    found = {}
    for role in {"id", "label"} - {*options.given(), *keys}:
        if len(tagged := [key for key in keys if re.search(rf":{role}(\(.*\))?$", key)]) == 1:
            found[role] = tagged[0]
    return options.model_copy(update=found)


def _id_remedy() -> str:
    return f"Name the id column with {option('id')}."


def read_nodes(sheet: Sheet, options: TableOptions, labelled: bool = True) -> NodeTable:
    """What the sheet holds. Only the `labelled` kind must have the label, split and time columns."""
    if column_key(options.id) == column_key(options.label):
        raise InputError("The id and the label must be different columns.")
    ids = id_texts(sheet, sheet.column(options.id, _id_remedy()))
    sheet.refuse(ids.duplicated().to_numpy(), ids, "is also the id of an earlier row. Keep one row for each node.")
    reading, originals = {str(ids.name): "id"}, {"id": ids}
    y, classes = np.full(len(sheet), -1), tuple[Label, ...]()
    if labelled:
        originals["label"] = labels = sheet.column(options.label, f"Name the label column with {option('label')}.")
        y, classes, reading[str(labels.name)] = _labels(sheet, labels, ids, options)
    elif options.label in sheet:
        reading[str(sheet.column(options.label).name)] = "dropped: empty"

    wanted = {column_key(name): kind for name, kind in options.columns.items() if name in sheet}
    roles = times = time_column = None
    if options.split_column and (labelled or options.split_column in sheet):
        cells = sheet.column(options.split_column)
        roles, reading[str(cells.name)] = read_roles(sheet, cells), "split"
    if options.time_column and (labelled or options.time_column in sheet):
        cells = sheet.column(options.time_column)
        time_column, times = read_times(sheet, cells, wanted.get(column_key(cells.name)), required=labelled)
        reading[str(cells.name)] = "time"

    def copy_of(cells: Series) -> str | None:
        for what, original in originals.items():
            if all(texts(cells[:rows]).equals(texts(original[:rows])) for rows in (20, len(cells))):
                return f"a copy of the {what}"
        return None

    features = read_features(sheet, wanted, reading, copy_of, y, classes)
    return NodeTable(sheet.name, ids, features, y, classes, roles, time_column, times, reading)


def _labels(sheet: Sheet, labels: Series, ids: Series, options: TableOptions) -> tuple[Array, tuple[Label, ...], str]:
    y, classes = read_classes(sheet, labels, options.unlabelled)
    if y[-1] < 0 and ids.iloc[-1].casefold().rstrip(":") in _TOTALS:
        problem = "looks like a row of totals. Remove it or, if it is a node, move it up."
        sheet.refuse(np.arange(len(ids)) == len(ids) - 1, ids, problem)
    shown = ", ".join(repr(label) for label in classes[:8]) + (", …" if len(classes) > 8 else "")
    said = f"label of {(y >= 0).sum():,} nodes: {shown}"
    if options.unlabelled is None and (odd := [c for c in classes if str(c).lower() in MISSING]):
        said += f" (if {odd[0]!r} means no label, pass {option('unlabelled', odd[0])})"
    return y, classes, said

"""Reading one node table."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from amendflow.arrays import Array, Frame, Series
from amendflow.data.clock import read_times
from amendflow.data.features import read_features, read_roles
from amendflow.data.labels import Labels, read_labels
from amendflow.data.source import Reading, TableOptions
from amendflow.errors import InputError, option
from amendflow.graph.graph import Graph
from amendflow.tables.columns import Column, Table, column_key
from amendflow.tables.files import header_with, read_whole
from amendflow.tables.relations import Clock
from amendflow.tables.sheet import Sheet, id_texts, texts

_TOTALS = ("total", "totals", "grand total", "sum")
_ROUNDING = 1e-3
"""How far a total may lie from the sum of the rounded amounts above it."""


@dataclass(frozen=True, eq=False)
class NodeTable:
    """The nodes of one kind. A kind may have no labels, and no times."""

    name: str
    ids: Series
    features: Table
    labels: Labels | None
    """Of the first nodes; those that were joined to them have none."""
    roles: Array | None
    time_column: Column | None
    times: Array | None
    reading: Reading

    def graph(self, name: str, clock: Clock | None, bare: Array | None = None) -> Graph:
        """These nodes, as yet without edges."""
        assert self.labels
        adj, ids = sp.csr_array((len(self.ids), len(self.ids)), dtype=bool), self.ids.tolist()
        y = np.full((len(ids), *self.labels.y.shape[1:]), self.labels.target.NO_LABEL, self.labels.y.dtype)
        y[: len(self.labels.y)] = self.labels.y
        return Graph(
            name, self.features, adj, y, self.labels.target, ids, str(self.ids.name).strip(), self.roles,
            times=self.times, clock=clock, bare=bare, label_column=self.labels.column,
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
    labels = None
    if labelled:
        originals["label"] = cells = sheet.column(options.label, f"Name the label column with {option('label')}.")
        labels = read_labels(sheet, cells, options)
        reading[str(cells.name)] = labels.said
        _refuse_totals(sheet, labels, ids)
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

    features = read_features(sheet, wanted, reading, copy_of, labels.leak if labels else lambda _: None)
    return NodeTable(sheet.name, ids, features, labels, roles, time_column, times, reading)


def _refuse_totals(sheet: Sheet, labels: Labels, ids: Series) -> None:
    if ids.iloc[-1].casefold().rstrip(":") not in _TOTALS:
        return
    if not labels.labelled[-1] or np.allclose(labels.y[-1], np.nansum(labels.y[:-1]), rtol=_ROUNDING):
        problem = "looks like a row of totals. Remove it or, if it is a node, move it up."
        sheet.refuse(np.arange(len(ids)) == len(ids) - 1, ids, problem)

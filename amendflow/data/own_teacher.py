"""The user's own teacher: a module, an array, a frame or a file."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from amendflow.arrays import Nodes
from amendflow.data.node_kinds import KIND_COLUMN
from amendflow.data.source import Reading
from amendflow.data.teacher_scores import Scores, from_array
from amendflow.data.teacher_table import id_column, nodes_of, table_scores, teacher_sheet
from amendflow.errors import InputError, option
from amendflow.graph.graph import Graph
from amendflow.tables.columns import Table
from amendflow.tables.format import FileFormat

TEACHER = "(teacher)"
"""The entry of a `Reading` that says how the teacher was read."""


def with_own_teacher(graph: Graph, teacher: Any, form: FileFormat) -> tuple[Graph, Reading]:
    """The graph with the `teacher_logits` of a table by id, or of an array in the order of the rows."""
    teacher = teacher.to_frame("prediction") if isinstance(teacher, pd.Series) else teacher
    if isinstance(teacher, str | PathLike | pd.DataFrame):
        sheet = teacher_sheet(teacher if isinstance(teacher, pd.DataFrame) else Path(teacher), graph, form)
        if not len(sheet):
            raise InputError(f"{sheet.name} is empty: it has no predictions.")
        by_id = id_column(sheet, graph) in sheet or not sheet.frame.index.equals(pd.RangeIndex(len(sheet)))
        nodes = nodes_of(sheet, graph) if by_id else _first_nodes(graph, len(sheet))
        return _filled(graph, nodes, table_scores(sheet, graph), "by id" if by_id else "in the order of the rows")
    try:
        values = np.asarray(teacher)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"The teacher is not an array of one shape: {error}") from error
    if values.ndim not in (1, 2):
        what = f"an array of shape {list(values.shape)}" if values.ndim else f"a {type(teacher).__name__}"
        raise InputError(
            f"{option('teacher')} takes a name, a torch module, an array [nodes, classes], or a table of predictions "
            f"by id, not {what}."
        )
    return _filled(graph, _first_nodes(graph, len(values)), from_array(values, graph), "in the order of the rows")


def _first_nodes(graph: Graph, rows: int) -> Nodes:
    """The nodes of the table that has the labels, which come before all others."""
    own = np.ones(graph.size, bool) if graph.bare is None else ~graph.bare
    if isinstance(graph.features, Table):
        for column, kinds in zip(graph.features.columns, graph.features.values, strict=True):
            if column.name == KIND_COLUMN and not column.required:
                own &= kinds == ""
    if rows != own.sum():
        which = "" if own.all() else " in the table that has the labels"
        raise InputError(
            f"The teacher has {rows:,} rows, but there are {own.sum():,} nodes{which}. Give one row for each, "
            f"in their order, or a table with a column {graph.id_column!r}."
        )
    return np.arange(rows)


def _filled(graph: Graph, nodes: Nodes, scores: Scores, how: str) -> tuple[Graph, Reading]:
    logits = np.full((graph.size, graph.target.width), np.nan, np.float32)
    logits[nodes] = scores.logits
    silent = np.isnan(logits).any(axis=1)
    if len(lacking := np.flatnonzero(silent & graph.labelled)):
        first = repr(graph.ids[lacking[0]]) if graph.ids else lacking[0]
        raise InputError(
            f"The teacher has no prediction, or NaN, for {len(lacking):,} of {graph.labelled.sum():,} labelled nodes, "
            f"such as node {first}. Give one for each, held-out nodes included."
        )
    if not np.ptp(logits[~silent], axis=0).any():
        raise InputError("The teacher says the same of every node, so there is nothing to learn from it.")
    said = f"your own, for {(~silent).sum():,} nodes {how}: {scores.said}"
    if silent.any():
        mean = graph.target.mean(logits[~silent]).mean(axis=0, keepdims=True, dtype=float)
        logits[silent] = graph.target.logits(mean)
        said += f"; {silent.sum():,} unlabelled nodes without a prediction get the mean"
    return replace(graph, teacher_logits=logits), {TEACHER: said}

"""Training from Python, with no server and no files."""

from os import PathLike
from pathlib import Path
from typing import Any

from amendflow.config import Config, resolve
from amendflow.data.catalog import load_dataset
from amendflow.data.pyg import from_pyg
from amendflow.data.source import Reading, TableOptions
from amendflow.evaluation.scoring import evaluate
from amendflow.graph.graph import Graph
from amendflow.observer import SILENT, Observer
from amendflow.pipeline import refit
from amendflow.preparation.prepared import prepare
from amendflow.result import Result, timed
from amendflow.serving.predictor import Predictor
from amendflow.students.train import train_student
from amendflow.teachers.train import train_teacher
from amendflow.validation import validated


def distill(
    data: Any, edges: Any = None, *, config: Config | None = None, observer: Observer = SILENT, **settings: Any
) -> Result:
    """Train a teacher and distil it into a student.

    `data` is a PyG `Data` or a built-in data set's name; or, with `edges`, a node table. Each table is a
    pandas frame or a path. `settings` are fields of `Config`, and of `TableOptions` for tables; any
    other name is an error.
    """
    options = validated(TableOptions, {key: settings.pop(key) for key in TableOptions.model_fields if key in settings})
    config = resolve(config.model_dump(exclude_unset=True) if config else {}, options.implied_settings(), settings)
    seconds: dict[str, float] = {}
    with timed(seconds, "prepare"):
        graph, columns = _graph(data, edges, options, observer)
        prepared = prepare(graph, config)
    with timed(seconds, "teacher"):
        teacher_outputs = train_teacher(prepared, config, observer)
    with timed(seconds, "student"):
        distilled = train_student(prepared, teacher_outputs, config, observer)
    with timed(seconds, "evaluate"):
        bundle = evaluate(prepared, teacher_outputs, distilled, config, observer)
    if config.refit:
        with timed(seconds, "refit"):
            bundle = refit(graph, bundle, config, observer)
    return Result(Predictor(bundle), distilled.student, config, bundle.card["test"], seconds, columns)


def _graph(data: Any, edges: Any, options: TableOptions, observer: Observer) -> tuple[Graph, Reading]:
    if edges is not None:
        from amendflow.data.tables import from_tables

        nodes, edges = (Path(table) if isinstance(table, str | PathLike) else table for table in (data, edges))
        return from_tables("graph", nodes, edges, options)
    if isinstance(data, str):
        return load_dataset(data, observer), {}
    return data if isinstance(data, Graph) else from_pyg(data), {}

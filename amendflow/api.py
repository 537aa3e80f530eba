"""Training from Python, with no server and no files."""

from typing import Any

from amendflow.config import Config
from amendflow.data.inputs import read_input
from amendflow.evaluation.scoring import evaluate
from amendflow.observer import SILENT, Observer
from amendflow.pipeline import refit
from amendflow.preparation.prepared import prepare
from amendflow.result import Result, timed
from amendflow.serving.predictor import Predictor
from amendflow.students.train import train_student
from amendflow.teachers.train import train_teacher


def distill(
    data: Any, edges: Any = None, *, config: Config | None = None, observer: Observer = SILENT, **settings: Any
) -> Result:
    """Train a teacher and distil it into a student.

    `data` is a PyG `Data` or `HeteroData`, a networkx graph or a built-in data set's name; or, with `edges`, a node
    table, or a list of one for each kind of node. Each table is a pandas frame or a path. `settings` are fields
    of `Config` and of `TableOptions`; any other name, or one that would have no effect, is an error.
    """
    seconds: dict[str, float] = {}
    with timed(seconds, "prepare"):
        graph, columns, _, config = read_input(data, edges, config, settings, observer)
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

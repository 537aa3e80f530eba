"""Training from Python, with no server and no files."""

import time
import warnings
from typing import Any

from amendflow.chosen import idle_plugins
from amendflow.config import Config
from amendflow.data.inputs import read_input
from amendflow.observer import SILENT, Observer
from amendflow.pipeline import Pipeline
from amendflow.plugin_code import read_files, use_files
from amendflow.result import Result
from amendflow.serving.predictor import Predictor


def distill(
    data: Any, edges: Any = None, *, config: Config | None = None, observer: Observer = SILENT, **settings: Any
) -> Result:
    """Train a teacher and distil it into a student.

    Args:
        data: A PyG `Data` or `HeteroData`, a networkx graph or a built-in data set's name; or, with `edges`, a node
            table, or a list of one for each kind of node. Each table is a pandas frame or a path.
        edges: The edge table.
        config: Settings, over which `settings` win.
        observer: Told of each epoch.
        **settings: Fields of `Config` and the options for reading tables. Any other name, or an option that would
            have no effect, is an error. `teacher` may also be your own trained module, or its predictions.
            `plugin` is a Python file with your own method, teacher or loss, or a list of such files.

    Example:
        >>> result = distill("demo:500", seed=1)
        >>> result.scores["student"]["accuracy"] > result.scores["student_no_edges"]["accuracy"]
        True
    """
    start = time.perf_counter()
    use_files(read_files(settings.pop("plugin", None)))
    graph, columns, _, config = read_input(data, edges, config, settings, observer)
    for message in idle_plugins([config]):
        warnings.warn(message, stacklevel=2)
    reading, pipeline = time.perf_counter() - start, Pipeline(graph, config, observer)
    bundle = pipeline.shipped
    seconds = pipeline.seconds | {"prepare": reading + pipeline.seconds["prepare"]}
    return Result(Predictor(bundle), pipeline.student.student, pipeline.config, bundle.card.test, seconds, columns)

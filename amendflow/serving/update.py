"""Adding the nodes, edges and labels in files to a model, without training."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

import pandas as pd

from amendflow.errors import InputError, option
from amendflow.files import locked
from amendflow.model.bundle import Bundle
from amendflow.serving.export import export_model
from amendflow.serving.frames import read_added_sheet
from amendflow.serving.placing import Added
from amendflow.serving.predictor import Predictor
from amendflow.tables.files import header_with, read_whole
from amendflow.tables.format import FileFormat
from amendflow.tables.sheet import Sheet


def update_model(
    open_model: Callable[[], Bundle],
    nodes: Path | None,
    edges: Path | None,
    output: Path,
    form: FileFormat = FileFormat(),  # noqa: B008 - frozen
) -> tuple[Added, list[str]]:
    """Export the model with the files added. Returns what was added, and what `export_model` does.

    The model is opened once `output` is locked. So where that is its own folder, updates take turns and all count.
    """
    if nodes is None and edges is None:
        raise InputError(f"There is nothing to add. Give {option('nodes')}, {option('edges')} or both.")
    with locked(output) if output.is_dir() else nullcontext():
        bundle = open_model()
        predictor = Predictor(bundle)
        predictor.add()  # A model that takes no additions says so before any file is read.
        if nodes is None:
            sheet = Sheet(pd.DataFrame({bundle.id_column: []}), "The node table")
        else:
            sheet = read_whole(nodes, header_with(bundle.id_column, nodes), form)
        if edges is None and not len(sheet):
            raise InputError(f"{nodes} has no rows, so there is nothing to add.")
        added = predictor.add_given(read_added_sheet(bundle, sheet, edges, form))
        return added, export_model(bundle, output)

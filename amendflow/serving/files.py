"""Predictions from a file to a file, a chunk at a time."""

import re
from collections.abc import Iterator
from pathlib import Path

from amendflow.arrays import Frame
from amendflow.files import check_output
from amendflow.model.bundle import Bundle
from amendflow.observer import SILENT, Observer
from amendflow.serving.batch import Neighborhoods, id_array, predict_sheet
from amendflow.tables.edges import edge_sheets
from amendflow.tables.files import header_with, read_chunks
from amendflow.tables.format import FileFormat
from amendflow.tables.output import output_format, write_table, written_columns

CHUNK = 50_000
_AFTER_PREDICTION = re.compile(r"confidence|low|high|probability_.*|reason_\d+", re.DOTALL)
"""The columns that may follow the id and `prediction`. With any other, the file holds work of the user's."""


def predict_file(
    bundle: Bundle,
    nodes: Path,
    edges: Path | None,
    output: Path,
    *,
    form: FileFormat = FileFormat(),  # noqa: B008 - frozen
    probabilities: bool = False,
    observer: Observer = SILENT,
) -> int:
    """Write one prediction for each row of `nodes`, and return how many. `output` appears only when whole."""
    output_format(output)
    check_output(output, "a file of predictions", _holds_predictions, (nodes, edges))
    known = id_array(bundle)
    neighborhoods = Neighborhoods(bundle, known, edge_sheets(edges, known, form) if edges else [])
    sheets = read_chunks(nodes, header_with(bundle.id_column, nodes), form, max(CHUNK, len(known) // 8))
    frames = (predict_sheet(bundle, sheet, neighborhoods, probabilities) for sheet in sheets)
    return _write(frames, output, observer)


def _write(frames: Iterator[Frame], output: Path, observer: Observer) -> int:
    rows = 0

    def counted(frame: Frame) -> Frame:
        nonlocal rows
        rows += len(frame)
        observer.advance("predict", rows, 0, {})
        return frame

    write_table(map(counted, frames), output)
    return rows


def _holds_predictions(path: Path) -> bool:
    columns = written_columns(path)
    if not columns:
        return columns is not None
    return columns[1:2] == ["prediction"] and all(map(_AFTER_PREDICTION.fullmatch, columns[2:]))

"""Predictions from a file to a file, a chunk at a time."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from amendflow.arrays import Frame
from amendflow.files import check_output
from amendflow.model.bundle import Bundle
from amendflow.model.model import Outputs
from amendflow.observer import SILENT, Observer
from amendflow.serving.frames import Coverage, NodeRows, answer_frame, id_array, read_edge_table, read_nodes, together
from amendflow.serving.predictor import Predictor
from amendflow.tables.edges import EdgeTable
from amendflow.tables.ends import places
from amendflow.tables.files import header_with, read_chunks
from amendflow.tables.format import FileFormat
from amendflow.tables.output import output_format, write_table, written_columns
from amendflow.tables.sheet import Sheet
from amendflow.targets.decision import Answers

CHUNK = 200_000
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
    now: bool = False,
    observer: Observer = SILENT,
) -> tuple[int, Coverage]:
    """Write one prediction for each row of `nodes`. Returns how many, and how much of `edges` was used.

    `output` appears only when whole. The nodes that are known or that `edges` name are predicted together, and the
    others a chunk at a time.
    """
    output_format(output)
    check_output(output, "a file of predictions", _holds_predictions, (nodes, edges))
    predictor, coverages = Predictor(bundle), []

    def sheets() -> Iterator[Sheet]:
        return read_chunks(nodes, header_with(bundle.id_column, nodes), form, max(CHUNK, bundle.ids.size // 8))

    def outputs(rows: NodeRows, table: EdgeTable | None) -> Outputs:
        _, placed, found = predictor.outputs(together(bundle, rows, table), now)
        coverages.append(Coverage.of(placed, found))
        return found

    def frames() -> Iterator[Frame]:
        for sheet in sheets():
            rows = read_nodes(bundle, sheet, now)
            yield answer_frame(bundle, sheet, bundle.answers(outputs(rows, None)), probabilities)

    def linked_frames(edges: Path) -> Iterator[Frame]:
        table, linked, marks, parts = None, None, [], []
        for sheet in sheets():
            rows = read_nodes(bundle, sheet, now)
            if table is None:
                table = read_edge_table(bundle, edges, rows.ids, form)
                assert table
                linked = pa.concat_arrays([table.ids, id_array(bundle.ids)])
            marks.append(places(rows.ids, linked) >= 0)
            parts.append(rows[np.flatnonzero(marks[-1])] if parts else rows)
        # The first chunk goes in whole, so that an error can say what the ids look like.
        marks[0][:] = True
        answers, done = bundle.answers(outputs(NodeRows.joined(parts), table)), 0
        del parts, table, linked
        for sheet, mark in zip(sheets(), marks, strict=True):
            found, done = answers[np.arange(done, done + mark.sum())], done + mark.sum()
            if not mark.all():
                alone = bundle.answers(outputs(read_nodes(bundle, sheet, now)[np.flatnonzero(~mark)], None))
                order = np.argsort(np.argsort(~mark, kind="stable"))
                found = Answers(*map(np.concatenate, zip(vars(found).values(), vars(alone).values(), strict=True)))[
                    order
                ]
            yield answer_frame(bundle, sheet, found, probabilities)

    written = _write(linked_frames(edges) if edges else frames(), output, observer)
    return written, Coverage(*map(sum, zip(*coverages, strict=True)))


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

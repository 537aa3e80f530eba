"""Predictions from a file to a file, a chunk at a time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from amendflow.arrays import Array, Frame
from amendflow.files import check_output
from amendflow.model.bundle import Bundle
from amendflow.observer import SILENT, Observer
from amendflow.serving.batches import Batches, Coverage, check_reasons
from amendflow.serving.frames import NodeRows, answer_frame, id_array, read_edge_table, read_nodes, together, with_ids
from amendflow.tables.edges import EdgeTable
from amendflow.tables.ends import places
from amendflow.tables.files import header_with, read_chunks
from amendflow.tables.format import FileFormat
from amendflow.tables.output import output_format, write_table, written_columns
from amendflow.tables.sheet import Sheet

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
    explain: int = 0,
    observer: Observer = SILENT,
) -> tuple[int, Coverage]:
    """Write one prediction for each row of `nodes`. Returns how many, and how much of `edges` was used.

    `output` appears only when whole. The nodes that are known or that an edge names are predicted together, and the
    others a chunk at a time. `explain` adds that many reasons.
    """
    check_reasons(explain)
    output_format(output)
    check_output(output, "a file of predictions", _holds_predictions, (nodes, edges))
    file = _NodeFile(bundle, Batches(bundle), nodes, form, probabilities, now, explain)
    written = _write(file.linked_answers(edges) if edges or bundle.waiting else file.answers(), output, observer)
    return written, Coverage(*map(sum, zip(*file.coverages, strict=True)))


@dataclass(frozen=True, eq=False)
class _NodeFile:
    bundle: Bundle
    batches: Batches
    path: Path
    form: FileFormat
    probabilities: bool
    now: bool
    explain: int
    coverages: list[Coverage] = field(default_factory=list)

    def _sheets(self) -> Iterator[Sheet]:
        header = header_with(self.bundle.id_column, self.path)
        return read_chunks(self.path, header, self.form, max(CHUNK, self.bundle.ids.size // 8))

    def _read(self, sheet: Sheet) -> NodeRows:
        return read_nodes(self.bundle, sheet, self.now, quoted=bool(self.explain))

    def _predict(self, rows: NodeRows, table: EdgeTable | None = None) -> Frame:
        given = together(self.bundle, rows, table)
        columns, coverage = self.batches.columns(given, self.probabilities, self.now, rows.wanted(self.explain))
        self.coverages.append(coverage)
        return answer_frame(columns)

    def answers(self) -> Iterator[Frame]:
        """For each chunk, without further edges."""
        for sheet in self._sheets():
            yield with_ids(self.bundle, sheet, self._predict(self._read(sheet)))

    def linked_answers(self, edges: Path | None) -> Iterator[Frame]:
        """For each chunk. The file is read twice: for the nodes that go together, and for the others."""
        (linked, marks), done = self._predict_linked(edges), 0
        for sheet, mark in zip(self._sheets(), marks, strict=True):
            found, done = linked.iloc[done : done + mark.sum()], done + mark.sum()
            if not mark.all():
                alone = self._predict(self._read(sheet)[np.flatnonzero(~mark)])
                found = pd.concat([found, alone]).iloc[np.argsort(np.argsort(~mark, kind="stable"))]
            yield with_ids(self.bundle, sheet, found)

    def _predict_linked(self, edges: Path | None) -> tuple[Frame, list[Array]]:
        """The answers for the nodes that go together, and for each chunk, which of its rows those are."""
        chunks = map(self._read, self._sheets())
        # The first chunk goes in whole, so that an error can say what the ids look like.
        parts = [next(chunks)]
        marks, table = [np.ones(len(parts[0].ids), bool)], read_edge_table(self.bundle, edges, parts[0].ids, self.form)
        awaited = pa.array(list(self.bundle.waiting), pa.large_string())
        named = pa.concat_arrays([awaited, id_array(self.bundle.ids), *([table.ids] if table else [])])
        for rows in chunks:
            marks.append(places(rows.ids, named) >= 0)
            parts.append(rows[np.flatnonzero(marks[-1])])
        return self._predict(NodeRows.joined(parts), table), marks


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

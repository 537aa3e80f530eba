"""Predictions from a file to a file, a chunk at a time."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from amendflow.errors import InputError
from amendflow.files import atomic
from amendflow.model.bundle import Bundle
from amendflow.observer import SILENT, Observer
from amendflow.serving.batch import Neighborhoods, id_array, predict_sheet
from amendflow.tables.edges import edge_sheets
from amendflow.tables.files import header_with, read_chunks
from amendflow.tables.format import FileFormat

CHUNK = 50_000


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
    if output.exists() and (
        not output.is_file() or any(p and p.exists() and output.samefile(p) for p in (nodes, edges))
    ):
        raise InputError(f"The output {output} is an input or not a file. Choose another name.")
    known = id_array(bundle)
    neighborhoods = Neighborhoods(bundle, known, edge_sheets(edges, known, form) if edges else [])
    sheets = read_chunks(nodes, header_with(bundle.id_column, nodes), form, max(CHUNK, len(known) // 8))
    frames = (predict_sheet(bundle, sheet, neighborhoods, probabilities) for sheet in sheets)
    return _write(frames, output, observer)


def _write(frames: Iterator[pd.DataFrame], output: Path, observer: Observer) -> int:
    name = output.name.lower()
    parquet = name.removesuffix(".gz").endswith((".parquet", ".pq"))
    rows, writer = 0, None
    with atomic(output) as scratch, ExitStack() as stack:
        stream = stack.enter_context(pa.output_stream(scratch, compression="gzip" if name.endswith(".gz") else None))
        for frame in frames:
            table = pa.Table.from_pandas(frame if parquet else without_formulas(frame), preserve_index=False)
            if writer is None and parquet:
                writer = stack.enter_context(pyarrow.parquet.ParquetWriter(stream, table.schema))
            elif writer is None:
                options = pyarrow.csv.WriteOptions(delimiter="\t" if ".tsv" in name else ",")
                writer = stack.enter_context(pyarrow.csv.CSVWriter(stream, table.schema, write_options=options))
            writer.write_table(table)
            rows += len(frame)
            observer.advance("predict", rows, 0, {})
    return rows


def without_formulas(frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` with an apostrophe before any text that a spreadsheet would run as a formula. Numbers stay."""

    def quoted(cells: pd.Series) -> pd.Series:
        if not pd.api.types.is_string_dtype(cells) and not isinstance(cells.dtype, pd.CategoricalDtype):
            return cells
        cells = cells.astype("str")
        live = cells.str.match(r"\s*[=+\-@＝＋－＠]|[\t\r]")
        return cells.mask(live & ~cells.str.fullmatch(r"[+-]?\d+(\.\d+)?"), "'" + cells) if live.any() else cells

    out = pd.DataFrame({name: quoted(cells) for name, cells in frame.items()})
    return out.set_axis(quoted(pd.Series(frame.columns, dtype="str")), axis="columns")

"""A graph from a user's node and edge tables."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from amendflow.arrays import Array, Csr, Frame, Label, Series
from amendflow.data.graph import Graph, Role, adjacency, check_class_count
from amendflow.data.source import Reading, TableOptions
from amendflow.encoding.columns import Table, column_key
from amendflow.encoding.values import MISSING, as_text
from amendflow.errors import InputError
from amendflow.tables.edges import edge_sheets, ends, places
from amendflow.tables.files import header_with, read_whole
from amendflow.tables.kinds import NotAFeatureError, read_column
from amendflow.tables.sheet import Sheet, id_texts, texts

_ROLES = {"": Role.UNLABELLED, "train": Role.TRAIN, "training": Role.TRAIN, "test": Role.TEST, "testing": Role.TEST}
_ROLES |= dict.fromkeys(("valid", "val", "validation", "dev"), Role.VALID)
_TOTALS = ("total", "totals", "grand total", "sum")


def from_tables(name: str, nodes: Path | Frame, edges: Path | Frame, options: TableOptions) -> tuple[Graph, Reading]:
    """The graph, and what each column of the node table was taken to be."""
    remedy = "Name the id column with --id."
    if isinstance(nodes, Path):
        sheet = read_whole(nodes, header_with(options.id, nodes, remedy), options)
    else:
        sheet = Sheet(nodes, "The node table", decimal=options.decimal)
    if column_key(options.id) == column_key(options.label):
        raise InputError("The id and the label must be different columns.")
    ids = id_texts(sheet, sheet.column(options.id, remedy))
    sheet.refuse(ids.duplicated().to_numpy(), ids, "is also the id of an earlier row. Keep one row for each node.")
    labels = sheet.column(options.label, "Name the label column with --label.")
    y, classes = _classes(sheet, labels, options.unlabelled)
    if y[-1] < 0 and ids.iloc[-1].casefold().rstrip(":") in _TOTALS:
        problem = "looks like a row of totals. Remove it or, if it is a node, move it up."
        sheet.refuse(np.arange(len(ids)) == len(ids) - 1, ids, problem)
    shown = ", ".join(repr(label) for label in classes[:8]) + (", …" if len(classes) > 8 else "")
    reading = {str(ids.name): "id", str(labels.name): f"label of {(y >= 0).sum():,} nodes: {shown}"}
    if options.unlabelled is None and (odd := [c for c in classes if str(c).lower() in MISSING]):
        reading[str(labels.name)] += f" (if {odd[0]!r} means no label, pass --unlabelled '{odd[0]}')"

    wanted = {column_key(sheet.column(key).name): kind for key, kind in options.columns.items()}
    roles = times = None
    if options.split_column:
        cells = sheet.column(options.split_column)
        roles, reading[str(cells.name)] = _roles(sheet, cells), "split"
    if options.time_column:
        cells = sheet.column(options.time_column)
        times, reading[str(cells.name)] = (
            _times(sheet, cells, wanted.get(column_key(cells.name))),
            "time, for the split",
        )

    def copy_of(cells: Series) -> str | None:
        for what, original in (("id", ids), ("label", labels)):
            if all(texts(cells[:rows]).equals(texts(original[:rows])) for rows in (20, len(cells))):
                return f"a copy of the {what}"
        return None

    features = _features(sheet, wanted, reading, copy_of)
    nodes_name = sheet.name
    del sheet
    adj = _adjacency(edges, pa.array(ids), nodes_name, options)
    pa.default_memory_pool().release_unused()
    return Graph(name, features, adj, y, classes, ids.tolist(), str(ids.name).strip(), roles, times=times), reading


def _features(sheet: Sheet, wanted: dict[str, str], reading: Reading, copy_of: Callable[[Series], str | None]) -> Table:
    """The columns that `reading` does not have yet, in the order of their names; it gains an entry for each."""
    found = {}
    for name, cells in sheet.frame.items():
        if str(name) in reading:
            continue
        key = column_key(name)
        try:
            if wanted.get(key) == "drop":
                raise NotAFeatureError("as asked")
            if reason := None if key in wanted else copy_of(cells) or _bookkeeping(key, cells):
                raise NotAFeatureError(reason)
            column, values = read_column(sheet, cells, wanted.get(key))
            found[key] = column, values if column.has_tokens else _compact(values)
            reading[str(name)] = column.kind + (f" ({column.date_format})" if column.date_format else "")
        except NotAFeatureError as reason:
            reading[str(name)] = f"dropped: {reason}"
    ordered = [found[key] for key in sorted(found)]
    return Table(len(sheet), tuple(column for column, _ in ordered), tuple(values for _, values in ordered))


def _compact(numbers: Array) -> Array:
    """In half the memory, where that changes no value."""
    single = numbers.astype(np.float32)
    return single if np.array_equal(single, numbers, equal_nan=True) else numbers


def _bookkeeping(key: str, cells: Series) -> str | None:
    if key in ("", "unnamed: 0") or key.startswith("__index_level_"):
        return "an unnamed index"
    if key == "split" and texts(cells).str.lower().isin(_ROLES).all():
        return "a split; --split-column split would use it"
    return None


def _classes(sheet: Sheet, labels: Series, unlabelled: str | None) -> tuple[Array, tuple[Label, ...]]:
    """Each node's class, and the classes as the user wrote them."""
    text = texts(labels)
    names = text[~text.isin(["", unlabelled])].drop_duplicates()
    named = ~names.str.lower().isin(MISSING)
    numbers = pd.to_numeric(names, errors="coerce")
    if named.sum() > 1 and numbers[named].notna().all():
        # Among numbers, NA can only mean missing.
        names = names[named].iloc[np.argsort(numbers[named].to_numpy(), kind="stable")]
    else:
        names = names.iloc[np.argsort(names.str.casefold().to_numpy(), kind="stable")]
    check_class_count(len(names), f"{sheet.name}, column {labels.name!r},")
    if (twins := names[names.str.casefold().duplicated(keep=False)]).size:
        twin = twins.iloc[1]
        problem = f"differs from the label {twins.iloc[0]!r} only in letter case. Spell them alike, or rename one."
        sheet.refuse((text == twin).to_numpy(), labels, problem)
    y = places(text, pa.array(names)).astype(np.int64)
    _, firsts = np.unique(y, return_index=True)
    return y, tuple(_label(labels.iloc[first]) for first in firsts[-len(names) :])


def _label(value: object) -> Label:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    return value if isinstance(value, int) else as_text(value)


def _roles(sheet: Sheet, cells: Series) -> Array:
    roles = texts(cells).str.lower().map(_ROLES)
    sheet.refuse(roles.isna().to_numpy(), cells, "is not a part of a split. Use train, valid, test or nothing.")
    return roles.to_numpy(np.uint8)  # type: ignore[no-any-return]


def _times(sheet: Sheet, cells: Series, wanted: str | None) -> Array:
    try:
        column, times = read_column(sheet, cells, wanted)
        usable = not column.has_tokens
    except NotAFeatureError:
        usable = False
    if not usable:
        raise InputError(f"{sheet.name}, column {cells.name!r}: a time column must hold dates or numbers.")
    sheet.refuse(np.isnan(times), cells, "is not a time. A split in time needs one for every node.")
    return times


def _adjacency(edges: Path | Frame, ids: pa.Array, nodes_name: str, options: TableOptions) -> Csr:
    found: tuple[list[Array], list[Array]] = ([], [])
    for sheet in edge_sheets(edges, ids, options):
        for column, parts in zip(ends(sheet), found, strict=True):
            parts.append(places(column, ids))
            sheet.refuse(parts[-1] < 0, column, f"is not an id in {nodes_name}. Add the node, or remove the edge.")
    return adjacency(np.concatenate(found[0]), np.concatenate(found[1]), len(ids))

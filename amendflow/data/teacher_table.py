"""A teacher's predictions as a table."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from amendflow.arrays import Floats, Frame, Nodes, Series
from amendflow.data import teacher_scores
from amendflow.data.teacher_scores import Scale, Scores
from amendflow.errors import InputError
from amendflow.graph.graph import Graph
from amendflow.tables.columns import column_key
from amendflow.tables.ends import places, spelt_as
from amendflow.tables.files import header_with, read_whole
from amendflow.tables.format import FileFormat
from amendflow.tables.numbers import learn_numbers
from amendflow.tables.sheet import Sheet, id_texts
from amendflow.targets.classes import Classes
from amendflow.targets.spelling import label_places

_SCALES: dict[str, Scale | None] = {"probability": "probabilities", "logit": "logits", "score": None}
"""What the name of a column of scores may be or, where it says the scale, start with."""


def teacher_sheet(table: Path | Frame, graph: Graph, form: FileFormat) -> Sheet:
    """A file or a frame, whole."""
    if not isinstance(table, Path):
        return Sheet(table, "The teacher's table", decimal=form.decimal)

    def find(rows: list[list[str]]) -> tuple[Sequence[str], int]:
        with suppress(InputError):
            return header_with("id", table)(rows)
        return header_with(graph.id_column, table, "A teacher's predictions go by the nodes' ids.")(rows)

    return read_whole(table, find, form)


def id_column(sheet: Sheet, graph: Graph) -> str:
    """Called as the node table's is, or else `id`."""
    return "id" if graph.id_column not in sheet and "id" in sheet else graph.id_column


def nodes_of(sheet: Sheet, graph: Graph) -> Nodes:
    """The node that each row is about."""
    ids = id_texts(sheet, sheet.column(id_column(sheet, graph)))
    known = pa.array(graph.ids or list(map(str, range(graph.size))), pa.large_string())
    nodes: Nodes = places(spelt_as(pa.array(ids.tolist(), pa.large_string()), known), known)
    sheet.refuse(nodes < 0, ids, "is not a node of the graph. Remove the row, or add the node.")
    repeated = np.ones(len(nodes), bool)
    repeated[np.unique(nodes, return_index=True)[1]] = False
    sheet.refuse(repeated, ids, "is also the id of an earlier row. Keep one prediction for each node.")
    return nodes


def table_scores(sheet: Sheet, graph: Graph) -> Scores:
    """From the columns that say the most: one for each class, or else the prediction."""
    taken = column_key(id_column(sheet, graph))
    names = [str(name).strip() for name in sheet.frame.columns if column_key(name) != taken]
    scores, used = _by_class(sheet, names, graph) or _by_one_column(sheet, names, graph)
    idle = [name for name in names if column_key(name) not in map(column_key, used)]
    return Scores(scores.logits, scores.said + (f"; passed over the columns {', '.join(idle[:20])}" if idle else ""))


def _by_class(sheet: Sheet, names: list[str], graph: Graph) -> tuple[Scores, list[str]] | None:
    if not graph.classes:
        return None
    starts = {name: column_key(name).replace(" ", "_") for name in names if name}
    word = next(
        (w for w, scale in _SCALES.items() if scale and any(s.startswith(f"{w}_") for s in starts.values())), ""
    )
    prefix, found = word and f"{word}_", dict[int, str]()
    for name in (name for name, start in starts.items() if start.startswith(prefix)):
        try:
            (place,) = label_places(graph.classes, [name[len(prefix) :]])
        except InputError:
            place = -1
        if place < 0 and prefix:
            raise InputError(f"{sheet.name} has a column {name!r}, but no node has that label. {_expected(graph)}")
        if place >= 0 and found.setdefault(place, name) != name:
            raise InputError(f"{sheet.name} has two columns for one label, {found[place]!r} and {name!r}. Keep one.")
    if not found:
        return None
    used = [found[place] for place in sorted(found)]
    values = np.stack([_numbers(sheet, sheet.column(name)) for name in used], axis=1)
    if len(found) == graph.target.width:
        return teacher_scores.from_columns(values, graph, _SCALES.get(word)), used
    if _has_two_classes(graph):
        return teacher_scores.from_one_column(values, min(found), graph, _SCALES.get(word)), used
    absent = next(label for place, label in enumerate(graph.classes) if place not in found)
    raise InputError(f"{sheet.name} has a column {used[0]!r}, but none for the label {absent!r}. Add it.")


def _by_one_column(sheet: Sheet, names: list[str], graph: Graph) -> tuple[Scores, list[str]]:
    word = next((word for word in _SCALES if word in sheet), None)
    if word and _has_two_classes(graph):
        values, place = _numbers(sheet, sheet.column(word))[:, None], teacher_scores.class_of_interest(graph)
        return teacher_scores.from_one_column(values, place, graph, _SCALES[word]), [word]
    if "prediction" not in sheet:
        raise InputError(f"{sheet.name} has no predictions; it has: {', '.join(names[:20])}. {_expected(graph)}")
    cells = sheet.column("prediction")
    if not graph.classes:
        return teacher_scores.from_columns(_numbers(sheet, cells)[:, None], graph), ["prediction"]
    if "confidence" in sheet and isinstance(graph.target, Classes):
        confidence = _numbers(sheet, sheet.column("confidence"))
        return teacher_scores.from_predictions(cells.tolist(), graph, confidence), ["prediction", "confidence"]
    if _has_two_classes(graph):
        # Fractions here are scores, and not classes.
        with suppress(InputError):
            if ((values := _numbers(sheet, cells)) % 1 > 0).any() and len(np.unique(values[~np.isnan(values)])) > 2:
                return teacher_scores.from_array(values, graph), ["prediction"]
    return teacher_scores.from_predictions(cells.tolist(), graph), ["prediction"]


def _has_two_classes(graph: Graph) -> bool:
    return isinstance(graph.target, Classes) and graph.target.width == 2


def _numbers(sheet: Sheet, cells: Series) -> Floats:
    return learn_numbers(sheet, cells, "number", as_asked=True, feature=False)[1]


def _expected(graph: Graph) -> str:
    named = ", ".join(f"probability_{label}" for label in graph.classes[:8]) + ", …" * (len(graph.classes) > 8)
    return f"Give a column prediction{f', or one for each label: {named}' if named else ''}."

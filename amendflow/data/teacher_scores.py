"""A teacher's numbers, or bare predictions, as logits in the order of the target's classes."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from amendflow.arrays import Array, Floats
from amendflow.errors import InputError
from amendflow.graph.graph import Graph
from amendflow.tables.cells import LARGEST, as_text
from amendflow.targets.classes import Classes
from amendflow.targets.label_sets import JOINER, LabelSets
from amendflow.targets.spelling import label_key, split_labels

Scale = Literal["logits", "probabilities"]
SURE = 0.9
"""The probability that a prediction without one is given."""
NEVER = -30.0
"""Stands in for the logarithm of 0."""
STRAYS = 0.05
"""A teacher that puts more labelled nodes than this in classes that no node has is not about these classes."""
_ROUNDING = 1e-4


class Scores(NamedTuple):
    """`Graph.teacher_logits` for some nodes, with rows of NaN where nothing is said; and how they were read."""

    logits: Floats
    said: str


def from_array(values: Array, graph: Graph) -> Scores:
    """An array whose rows are the graph's first nodes."""
    values, target = values[:, None] if values.ndim == 1 else values, graph.target
    single = values.shape[1] == 1
    if values.dtype.kind not in "biuf":
        if not single:
            raise InputError(f"The teacher's array must hold numbers, not {values.dtype}.")
        return from_predictions(values[:, 0].tolist(), graph)
    values = values.astype(float)
    if isinstance(target, Classes) and single and np.isin(values[~np.isnan(values)], _numbers(graph) or ()).all():
        return from_predictions(values[:, 0].tolist(), graph)
    if isinstance(target, Classes) and single and target.width == 2:
        return from_one_column(values, class_of_interest(graph), graph)
    if values.shape[1] == target.width:
        scores = from_columns(values, graph)
        order = ", ".join(map(repr, graph.classes[:8])) + ", …" * (target.width > 8)
        return Scores(scores.logits, f"{scores.said} of {order}" if order else scores.said)
    places = _places_by_value(values, graph)
    scores, idle = from_columns(values[:, places], graph), np.setdiff1d(np.arange(values.shape[1]), places)
    return Scores(
        scores.logits, f"{scores.said}; passed over the columns {idle[:20].tolist()}, which are no node's class"
    )


def from_columns(values: Floats, graph: Graph, scale: Scale | None = None) -> Scores:
    """One column for each of the target's outputs. Numbers that all lie from 0 to 1 are probabilities."""
    target = graph.target
    if (bad := ((values > LARGEST) if graph.classes else (np.abs(values) > LARGEST)).any(axis=1)).any():
        raise InputError(f"The teacher's row {bad.argmax()}, counting from 0, has an infinite value.")
    if not graph.classes:
        return Scores(values.astype(np.float32), "predictions in the label's unit")
    outside = (values < -_ROUNDING) | (values > 1 + _ROUNDING)
    if scale == "probabilities" and outside.any():
        raise InputError(f"The teacher's probabilities must lie from 0 to 1, but one is {values[outside][0]:g}.")
    if scale == "logits" or outside.any():
        return Scores(np.where(values < -LARGEST, NEVER, values).astype(np.float32), "logits")
    return Scores(target.logits(values.clip(0, 1)), "probabilities")


def from_one_column(values: Floats, place: int, graph: Graph, scale: Scale | None = None) -> Scores:
    """The score of the class at `place`, of two."""
    one = from_columns(values, graph, scale)
    pair: Floats = np.hstack([-one.logits, one.logits]) / 2
    if one.said == "probabilities":
        pair = graph.target.logits(np.hstack([1 - values, values]).clip(0, 1))
    return Scores(pair if place else pair[:, ::-1], f"{one.said} of {graph.classes[place]!r}")


def from_predictions(cells: Sequence[Any], graph: Graph, confidence: Floats | None = None) -> Scores:
    """Labels as users write them. An empty cell says nothing or, of sets, that the set is empty."""
    target = graph.target
    if isinstance(target, LabelSets):
        cells = [
            split_labels(c, JOINER if JOINER in as_text(c) else target.separator, target.width) or [] for c in cells
        ]
    try:
        y = target.parse(cells)
    except InputError as error:
        raise InputError(f"The teacher's predictions do not fit the labels. {error}") from None
    if not graph.classes:
        return from_columns(y[:, None], graph)
    sure = SURE if confidence is None else np.nan_to_num(confidence, nan=SURE)[:, None]
    others = (1 - sure) / (target.width - 1 if isinstance(target, Classes) else 1)
    mean = np.where(target.labelled(y)[:, None], np.where(target.vectors(y) == 1, sure, others), np.nan)
    how = f"each taken as {SURE:.0%} sure" if confidence is None else "with their confidence"
    return Scores(from_columns(mean, graph, "probabilities").logits, f"predictions, {how}")


def _numbers(graph: Graph) -> list[int] | None:
    """The classes as whole numbers, if they all are."""
    keys = [{"false": "0", "true": "1"}.get(key, key) for key in map(label_key, map(as_text, graph.classes))]
    return list(map(int, keys)) if all(key.removeprefix("-").isdecimal() for key in keys) else None


def class_of_interest(graph: Graph) -> int:
    """Of two numbers the larger, as binary losses have it; of two names the positive one."""
    if _numbers(graph):
        return 1
    known = graph.y[graph.labelled]
    return graph.target.fitted(known, known).told[0]


def _places_by_value(values: Floats, graph: Graph) -> list[int]:
    """Where the classes are numbers of columns, of which some belong to no labelled node."""
    numbers, width = _numbers(graph), values.shape[1]
    if numbers and min(numbers) >= 0 and max(numbers) < width <= 2 * (max(numbers) + 1):
        predicted = values[graph.labelled[: len(values)]].argmax(axis=1)
        if (predicted > max(numbers)).mean() <= STRAYS:
            return numbers
    raise InputError(
        f"The teacher gives {width:,} value{'s' * (width != 1)} for each node, but the labels are "
        f"{graph.target.describe()}, which take {graph.target.width}. Give the output of its last layer."
    )

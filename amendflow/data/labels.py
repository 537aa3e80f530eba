"""The label column of a node table, whatever the task."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from amendflow.arrays import Array, Label, Series
from amendflow.data import leaks
from amendflow.data.classes import check_repeats, label_place, number_labels, read_classes, unlabelled_rows
from amendflow.data.source import TableOptions
from amendflow.data.tasks import (
    MOSTLY_DISTINCT,
    SEPARATORS,
    are_amounts,
    as_numbers,
    mostly_distinct,
    set_separator,
    unit_of_amounts,
)
from amendflow.errors import InputError, option
from amendflow.graph.graph import MAX_CLASSES, Graph
from amendflow.tables.cells import LARGEST, MISSING, is_collection
from amendflow.tables.numbers import learn_numbers
from amendflow.tables.sheet import Sheet, texts
from amendflow.targets.base import Target
from amendflow.targets.classes import Classes
from amendflow.targets.label_sets import JOINER, LabelSets
from amendflow.targets.numbers import Numbers
from amendflow.targets.spelling import are_marks, label_places, split_labels

_SHOWN = 8


@dataclass(frozen=True, eq=False)
class Labels:
    """The labels of some nodes, and what they were taken to be."""

    y: Array
    target: Target
    details: str
    find_leak: Callable[[Array], str | None]
    """Takes a parsed column's values for the labelled nodes."""
    column: str = "label"

    @cached_property
    def labelled(self) -> Array:
        return self.target.labelled(self.y)

    @property
    def said(self) -> str:
        """Their entry in a `Reading`."""
        return f"label of {self.labelled.sum():,} nodes: {self.details}"

    def leak(self, values: Array) -> str | None:
        """How a parsed column gives these labels away, if it does."""
        if self.labelled.sum() < leaks.MIN_LABELS:
            return None
        return self.find_leak((values if values.ndim == 1 else values[:, 0])[self.labelled])


def read_labels(sheet: Sheet, cells: Series, options: TableOptions) -> Labels:
    """The column as the labels of `options.task` or, by default, of the task that its cells show."""
    kept = ~unlabelled_rows(sheet, cells, options.unlabelled)
    if cells.dtype == object and any(map(is_collection, cells)):
        records = np.array([isinstance(cell, dict) for cell in cells])
        sheet.refuse(records, cells, "is a record. Give each node one label, or a list of labels.")
        if options.task not in ("auto", "multilabel"):
            problem = f"is a list, but {option('task', options.task)} takes one label for each node."
            sheet.refuse(np.array(list(map(is_collection, cells))), cells, problem)
        labels = _read_sets(sheet, cells, kept, JOINER, options)
    else:
        labels = _read_single_cells(sheet, cells, kept, options)
    return replace(labels, target=with_positive(labels.target, options), column=str(cells.name).strip())


def _read_single_cells(sheet: Sheet, cells: Series, kept: Array, options: TableOptions) -> Labels:
    codes, distinct = pd.factorize(texts(cells).where(kept, ""))
    spellings = pd.Series(distinct, dtype="str")
    numbers, strays = as_numbers(spellings)
    filled, auto = spellings[strays | ~np.isnan(numbers)].tolist(), options.task == "auto"
    separator = set_separator(filled) if auto or options.task == "multilabel" else None
    if separator or options.task == "multilabel":
        separator = separator or next((mark for mark in SEPARATORS if any(mark in cell for cell in filled)), JOINER)
        return _read_sets(sheet, cells, kept, separator, options)
    numeric = strays.sum() <= (1 - MOSTLY_DISTINCT) * len(filled) and not spellings.str.fullmatch(r"0\d+").any()
    if options.task == "regression" or (auto and numeric and are_amounts(numbers[codes])):
        if (bad := (strays | (np.abs(numbers) > LARGEST))[codes]).any():
            remedy = option("unlabelled", spellings[codes[bad.argmax()]][:80])
            problem = "is not a finite number, which a label must be for regression"
            sheet.refuse(bad, cells, f"{problem}. Correct it or, if it means no label, give {remedy}")
        return number_column(sheet, cells if kept.all() else cells.where(kept), options)
    if auto and not numeric and (unit := unit_of_amounts(spellings, codes)):
        raise InputError(
            f"{label_place(sheet, cells)} holds amounts such as {filled[0]!r}. To predict a number, remove {unit!r} "
            f"from its cells; if these are classes, give {option('task', 'classification')}"
        )
    y, classes = read_classes(sheet, cells, options.unlabelled)
    other = "regression" if numeric else "multilabel" if spellings.str.contains("[|;,]").any() else None
    labels = class_labels(y, classes, other if auto else None)
    return _with_marker_hint(labels, options)


def class_labels(y: Array, classes: tuple[Label, ...], other_task: str | None) -> Labels:
    """Labels that are classes, but could be meant for `other_task`."""
    details = f"{_listed(classes)} {_chosen('classification', other_task if len(classes) > 2 else None)}"
    return Labels(y, Classes(classes=classes), details, partial(leaks.class_leak, y[y >= 0], classes))


def set_labels(y: Array, target: LabelSets, other_task: str | None = None) -> Labels:
    """Labels that are sets, but could be meant for `other_task`."""
    details = f"sets of {_listed(target.classes)} {_chosen(target.task, other_task)}"
    return Labels(y, target, details, partial(leaks.set_leak, y[target.labelled(y)], target.classes))


def number_column(sheet: Sheet, cells: Series, options: TableOptions) -> Labels:
    """Labels that are numbers."""
    column, y = learn_numbers(sheet, cells, "number", feature=False)
    known = y[~np.isnan(y)]
    if not len(known) or known.min() == known.max():
        raise InputError(f"{label_place(sheet, cells)} has {'a single value' if len(known) else 'no labels'}.")
    values = len(np.unique(known))
    open_choice = options.task == "auto" and values <= MAX_CLASSES and not mostly_distinct(values, len(known))
    chosen = _chosen("regression", "classification" if open_choice else None)
    details = f"numbers from {known.min():,.8g} to {known.max():,.8g} {chosen}"
    if options.unlabelled is None and len(negative := known[known < 0]) > 1 and np.ptp(negative) == 0:
        details += _no_label_hint(f"{negative[0]:.15g}")
    return Labels(y, Numbers(column=column), details, partial(leaks.number_leak, known))


def _read_sets(sheet: Sheet, cells: Series, kept: Array, separator: str, options: TableOptions) -> Labels:
    sets = [split_labels(cell, separator) if keep else None for cell, keep in zip(cells, kept, strict=True)]
    labelled = np.array([labels is not None for labels in sets])
    sizes = np.array([len(labels or ()) for labels in sets])
    every = pd.Series([label for labels in sets for label in labels or ()], dtype=object)
    where = label_place(sheet, cells)
    rows, width = np.repeat(np.arange(len(sets)), sizes), int(sizes.max())
    if width > 2 and (sizes[labelled] == width).all() and are_marks(every.tolist()):
        marked = np.array(label_places((0, 1), every.tolist()), bool)
        rows, places, names = rows[marked], np.flatnonzero(marked) % width, tuple[Label, ...](range(width))
    else:

        def refuse(bad: Array, problem: str) -> None:
            sheet.refuse(np.isin(np.arange(len(sets)), rows[bad]), cells, f"has a label that {problem}")

        places, names = number_labels(every, np.ones(len(every), bool), where, refuse)
        check_repeats(int((np.bincount(places[places >= 0]) == 1).sum()), int(labelled.sum()), where)
        refuse(texts(every).str.contains(JOINER, regex=False).to_numpy(), f"holds {JOINER}, which joins labels.")
    y = np.zeros((len(sets), len(names)), np.float32)
    y[rows[places >= 0], places[places >= 0]], y[~labelled] = 1, np.nan
    other = "classification" if options.task == "auto" and not any(map(is_collection, cells)) else None
    return _with_marker_hint(set_labels(y, LabelSets(classes=names, separator=separator), other), options)


def _with_marker_hint(labels: Labels, options: TableOptions) -> Labels:
    odd = [label for label in labels.target.classes if str(label).lower() in MISSING]
    return (
        replace(labels, details=labels.details + _no_label_hint(odd[0]))
        if odd and options.unlabelled is None
        else labels
    )


def _no_label_hint(label: Label) -> str:
    return f" (if {label!r} means no label, pass {option('unlabelled', label)})"


def _listed(classes: tuple[Label, ...]) -> str:
    return ", ".join(map(repr, classes[:_SHOWN])) + (f", … {len(classes):,} in all" if len(classes) > _SHOWN else "")


def _chosen(task: str, other: str | None) -> str:
    return f"({task}; or give {option('task', other)})" if other else f"({task})"


def with_positive(target: Target, options: TableOptions) -> Target:
    """The target with the class of interest that the options name, if they do."""
    if options.positive is None:
        return target
    asked = option("positive", options.positive)
    if not isinstance(target, Classes) or target.width != 2:
        raise InputError(f"{asked} needs two classes, and the labels are {target.describe()}.")
    try:
        (place,) = label_places(target.classes, [options.positive])
    except InputError:
        place = -1
    if place < 0:
        raise InputError(f"{asked} is not a class. The classes are {_listed(target.classes)}.")
    return target.model_copy(update={"positive": place})


def as_asked(graph: Graph, options: TableOptions) -> Graph:
    """A graph that comes with its own task, under the options that any graph takes."""
    if options.task not in ("auto", graph.target.task):
        raise InputError(
            f"{option('task', options.task)} does not fit {graph.name}, whose labels are {graph.target.describe()}."
        )
    return graph if options.positive is None else replace(graph, target=with_positive(graph.target, options))

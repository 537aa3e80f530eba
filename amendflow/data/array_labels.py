"""The `y` of PyTorch Geometric, whatever the task."""

from dataclasses import replace

import numpy as np
import pandas as pd

from amendflow.arrays import Array
from amendflow.data.classes import unlabelled_rows
from amendflow.data.labels import Labels, class_labels, number_column, read_labels, set_labels, with_positive
from amendflow.data.source import TableOptions
from amendflow.data.tasks import are_amounts
from amendflow.errors import InputError, option
from amendflow.graph.graph import check_class_count
from amendflow.tables.sheet import Sheet
from amendflow.targets.label_sets import LabelSets


def array_labels(y: Array, options: TableOptions, where: str) -> Labels:
    """Whole numbers are classes, of which a negative one is none; fractions are amounts; rows of marks are sets."""
    if y.ndim not in (1, 2) or not y.size:
        raise InputError(f"{where}: y must be [nodes] or [nodes, labels], not {list(y.shape)}.")
    y = y.astype(np.uint8) if y.dtype == bool else y
    if y.ndim == 2 and y.shape[1] > 1:
        labels = _from_marks(y, options, where)
    else:
        labels = _from_column(y.reshape(-1), options, where)
    return replace(labels, target=with_positive(labels.target, options), column="label")


def _from_column(y: Array, options: TableOptions, where: str) -> Labels:
    sheet = Sheet(pd.DataFrame({"y": y}), where, first_row=0)
    cells = sheet.column("y")
    if y.dtype.kind not in "iuf":
        return read_labels(sheet, cells, options)
    sheet.refuse(np.isinf(y), cells, "is infinite. Use NaN for a node without a label.")
    numbers = np.where(unlabelled_rows(sheet, cells, options.unlabelled), np.nan, y)
    known = np.unique(numbers[~np.isnan(numbers)])
    fractions = bool((known % 1).any())
    if options.task == "auto" and (fractions or are_amounts(numbers)):
        return number_column(sheet, cells.where(~np.isnan(numbers)), options)
    if options.task == "regression" or fractions:
        return read_labels(sheet, cells, options)
    # With -1 for no label, -1 and 1 would be a single class.
    if options.unlabelled is None and not np.array_equal(known, (-1, 1)):
        numbers[numbers < 0] = np.nan
    places, classes = pd.factorize(numbers, sort=True)
    check_class_count(len(classes), where)
    names = tuple(map(int, classes))
    if options.task == "multilabel":
        marks = np.where(places[:, None] < 0, np.nan, places[:, None] == np.arange(len(names)))
        return set_labels(marks.astype(np.float32), LabelSets(classes=names))
    return class_labels(places.astype(np.int64), names, "regression" if options.task == "auto" else None)


def _from_marks(y: Array, options: TableOptions, where: str) -> Labels:
    if y.dtype.kind not in "iuf" or options.task == "regression":
        raise InputError(f"{where}: y is {list(y.shape)}, but a model predicts one number. Give one of its columns.")
    if options.unlabelled:
        raise InputError(f"{option('unlabelled')} has no effect on rows of marks, where NaN or -1 means no label.")
    none = np.asarray((np.isnan(y) | (y < 0)).all(axis=1))
    if (bad := ~none & ~np.isin(y, (0, 1)).all(axis=1)).any():
        raise InputError(
            f"{where}: y is {list(y.shape)}, so each row must be zeros and ones, or all NaN for no label; row "
            f"{bad.argmax()} is {y[bad.argmax()][:12].tolist()}. To predict a number, give one column."
        )
    sizes = (y == 1).sum(axis=1)
    if options.task == "classification" and sizes.max() > 1:
        problem = f"row {sizes.argmax()} of y marks {sizes.max()} labels"
        raise InputError(f"{where}: {problem}, but {option('task', 'classification')} takes one for each node.")
    if options.task == "multilabel" or sizes.max() > 1:
        marks = np.where(none[:, None], np.nan, y).astype(np.float32)
        return set_labels(marks, LabelSets(classes=tuple(range(y.shape[1]))))
    places, classes = pd.factorize(np.where(sizes == 1, (y == 1).argmax(axis=1), np.nan), sort=True)
    check_class_count(len(classes), where)
    return class_labels(
        places.astype(np.int64), tuple(map(int, classes)), "multilabel" if options.task == "auto" else None
    )

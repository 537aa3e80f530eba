"""Columns that give the label away, since they were filled in once it was known."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from amendflow.arrays import Array, Label
from amendflow.tables.cells import MISSING

MIN_LABELS = 50
"""With fewer labelled nodes, a perfect match may be chance."""
MIN_EVIDENCE = 10
"""How many nodes each side of a pattern needs."""
STRAYS = 0.02
"""The share of cells that may go against a pattern: real tables have slips."""
MIN_STEPS = 20
"""A column with fewer values may be an honest grade that orders the labels perfectly."""
FILLED_FOR = 0.5
"""A column that only some classes have leaks once this share of their nodes has it."""


def class_leak(y: Array, classes: Sequence[Label], values: Array) -> str | None:
    """How a parsed column gives away the classes `y`, if it does. Both have only the labelled nodes."""
    codes, distinct, empty = _factorized(values)
    sizes = np.bincount(y)
    for state, marked, share in (("filled", ~empty[codes], FILLED_FOR), ("empty", empty[codes], 1 - STRAYS)):
        counts = np.bincount(y[marked], minlength=len(sizes))
        has = (counts >= share * sizes) & (sizes > 0)
        inside, others = counts[has].sum(), sizes[~has].sum()
        if min(inside, others) >= MIN_EVIDENCE and counts[~has].sum() <= STRAYS * min(inside, others):
            names = " or ".join(repr(classes[c]) for c in np.flatnonzero(has)[:3])
            return f"being {state} gives {names} away"
    count = np.count_nonzero(sizes)
    if len(distinct) == count and (sizes >= MIN_EVIDENCE).sum() > 1 and len(pd.unique(y * count + codes)) == count:
        return "it has one value for each class, and so gives the label away"
    return None


def number_leak(y: Array, values: Array) -> str | None:
    """Whether the column only rises, or only falls, with the label.

    From one node to the next in the labels' order, even the best honest predictor goes the wrong way often.
    """
    if values.dtype == object or (filled := ~np.isnan(values)).sum() < MIN_LABELS:
        return None
    order = np.argsort(y[filled], kind="stable")
    steps, apart = np.diff(values[filled][order]), np.diff(y[filled][order]) > 0
    along = max(((sign * steps > 0) & apart).sum() for sign in (1, -1))
    if along >= max(min(MIN_STEPS, apart.sum()), 1) and np.count_nonzero(steps) - along <= STRAYS * along:
        return "it is a function of the label, and so gives it away"
    return None


def set_leak(y: Array, labels: Sequence[Label], values: Array) -> str | None:
    """Whether one of the column's two values, or its being filled, marks the nodes that have some label."""
    codes, distinct, empty = _factorized(values)
    marks = [empty[codes]] if empty.any() else []
    if 0 < (~empty).sum() <= 2 and len(distinct) > 1:
        marks += [codes == code for code in np.flatnonzero(~empty)]
    for marked in marks:
        sizes = y.sum(axis=0)
        differing = marked.sum() + sizes - 2 * y[marked].sum(axis=0)
        evidence = np.minimum(sizes, len(y) - sizes)
        given = (evidence >= MIN_EVIDENCE) & (np.minimum(differing, len(y) - differing) <= STRAYS * evidence)
        if given.any():
            return f"it marks the nodes that have {labels[given.argmax()]!r}, and so gives that label away"
    return None


def _factorized(values: Array) -> tuple[Array, Array, Array]:
    """Each cell's place among the distinct ones, those, and which of them are empty."""
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    empty = np.array([cell.lower() in MISSING for cell in distinct]) if values.dtype == object else np.isnan(distinct)
    return codes, distinct, empty

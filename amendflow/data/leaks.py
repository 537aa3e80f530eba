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
FILLED_FOR = 0.5
"""A column that only some classes have leaks once this share of their nodes has it."""


def leak(values: Array, y: Array, classes: Sequence[Label]) -> str | None:
    """How a parsed column gives away the classes `y` (-1 for none), if it does."""
    rows = np.flatnonzero(y >= 0)
    if len(rows) < MIN_LABELS:
        return None
    values, y = values[rows] if values.ndim == 1 else values[rows, 0], y[rows]
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    empty = np.array([cell.lower() in MISSING for cell in distinct]) if values.dtype == object else np.isnan(distinct)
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

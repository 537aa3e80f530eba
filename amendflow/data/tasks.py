"""Telling classes, numbers and label sets apart. In doubt, labels are classes."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from amendflow.arrays import Array, Series
from amendflow.graph.graph import MAX_CLASSES
from amendflow.tables.cells import MISSING
from amendflow.tables.numerals import numeral
from amendflow.targets.label_sets import JOINER
from amendflow.targets.spelling import are_marks, is_written_list, split_labels

MOSTLY_DISTINCT = 0.8
"""With more distinct labels than this share of the labelled nodes, most classes have no second node to learn from."""
MIN_LABELS = 10
"""A handful of labels may all differ."""
FEW_VALUES = 25
"""As many as a scale of ratings has: 0 to 10 in halves is 21."""
SOME_DOZENS = 50
"""An unbroken run of more whole numbers than this that starts above 1 is ages or years, and not codes."""
RARE = 5
"""A value that fewer nodes have cannot be learned as a class."""
DENSE = 0.7
"""Codes take this share of the numbers in each quarter of their range, where counts thin out at the top."""
THIN_TAIL = 0.25
"""The share of rare values that counts have, however many nodes there are."""
LONG_ID = 1e9
"""Whole numbers from here up that all differ, and all have the same length, are ids."""
SEPARATORS = (JOINER, ";", ",")


def mostly_distinct(values: int, labelled: int) -> bool:
    """Whether so many distinct values leave nearly every node alone with its label."""
    return labelled >= MIN_LABELS and values > MOSTLY_DISTINCT * labelled


def are_amounts(numbers: Array) -> bool:
    """Whether classes would be absurd for these numbers, of which NaN is no label."""
    values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    if (values < 0).sum() == 1:
        # It may stand for no label, and then says nothing of the others.
        values, counts = values[1:], counts[1:]
    labelled, whole = int(counts.sum()), not (values % 1).any()
    if mostly_distinct(len(values), labelled):
        # Row numbers and ids are neither, and are refused as classes.
        alike = values[0] >= LONG_ID and len(f"{values[0]:.0f}") == len(f"{values[-1]:.0f}")
        return not (whole and len(values) == labelled and (alike or labelled == np.ptp(values) + 1))
    if len(values) <= FEW_VALUES:
        return not whole and labelled >= MIN_LABELS and len(values) > labelled / 2
    if not whole or len(values) > MAX_CLASSES:
        return True
    span = np.ptp(values) + 1
    if 0 <= values[0] <= 1 and np.histogram(values, 4)[0].min() >= DENSE * span / 4:
        return bool(len(values) > labelled / 2)
    rare = (counts < RARE).mean()
    thinning = rare >= THIN_TAIL and np.ptp(values[:FEW_VALUES]) < FEW_VALUES / DENSE
    return bool(rare > 0.5 or (len(values) > SOME_DOZENS and (thinning or len(values) >= DENSE * span)))


def as_numbers(spellings: Series) -> tuple[Array, Array]:
    """Roughly what each text is as a number, or NaN; and which of them are neither a number nor missing."""
    numbers = pd.to_numeric(spellings, errors="coerce").to_numpy(float, copy=True)
    filled = ~spellings.str.lower().isin(MISSING).to_numpy()
    for place in np.flatnonzero(np.isnan(numbers) & filled & spellings.str.contains(r"\d").to_numpy()):
        cell = numeral(spellings.iloc[place])
        numbers[place] = next((value for value in cell[:2] if value is not None), np.nan)
    return numbers, filled & np.isnan(numbers)


def unit_of_amounts(spellings: Series, codes: Array) -> str | None:
    """The unit, if the cells are amounts like `12.5 kg`. `codes` has each node's place among the `spellings`."""
    parts = spellings.str.extract(r"^(-?\d[\d.,]*) ?([^\d.,]+)$")
    if parts[1].nunique() != 1 or parts[1].count() < MOSTLY_DISTINCT * len(spellings):
        return None
    return str(parts[1].dropna().iloc[0]) if are_amounts(as_numbers(parts[0].fillna(""))[0][codes]) else None


def set_separator(spellings: Sequence[str]) -> str | None:
    """What stands between the labels, if these distinct cells are sets of them."""
    lists = [spelling for spelling in spellings if is_written_list(spelling)]
    # Brackets alone, as in [spam] or the range [0, 10], make no list: it has quotes, or they differ in length.
    if 2 * len(lists) > len(spellings) and (
        any(re.match(r""".\s*['"]""", text) for text in lists)
        or len({len(labels or ()) for labels in map(split_labels, lists)}) > 1
        or all(are_marks(split_labels(text) or ()) for text in lists)
    ):
        return JOINER
    return next((mark for mark in SEPARATORS if _combine(spellings, mark)), None)


def _combine(spellings: Sequence[str], mark: str) -> bool:
    """Whether the parts recur in other combinations. In `Portland, OR` each keeps its place, and `2,5` is a number."""
    if all(numeral(spelling)[:2] != (None, None) for spelling in spellings if mark in spelling):
        return False
    sets = {tuple(split_labels(spelling, mark) or ()) for spelling in spellings}
    slots = defaultdict(list)
    for labels in sets:
        for place, label in enumerate(labels):
            slots[label].append((place, len(labels)))
    if mark == JOINER:
        return any(len(found) > 1 for found in slots.values())
    combined = {label for labels in sets if len(labels) > 1 for label in labels}
    roaming = sum(len(set(slots[label])) > 1 for label in combined)
    return len(sets) > len(slots) and 2 * roaming > len(combined)

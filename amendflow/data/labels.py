"""The label column of a node table."""

import numpy as np
import pandas as pd
import pyarrow as pa

from amendflow.arrays import Array, Label, Series
from amendflow.graph.graph import check_class_count
from amendflow.tables.cells import MISSING, as_text
from amendflow.tables.edges import places
from amendflow.tables.sheet import Sheet, texts


def read_classes(sheet: Sheet, labels: Series, unlabelled: str | None) -> tuple[Array, tuple[Label, ...]]:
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

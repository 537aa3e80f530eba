"""The classes in a label column."""

import re
import unicodedata
from collections.abc import Callable

import numpy as np
import pandas as pd

from amendflow.arrays import Array, Label, Series
from amendflow.data.tasks import mostly_distinct
from amendflow.errors import InputError, option
from amendflow.graph.graph import MAX_CLASSES, check_class_count
from amendflow.tables.cells import MISSING, as_text
from amendflow.tables.sheet import Sheet, texts
from amendflow.targets.spelling import label_key


def label_place(sheet: Sheet, labels: Series) -> str:
    """How a message about the whole column starts."""
    return f"{sheet.name}, column {labels.name!r},"


def unlabelled_rows(sheet: Sheet, labels: Series, unlabelled: str | None) -> Array:
    """Marks the cells that spell `unlabelled`, of which there must be one."""
    if not (no_label := label_key(as_text(unlabelled))):
        return np.zeros(len(labels), bool)
    codes, keys = _keys(texts(labels))
    if not (keys == no_label).any():
        some = sorted(keys[keys != ""], key=lambda key: key.casefold() != no_label.casefold())[:8]
        raise InputError(
            f"{option('unlabelled', unlabelled)} matches no label: {label_place(sheet, labels)} has "
            f"{', '.join(map(repr, some))}. Spell it as the table does, or leave the option out."
        )
    return np.asarray((keys == no_label).to_numpy()[codes])


def read_classes(sheet: Sheet, labels: Series, unlabelled: str | None) -> tuple[Array, tuple[Label, ...]]:
    """Each node's class, and the classes as the user wrote them. An empty `unlabelled` says that -1 is a class."""
    where, kept = label_place(sheet, labels), ~unlabelled_rows(sheet, labels, unlabelled)
    y, classes = number_labels(labels, kept, where, lambda bad, problem: sheet.refuse(bad, labels, problem))
    if unlabelled is None and (marker := _marker(keys := [label_key(as_text(label)) for label in classes])):
        raise InputError(
            f"{where} has {marker} for {(y == keys.index(marker)).sum():,} nodes. Is {marker} a class? If it "
            f"means no label, give {option('unlabelled', marker)}; if it is a class, give {option('unlabelled', '')}"
        )
    return y, classes


def number_labels(
    labels: Series, kept: Array, where: str, refuse: Callable[[Array, str], None]
) -> tuple[Array, tuple[Label, ...]]:
    """Each `kept` label's place among the distinct ones, or -1; and those, each in its shortest spelling."""
    written = texts(labels).where(kept, "")
    codes, keys = _keys(written)
    names = keys[keys != ""].drop_duplicates()
    named = ~names.str.lower().isin(MISSING)
    numbers = pd.to_numeric(names, errors="coerce")
    if named.sum() > 1 and numbers[named].notna().all():
        # Among numbers, NA can only mean missing.
        names = names[named].iloc[np.argsort(numbers[named].to_numpy(), kind="stable")]
    else:
        names = names.iloc[np.argsort(names.str.casefold().to_numpy(), kind="stable")]
    class_of_spelling = pd.Index(names).get_indexer(keys)
    y = class_of_spelling[codes].astype(np.int64)
    check_repeats(len(names), int((y >= 0).sum()), where)
    check_class_count(len(names), where)
    loose = names.str.casefold().str.rstrip(".,;")
    if loose.duplicated().any():
        twins = names[loose == loose[loose.duplicated()].iloc[0]]
        how = "letter case" if twins.iloc[0].casefold() == twins.iloc[1].casefold() else "its last punctuation mark"
        problem = f"differs from the label {twins.iloc[0]!r} only in {how}. Spell them alike, or rename one."
        refuse((keys == twins.iloc[1]).to_numpy()[codes], problem)
    _, first_rows = np.unique(codes, return_index=True)
    shortest_first = np.argsort(written.iloc[first_rows].str.len().to_numpy(), kind="stable")
    _, chosen = np.unique(class_of_spelling[shortest_first], return_index=True)
    return y, tuple(_label(labels.iloc[row]) for row in first_rows[shortest_first[chosen[-len(names) :]]])


def _keys(written: Series) -> tuple[Array, Series]:
    codes, spellings = pd.factorize(written)
    return codes, pd.Series([label_key(spelling) for spelling in spellings.tolist()], dtype="str")


def check_repeats(classes: int, labelled: int, where: str) -> None:
    """Refuse labels of which nearly every node has its own."""
    if mostly_distinct(classes, labelled):
        limit = f"; the limit is {MAX_CLASSES:,}" if classes > MAX_CLASSES else ""
        raise InputError(
            f"{where} is different for {'every' if classes == labelled else 'nearly every'} node ({classes:,} values "
            f"for {labelled:,} nodes{limit}), like a name or an id. Name the column of classes with {option('label')}"
            f" or, if these are amounts, give {option('task', 'regression')}"
        )


def _marker(names: list[str]) -> str | None:
    """The one negative label beside two or more others, such as -1 or -999: many tools write it for no label."""
    negative = [name for name in names if re.fullmatch(r"-[1-9]\d*", name)]
    return negative[0] if len(negative) == 1 and len(names) > 2 else None


def _label(value: object) -> Label:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    return value if isinstance(value, int) else unicodedata.normalize("NFC", as_text(value))

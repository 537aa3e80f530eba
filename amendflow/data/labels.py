"""The label column of a node table."""

import re
import unicodedata

import numpy as np
import pandas as pd

from amendflow.arrays import Array, Label, Series
from amendflow.errors import InputError, option
from amendflow.graph.graph import MAX_CLASSES, check_class_count
from amendflow.tables.cells import MISSING, as_text, without_zero_fraction
from amendflow.tables.sheet import Sheet, texts

MOSTLY_DISTINCT = 0.8
"""With more distinct labels than this share of the labelled nodes, most classes have no second node to learn from."""
MIN_LABELS = 10
"""A handful of labels may all differ."""
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")


def read_classes(sheet: Sheet, labels: Series, unlabelled: str | None) -> tuple[Array, tuple[Label, ...]]:
    """Each node's class, and the classes as the user wrote them. An empty `unlabelled` says that -1 is a class."""
    where = f"{sheet.name}, column {labels.name!r},"
    codes, spellings = pd.factorize(texts(labels))
    keys = pd.Series([_key(spelling) for spelling in spellings.tolist()], dtype="str")
    no_label = _key(as_text(unlabelled))
    if no_label and not (keys == no_label).any():
        some = sorted(keys[keys != ""], key=lambda key: key.casefold() != no_label.casefold())[:8]
        raise InputError(
            f"{option('unlabelled', unlabelled)} matches no label: {where} has {', '.join(map(repr, some))}. "
            "Spell it as the table does, or leave the option out."
        )
    names = keys[~keys.isin(["", no_label])].drop_duplicates()
    named = ~names.str.lower().isin(MISSING)
    numbers = pd.to_numeric(names, errors="coerce")
    if named.sum() > 1 and numbers[named].notna().all():
        # Among numbers, NA can only mean missing.
        names = names[named].iloc[np.argsort(numbers[named].to_numpy(), kind="stable")]
    else:
        names = names.iloc[np.argsort(names.str.casefold().to_numpy(), kind="stable")]
    class_of_spelling = pd.Index(names).get_indexer(keys)
    y = class_of_spelling[codes].astype(np.int64)
    _check_repeats(len(names), int((y >= 0).sum()), where)
    check_class_count(len(names), where)
    loose = names.str.casefold().str.rstrip(".,;")
    if loose.duplicated().any():
        twins = names[loose == loose[loose.duplicated()].iloc[0]]
        how = "letter case" if twins.iloc[0].casefold() == twins.iloc[1].casefold() else "its last punctuation mark"
        problem = f"differs from the label {twins.iloc[0]!r} only in {how}. Spell them alike, or rename one."
        sheet.refuse((keys == twins.iloc[1]).to_numpy()[codes], labels, problem)
    if unlabelled is None and (marker := _marker(names.tolist())):
        raise InputError(
            f"{where} has {marker} for {(keys == marker).to_numpy()[codes].sum():,} nodes. Is {marker} a class? If it "
            f"means no label, give {option('unlabelled', marker)}; if it is a class, give {option('unlabelled', '')}"
        )
    _, first_rows = np.unique(codes, return_index=True)
    shortest_first = np.argsort(spellings.str.len(), kind="stable")
    _, chosen = np.unique(class_of_spelling[shortest_first], return_index=True)
    return y, tuple(_label(labels.iloc[row]) for row in first_rows[shortest_first[chosen[-len(names) :]]])


def _key(spelling: str) -> str:
    """The same for all spellings of a label: 1 and 1.0, True and TRUE, é as one character or two, any spacing."""
    text = " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFKC", spelling)).split())
    return text.lower() if text.lower() in ("true", "false") else without_zero_fraction(text)


def _check_repeats(classes: int, labelled: int, where: str) -> None:
    if labelled >= MIN_LABELS and classes > MOSTLY_DISTINCT * labelled:
        limit = f"; the limit is {MAX_CLASSES:,}" if classes > MAX_CLASSES else ""
        raise InputError(
            f"{where} is different for {'every' if classes == labelled else 'nearly every'} node ({classes:,} values "
            f"for {labelled:,} nodes{limit}), like a name or an id. Name the column of classes with {option('label')}"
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

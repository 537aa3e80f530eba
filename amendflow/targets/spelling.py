"""Finding a label that a user wrote among those that a model has."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from amendflow.arrays import Label
from amendflow.errors import InputError
from amendflow.tables.cells import as_text, is_collection, without_zero_fraction

_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)"|([^,]+)""")
_TRUTHS = {"true": "1", "false": "0"}


def label_key(spelling: str) -> str:
    """The same for all spellings of a label: 1 and 1.0, True and TRUE, é as one character or two, any spacing."""
    text = " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFKC", spelling)).split())
    return text.lower() if text.lower() in _TRUTHS else without_zero_fraction(text)


def label_places(labels: Sequence[Label], cells: Sequence[Any]) -> list[int]:
    """Each cell's index into `labels`, or -1 if it is empty. `1.0` is `1`, and letter case does not matter."""
    texts = list(map(as_text, cells))
    if not any(texts):
        return [-1] * len(texts)
    places = {_loose_key(as_text(label)): place for place, label in enumerate(labels)} | {"": -1}
    found = {as_text(label): place for place, label in enumerate(labels)}
    for text in set(texts) - found.keys():
        if _loose_key(text) not in places:
            shown = ", ".join(map(repr, labels[:20]))
            raise InputError(f"The label {text[:80]!r} is not one of the model's: {shown}.")
        found[text] = places[_loose_key(text)]
    return [found[text] for text in texts]


def is_written_list(text: str) -> bool:
    """Whether the text is a list or a set as Python, NumPy, JSON or PostgreSQL writes one."""
    return text[:1] + text[-1:] in ("[]", "{}") and not re.search(r"[\]}]\W*[\[{]", text)


def split_labels(cell: Any, separator: str = "|", width: int = 0) -> list[Any] | None:
    """The labels in one cell, which is text or a list; `None` if it is empty. A separator alone is no label.

    A list of `width` zeros and ones, if that is more than two, marks the labels 0, 1, … that a node has.
    """
    if is_collection(cell):
        labels = list(cell)
    elif not (text := as_text(cell)):
        return None
    elif not is_written_list(text):
        return [label for part in text.split(separator) if (label := part.strip())]
    elif re.fullmatch(r"[\d\s.-]*", inside := text[1:-1]):
        labels = inside.split()
    else:
        parts = _QUOTED.findall(re.sub(r"""(?:^|(?<=[,'"]))\s+(?=['"])""", "", inside))
        labels = ["".join(part).strip() for part in parts]
    if len(labels) == width > 2 and are_marks(labels):
        return [place for place, mark in enumerate(labels) if _loose_key(as_text(mark)) == "1"]
    return [label for label in labels if as_text(label)]


def are_marks(labels: Sequence[Any]) -> bool:
    """Whether a list has only zeros and ones."""
    return all(_loose_key(text) in ("0", "1") for text in set(map(as_text, labels)))


def _loose_key(text: str) -> str:
    key = label_key(text)
    with suppress(ValueError):
        return as_text(float(key)) or "nan"
    return _TRUTHS.get(key, key.casefold())

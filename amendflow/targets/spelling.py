"""Finding a label that a user wrote among those that a model has."""

import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from amendflow.arrays import Label
from amendflow.errors import InputError
from amendflow.tables.cells import as_text


def label_places(labels: Sequence[Label], cells: Sequence[Any]) -> list[int]:
    """Each cell's index into `labels`, or -1 if it is empty. `1.0` is `1`, and letter case does not matter."""
    texts = list(map(as_text, cells))
    places = {_key(as_text(label)): place for place, label in enumerate(labels)} | {"": -1}
    found = {as_text(label): place for place, label in enumerate(labels)}
    for text in set(texts) - found.keys():
        if _key(text) not in places:
            shown = ", ".join(map(repr, labels[:20]))
            raise InputError(f"The label {text[:80]!r} is not one of the model's: {shown}.")
        found[text] = places[_key(text)]
    return [found[text] for text in texts]


def _key(text: str) -> str:
    with suppress(ValueError):
        return as_text(float(text)) or "nan"
    return unicodedata.normalize("NFC", text).casefold()

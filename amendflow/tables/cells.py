"""What one cell means."""

import math
import re
import unicodedata
from datetime import UTC, date, datetime
from typing import Any

import numpy as np

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "nat", "<na>", "\\n", "-", "?"})
BOOLEANS = {"true": 1.0, "yes": 1.0, "y": 1.0, "t": 1.0, "false": 0.0, "no": 0.0, "n": 0.0, "f": 0.0}
LARGEST = 1e30
"""Features are float32; beyond this a number counts as infinite."""

_WORD = re.compile(r"\w+")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def as_text(value: Any) -> str:
    """A cell as text, empty if it is missing. 17, 17.0 and "17" are all "17"."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float | np.floating):
        return "" if math.isnan(value) else str(int(value)) if float(value).is_integer() else str(value)
    return "" if value is None or str(value) in ("<NA>", "NaT") else str(value)


def as_number(value: Any) -> float:
    """A number or boolean as a float, NaN if it is missing. Anything else raises `ValueError`."""
    try:
        return float(value)
    except OverflowError:
        return math.inf
    except (TypeError, ValueError):
        text = as_text(value).lower()
    return math.nan if text in MISSING else BOOLEANS[text] if text in BOOLEANS else float(text)


def as_days(value: Any, pattern: str | None = None) -> float:
    """A date as days since 1970, NaN if it is missing. Text is ISO 8601, or follows the `strptime` pattern."""
    text = value.isoformat() if isinstance(value, date) else as_text(value)
    if text.lower() in MISSING:
        return math.nan
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        if pattern is None:
            raise
        moment = datetime.strptime(text, pattern)
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH).total_seconds() / 86_400


def as_category(value: Any) -> list[str]:
    """The single token of a categorical cell; a missing value is a category of its own."""
    return [_folded(value)]


def as_words(value: Any) -> list[str]:
    """The distinct words of a text cell."""
    return list(dict.fromkeys(_WORD.findall(_folded(value))))


def _folded(value: Any) -> str:
    """The same for text that differs only in letter case or in how Unicode composes it."""
    return unicodedata.normalize("NFKC", as_text(value)).casefold()

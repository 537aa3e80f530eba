"""What one cell means."""

import math
import re
import unicodedata
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import numpy as np

from amendflow.arrays import Floats

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "nat", "<na>", "\\n", "-", "?"})
BOOLEANS = {"true": 1.0, "yes": 1.0, "y": 1.0, "t": 1.0, "false": 0.0, "no": 0.0, "n": 0.0, "f": 0.0}
LARGEST = 1e30
"""Features are float32; beyond this a number counts as infinite."""

ZONES = {"UTC": 0, "GMT": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9}
ZONES |= {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
"""Hours east of Greenwich. Names that several zones share, such as CST and IST, are left out."""

_WORD = re.compile(r"\w+")
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17d3\u3041-\u30fa\u30fc\u3400-\u9fff\U00020000-\U0003134f"
"""Scripts written without spaces: Thai, Lao, Burmese, Khmer, Japanese and Chinese."""
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001faff"
_TERM = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W{_UNSPACED}]|[\u0900-\u0963\u0970-\u0dff])+|[{_EMOJI}])")
"""A run of such a script, or else a word or emoji. The ranges add Indic vowel signs, which are not `\\w`."""
_WHOLE = re.compile(r"\+?(-?\d+)(?:\.0+|,00?)?")
_DECIMAL = re.compile(r"[+-]?\d+(?:[.,]\d+)?")
_ZONE = re.compile(rf"(.*?\d(?: [AP]M)?) ?(?:(?:UTC|GMT)?([+-]\d\d:?\d\d)(?: [A-Z]+)?|({'|'.join(ZONES)}))")
_LONGEST_DATE = 80
_BETWEEN_ENTRIES = re.compile(r"\s*[;|]\s*|\s*,\s+|\s+")
_PLAIN_EPOCH = datetime(1970, 1, 1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def as_text(value: Any) -> str:
    """A cell as text, empty if it is missing. 17, 17.0 and "17" are all "17"."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float | np.floating):
        return "" if math.isnan(value) else str(int(value)) if float(value).is_integer() else str(value)
    return "" if value is None or str(value) in ("<NA>", "NaT") else str(value)


def is_collection(value: Any) -> bool:
    """Whether a cell holds a list or a record, and not one value."""
    return isinstance(value, (list, tuple, set, dict)) or (isinstance(value, np.ndarray) and value.ndim > 0)


def as_vector(value: Any) -> Floats | None:
    """A list of numbers, or text such as `[0.1 0.2]` or `0.1, 0.2`; `None` if it is missing. Else `ValueError`."""
    if not isinstance(value, str) and hasattr(value, "__len__"):
        entries = value
    elif (text := as_text(value)).lower() in MISSING:
        return None
    else:
        entries = _BETWEEN_ENTRIES.split(text := text.strip("[](){} \n"))
        # Where something else stands between the entries, a comma is a decimal mark.
        entries = [e.replace(",", ".") for e in entries] if len(entries) > 1 else text.split(",") if text else []
    try:
        vector = np.asarray(entries, float)
    except (TypeError, OverflowError) as error:
        raise ValueError(error) from None
    if vector.ndim != 1:
        raise ValueError("a vector has one dimension")
    return vector if len(vector) else None


def as_days(value: Any, pattern: str | None = None) -> float:
    """A date as days since 1970, NaN if it is missing. Text is ISO 8601, or follows the `strptime` pattern."""
    try:  # The usual cells, in a fifth of the time.
        moment = datetime.fromisoformat(value) if type(value) is str else value
        if moment == moment:
            return datetime.__sub__(moment, _EPOCH if moment.tzinfo else _PLAIN_EPOCH).total_seconds() / 86_400
    except (ValueError, TypeError, AttributeError):
        pass
    text = value.isoformat() if isinstance(value, date) else as_text(value)
    if text.lower() in MISSING:
        return math.nan
    try:
        moment = _moment(text, pattern)
    except ValueError:
        if len(text) > _LONGEST_DATE or not (zoned := _ZONE.fullmatch(text)):
            raise
        zone = datetime.strptime(zoned[2] or f"{ZONES[zoned[3]]:+03}00", "%z").tzinfo
        moment = _moment(zoned[1], pattern).replace(tzinfo=zone)
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH).total_seconds() / 86_400


def _moment(text: str, pattern: str | None) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        if pattern is None:
            raise
    try:
        return datetime.strptime(text, pattern)
    except re.error as error:
        raise ValueError(error) from None


def without_zero_fraction(text: str) -> str:
    """`3` for `3.0`, `3,0` or `+3`; any other text as it is."""
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def meaning(token: str) -> Decimal | str:
    """What is left of a category once a reader that guesses types has had it: `007` is 7, and `NA` is missing."""
    if token in MISSING:
        return ""
    if token in ("true", "false"):
        return Decimal(token == "true")
    return Decimal(token.replace(",", ".")) if _DECIMAL.fullmatch(token) else token


def as_category(value: Any) -> list[str]:
    """The single token of a categorical cell; a missing value is a category of its own."""
    return [_folded(value)]


def as_words(value: Any) -> list[str]:
    """The distinct words of a text cell."""
    return list(dict.fromkeys(_WORD.findall(_folded(value))))


def as_terms(value: Any) -> list[str]:
    """`as_words`, but a script without spaces gives its characters and their pairs."""
    text = _folded(value)
    if text.isascii():
        return list(dict.fromkeys(_WORD.findall(text)))
    terms: list[str] = []
    for run, word in _TERM.findall(text):
        terms += [word] if word else [*run, *map(str.__add__, run, run[1:])]
    return list(dict.fromkeys(terms))


def _folded(value: Any) -> str:
    """The same for text that differs only in letter case or in how Unicode composes it."""
    return unicodedata.normalize("NFKC", as_text(value)).casefold()

"""One number as people write it: a decimal comma, grouped thousands, a currency sign or a per cent sign."""

import math
import re
from typing import Any, Literal, NamedTuple

from amendflow.tables.cells import BOOLEANS, MISSING, as_text

Mark = Literal[".", ","]
OTHER_MARK: dict[Mark, Mark] = {".": ",", ",": "."}
POINT_CURRENCIES = ("$", "£", "¥", "₹")
"""With these signs, 1,234 is over a thousand."""

_POINT = re.compile(r"[+-]?(?=\.?\d)(\d*|[1-9]\d{0,2}(,\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?([eE][+-]?\d+)?")
_COMMA = re.compile(r"[+-]?(?=,?\d)(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?([eE][+-]?\d+)?")
_SIGNS = {"US$": "$", "USD": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "￥": "¥", "INR": "₹"}
_CURRENCY = re.compile(r"\s*((?:US|R|C|A)?\$|[€£¥￥₹₩₽₺₪₫฿]|USD|EUR|GBP|JPY|INR|CHF|CAD|AUD|CNY|zł)\s*")
_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
_GROUP_SPACE = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")


class Numeral(NamedTuple):
    """A cell's value under each decimal mark; `None` under a mark with which it is not a number."""

    point: float | None
    comma: float | None
    mark: Mark | None = None
    """The mark that it has, if it can be read both ways with different results, as `1,234` can."""
    currency: str = ""
    percent: bool = False
    digits: str = ""
    """The number as it was written, without its signs; empty if it was not text."""

    @property
    def shown(self) -> Mark | None:
        """The decimal mark that this cell proves, if any."""
        return None if (self.point is None) == (self.comma is None) else "," if self.point is None else "."


def numeral(value: Any) -> Numeral:
    """What a cell could mean as a number. A boolean is 0 or 1, and a missing value NaN."""
    if not isinstance(value, str):
        try:
            return Numeral(number := float(value), number)
        except OverflowError:
            return Numeral(math.inf, math.inf)
        except (TypeError, ValueError):
            pass
    if not (text := as_text(value)).isascii():
        text = text.translate(_FULL_WIDTH)
    if (word := text.lower()) in MISSING or word in BOOLEANS:
        return Numeral(number := BOOLEANS.get(word, math.nan), number)
    if (bare := word.lstrip("+-")) in ("inf", "infinity", "nan"):
        return Numeral(float(bare), float(bare))
    currency = ""
    if sign := _CURRENCY.search(text):
        before, after = text[: sign.start()], text[sign.end() :]
        if not (before.strip("(+-−") and after.strip(")")):
            currency, text = _SIGNS.get(sign[1], sign[1]), before + after
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]  # As accountants write a loss.
    percent = text.endswith("%")
    text = _GROUP_SPACE.sub("", text.removesuffix("%").rstrip()).replace("−", "-")
    point = _value(text.replace(",", ""), percent) if _POINT.fullmatch(text) else None
    comma = _value(text.replace(".", "").replace(",", "."), percent) if _COMMA.fullmatch(text) else None
    mark: Mark | None = None if point is None or comma is None or point == comma else "," if "," in text else "."
    return Numeral(point, comma, mark, currency, percent, text)


def _value(text: str, percent: bool) -> float:
    return float(text) if not percent else float(text) / 100 if "e" in text.lower() else float(text + "e-2")

"""Numbers, dates and lists as reasons show them."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from amendflow.tables.columns import Column

EXACT, ROUGH = 7, 3
"""Significant digits: all that a float32 holds for the user's own values, and a few for summaries."""
LISTED = 3
"""How many words or neighbours a reason names."""
_LONGEST = 60
_UNITS = ("day", 1), ("hour", 24), ("minute", 1_440), ("second", 86_400)
_DATES = -719_162, 2_932_896
"""The days since 1970 of the years 1 to 9999."""


def number(value: float, digits: int = ROUGH) -> str:
    """Large numbers keep all their whole digits."""
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value + 0.0:.{digits}g}"


def signed(value: float) -> str:
    """An effect, with its sign."""
    return f"{value:+.2f}" if 0.1 <= abs(value) < 10 else f"{'+' * (value >= 0)}{number(value, 2)}"


def share(value: float) -> str:
    """As a percentage."""
    return f"{min(max(value, 0.0), 1.0) + 0.0:.0%}"


def counted(count: int, noun: str) -> str:
    """`no edges`, `1 edge` or `3 edges`."""
    return f"{count or 'no'} {noun}{'s' * (count != 1)}"


def duration(value: float, column: Column) -> str:
    """A difference between two values of a time column."""
    if column.kind != "date":
        return number(value)
    unit, scale = next((pair for pair in _UNITS if value * pair[1] >= 1), _UNITS[-1])
    amount = number(round(value * scale, 1))
    return f"{amount} {unit}{'s' * (amount != '1')}"


def amount(value: float, column: Column, digits: int = ROUGH) -> str:
    """A number, a truth value or a date of `column`, as it was parsed."""
    if value != value:
        return "missing"
    if column.kind == "date" and _DATES[0] <= value <= _DATES[1]:
        moment = datetime(1970, 1, 1) + timedelta(seconds=round(value * 86_400))
        return moment.isoformat(" ").removesuffix(" 00:00:00") if digits == EXACT else moment.date().isoformat()
    if column.kind == "boolean" and value in (0, 1):
        return "true" if value else "false"
    return f"{number(100 * value, digits)}%" if column.percent else f"{column.currency}{number(value, digits)}"


def short(text: str) -> str:
    """The user's text on one line of moderate length."""
    if not text.isprintable():
        text = "".join(character if character.isprintable() else " " for character in text[: _LONGEST + 1])
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 1]}…"


def listed(names: Sequence[str], total: int) -> str:
    """The first few of `total` names."""
    return ", ".join(map(short, names)) + (f" and {total - len(names)} more" if total > len(names) else "")

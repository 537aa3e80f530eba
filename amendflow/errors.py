"""Failures whose message is meant for the user."""

import shlex
from collections.abc import Iterable
from contextvars import ContextVar
from difflib import get_close_matches
from typing import Literal

Interface = Literal["python", "cli", "http"]
INTERFACE: ContextVar[Interface] = ContextVar("interface", default="python")
"""Whose words a message uses. The command line and the HTTP server set it."""


class AmendError(Exception):
    """A failure that the message explains in full.

    Example:
        >>> issubclass(InputError, AmendError)
        True
    """


class InputError(AmendError, ValueError):
    """The user's options or data are at fault.

    Example:
        >>> predictor.predict_one(row, neighbors="u17")
        Traceback (most recent call last):
        amendflow.errors.InputError: neighbors must be a list of ids.
    """


class DivergedError(AmendError):
    """A loss stopped being a finite number."""


def unknown(what: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among `choices`, with the nearest one if any is close."""
    known = list(choices)
    if near := get_close_matches(name.lower(), known, n=1):
        return InputError(f"Unknown {what} {name!r}. Did you mean {near[0]!r}?")
    return InputError(f"Unknown {what} {name!r}. Choose from: {', '.join(known[:60])}.")


def option(name: str, value: object = None) -> str:
    """An option as the user would write it: `--edge-type kind` in a shell, `edge_type='kind'` in Python.

    A `value` for `columns` is a dictionary with one entry.
    """
    if INTERFACE.get() != "cli":
        return f"{name}=" if value is None else f"{name}={value!r}"
    flag = "--column" if name == "columns" else f"--{name.replace('_', '-')}"
    if isinstance(value, dict):
        value = "=".join(*value.items())
    if value is None or value is True:
        return flag
    return f"{flag}{'=' if str(value).startswith('-') else ' '}{shlex.quote(str(value))}"


def missing_value() -> str:
    """How the user writes a missing value."""
    return {"python": "None", "cli": "an empty cell", "http": "null"}[INTERFACE.get()]

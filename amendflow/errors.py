"""Failures whose message is meant for the user."""

from collections.abc import Iterable
from difflib import get_close_matches


class AmendError(Exception):
    """A failure that the message explains in full."""


class InputError(AmendError, ValueError):
    """The user's options or data are at fault."""


class DivergedError(AmendError):
    """A loss stopped being a finite number."""


def unknown(what: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among `choices`, with the nearest one if any is close."""
    known = list(choices)
    if near := get_close_matches(name.lower(), known, n=1):
        return InputError(f"Unknown {what} {name!r}. Did you mean {near[0]!r}?")
    return InputError(f"Unknown {what} {name!r}. Choose from: {', '.join(known[:60])}.")

"""What drift is made of: changes, each with a name, a plain sentence and a severity."""

import math
from dataclasses import dataclass, field
from enum import IntEnum

EDGES, LABELS = "edges", "labels"
"""The names of the changes that are not of one column."""
STANDARD_ERRORS = 4.0
"""A change must be this far beyond chance, since every column gets its own test."""


class Severity(IntEnum):
    """How much a change looks like damaged input."""

    MOVED = 0
    """Healthy data does this."""
    THINNED = 1
    """Some of the input is gone, which may or may not matter."""
    COLLAPSED = 2
    """Most of a column, or much of the edges, is gone."""


@dataclass(frozen=True)
class Change:
    """One way in which today's data differs from that of training."""

    name: str
    """A column's, `EDGES` or `LABELS`."""
    sentence: str
    severity: Severity = Severity.MOVED


@dataclass(frozen=True)
class Drift:
    """The changes that are too large for chance and large enough to matter, and the sizes of all.

    Attributes:
        changes: Columns first, then edges, then labels.
        figures: `features` is the largest shift of a column's mean, in spreads; `edges` is today's edges per node
            over those of training; `labels` is how far the labels' shares moved, in total variation.

    Example:
        >>> drift = Drift((Change("age", "age is missing more often"),)) + Drift((Change(EDGES, "edges are fewer"),))
        >>> drift.names
        ['age', 'edges']
    """

    changes: tuple[Change, ...] = ()
    figures: dict[str, float] = field(default_factory=dict)

    def __add__(self, other: "Drift") -> "Drift":
        return Drift(self.changes + other.changes, self.figures | other.figures)

    @property
    def names(self) -> list[str]:
        """What changed, each once."""
        return list(dict.fromkeys(change.name for change in self.changes))

    def sentences(self, least: Severity = Severity.MOVED) -> list[str]:
        """Those of the changes that are at least so severe."""
        return [change.sentence for change in self.changes if change.severity >= least]

    def details(self) -> list[dict[str, str]]:
        """The changes as JSON."""
        return [
            {"name": change.name, "text": change.sentence, "severity": change.severity.name.lower()}
            for change in self.changes
        ]


def chance(count_then: float, count_now: float) -> float:
    """How many spreads apart the means of two samples of these sizes can be by chance."""
    return STANDARD_ERRORS * math.sqrt(1 / max(count_then, 1) + 1 / max(count_now, 1))


def shares_differ(then: float, now: float, count_then: int, count_now: int) -> bool:
    """Whether two shares, of so many nodes each, are further apart than chance. The arcsine evens out their noise."""
    return 2 * abs(math.asin(math.sqrt(now)) - math.asin(math.sqrt(then))) > chance(count_then, count_now)


def percent(share: float) -> str:
    """With a decimal where a whole number would hide a rare class."""
    return f"{share:.1%}" if 0 < min(share, 1 - share) < 0.1 else f"{share:.0%}"

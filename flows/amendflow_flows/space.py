"""Which settings a study searches, and over which values."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from amendflow.config import OWN_TEACHER, Config
from amendflow.methods import is_amend
from amendflow.teachers import FACT_TEACHERS


@dataclass(frozen=True)
class Range:
    """From `low` to `high`, both included. Whole numbers if those are of type `int`."""

    low: float
    high: float
    log: bool = False
    step: float | None = None


Dimension = Range | tuple[Any, ...]
"""A range, or choices. The choice `None` leaves the setting to the code."""
Space = dict[str, Dimension]

PAPER: Space = {
    "beta": (0.0, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0),
    "gamma": Range(0.03, 10.0, log=True),
    "hops": Range(1, 6),
    "mixup_alpha": Range(0.1, 4.0, log=True),
}
STUDENT: Space = {
    # The time of a prediction grows with `hidden` and `facts`, so neither goes past twice its usual value.
    "hidden": (64, 128, 256),
    "lr": Range(0.004, 0.025, log=True),
    "effort": Range(0.7, 2.0, log=True),
}
FACTS: Space = {
    "beta": (0.0, 0.03, 0.1, 0.3),
    # Made-up rows have no label, so a student on facts learns mostly from its teacher.
    "gamma": Range(0.3, 10.0, log=True),
    # Facts reach two hops at most. Only a graph network among the teachers sees further.
    "hops": Range(1, 4),
    "facts": (None, 40, 96, 128),
}
TREES: Space = {
    "tree_rate": Range(0.03, 0.12, log=True),
    "tree_leaves": Range(4, 63, log=True),
    "tree_min_rows": Range(5, 100, log=True),
    "tree_columns": Range(0.1, 0.8, log=True),
}
NETWORK: Space = {
    "teacher_dropout": Range(0.0, 0.6),
    "teacher_weight_decay": Range(0.3, 8.0, log=True),
    "teacher_hidden": (32, 64, 128),
    "teacher_layers": (None, 1, 3),
}


def space_for(settled: Config, fixed: Collection[str], own: Mapping[str, Dimension]) -> Space:
    """The space of a study that starts from the `settled` config.

    Args:
        settled: From `amendflow.defaults.settle`.
        fixed: The names of the settings that the user set.
        own: The user's space, which takes the place of all but AMEND's β, γ, k and α.

    Example:
        >>> list(space_for(Config(preset="paper"), {"hops"}, {}))
        ['beta', 'gamma', 'mixup_alpha']
    """
    if not is_amend(settled.method):
        return dict(own)
    space = dict(PAPER)
    if settled.preset != "paper":
        space |= STUDENT
        if settled.neighbors == "facts":
            teachers = set(settled.ensemble or (settled.teacher,)) - {OWN_TEACHER}
            members = {member for name in teachers for member in FACT_TEACHERS.get(name, ("network",))}
            space |= FACTS | (TREES if "trees" in members else {}) | (NETWORK if "network" in members else {})
        if settled.epochs:
            del space["effort"]
    usual = {name: values for name, values in space.items() if name not in fixed and (name in PAPER or not own)}
    return usual | dict(own)

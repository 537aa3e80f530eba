"""The user's own search space: reading its file, and checking what it says."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from amendflow.config import Config, StudentSettings, TeacherSettings
from amendflow.defaults import check_names
from amendflow.errors import InputError, unknown
from amendflow_flows.space import Dimension, Range, Space

_NOT_SEARCHED = {"seed", "draw", "metric", "method", "device", "threads", "variants", "losses"}
SEARCHABLE = [name for name in TeacherSettings.model_fields | StudentSettings.model_fields if name not in _NOT_SEARCHED]
"""The rest say how trials are split, run or judged, and so must be the same in all."""
_FORMS = "Give choices, as in [64, 128], or a range, as in {low: 0.01, high: 1, log: true}."


def read_space(given: str) -> dict[str, Any]:
    """What a YAML or JSON file says, as plain values that a job can store. Text in braces stands for itself."""
    try:
        content = given if given.startswith("{") else Path(given).expanduser().read_bytes()
        if given.lower().endswith(".json"):
            found = json.loads(content, object_pairs_hook=_without_repeats)
        else:
            found = yaml.load(content, _Loader)
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read the search space {given}: {error}") from error
    if not found or not isinstance(found, dict):
        raise InputError(f"{given} must name each setting to search, as in 'hidden: [64, 128]'.")
    return found


def _without_repeats(pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    named = [(str(key).replace("-", "_"), value) for key, value in pairs]
    for key, count in Counter(key for key, _ in named).items():
        if count > 1:
            raise InputError(f"{key} is given twice.")
    return dict(named)


class _Loader(yaml.SafeLoader):
    """PyYAML itself drops all but the last of repeated keys."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        return _without_repeats(self.construct_pairs(node, deep=True))


def parse_space(given: Mapping[str, Any], config: Config, fixed: Iterable[str] = ()) -> Space:
    """The user's space, checked against the settings that it will change.

    Args:
        given: For each setting a list of choices, or a range with `low`, `high` and perhaps `log` or `step`.
        config: The study's other settings.
        fixed: The names of those that the user set.

    Example:
        >>> parse_space({"hops": {"low": 1, "high": 3}, "tau": [1, 2]}, Config())
        {'hops': Range(low=1, high=3, log=False, step=None), 'tau': (1.0, 2.0)}
    """
    space = {}
    for name, values in given.items():
        try:
            if name not in Config.model_fields:
                raise unknown("setting", name, SEARCHABLE)
            if name not in SEARCHABLE:
                raise InputError("It must be the same in every trial, so set it for the whole study.")
            if name in fixed:
                raise InputError("It is also set to one value. Give one or the other.")
            space[name] = _dimension(name, values, config)
        except InputError as error:
            raise InputError(f"The search space, {name}: {error}") from None
    return space


def _dimension(name: str, given: Any, config: Config) -> Dimension:
    if isinstance(given, dict) and given.keys() == {"choices"}:
        given = given["choices"]
    elif isinstance(given, dict):
        return _range(name, given, config)
    if not isinstance(given, list | tuple) or not given:
        raise InputError(_FORMS)
    return tuple(dict.fromkeys(_value(name, choice, config) for choice in given))


def _range(name: str, given: dict[str, Any], config: Config) -> Range:
    if not {"low", "high"} <= given.keys() <= {"low", "high", "log", "step"}:
        raise InputError(f"A range has low, high and perhaps log or step, and this has {', '.join(given) or 'none'}.")
    low, high, log = _value(name, given["low"], config), _value(name, given["high"], config), given.get("log", False)
    if {type(low), type(high)} not in ({int}, {float}):
        raise InputError("Only numbers have a range. Give choices, as a list.")
    if low >= high:
        raise InputError(f"low ({low:g}) must be below high ({high:g}).")
    if not isinstance(log, bool):
        raise InputError(f"log must be true or false, not {log!r}.")
    if log and low <= 0:
        raise InputError("A log range must start above 0. To try 0 as well, give choices.")
    if "step" not in given:
        return Range(low, high, log)
    if log:
        raise InputError("Give log or step, not both.")
    return Range(low, high, step=_step(given["step"], low, high))


def _step(given: Any, low: float, high: float) -> float:
    try:
        step = float(str(given))
        count = (high - low) / step
        if count >= 1 and abs(count - round(count)) < 1e-9 and (isinstance(low, float) or step.is_integer()):
            return type(low)(step)
    except (ValueError, ArithmeticError):
        pass
    whole = " whole" * isinstance(low, int)
    raise InputError(f"step must be a{whole} number that leads from {low:g} to {high:g}, and {given!r} is not.")


def _value(name: str, given: Any, config: Config) -> Any:
    """As the setting holds it, but for a list of names, which Optuna can store only as one text."""
    changed = config.replace(**{name: None if str(given).lower() in ("none", "null") else given})
    check_names(changed)
    value = getattr(changed, name)
    return ",".join(value) if isinstance(value, tuple) else value

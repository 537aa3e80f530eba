"""Methods, teachers and losses by name: our own, those that installed packages declare, and those registered in code.

Nothing is imported until it is used. So a typo is caught before torch loads, and a broken package stops only the
runs that need it.
"""

import inspect
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, EntryPoints, entry_points
from pkgutil import resolve_name
from typing import Any

from amendflow.errors import InputError, option, unknown

GROUPS = {"method": "amendflow.methods", "teacher": "amendflow.teachers", "loss": "amendflow.losses"}
"""The group of entry points for each kind of plug-in."""


@dataclass(frozen=True)
class Registered:
    """A class or a function, and the name of the module that registered it."""

    value: Any
    module: str


REGISTERED: dict[tuple[str, str], Registered] = {}
"""By kind and name."""


@cache
def declared() -> EntryPoints:
    """The plug-ins that installed packages declare."""
    every = entry_points()
    return EntryPoints(point for group in GROUPS.values() for point in every.select(group=group))


@dataclass(frozen=True)
class Registry:
    """One kind of thing that a setting can name."""

    kind: str
    built_in: Mapping[str, str]
    """Where each of ours is, as `module:name`."""
    base: str | None = None
    """The class that each must extend; without one, each is a function."""
    reserved: Collection[str] = ()
    """Names that the setting has for something else."""

    def plugged_in(self) -> list[str]:
        """The names that plug-ins add."""
        names = {name for kind, name in REGISTERED if kind == self.kind}
        names |= {point.name.lower() for point in declared().select(group=GROUPS[self.kind])}
        return sorted(names - {*self.built_in, *self.reserved})

    def check(self, name: str) -> None:
        """Refuse a name that means nothing, or two things, or a plug-in that does not load."""
        points = [point for point in declared().select(group=GROUPS[self.kind]) if point.name.lower() == name]
        if name not in (*self.built_in, *self.reserved):
            self._plug_in(name, points)
        elif points:
            raise self._clash(name, "amendflow", _owner(points[0]))

    def load(self, name: str) -> Any:
        """The class or function of that name."""
        self.check(name)
        return resolve_name(self.built_in[name]) if name in self.built_in else REGISTERED[self.kind, name].value

    def register(self, name: str, value: Any, module: str) -> None:
        """A definition that is run again, as a notebook's cell is, replaces itself."""
        if not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
            raise InputError(f"The {self.kind}'s name {name!r} must be lower-case letters, digits, _ or -.")
        if name in (*self.built_in, *self.reserved):
            raise self._clash(name, "amendflow", _title(value))
        self._check_value(name, value)
        earlier = REGISTERED.get((self.kind, name))
        if earlier and _title(earlier.value) != _title(value):
            raise self._clash(name, _title(earlier.value), _title(value))
        REGISTERED[self.kind, name] = Registered(value, module)

    def _plug_in(self, name: str, points: list[EntryPoint]) -> None:
        if len({point.value for point in points}) > 1:
            raise self._clash(name, *map(_owner, points))
        for point in points[:1]:
            try:
                value = point.load()
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
                raise InputError(f"The {self.kind} {name!r} of {_owner(point)} does not load. {cause}") from error
            self.register(name, value, point.module)
        if (self.kind, name) not in REGISTERED:
            typo = unknown(self.kind, name, names) if (names := self._names()) else f"Unknown {self.kind} {name!r}."
            raise InputError(f"{typo} One of your own needs {option('plugin')} with its file, or its package.")

    def _names(self) -> list[str]:
        return [*self.built_in, *self.reserved, *self.plugged_in()]

    def _check_value(self, name: str, value: Any) -> None:
        if self.base is None:
            if not callable(value) or inspect.isclass(value):
                raise InputError(f"The {self.kind} {name!r} must be a function.")
        elif not (inspect.isclass(value) and issubclass(value, base := resolve_name(self.base))):
            base_name = self.base.partition(":")[2]
            raise InputError(f"The {self.kind} {name!r} must be a subclass of amendflow.plugins.{base_name}.")
        elif inspect.isabstract(value):
            missing = ", ".join(sorted(vars(value)["__abstractmethods__"]))
            raise InputError(f"The {self.kind} {name!r} must define {missing}, as every {base.__name__} does.")

    def _clash(self, name: str, *owners: str) -> InputError:
        return InputError(f"The {self.kind} {name!r} is defined by both {' and '.join(owners)}. Rename the plug-in.")


def _owner(point: EntryPoint) -> str:
    return f"the package {point.dist.name if point.dist else point.module} ({point.value})"


def _title(value: Any) -> str:
    return f"{value.__module__}.{getattr(value, '__qualname__', type(value).__name__)}"

"""Which methods, teachers and losses a configuration chooses, and which plug-ins it leaves idle."""

from collections.abc import Iterable

from amendflow.config import Config
from amendflow.errors import option
from amendflow.methods import LOSS_REGISTRY, METHOD_REGISTRY
from amendflow.plugin_code import files_in_use, registered_by
from amendflow.registry import Registry
from amendflow.teachers import TEACHER_REGISTRY


def chosen(config: Config) -> list[tuple[Registry, str]]:
    """Each name in `config`, with where it is looked up."""
    teachers = [(TEACHER_REGISTRY, name) for name in sorted({config.teacher, *config.ensemble})]
    return [(METHOD_REGISTRY, config.method), *teachers, *((LOSS_REGISTRY, name) for name in config.losses)]


def idle_plugins(configs: Iterable[Config]) -> list[str]:
    """A message for each plug-in file of which nothing is chosen."""
    used = {(registry.kind, name) for config in configs for registry, name in chosen(config)}
    return [
        f"Nothing of the plug-in {file.path.name} is used. Choose: {', '.join(_how(*key) for key in offered)}."
        for file in files_in_use()
        if used.isdisjoint(offered := registered_by(file))
    ]


def _how(kind: str, name: str) -> str:
    return f"the setting losses={name}:WEIGHT" if kind == "loss" else option(kind, name)

"""The models that a benchmark compares: ours, and those of plug-ins."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from amendflow.errors import InputError, unknown
from amendflow.methods import METHOD_REGISTRY, METHODS
from amendflow.plugin_code import files_in_use, registered_by
from amendflow.teachers import TEACHER_REGISTRY, TEACHERS


@dataclass(frozen=True)
class Row:
    """A model of the tables: the settings of its run, and which of that run's scores is its own."""

    title: str
    settings: dict[str, Any]
    scored: str = "student"


def _teacher(name: str, title: str) -> Row:
    """GLNN is the cheapest student, and leaves the teacher on the plain graph."""
    return Row(title, {"teacher": name, "method": "glnn"}, "teacher")


_TITLES = {"gt": "GT", "nagphormer": "NAGphormer", "vqgraph": "VQGraph"}
ROWS = {
    "mlp": Row("MLP", {"method": "mlp"}),
    **{name: _teacher(name, _TITLES.get(name, name.upper())) for name in sorted(TEACHERS, key=_TITLES.__contains__)},
    **{
        name: Row(_TITLES.get(name, name.upper()), {"method": name}) for name in METHODS if name not in ("amend", "mlp")
    },
    "amend-paper": Row("AMEND (paper preset)", {"preset": "paper"}),
    "amend": Row("AMEND (default)", {}),
}
"""Those of the paper's tables."""
BESIDE_AMEND = {"trees": Row("boosted trees", {}, "trees"), "amend-teacher": Row("AMEND's teacher", {}, "teacher")}
"""Further rows on the user's graph. The default model's run scores them too."""
WITH_LOSS = "amend+"
"""Before the name of a plug-in's loss: the default model with that loss."""


def row_of(model: str) -> Row:
    """The row that `--model` calls so."""
    if model.startswith(WITH_LOSS):
        return Row(f"AMEND + {model.removeprefix(WITH_LOSS)}", {})
    ours, teachers, methods = ROWS | BESIDE_AMEND, TEACHER_REGISTRY.plugged_in(), METHOD_REGISTRY.plugged_in()
    found = [ours[model]] if model in ours else []
    found += [_teacher(model, f"{model} (your teacher)")] * (model in teachers)
    found += [Row(f"{model} (your method)", {"method": model})] * (model in methods)
    if not found:
        raise unknown("model", model, [*ours, *teachers, *methods])
    if len(found) > 1:
        raise InputError(f"Both {found[0].title} and {found[1].title} are called {model!r}. Rename the plug-in.")
    return found[0]


def plugin_models(named: Iterable[str], losses: Iterable[str]) -> list[str]:
    """The rows of the plug-in files, of the `losses`, and of the packages' plug-ins that are `named`."""
    in_files = [name for file in files_in_use() for kind, name in registered_by(file) if kind != "loss"]
    others = [name for name in named if name not in ROWS | BESIDE_AMEND and not name.startswith(WITH_LOSS)]
    return list(dict.fromkeys([*in_files, *others, *(WITH_LOSS + name for name in losses)]))

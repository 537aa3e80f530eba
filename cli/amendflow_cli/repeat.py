"""`--from RUN_ID`: a tracked run's options, under those that the user gives now."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from amendflow.errors import InputError, option

if TYPE_CHECKING:
    from amendflow.data.source import Source
    from amendflow_flows.job import Job
    from amendflow_flows.tracking.replay import Replay

_RIVALS = (("label_rate", "labels_per_class"), ("min_precision", "flag_share", "decision"))
"""Settings that exclude one another, so that a new one takes the place of the recorded one."""
_KIND_OF_MODEL = {"method", "teacher", "ensemble", "preset", "context", "neighbors", "codebook"}
"""Settings on which the choice of teacher and of neighbours' context depends."""


def repeated_job(build_job: Callable[..., "Job"], options: dict[str, Any]) -> "Job":
    """The job of the run `options["repeats"]`, where each other option that was given wins."""
    from amendflow_flows.tracking.replay import recorded
    from amendflow_flows.tracking.store import Store
    from amendflow_flows.workspace import Workspace

    replay = recorded(Store(Workspace.current().open()), options["repeats"])
    given = {name: value for name, value in options.items() if value is not None and value is not False and value != []}
    _check_plugins(replay, given.get("plugin", []))
    other_graph = "dataset" in given or (replay.source and replay.source.dataset and "nodes" in given)
    if not replay.source and not given.keys() & {"dataset", "nodes"}:
        raise InputError(
            f"The run {replay.run_id[:8]} is from an earlier release, which did not record its files. Give them with "
            "--nodes and --edges, and the table options that it had, such as --label and --drop."
        )
    earlier = _options_of(replay.source) if replay.source and not other_graph else {}
    earlier |= {} if other_graph else {"name": replay.name}
    given["column"] = [*earlier.get("column", ()), *given.get("column", ())]

    def under(new: dict[str, Any]) -> dict[str, Any]:
        """The recorded settings that the `new` ones leave standing."""
        settings = replay.settings(same_model=not (other_graph or new.keys() & _KIND_OF_MODEL))
        replaced = {name for rivals in _RIVALS if new.keys() & rivals for name in rivals}
        replaced |= {"split"} if other_graph else set()
        if (teacher := replay.source and replay.source.teacher) and not other_graph:
            settings["teacher"] = str(teacher)
        return {name: value for name, value in settings.items() if name not in replaced}

    return build_job(**options | earlier | given | {"repeats": replay.run_id}, under=under)


def _options_of(source: "Source") -> dict[str, Any]:
    """The arguments of `build_job` that give `source`, but for the user's own teacher, which is a setting."""
    options = source.model_dump(exclude_defaults=True, exclude={"teacher", "nodes", "columns", "id"})
    columns = [f"{name}={kind}" for name, kind in source.columns.items()]
    options |= {"id_column": source.id} if source.id != "id" else {}
    return options | {"nodes": list(source.node_files), "column": columns}


def _check_plugins(replay: "Replay", given: list[Path]) -> None:
    """Whoever can write to a tracking store could name any file there, so only the user says which code runs."""
    if replay.plugins and not given:
        flags = " ".join(option("plugin", path) for path in replay.plugins)
        copies = shlex.join(f"plugins/{Path(path).name}" for path in replay.plugins)
        raise InputError(
            f"The run {replay.run_id[:8]} used plug-ins, and code is never run because a record names it. Add {flags} "
            f"if you trust it. The run's artifacts have a copy of what it ran: {copies}."
        )

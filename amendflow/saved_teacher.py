"""The folder `teacher/` of a tracked run: writing it, and running the teacher in it again."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from amendflow.arrays import Floats, Frame
from amendflow.config import Config
from amendflow.data.source import Source
from amendflow.errors import InputError, option
from amendflow.evaluation.scoring import HELD_OUT, rival_answers
from amendflow.graph.graph import Role
from amendflow.graph.splits import with_split_file
from amendflow.plugin_code import read_files, use_files
from amendflow.preparation.prepared import prepare
from amendflow.teachers.restored import held_out_logits
from amendflow.teachers.saved import Weights
from amendflow.validation import validated

_WEIGHTS, _RECORD = "weights.safetensors", "teacher.json"
_Location = str | PathLike[str]


class _Record(BaseModel):
    config: dict[str, Any]
    source: dict[str, Any]
    fingerprint: str


@dataclass(frozen=True)
class LoadedTeacher:
    """What `load_teacher` returns.

    Attributes:
        scores: By metric, on the test nodes, as computed from the loaded weights.
        predictions: A frame with each test node's id and the columns of `amend predict --probabilities`.
        logits: The raw outputs, with a row for each of the `predictions`.
        config: The run's settings.
    """

    scores: dict[str, float]
    predictions: Frame = field(repr=False)
    logits: Floats = field(repr=False)
    config: Config = field(repr=False)


def save_teacher(folder: Path, weights: Weights, config: Config, source: Source, fingerprint: str) -> None:
    """Write the `weights` of a teacher's outputs, and what they were trained on."""
    asked = source.model_dump(mode="json", exclude_unset=True)
    record = _Record(config=config.model_dump(mode="json"), source=asked, fingerprint=fingerprint)
    folder.mkdir()
    (folder / _WEIGHTS).write_bytes(save({name: np.ascontiguousarray(values) for name, values in weights.items()}))
    (folder / _RECORD).write_text(record.model_dump_json(indent=1), "utf-8")


def load_teacher(
    folder: _Location, *, plugin: _Location | Iterable[_Location] | None = None, **moved: Any
) -> LoadedTeacher:
    """Run a logged teacher on the graph that it was trained on, which a graph model cannot do without.

    Args:
        folder: A run's artifact `teacher`, as `mlflow.artifacts.download_artifacts` gives it.
        plugin: The file that defines the teacher, if it is your own.
        **moved: Where the run's files are now: `nodes`, `edges`, `split`, or your own `teacher`'s predictions.

    Example:
        >>> load_teacher("no/such/folder")
        Traceback (most recent call last):
        amendflow.errors.InputError: no/such/folder has no teacher.json. Runs of versions up to 0.3 lack it.
    """
    record, weights = _read(Path(folder))
    use_files(read_files(plugin))
    config = validated(Config, record.config | ({"split": str(moved.pop("split"))} if "split" in moved else {}))
    graph = with_split_file(validated(Source, record.source | moved).load()[0], config.split)
    if graph.fingerprint != record.fingerprint:
        raise InputError(
            f"This is not the graph that the teacher was trained on: its fingerprint is {graph.fingerprint[:8]}, not "
            f"{record.fingerprint[:8]}. Give the files as they were, with {option('nodes')} and {option('edges')}."
        )
    data = prepare(graph, config)
    logits = {role: held_out_logits(weights, data, role) for role in HELD_OUT}
    answers, nodes = rival_answers(data, logits, config)[Role.TEST], data.held_out(Role.TEST)
    ids = [graph.ids[node] for node in nodes] if graph.ids else nodes
    frame = pd.DataFrame({graph.id_column: ids, **data.target.columns(answers, bool(graph.classes))})
    return LoadedTeacher(data.target.scores(graph.y[nodes], answers), frame, logits[Role.TEST], config)


def _read(folder: Path) -> tuple[_Record, Weights]:
    if not (folder / _RECORD).is_file():
        raise InputError(f"{folder} has no {_RECORD}. Runs of versions up to 0.3 lack it.")
    try:
        return _Record.model_validate_json((folder / _RECORD).read_bytes()), load_file(folder / _WEIGHTS)
    except (OSError, SafetensorError, ValidationError) as error:
        raise InputError(f"The teacher in {folder} is damaged: {str(error).splitlines()[0]}") from error

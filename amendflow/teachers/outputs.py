"""What the teacher stage hands on."""

import json
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from pydantic import BaseModel

from amendflow.arrays import Array, Floats, Nodes, group_of, under
from amendflow.model.facts import Ramps, Recipe
from amendflow.preparation.examples import FactEncoding

_BY_VIEW = ("logits", "walk_rows", "embeddings", "trees")
_LESSON_ARRAYS = ("nodes", "inputs", "logits", "validation")
_FLOAT16 = float(np.finfo(np.float16).max)


class Choices(BaseModel):
    """What a blend chose on validation nodes. A refit has none, and repeats these."""

    rounds: list[list[int]]
    """Of each booster of each tree member."""
    shares: dict[str, float]
    """Of each member."""


@dataclass(frozen=True, eq=False)
class Lessons:
    """Rows of facts with the teacher's logits, for a student on facts."""

    recipe: Recipe
    encoding: FactEncoding
    nodes: Nodes
    """The node behind each row."""
    inputs: Array
    """From `encoding.inputs`."""
    logits: Floats
    validation: Array
    """The `inputs` of the validation nodes."""
    plain: int
    """That many rows come first, of distinct nodes with nothing withheld."""
    real: int
    """The rows from here on are made up, so their nodes' labels are not theirs."""

    def stored(self) -> tuple[dict[str, Array], dict[str, Any]]:
        values, arrays = self.recipe.constants()
        arrays |= encoding_arrays(self.encoding)
        return arrays | {name: getattr(self, name) for name in _LESSON_ARRAYS}, values | {
            "plain": self.plain,
            "real": self.real,
        }

    @classmethod
    def restore(cls, arrays: dict[str, Array], values: dict[str, Any]) -> "Lessons":
        encoding = restore_encoding(arrays)
        nodes, inputs, logits, validation = (arrays[name] for name in _LESSON_ARRAYS)
        return cls(
            Recipe.restore(values, arrays), encoding, nodes, inputs, logits, validation, values["plain"], values["real"]
        )


@dataclass(frozen=True, eq=False)
class TeacherOutputs:
    """A frozen teacher's outputs, by row number; zeros for the nodes that a view does not have."""

    logits: tuple[Floats, ...]
    """One `[nodes, outputs]` array for each view. Where there are `lessons`, only held-out nodes are filled in."""
    walk_rows: tuple[Floats, ...]
    """For each view, the rows whose mean over a node's neighbours is its position."""
    embeddings: tuple[Floats, ...]
    """For each view, in float16."""
    weights: dict[str, Array] = field(default_factory=dict)
    """All that `restored.py` needs to run the teacher again."""
    curve: list[dict[str, float]] = field(default_factory=list)
    lessons: Lessons | None = None
    choices: Choices | None = None
    trees: tuple[Floats, ...] = ()
    """If trees are among its members, their own `logits` for held-out nodes."""

    @classmethod
    def none(cls) -> "TeacherOutputs":
        """What a method without a teacher gets."""
        return cls.of_logits((np.zeros((0, 0), np.float32),))

    @classmethod
    def of_logits(cls, logits: tuple[Floats, ...]) -> "TeacherOutputs":
        """For a teacher that shows nothing else: its logits stand in for its embeddings."""
        return cls(logits, tuple(view[:, :0] for view in logits), tuple(map(as_float16, logits)))

    @property
    def exists(self) -> bool:
        return bool(self.logits[0].size)

    def stored(self) -> tuple[dict[str, Array], str]:
        arrays, lessons = self.lessons.stored() if self.lessons else ({}, None)
        arrays = under("lessons", arrays) | under("weights", self.weights)
        arrays |= {f"{part}.{view}": array for part in _BY_VIEW for view, array in enumerate(getattr(self, part))}
        choices = self.choices and self.choices.model_dump()
        return arrays, json.dumps({"curve": self.curve, "lessons": lessons, "choices": choices})

    @classmethod
    def restore(cls, arrays: dict[str, Array], text: str) -> "TeacherOutputs":
        values, arrays = json.loads(text), dict(sorted(arrays.items()))
        logits, rows, embeddings, trees = (tuple(group_of(arrays, part).values()) for part in _BY_VIEW)
        lessons = values["lessons"] and Lessons.restore(group_of(arrays, "lessons"), values["lessons"])
        choices = values["choices"] and Choices(**values["choices"])
        return cls(logits, rows, embeddings, group_of(arrays, "weights"), values["curve"], lessons, choices, trees)


def encoding_arrays(encoding: FactEncoding) -> dict[str, Array]:
    """By name."""
    return vars(encoding.ramps) | {"rise": encoding.rise, "gain": encoding.gain, "own": encoding.own}


def restore_encoding(arrays: dict[str, Array]) -> FactEncoding:
    """The inverse of `encoding_arrays`."""
    return FactEncoding(
        Ramps(*(arrays[part.name] for part in fields(Ramps))), arrays["rise"], arrays["gain"], arrays["own"]
    )


def as_float16(values: Floats) -> Floats:
    return values.clip(-_FLOAT16, _FLOAT16).astype(np.float16)

"""What the teacher stage hands on."""

import json
from dataclasses import dataclass, field

import numpy as np

from amendflow.arrays import Array, Floats

_BY_VIEW = ("logits", "walk_rows", "embeddings")


@dataclass(frozen=True, eq=False)
class TeacherOutputs:
    """A frozen teacher's outputs, by row number; zeros for the nodes that a view does not have."""

    logits: tuple[Floats, ...]
    """One `[nodes, classes]` array for each view."""
    walk_rows: tuple[Floats, ...]
    """For each view, the rows whose mean over a node's neighbours is its position."""
    embeddings: tuple[Floats, ...]
    """For each view, in float16."""
    weights: dict[str, Array] = field(default_factory=dict)
    curve: list[dict[str, float]] = field(default_factory=list)

    @classmethod
    def none(cls) -> "TeacherOutputs":
        """What a method without a teacher gets."""
        nothing = (np.zeros((0, 0), np.float32),)
        return cls(nothing, nothing, nothing)

    @property
    def exists(self) -> bool:
        return bool(self.weights)

    def stored(self) -> tuple[dict[str, Array], str]:
        arrays = {f"weights.{name}": value for name, value in self.weights.items()}
        arrays |= {f"{part}.{view}": array for part in _BY_VIEW for view, array in enumerate(getattr(self, part))}
        return arrays, json.dumps(self.curve)

    @classmethod
    def restore(cls, arrays: dict[str, Array], text: str) -> "TeacherOutputs":
        def group(prefix: str) -> dict[str, Array]:
            return {name.removeprefix(prefix): arrays[name] for name in sorted(arrays) if name.startswith(prefix)}

        logits, rows, embeddings = (tuple(group(f"{part}.").values()) for part in _BY_VIEW)
        return cls(logits, rows, embeddings, group("weights."), json.loads(text))

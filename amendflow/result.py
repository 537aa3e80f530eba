"""What a run hands back, and the clock for its stages."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from amendflow.config import Config
from amendflow.serving.predictor import Predictor

if TYPE_CHECKING:
    from amendflow.students.student import Student


@dataclass(frozen=True)
class Result:
    predictor: Predictor = field(repr=False)
    student: "Student" = field(repr=False)
    """The torch model that was scored."""
    config: Config = field(repr=False)
    scores: dict[str, dict[str, float]]
    """Test scores, by model: `teacher`, `student`, `student_no_edges` and, where it was trained, `mlp`."""
    seconds: dict[str, float]
    columns: dict[str, str] = field(repr=False)
    """What each column of a node table was taken to be."""


@contextmanager
def timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[stage] = time.perf_counter() - start

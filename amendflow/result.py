"""What a run hands back."""

from dataclasses import dataclass, field

from amendflow.config import Config
from amendflow.model.card import Scores
from amendflow.serving.predictor import Predictor
from amendflow.students.student import Student


@dataclass(frozen=True)
class Result:
    """What `distill` returns.

    Attributes:
        predictor: The model to ship.
        student: The torch model that was scored.
        config: The settings, as they were settled for this graph.
        scores: Test scores, by model and then by metric. The models are `teacher`, `student`,
            `student_new_neighbors`, `student_no_edges` and, where they were trained, `trees` and `mlp`.
        seconds: How long each stage took.
        columns: What each column of the tables was taken to be.

    Example:
        >>> import amendflow
        >>> amendflow.distill("demo:500").config.teacher
        'gt'
    """

    predictor: Predictor = field(repr=False)
    student: Student = field(repr=False)
    config: Config = field(repr=False)
    scores: Scores
    seconds: dict[str, float]
    columns: dict[str, str] = field(repr=False)

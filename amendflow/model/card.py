"""What a model says about itself: its settings, scores and curves. Prediction does not read it."""

from typing import Any

from pydantic import BaseModel

from amendflow.targets.decision import Flagging

Scores = dict[str, dict[str, float]]
"""By model, then by metric."""
Curve = list[dict[str, float]]
"""The metrics of each epoch."""


class Sizes(BaseModel):
    """Of the graph; `train`, `valid` and `test` count labelled nodes."""

    nodes: int
    edges: int
    inputs: int
    classes: int
    train: int
    valid: int
    test: int


class Card(BaseModel):
    """Fields that earlier releases did not write have defaults."""

    name: str
    dataset: str | None
    version: str
    config: dict[str, Any]
    """As the release that trained the model knew them."""
    graph: Sizes
    metric: str
    validation: Scores
    test: Scores
    curves: dict[str, Curve]
    profile: dict[str, Any] = {}
    """The training graph's statistics, for drift."""
    trained: str = ""
    """The day, in UTC."""
    registered: str = ""
    """With `run`, where a tracked model was taken from, such as `churn, version 3`."""
    run: str = ""
    caution: str | None = None
    """Why the scores cannot be trusted."""
    flagging: dict[str, Flagging] = {}
    """If a threshold was asked for: on `validation` and on `test` nodes."""
    importances: dict[str, float] = {}
    """The columns and neighbour facts that move predictions most, with the mean size of their effect."""

    # The rest is of the test nodes. A task fills what applies to it.
    blind: Scores = {}
    """Of answers that know nothing of a node: the best `constant` one, and the student's own `shuffled`."""
    judged_by: str = ""
    """`metric`, unless the test nodes leave that undefined."""
    noise: dict[str, list[float]] = {}
    """By model: how far that score strays in each bootstrap resample. All models get the same resamples."""
    per_class: dict[str, list[float]] = {}
    confusion: dict[str, Any] = {}
    reliability: dict[str, dict[str, list[float]]] = {}
    ranking: dict[str, Any] = {}
    by_prediction: dict[str, list[float]] = {}
    by_degree: dict[str, Any] = {}

"""What a model says about itself: its settings, scores and curves. Prediction does not read it."""

from typing import Any

from pydantic import BaseModel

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
    per_class: dict[str, list[float]] = {}
    confusion: dict[str, Any] = {}
    reliability: dict[str, dict[str, list[float]]] = {}
    by_degree: dict[str, Any] = {}

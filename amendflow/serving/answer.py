"""A prediction as plain values, for the HTTP server and the MLflow model."""

from typing import Any

from amendflow.serving.predictor import Predictor

_EXAMPLE_NEIGHBORS = 2


def answer_for(predictor: Predictor, features: Any, neighbors: Any, node_id: Any) -> tuple[dict[str, Any], int]:
    """One node's answer as JSON values, and how many of its neighbours are unknown."""
    found = predictor.predict_one(features, neighbors, node_id=node_id)
    return found.as_dict(), found.unknown_neighbors


def example_node(predictor: Predictor) -> dict[str, Any]:
    """A request that the model answers, with neighbours that it knows."""
    return {
        "features": predictor.example(),
        "neighbors": list(map(predictor.bundle.ids.name, range(_EXAMPLE_NEIGHBORS))),
    }


def describe(predictor: Predictor) -> dict[str, Any]:
    """The classes, and what `features` must be: columns with their kinds, or the length of a vector."""
    encoder = predictor.bundle.encoder
    columns = encoder.layout.columns
    features = encoder.width if columns is None else {column.name: column.kind for column in columns}
    return {"classes": predictor.classes, "features": features}

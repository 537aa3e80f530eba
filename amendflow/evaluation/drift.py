"""How far today's features and labels are from those that a model was trained on."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from amendflow.arrays import Array, Matrix
from amendflow.graph.graph import Graph
from amendflow.model.bundle import Bundle

NOTABLE = {"labels": 0.1, "features": 0.25}
_SAMPLE = 20_000


def sample_of(graph: Graph) -> Array:
    return np.arange(0, graph.size, graph.size // _SAMPLE + 1)


def profile(x: Matrix, graph: Graph) -> dict[str, Any]:
    """The mean and spread of each slot of the encoded rows `x`, and each class's share of the labels."""
    mean = np.asarray(x.mean(axis=0), np.float32)
    squares = (x.power(2) if sp.issparse(x) else np.square(x)).mean(axis=0)
    counts = graph.target.vectors(graph.y[graph.labelled][:_SAMPLE]).sum(axis=0, dtype=float)
    return {
        "mean": mean.tolist(),
        "spread": np.sqrt(np.maximum(squares - mean**2, 0)).tolist(),
        "entries": float((x != 0).sum() / x.shape[0]),
        "labels": (counts / counts.sum()).tolist(),
    }


def drift(bundle: Bundle, graph: Graph) -> dict[str, Any]:
    """For labels, the total variation distance. For each column, the change of mean and spread, in spreads."""
    then, now = (bundle.card.profile, profile(bundle.encoder.transform(graph.features[sample_of(graph)]), graph))
    names, column = np.unique(bundle.encoder.origins(), return_inverse=True)
    moved = sum(np.subtract(now[key], then[key]) ** 2 for key in ("mean", "spread"))
    shifts = np.sqrt(np.bincount(column, moved) / np.maximum(np.bincount(column, np.square(then["spread"])), 1e-6))
    features = dict(zip(names.tolist(), shifts.tolist(), strict=True))
    labels = float(np.abs(np.subtract(now["labels"], then["labels"])).sum() / 2)
    notable = [name for name, shift in features.items() if shift > NOTABLE["features"]]
    return {"labels": labels, "features": features, "notable": notable + ["labels"] * (labels > NOTABLE["labels"])}

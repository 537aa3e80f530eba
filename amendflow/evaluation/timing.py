"""Timing one prediction."""

import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from amendflow.arrays import Floats
from amendflow.serving.predictor import Predictor

T = TypeVar("T")


def latencies(call: Callable[[T], object], cases: Sequence[T], rounds: int = 3) -> Floats:
    """The seconds that each call took, after one round to warm up."""
    seconds = []
    for case in [*cases] * (rounds + 1):
        start = time.perf_counter()
        call(case)
        seconds.append(time.perf_counter() - start)
    return np.array(seconds[len(cases) :])


def typical_latencies(predictor: Predictor) -> Floats:
    """Of `predict_one` on a made-up node with the training graph's mean degree and mean number of entries."""
    bundle, rng = predictor.bundle, np.random.default_rng(0)
    sizes, layout = bundle.card.graph, bundle.encoder.layout
    entries = round(bundle.card.profile["entries"])
    features: Any = predictor.example()
    if layout.columns is None:
        features = np.zeros(bundle.encoder.width, np.float32)
        features[:entries] = 1
    for column, tokens in zip((c for c in layout.columns or () if c.has_tokens), layout.vocabularies, strict=True):
        features[column.name] = " ".join(tokens[: entries if column.kind == "text" else 1])
    picks = rng.integers(bundle.ids.size, size=(300, max(1, round(2 * sizes.edges / sizes.nodes))))
    return latencies(
        lambda neighbors: predictor.predict_one(features, neighbors),
        [list(map(bundle.ids.name, row)) for row in picks.tolist()],
    )

"""The server's Prometheus metrics.

Each process counts in files of its own, mapped into memory, and a scrape adds up the files of all.
"""

import math
import mmap
import threading
import uuid
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import orjson
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from amendflow.arrays import Label
from amendflow.files import atomic

Series = tuple[str, ...]
"""A metric's name and the values of its labels."""

_STEPS = [float(f"{digit}e{power}") for power in range(-5, 10) for digit in (1, 2, 5)]
_SECONDS = [*(step for step in _STEPS if step <= 10), math.inf]
_CONFIDENCE = [*(step / 10 for step in range(1, 10)), 0.95, 0.99, math.inf]
_VALUES = [*(-step for step in reversed(_STEPS) if step >= 0.01), 0.0, *(s for s in _STEPS if s >= 0.01), math.inf]
_COUNTERS = {
    "requests": ("Requests for predictions and additions.", ["route", "status"]),
    "predictions": ("Predictions of each class or label.", ["model", "prediction"]),
    "neighbors": ("Neighbours of predicted nodes, by whether the model knows them.", ["model", "known"]),
    "load_failures": ("New versions that could not be fetched or loaded.", []),
}
_HISTOGRAMS = {
    "request_seconds": ("Time from a request's headers to its answer.", "route", _SECONDS),
    "confidence": ("The confidence of predicted classes.", "model", _CONFIDENCE),
    "predicted_value": ("Predicted numbers.", "model", _VALUES),
}


def _new_counts(folder: Path, series: Sequence[Series]) -> "memoryview[float]":
    """A zero for each of `series`, in a new file that any process can read."""
    path = folder / uuid.uuid4().hex
    with path.open("w+b") as file:
        file.write(bytes(8 * len(series)))
        file.flush()
        counts = memoryview(mmap.mmap(file.fileno(), 0)).cast("d")
    with atomic(path.with_suffix(".json")) as scratch:
        scratch.write_bytes(orjson.dumps(series))
    return counts


def _histogram(name: str, label: str) -> list[Series]:
    """The sum, and then each bucket."""
    return [(name, label, part) for part in ("sum", *map(floatToGoString, _HISTOGRAMS[name][2]))]


class RequestCounts:
    """One route's requests in this process. Only the event loop records them."""

    def __init__(self, folder: Path, route: str, statuses: Collection[int]) -> None:
        series = _histogram("request_seconds", route)
        self._places = {status: place for place, status in enumerate(statuses, len(series))}
        self._counts = _new_counts(folder, [*series, *(("requests", route, str(status)) for status in statuses)])

    def record(self, status: int, seconds: float) -> None:
        """Count one request."""
        counts = self._counts
        counts[0] += seconds
        counts[1 + bisect_left(_SECONDS, seconds)] += 1
        counts[self._places[status]] += 1


class PredictionCounts:
    """One model's predictions in this process. A model without classes predicts numbers."""

    def __init__(self, folder: Path, model: str, classes: Sequence[Label]) -> None:
        self._field, self._bounds = ("confidence", _CONFIDENCE) if classes else ("prediction", _VALUES)
        series = [("neighbors", model, "true"), ("neighbors", model, "false")]
        spread = _histogram("confidence" if classes else "predicted_value", model)
        self._places = {label: place for place, label in enumerate(classes, len(series) + len(spread))}
        self._counts = _new_counts(folder, [*series, *spread, *(("predictions", model, str(c)) for c in classes)])
        self._lock = threading.Lock()

    def record(self, answer: dict[str, Any], labels: Iterable[Label], unknown_neighbors: int) -> None:
        """Count one answer, which predicts these classes or `labels`."""
        counts, value = self._counts, answer.get(self._field)
        with self._lock:
            counts[0] += answer["known_neighbors"]
            counts[1] += unknown_neighbors
            if value is not None:
                counts[2] += value
                counts[3 + bisect_left(self._bounds, value)] += 1
            for label in labels:
                if place := self._places.get(label):
                    counts[place] += 1


class FailureCount:
    """The versions that this process could not load."""

    def __init__(self, folder: Path) -> None:
        self._counts = _new_counts(folder, [("load_failures",)])

    def record(self) -> None:
        """Count one."""
        self._counts[0] += 1


def exposition(folder: Path, model: str, journal: Mapping[str, Any] | None = None) -> bytes:
    """Prometheus text with the counts of every process that has used `folder`. `model` is being served.

    `journal` is the `status` of its additions.
    """
    registry = CollectorRegistry()
    registry.register(_Totals(folder, model, journal))
    return generate_latest(registry)


class _Totals:
    def __init__(self, folder: Path, model: str, journal: Mapping[str, Any] | None) -> None:
        self._model, self._journal = model, journal
        self._totals: dict[str, dict[Series, float]] = defaultdict(lambda: defaultdict(float))
        for path in folder.glob("*.json"):
            counts = memoryview(path.with_suffix("").read_bytes()).cast("d")
            for (name, *labels), count in zip(orjson.loads(path.read_bytes()), counts, strict=True):
                self._totals[name][tuple(labels)] += count

    def collect(self) -> Iterator[Metric]:
        for name, (text, label_names) in _COUNTERS.items():
            counter = CounterMetricFamily(f"amendflow_{name}", text, labels=label_names)
            for labels, count in self._totals[name].items():
                counter.add_metric(labels, count)
            yield counter
        for name, (text, label_name, bounds) in _HISTOGRAMS.items():
            histogram = HistogramMetricFamily(f"amendflow_{name}", text, labels=[label_name])
            totals, ends = self._totals[name], list(map(floatToGoString, bounds))
            for label in sorted({label for label, _ in totals}):
                buckets = list(zip(ends, accumulate(totals[label, end] for end in ends), strict=True))
                histogram.add_metric([label], buckets, totals[label, "sum"])
            yield histogram
        known, unknown = (self._totals["neighbors"].get((self._model, flag), 0) for flag in ("true", "false"))
        gauges = [
            ("unknown_neighbor_share", "Of the neighbours named to this model.", unknown / (known + unknown or 1)),
            ("model_info", "The model that is being served.", 1),
        ]
        if self._journal:
            gauges.append(("journal_entries", "Additions in the journal.", self._journal["entries"]))
            gauges.append(("journal_refused", "Those that this model cannot take.", self._journal["refused"]))
        for name, text, value in gauges:
            gauge = GaugeMetricFamily(f"amendflow_{name}", text, labels=["model"])
            gauge.add_metric([self._model], value)
            yield gauge

"""Predictions from a bundle, for one node or for a table of them."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from amendflow.arrays import Array, Floats, Frame, Label
from amendflow.errors import InputError
from amendflow.model.bundle import Bundle
from amendflow.model.network import forward
from amendflow.model.rows import RowReader
from amendflow.tables.cells import as_text
from amendflow.targets.decision import Decision

NodeId = str | int


class Prediction:
    """One node's class."""

    __slots__ = ("_classes", "_logits", "_temperature", "label")

    def __init__(self, classes: tuple[Label, ...], logits: list[float], decision: Decision) -> None:
        self._classes, self._logits, self._temperature = classes, logits, decision.temperature
        if decision.weights is None:
            self.label = classes[logits.index(max(logits))]
        else:
            self.label = classes[int(decision.choose(np.array([*self.probabilities.values()])))]

    @property
    def confidence(self) -> float:
        """The calibrated probability of `label`."""
        return self.probabilities[self.label]

    @property
    def probabilities(self) -> dict[Label, float]:
        """Each class's calibrated probability, in the order of `Predictor.classes`."""
        top = max(self._logits)
        odds = [math.exp((logit - top) / self._temperature) for logit in self._logits]
        total = sum(odds)
        return {label: value / total for label, value in zip(self._classes, odds, strict=True)}

    def __repr__(self) -> str:
        return f"Prediction(label={self.label!r}, confidence={self.confidence:.3f})"


class Predictor:
    """A trained student. It is safe to share between threads."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self.classes = bundle.classes
        network, self._reader = bundle.network, RowReader(bundle.encoder)
        self._context_weights = np.vstack([network.context, network.bias])
        self._has_context = bool(bundle.table.rows.shape[1])

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> "Predictor":
        return cls(Bundle.load(Path(folder)))

    def save(self, folder: str | PathLike[str]) -> None:
        self.bundle.save(Path(folder))

    def predict(self, nodes: Frame, edges: Frame | None = None, *, probabilities: bool = False) -> Frame:
        """One row for each row of `nodes`: its id, `prediction`, `confidence` and, if asked, each class's probability.

        Edges count in both directions. Those to nodes that the model does not know are passed over.
        """
        from amendflow.serving.batch import predict_sheet, read_frames

        return predict_sheet(self.bundle, *read_frames(self.bundle, self._id_array, nodes, edges), probabilities)

    def encode(self, nodes: Frame, edges: Frame | None = None) -> dict[str, Floats]:
        """The inputs of the exported ONNX model for these nodes."""
        from amendflow.serving.batch import encode_sheet, read_frames

        x, context = encode_sheet(self.bundle, *read_frames(self.bundle, self._id_array, nodes, edges))
        return {"features": x if isinstance(x, np.ndarray) else x.toarray(), "context": context}

    def predict_one(
        self,
        features: Mapping[str, Any] | Iterable[float] | Array,
        neighbors: Iterable[NodeId] | None = None,
        *,
        node_id: NodeId | None = None,
    ) -> Prediction:
        """Classify one node from its raw features and its neighbours' ids.

        `features` maps column names to values, or is a row of the matrix that the model was trained on.
        A known `node_id` without known `neighbors` has those of the training graph.
        """
        slots, values = self._reader.read(features)
        context = self._context(neighbors, node_id) if self._has_context else None
        bundle = self.bundle
        decision = bundle.without_edges if context is None else bundle.with_edges
        h = values.dot(bundle.network.features.take(slots, 0))
        h += bundle.network.bias if context is None else context.dot(self._context_weights)
        return Prediction(self.classes, forward(h, bundle.network.layers).tolist(), decision)

    def example(self) -> Any:
        """Made-up features that `predict_one` accepts."""
        return self._reader.example()

    def _context(self, neighbors: Any, node_id: NodeId | None) -> Floats | None:
        """`NodeTable.context` for one node, with a 1 appended for the bias; `None` without any known neighbour."""
        index = self._index
        own = None if node_id is None else index.get(as_text(node_id))
        names = neighbors if type(neighbors) is list else _as_list(neighbors)
        places = set(map(index.get, map(str, names)))
        if None in places:
            places = set(map(index.get, map(as_text, names)))
            places.discard(None)
        places.discard(own)
        if count := len(places):
            ones = _ONES[count] if count < len(_ONES) else np.ones(count, np.float32)
            context: Floats = ones.dot(self._weighted_rows.take(list(places), 0))  # type: ignore[arg-type]
            table, weight = self.bundle.table, context.item(-1)
            context /= weight + table.shrinkage
            context[-2], context[-1] = math.log1p(weight * table.count_scale), 1.0
            return context
        if own is not None and (stored := self.bundle.known_context[own]).any():
            return np.append(stored, np.float32(1))
        return None

    @cached_property
    def _weighted_rows(self) -> Floats:
        """Each node's row times its weight, then that weight twice, where the count and the 1 will go."""
        rows = np.pad(self.bundle.table.rows, ((0, 0), (0, 2)), constant_values=1)
        rows *= self.bundle.table.weights[:, None]
        return rows

    @cached_property
    def _index(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.bundle.node_ids())}

    @cached_property
    def _id_array(self) -> Any:
        from amendflow.serving.batch import id_array

        return id_array(self.bundle)


_ONES = [np.ones(count, np.float32) for count in range(256)]


def _as_list(neighbors: Any) -> list[Any]:
    if neighbors is None:
        return []
    if isinstance(neighbors, str | bytes) or not hasattr(neighbors, "__iter__"):
        raise InputError("neighbors must be a list of ids.")
    return list(neighbors.tolist() if hasattr(neighbors, "tolist") else neighbors)

"""Predictions from a bundle, for one node or for many, and additions to it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from amendflow.arrays import Array, Floats, Frame
from amendflow.errors import InputError
from amendflow.installed import require_tables
from amendflow.model.bundle import Bundle
from amendflow.model.ids import id_text
from amendflow.model.model import Outputs
from amendflow.model.network import forward
from amendflow.model.store import Context, OneNode
from amendflow.serving.placing import Added, Placed, check_addition, commit_addition, place, with_waiting
from amendflow.serving.records import Given, Record, RecordReader, id_list
from amendflow.targets.decision import Prediction

NodeId = str | int


class Predictor:
    """A trained student. It is safe to share between threads.

    Args:
        bundle: The model. Most callers use `Predictor.load`, or take `distill(...).predictor`.

    Attributes:
        classes: The classes, or the labels that a set may hold; empty for a model of numbers.

    Example:
        >>> predictor.classes
        ('leaves', 'stays', 'upgrades')
    """

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self.classes = bundle.classes
        self._reader = RecordReader(bundle)
        self._row_of = bundle.ids.__getitem__
        # An addition holds both locks. So a long batch keeps additions waiting, but no single prediction.
        self._one_lock, self._batch_lock = Lock(), Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictor, (self.bundle,)

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> "Predictor":
        """Open a saved or exported model.

        Args:
            folder: What `save` or `amend export` wrote, with this release or an earlier one.

        Example:
            >>> Predictor.load("model").classes == predictor.classes
            True
        """
        return cls(Bundle.load(Path(folder)))

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the model, with all that was added to it. A reader of the folder gets the old model or the new one.

        Args:
            folder: A new or empty folder, or one that holds an earlier model.

        Example:
            >>> predictor.save("model")
        """
        with self._batch_lock:
            self.bundle.save(Path(folder))

    def predict_one(
        self,
        features: Mapping[str, Any] | Iterable[float] | Array,
        neighbors: Iterable[NodeId] | None = None,
        *,
        node_id: NodeId | None = None,
        edges: Sequence[Mapping[str, Any]] | None = None,
    ) -> Prediction:
        """Predict one node. Neighbours that the model does not know are passed over, and counted in the answer.

        Args:
            features: Column names with raw values, or a row of the matrix that the model was trained on. With a
                time column among them, the node sees only what existed at its time; without, everything.
            neighbors: Ids. Each is an edge from this node whose other columns are missing.
            node_id: The node's id. A known node has its known edges as well as the given ones.
            edges: Rows of the edge table, as dictionaries. They name this node by `node_id`.

        Example:
            >>> one = predictor.predict_one(row, node_id="n1", edges=[{"source": "n1", "target": "u17"}])
            >>> one.probabilities == predictor.predict_one(row, ["u17"]).probabilities
            True
        """
        bundle, row = self.bundle, self._reader.rows.read(features)
        names = neighbors if type(neighbors) is list else id_list(neighbors)
        time = self._reader.time(features) if bundle.store.clock else math.nan
        if edges is not None and type(edges) is not list:
            edges = edges.to_dict("records") if hasattr(edges, "to_dict") else list(edges)
        if edges and node_id is None:
            raise InputError("edges need the node's own id, to tell which end it is.")
        with self._one_lock:
            try:
                found, unknown = self._context(row, names, node_id, edges, time)
            except TypeError:  # An id that cannot be hashed, which the batch path names.
                found = None
        if found is None:
            node = {"id": node_id, "features": features, "neighbors": names}
            return self._predict_records(self._reader.read([node], edges or (), where=False))[0]
        h, known = found
        network = bundle.network
        if network.reads_features:
            h = h + row[1].dot(network.features.take(row[0], 0))
        decision = bundle.with_edges if known and self._one.has_context else bundle.without_edges
        answer = bundle.target.prediction(forward(h, network.layers).tolist(), decision)
        answer.known_neighbors, answer.unknown_neighbors = known, unknown
        return answer

    def _context(
        self, row: tuple[Array, Floats], names: Any, node_id: Any, edges: Any, time: float
    ) -> tuple[Context | None, int]:
        """By the fast path, if it applies; and how many neighbours are unknown."""
        bundle, row_of = self.bundle, self._row_of
        layout, own = bundle.store.layout, -1 if node_id is None else row_of(node_id)
        if bundle.waiting and id_text(node_id) in bundle.waiting:
            return None, 0
        if edges:
            sources, targets, types, *rest = self._reader.edges.columns(edges)
            others = [t if s == node_id else s if t == node_id else node_id for s, t in zip(sources, targets)]  # noqa: B905
            if names or node_id in others:
                return None, 0
            names = others
        places = list(map(row_of, names))
        near, unknown = set(places), 0
        if -1 in near:
            near.remove(-1)
            strangers = {id_text(name) for name, at in zip(names, places, strict=True) if at < 0}
            unknown = len(strangers)
            if "" in strangers or id_text(node_id) in strangers or (layout.add_missing_nodes and not edges):
                return None, 0
            if layout.add_missing_nodes:
                bare = {name: -1 - at for at, name in enumerate(strangers)}
                places = [at if at >= 0 else bare[id_text(name)] for name, at in zip(names, places, strict=True)]
                unknown = 0
        if not edges or (layout.plain and not layout.add_missing_nodes):
            near.discard(own)
            return self._one.from_neighbors(row, own, near, time), unknown
        if layout.directed:
            types = [2 * kind + (source != node_id) for kind, source in zip(types, sources, strict=True)]
        links = set(zip(places, types, *rest, strict=True))
        return self._one.from_links(
            row, own, [k for k in links if k[0] >= 0] if unknown else list(links), time
        ), unknown

    @cached_property
    def _one(self) -> OneNode:
        return self.bundle.store.for_one(self.bundle.network.context, self.bundle.network.bias)

    def predict_many(self, nodes: Sequence[Record], edges: Sequence[Record] = ()) -> list[Prediction]:
        """Predict nodes together, without pandas: those with ids may be each other's neighbours.

        Args:
            nodes: Dictionaries of `features` and, optionally, `id` and `neighbors`, as `predict_one` takes them.
            edges: Rows of the edge table, among these nodes and those that the model knows.

        Example:
            >>> nodes = [{"id": "n1", "features": row}, {"id": "n2", "features": row}]
            >>> [one.known_neighbors for one in predictor.predict_many(nodes, [{"source": "n1", "target": "n2"}])]
            [1, 1]
        """
        return self._predict_records(self._reader.read(nodes, edges))

    def _predict_records(self, given: Given) -> list[Prediction]:
        bundle, (given, placed, outputs) = self.bundle, self.outputs(given)
        lost = given.edges[placed.passed_over]
        pairs = np.unique(np.sort(np.stack([lost.source, lost.target], axis=1)), axis=0)
        unknown = np.bincount(pairs.ravel(), minlength=len(given.names))[given.nodes]
        answers = []
        for logits, linked, *counts in zip(
            *(part.tolist() for part in (*vars(outputs).values(), unknown)), strict=True
        ):
            answers.append(bundle.target.prediction(logits, bundle.with_edges if linked else bundle.without_edges))
            answers[-1].known_neighbors, answers[-1].unknown_neighbors = counts
        return answers

    def outputs(self, given: Given, now: bool = False) -> tuple[Given, Placed, Outputs]:
        """For this package's other readers: the network's outputs for what they read."""
        with self._batch_lock:
            given, placed = self._placed(given, now)
            return given, placed, self.bundle.outputs(placed.batch)

    def _placed(self, given: Given, now: bool = False) -> tuple[Given, Placed]:
        given = with_waiting(self.bundle, given)
        return given, place(self.bundle, given, now)

    def predict(
        self, nodes: Frame, edges: Frame | None = None, *, probabilities: bool = False, now: bool = False
    ) -> Frame:
        """Predict a table of nodes together. The answer has the columns that `amend predict` writes.

        Args:
            nodes: One row for each node, known or new. A label column is not read.
            edges: Edges among these nodes and the known ones. They join the known edges.
            probabilities: Add a column for each class or label.
            now: With a time column, let every node see all that is known and given.

        Example:
            >>> predictor.predict(nodes_frame, edges_frame).columns.tolist()
            ['id', 'prediction', 'confidence']
        """
        require_tables("Predictor.predict")
        from amendflow.serving import frames

        sheet, given = frames.read_frames(self.bundle, nodes, edges, now)
        _, placed, outputs = self.outputs(given, now)
        frame = frames.answer_frame(self.bundle, sheet, self.bundle.answers(outputs), probabilities)
        frame.attrs = frames.Coverage.of(placed, outputs)._asdict()
        return frame

    def encode(self, nodes: Frame, edges: Frame | None = None, *, now: bool = False) -> dict[str, Floats]:
        """The inputs of the exported ONNX model.

        Args:
            nodes: As for `predict`.
            edges: As for `predict`.
            now: As for `predict`.

        Example:
            >>> sorted(predictor.encode(nodes_frame, edges_frame))
            ['context', 'features']
        """
        require_tables("Predictor.encode")
        from amendflow.serving import frames

        _, given = frames.read_frames(self.bundle, nodes, edges, now)
        with self._batch_lock:
            placed = self._placed(given, now)[1]
            context = self.bundle.store.context(self.bundle.neighborhoods(placed.batch).values)
        return {"features": given.x if isinstance(given.x, np.ndarray) else given.x.toarray(), "context": context}

    def add(
        self, nodes: Frame | Sequence[Record] | None = None, edges: Frame | Sequence[Record] | None = None
    ) -> Added:
        """Make nodes, edges and labels known to later calls, without training. All is added, or nothing.

        Args:
            nodes: A node table, in which the label column is optional; or dictionaries of `id`, `features` and,
                optionally, `label`. A known node may come with its id and label alone.
            edges: An edge table, or its rows as dictionaries. An edge that the model has already counts once.

        Example:
            >>> added = predictor.add([{"id": "n1", "features": row, "label": "stays"}])
            >>> predictor.predict_one(row, ["n1"]).known_neighbors
            1
        """
        nodes, edges = () if nodes is None else nodes, () if edges is None else edges
        if isinstance(nodes, list | tuple) and isinstance(edges, list | tuple):
            return self.add_given(self._reader.read(nodes, edges, adding=True))
        require_tables("Predictor.add on frames")
        from amendflow.serving import frames

        return self.add_given(frames.read_addition(self.bundle, self._reader, nodes, edges))

    def add_given(self, given: Given) -> Added:
        """For this package's other readers: `add` what they read."""
        with self._batch_lock:
            given, placed = self._placed(given)
            labels = check_addition(self.bundle, given, placed)
            with self._one_lock:
                return commit_addition(self.bundle, given, placed, labels)

    def example(self) -> Any:
        """Made-up features that `predict_one` accepts.

        Example:
            >>> predictor.predict_one(predictor.example()).label in predictor.classes
            True
        """
        return self._reader.rows.example()

"""Predictions from a bundle, for one node or for many, and additions to it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from amendflow.arrays import Array, Floats, Frame, Label
from amendflow.installed import require_tables
from amendflow.model.bundle import Bundle
from amendflow.model.network import forward
from amendflow.reasons.explanation import Explanation
from amendflow.serving.batches import Batches, Wanted, check_reasons
from amendflow.serving.placing import Added, check_addition, commit_addition
from amendflow.serving.records import Given, Record, RecordReader, edge_list, id_list, is_frame, listed_rows
from amendflow.serving.single import SingleNode
from amendflow.targets.decision import Prediction
from amendflow.targets.explained import label_place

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
        self._single, self._batches = SingleNode(bundle, self._reader.edges), Batches(bundle)
        # An addition holds both locks. So a long batch keeps additions waiting, but no single prediction.
        self._one_lock, self._batch_lock = Lock(), self._batches.lock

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
        if edges is not None:
            edges = edge_list(edges, node_id)
        with self._one_lock:
            try:
                found, unknown = self._single.context(row, names, node_id, edges, time)
            except TypeError:  # An id that cannot be hashed, which the batch path names.
                found = None
        if found is None:
            node = {"id": node_id, "features": features, "neighbors": names}
            return self._batches.predictions(self._reader.read([node], edges or (), where=False))[0]
        h, known = found
        network = bundle.network
        if network.reads_features:
            slots, weights = row[0], network.features
            h = h + row[1].dot(weights if len(slots) == len(weights) else weights.take(slots, 0))
        decision = bundle.with_edges if known and self._single.one.has_context else bundle.without_edges
        answer = bundle.target.prediction(forward(h, network.layers).tolist(), decision)
        answer.known_neighbors, answer.unknown_neighbors = known, unknown
        return answer

    def explain(
        self,
        features: Mapping[str, Any] | Iterable[float] | Array,
        neighbors: Iterable[NodeId] | None = None,
        *,
        node_id: NodeId | None = None,
        edges: Sequence[Mapping[str, Any]] | None = None,
        reasons: int = 5,
        label: Label | None = None,
    ) -> Explanation:
        """Predict one node, and say which columns, neighbour facts and neighbours moved its score most.

        Args:
            features: As for `predict_one`.
            neighbors: As for `predict_one`.
            node_id: As for `predict_one`.
            edges: As for `predict_one`.
            reasons: How many reasons, and how many neighbours, to give at most.
            label: The class or label whose score to explain. By default it is the positive class of two, the
                predicted class of more, or the likeliest label of a set.

        Example:
            >>> why = predictor.explain(row, ["u17", "u52"], reasons=3, label="leaves")
            >>> why.of, len(why.reasons), len(why.neighbors)
            ('log-odds of leaves', 3, 2)
        """
        check_reasons(reasons, "reasons", 1)
        nodes = [{"id": node_id, "features": features, "neighbors": neighbors}]
        given = self._reader.read(nodes, () if edges is None else edge_list(edges, node_id), where=False)
        chosen = None if label is None else label_place(self.bundle.target, label)
        (answer,) = self._batches.predictions(given, Wanted(reasons, self._reader.features(nodes), chosen))
        return answer.explanation  # type: ignore[no-any-return]

    def predict_many(
        self, nodes: Iterable[Record], edges: Iterable[Record] | None = None, *, now: bool = False, explain: int = 0
    ) -> list[Prediction]:
        """Predict nodes together, without pandas: those with ids may be each other's neighbours.

        Args:
            nodes: Dictionaries of `features` and, optionally, `id` and `neighbors`, as `predict_one` takes them.
            edges: Rows of the edge table, among these nodes and those that the model knows.
            now: As for `predict`.
            explain: Give each answer an `explanation` with this many reasons.

        Example:
            >>> nodes = [{"id": "n1", "features": row}, {"id": "n2", "features": row}]
            >>> [one.known_neighbors for one in predictor.predict_many(nodes, [{"source": "n1", "target": "n2"}])]
            [1, 1]
        """
        check_reasons(explain)
        nodes = listed_rows(nodes, "nodes")
        given = self._reader.read(nodes, listed_rows(edges, "edges"))
        return self._batches.predictions(given, Wanted(explain, self._reader.features(nodes)) if explain else None, now)

    def predict(
        self,
        nodes: Frame,
        edges: Frame | None = None,
        *,
        probabilities: bool = False,
        now: bool = False,
        explain: int = 0,
    ) -> Frame:
        """Predict a table of nodes together. The answer has the columns that `amend predict` writes.

        Args:
            nodes: One row for each node, known or new. A label column is not read.
            edges: Edges among these nodes and the known ones. They join the known edges.
            probabilities: Add a column for each class or label.
            now: With a time column, let every node see all that is known and given.
            explain: Add the columns `reason_1` to this number.

        Example:
            >>> predictor.predict(nodes_frame, edges_frame).columns.tolist()
            ['id', 'prediction', 'confidence']
        """
        require_tables("Predictor.predict")
        from amendflow.serving import frames

        check_reasons(explain)
        sheet, rows, given = frames.read_frames(self.bundle, nodes, edges, now, quoted=bool(explain))
        columns, coverage = self._batches.columns(given, probabilities, now, rows.wanted(explain))
        frame = frames.with_ids(self.bundle, sheet, frames.answer_frame(columns))
        frame.attrs = coverage._asdict()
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

        _, _, given = frames.read_frames(self.bundle, nodes, edges, now)
        with self._batch_lock:
            placed = self._batches.placed(given, now)[1]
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
        nodes = nodes if is_frame(nodes) else listed_rows(nodes, "nodes")
        edges = edges if is_frame(edges) else listed_rows(edges, "edges")
        if isinstance(nodes, list) and isinstance(edges, list):
            return self.add_given(self._reader.read(nodes, edges, adding=True))
        require_tables("Predictor.add on frames")
        from amendflow.serving import frames

        return self.add_given(frames.read_addition(self.bundle, self._reader, nodes, edges))

    def add_given(self, given: Given) -> Added:
        """For this package's other readers: `add` what they read."""
        with self._batch_lock:
            given, placed = self._batches.placed(given)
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

"""Measurements for the paper's figures that need the trained models at hand."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from torch import Tensor

from amendflow.arrays import Floats, Matrix, Nodes
from amendflow.evaluation.timing import latencies
from amendflow.graph.graph import Role
from amendflow.nn.machine import reproducible
from amendflow.pipeline import Pipeline
from amendflow.serving.predictor import Predictor
from amendflow.students.train import embed
from amendflow.teachers.inputs import Features, Inputs
from amendflow.teachers.restored import graph_network
from amendflow.teachers.saved import note_in

_SCATTERED = 1000
_MAPPED = 150
_TIMED = 40


def embeddings(pipeline: Pipeline) -> dict[str, Any]:
    """On test nodes: t-SNE of the student's embeddings, and how its geometry follows its teacher's."""
    from sklearn.manifold import TSNE
    from sklearn.metrics import silhouette_score

    data, teacher_outputs, inputs = pipeline.data, pipeline.teacher, pipeline.student.inputs
    places = np.random.default_rng(0).permutation(len(data.held_out(Role.TEST)))[:_SCATTERED]
    nodes = data.held_out(Role.TEST)[places]
    y = data.graph.y[nodes]
    z = embed(inputs, nodes, inputs.held_out(Role.TEST)[places]).cpu().numpy()
    points = TSNE(perplexity=min(30, (len(z) - 1) / 3), random_state=0).fit_transform(z)
    found = {"points": points.round(2).tolist(), "classes": y.tolist(), "silhouette": float(silhouette_score(z, y))}
    if teacher_outputs.exists:
        order = np.argsort(y[:_MAPPED], kind="stable")
        found["correlation"] = (
            correlation_map(teacher_outputs.embeddings[0][nodes[order]].astype(float), z[order]).round(2).tolist()
        )
    return found


def correlation_map(teacher: Floats, student: Floats) -> Floats:
    """Entry (i, j) correlates node i's similarities to all nodes in the teacher with node j's in the student.

    The two embeddings have no axes in common, so they can only be compared through similarities.
    """
    profiles = [np.nan_to_num(np.corrcoef(z - z.mean(axis=0))) for z in (teacher, student)]
    return np.asarray(np.nan_to_num(np.corrcoef(*profiles)[: len(teacher), len(teacher) :]))


def latency(pipeline: Pipeline) -> dict[str, Any]:
    """The median seconds that the student and the teacher take to classify one test node, on one CPU thread."""
    data, teacher_outputs, graph = pipeline.data, pipeline.teacher, pipeline.graph
    predictor = Predictor(pipeline.scored)
    nodes = data.labelled(Role.TEST)[:_TIMED]
    x: Matrix = graph.features[nodes]
    cases = [
        (row, graph.adj[[node]].indices.tolist())
        for row, node in zip(x.toarray() if sp.issparse(x) else x, nodes, strict=True)
    ]
    found = {"student": float(np.median(latencies(lambda case: predictor.predict_one(*case), cases, rounds=20)))}
    config = pipeline.config.replace(device="cpu", threads=1)
    if teacher_outputs.exists and note_in(teacher_outputs.weights)["kind"] == "network":
        model, features = graph_network(teacher_outputs.weights, data)
        with reproducible(config, 1, graph.size):
            whole = Inputs(features, graph.adj, np.arange(graph.size))
            signals: dict[int, Tensor] = {}
            seconds = latencies(
                lambda node: model.infer(_Around(whole, signals, node, model.teacher.reach)), nodes.tolist(), 1
            )
        found["teacher"] = float(np.median(seconds))
    return found


class _Around(Inputs):
    """One node's receptive field. What belongs to single nodes, such as positions, counts as precomputed."""

    def __init__(self, whole: Inputs, signals: dict[int, Tensor], node: int, reach: int) -> None:
        near = np.array([node])
        for _ in range(reach):
            near = np.union1d(near, whole.adj[near].indices)
        self._whole, self._signals, self._near = whole, signals, near
        features: Features = replace(whole.features, x=whole.features.x[near], seen=np.arange(len(near)))
        super().__init__(features, whole.adj[near][:, near], np.searchsorted(near, [node]))

    def structure(self, nodes: Nodes) -> Tensor:
        return self._whole.structure(self._near[nodes])

    def signal(self, eigenvectors: int) -> Tensor:
        if eigenvectors not in self._signals:
            self._signals[eigenvectors] = self._whole.signal(eigenvectors)
        return self._signals[eigenvectors][self._near]

"""AMEND (Eq. 12), with the neighbour context that lets the student classify new nodes."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import softmax
from torch import Tensor

from amendflow.arrays import Floats
from amendflow.model.context import NodeTable
from amendflow.nn.batching import in_order, sample
from amendflow.nn.fit import Losses
from amendflow.nn.losses.acka import acka_loss
from amendflow.nn.losses.logits import kl_loss, mix, soft_task_loss, task_loss
from amendflow.nn.losses.similarity import rad_loss
from amendflow.nn.propagation import homophily, relative_degree
from amendflow.nn.tensors import to_device
from amendflow.students.base import Batch, Method
from amendflow.students.student import Student

BELIEF_TEMPERATURE = 2.0
# How loud each part of a row is, and the weights of the loss without context.
BELIEF_GAIN = 3.0
EMBEDDING_LENGTH = 4.0
ALONE_WEIGHT = 3.0
SHRINKAGE = 1.0


class Amend(Method):
    """L = L_task + β·L_ACKA + γ·(L_pred + L_mix). With context, one more term for the same nodes without it."""

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self.needs_edges = self.config.beta > 0 and self.config.alignment == "acka"

    def rows(self, view: int) -> Floats:
        """A node's class, as its training label or the teacher's belief; its embedding, degree and walk row.

        A context is made of neighbours' rows only, so no node sees its own label.
        """
        positions = self.teacher_outputs.walk_rows[view]
        if not self.config.context:
            return positions
        logits, embeddings = self.teacher_outputs.logits[view], self.teacher_outputs.embeddings[view]
        degree, (centre, scale) = relative_degree(self.data.views[view].adj), self._embedding_scale
        classes = np.arange(logits.shape[1])
        rows = np.empty((len(logits), len(classes) + len(centre) + 1 + positions.shape[1]), np.float32)
        for nodes in in_order(np.arange(len(rows)), 1 << 14):
            y = self.data.train_y[nodes, None]
            beliefs = np.where(y >= 0, y == classes, softmax(logits[nodes] / BELIEF_TEMPERATURE, axis=1))
            rows[nodes] = np.hstack(
                [BELIEF_GAIN * beliefs, (embeddings[nodes] - centre) * scale, degree[nodes], positions[nodes]]
            )
        return rows

    def table(self, view: int) -> NodeTable:
        """A hub says less about each of its neighbours than a node with few edges does."""
        if not self.config.context:
            return super().table(view)
        graph = self.data.views[view]
        mean_degree = graph.adj.nnz / len(graph.nodes) or 1.0
        weights = np.sqrt((mean_degree + 1) / (np.diff(graph.adj.indptr) + 1), dtype=np.float32) * graph.known
        return NodeTable(self.rows(view), weights, SHRINKAGE, 1 / mean_degree)

    @cached_property
    def _embedding_scale(self) -> tuple[Floats, float]:
        z = self.teacher_outputs.embeddings[0][sample(self.data.views[0].nodes)].astype(np.float32)
        return z.mean(axis=0), EMBEDDING_LENGTH / max(float(np.linalg.norm(z.std(axis=0))), 1e-6)

    def forward(self, student: Student, batch: Batch) -> Losses:
        config = self.config
        projected = student.features(batch.x)
        z = student.embed(projected, batch.context)
        teacher, logits = self.teacher_logits(batch), student.classify(z)
        terms = {"task": task_loss(logits, batch.y), "pred": self._mimic(teacher, logits)}
        total = terms["task"] + config.gamma * terms["pred"]
        if config.mixup:
            lam = self.rng.beta(config.mixup_alpha, config.mixup_alpha)
            permutation = to_device(self.rng.permutation(len(z)), self.device)
            terms["mix"] = self._mimic(mix(teacher, lam, permutation), mix(logits, lam, permutation))
            total = total + config.gamma * terms["mix"]
        if config.beta:
            target = self.teacher_embeddings(batch)
            aligned = rad_loss(target, z) if batch.edges is None else acka_loss(target, z.float(), batch.edges)
            terms[config.alignment] = aligned
            total = total + config.beta * aligned
        if config.context:
            terms["no_edges"] = self._without_edges(student.classify(student.embed(projected, None)), teacher, batch)
            total = total + terms["no_edges"]
        return {"total": total, **terms}

    def _without_edges(self, logits: Tensor, teacher: Tensor, batch: Batch) -> Tensor:
        """As far as neighbours share a class, theirs are more labels for a node's features."""
        assert batch.context is not None
        neighbors = soft_task_loss(logits, batch.context[:, : logits.shape[1]]) * self._neighbor_weight
        return ALONE_WEIGHT * (
            task_loss(logits, batch.y) + neighbors + self.config.gamma * self._mimic(teacher, logits)
        )

    @cached_property
    def _neighbor_weight(self) -> float:
        """Borrowed labels are blurred, so they count for less the more real ones there are."""
        train = sample(self.data.train)
        agreement = homophily(self.data.views[0].adj[train][:, train], self.data.train_y[train])
        return agreement**2 * min(2000 / len(self.data.train), 1) / BELIEF_GAIN

    def _mimic(self, teacher: Tensor, student: Tensor) -> Tensor:
        return kl_loss(teacher, student, self.config.tau, self.config.standardize)

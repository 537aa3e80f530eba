"""AMEND (Eq. 12), with the neighbour context that lets the student classify new nodes."""

from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from amendflow.arrays import Floats
from amendflow.graph.graph import Role
from amendflow.model.opinions import NodeTable
from amendflow.nn.batching import in_order, sample
from amendflow.nn.fit import Losses
from amendflow.nn.losses.acka import acka_loss
from amendflow.nn.losses.logits import mix, soft_task_loss
from amendflow.nn.losses.similarity import rad_loss
from amendflow.nn.propagation import homophily, relative_degree
from amendflow.nn.tensors import to_device
from amendflow.students.base import Batch, Method
from amendflow.students.student import Student
from amendflow.targets.classes import Classes

BELIEF_TEMPERATURE = 2.0
# How loud each part of a row is, and the weights of the loss without context.
BELIEF_GAIN = 3.0
EMBEDDING_LENGTH = 4.0
ALONE_WEIGHT = 3.0
SHRINKAGE = 1.0
LABEL_WEIGHT = 0.1
"""Of L_task beside a teacher on facts, which has drawn from the labels all but their noise."""
SOFTENING = 2.0
"""Of τ with such a teacher: rare labels are ranked by differences among small probabilities, which KL overlooks."""


class Amend(Method):
    """L = L_task + β·L_ACKA + γ·(L_pred + L_mix). On opinions, one more term for the same nodes without them."""

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self.needs_edges = self.config.beta > 0 and self.config.alignment == "acka"
        lessons = self.teacher_outputs.lessons
        made_up = lessons is not None and lessons.real < len(lessons.nodes)
        self._label_weight, self._softening = (LABEL_WEIGHT, SOFTENING) if made_up else (1.0, 1.0)

    @property
    def belief_gain(self) -> float:
        return BELIEF_GAIN * self.config.context

    def rows(self, view: int) -> Floats:
        """A node's class, as its training label or the teacher's belief; its embedding, degree and walk row.

        A context is made of neighbours' rows only, so no node sees its own label.
        """
        positions = self.teacher_outputs.walk_rows[view]
        if not self.config.context:
            return positions
        logits, embeddings = self.teacher_outputs.logits[view], self.teacher_outputs.embeddings[view]
        degree, (centre, scale) = relative_degree(self.data.views[view].adj), self._embedding_scale
        trained = self.data.roles == Role.TRAIN
        rows = np.empty((len(logits), logits.shape[1] + len(centre) + 1 + positions.shape[1]), np.float32)
        for nodes in in_order(np.arange(len(rows)), 1 << 14):
            labels = self.data.label_vectors(nodes, trained)
            beliefs = np.where(np.isnan(labels), self.data.target.mean(logits[nodes] / BELIEF_TEMPERATURE), labels)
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
        terms = {"task": self.loss.labels(logits, batch.y), "pred": self._mimic(teacher, logits)}
        total = self._label_weight * terms["task"] + config.gamma * terms["pred"]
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
        if config.context and not self.teacher_outputs.lessons:
            terms["no_edges"] = self._without_edges(student.classify(student.embed(projected, None)), teacher, batch)
            total = total + terms["no_edges"]
        return {"total": total, **terms}

    def _without_edges(self, logits: Tensor, teacher: Tensor, batch: Batch) -> Tensor:
        """As far as neighbours share a class, theirs are more labels for a node's features."""
        assert batch.context is not None
        neighbors = soft_task_loss(logits, batch.context[:, : logits.shape[1]]) * self._neighbor_weight
        return ALONE_WEIGHT * (
            self.loss.labels(logits, batch.y) + neighbors + self.config.gamma * self._mimic(teacher, logits)
        )

    @cached_property
    def _neighbor_weight(self) -> float:
        """Borrowed labels are blurred, so they count for less the more real ones there are."""
        if not isinstance(self.data.target, Classes):
            return 0.0
        train = sample(self.data.train)
        agreement = homophily(self.data.views[0].adj[train][:, train], self.data.train_y[train])
        return agreement**2 * min(2000 / len(self.data.train), 1) / BELIEF_GAIN

    def _mimic(self, teacher: Tensor, student: Tensor) -> Tensor:
        loss = self.loss.mimic(teacher, student, self._softening * self.config.tau, self.config.standardize)
        return loss if self._softening == 1 else self._softening**2 * loss

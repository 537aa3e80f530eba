"""NOSMOG (Tian et al. 2023): DeepWalk positions, similarity distillation and adversarial features."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from amendflow.arrays import Floats
from amendflow.nn.deepwalk import deepwalk
from amendflow.nn.fit import Losses
from amendflow.nn.losses.similarity import rad_loss
from amendflow.nn.propagation import neighbor_mean
from amendflow.students.base import Batch, Method
from amendflow.students.student import Student

POSITIONS = 64
SIMILARITY_WEIGHT = 0.1
ADVERSARIAL_WEIGHT = 0.1
EPSILON = 0.04
STEPS = 5
ATTACKED = 64
"""How many nodes of each random batch estimate the adversarial term, whose perturbation is dense."""


class Nosmog(Method):
    own_rows = True

    @cached_property
    def _positions(self) -> Tensor:
        return deepwalk(self.data.views[0].adj, POSITIONS, self.rng)

    def rows(self, view: int) -> Floats:
        """A node that DeepWalk did not see takes the mean position of the neighbours that it did see."""
        seen = self.data.views[0].known
        if self.data.views[view].known.sum() == seen.sum():
            return self._positions.numpy()
        adj = self.data.views[view].adj[:, seen]
        return np.where(seen[:, None], self._positions, neighbor_mean(adj, self._positions[seen]))

    def forward(self, student: Student, batch: Batch) -> Losses:
        teacher, projected = self.teacher_logits(batch), student.features(batch.x)
        z = student.embed(projected, batch.context)
        pred = self.loss.mimic(teacher, student.classify(z))
        similarity = rad_loss(self.teacher_embeddings(batch), z)
        target, projected = teacher[:ATTACKED], projected[:ATTACKED]
        context = None if batch.context is None else batch.context[:ATTACKED]
        weight = student.features.matrix()

        def perturbed_loss(base: Tensor, shift: Tensor) -> Tensor:
            # (x + δ)W = xW + δW, so sparse features can stay sparse.
            return self.loss.mimic(target, student.classify(student.embed(base + shift @ weight, context)))

        shift = projected.new_empty(len(projected), len(weight)).float().uniform_(-EPSILON, EPSILON)
        for _ in range(STEPS):
            (gradient,) = torch.autograd.grad(perturbed_loss(projected.detach(), shift.requires_grad_()), shift)
            shift = shift.detach().add_(gradient.sign_(), alpha=EPSILON / 4).clamp_(-EPSILON, EPSILON)
        adversarial = perturbed_loss(projected, shift)
        total = pred + SIMILARITY_WEIGHT * similarity + ADVERSARIAL_WEIGHT * adversarial
        return {"total": total, "pred": pred, "rad": similarity, "adversarial": adversarial}

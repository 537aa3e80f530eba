"""GLNN (Zhang et al. 2022), at its published λ = 0: the teacher's soft labels and nothing else."""

from amendflow.losses.logits import kl_loss
from amendflow.methods.base import Batch, Method
from amendflow.models.student import Student
from amendflow.training.fit import Losses


class Glnn(Method):
    def forward(self, student: Student, batch: Batch) -> Losses:
        pred = kl_loss(self.teacher_logits(batch), student(batch.x, None))
        return {"total": pred, "pred": pred}

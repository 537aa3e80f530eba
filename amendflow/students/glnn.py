"""GLNN (Zhang et al. 2022), at its published λ = 0: the teacher's soft labels and nothing else."""

from amendflow.nn.fit import Losses
from amendflow.students.base import Batch, Method
from amendflow.students.student import Student


class Glnn(Method):
    def forward(self, student: Student, batch: Batch) -> Losses:
        pred = self.loss.mimic(self.teacher_logits(batch), student(batch.x, None))
        return {"total": pred, "pred": pred}

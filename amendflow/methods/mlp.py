"""The floor: an MLP on the labels alone, with no teacher and no edges."""

from amendflow.losses.logits import task_loss
from amendflow.methods.base import Batch, Method
from amendflow.models.student import Student
from amendflow.training.fit import Losses


class Mlp(Method):
    needs_teacher = False

    def forward(self, student: Student, batch: Batch) -> Losses:
        task = task_loss(student(batch.x, None), batch.y)
        return {"total": task, "task": task}

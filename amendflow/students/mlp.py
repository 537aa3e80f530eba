"""The floor: an MLP on the labels alone, with no teacher and no edges."""

from amendflow.nn.fit import Losses
from amendflow.nn.losses.logits import task_loss
from amendflow.students.base import Batch, Method
from amendflow.students.student import Student


class Mlp(Method):
    needs_teacher = False

    def forward(self, student: Student, batch: Batch) -> Losses:
        task = task_loss(student(batch.x, None), batch.y)
        return {"total": task, "task": task}

"""The floor: an MLP on the labels alone, with no teacher and no edges."""

from amendflow.nn.fit import Losses
from amendflow.students.base import Batch, Method
from amendflow.students.student import Student


class Mlp(Method):
    needs_teacher = False

    def forward(self, student: Student, batch: Batch) -> Losses:
        task = self.loss.labels(student(batch.x, None), batch.y)
        return {"total": task, "task": task}

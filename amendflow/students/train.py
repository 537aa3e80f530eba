"""Stage 3: train the student."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from amendflow.arrays import Array, Nodes
from amendflow.config import Config
from amendflow.graph.graph import Role
from amendflow.nn.batching import EdgeFinder, in_order, shuffled, with_neighbors
from amendflow.nn.fit import MIN_LEAD, Curve, Losses, batch_size_for, fit
from amendflow.nn.machine import pick_device, reproducible
from amendflow.nn.tensors import take, to_device
from amendflow.observer import SILENT, Observer
from amendflow.preparation.prepared import Prepared
from amendflow.students import method_class
from amendflow.students.base import Batch
from amendflow.students.inputs import StudentInputs
from amendflow.students.objective import Objective
from amendflow.students.on_facts import OnFacts
from amendflow.students.on_opinions import OnOpinions
from amendflow.students.student import Student
from amendflow.teachers.outputs import TeacherOutputs


@dataclass(frozen=True, eq=False)
class TrainedStudent:
    inputs: StudentInputs
    curve: Curve
    epoch: int
    """The number of the epoch whose weights were kept."""

    @property
    def student(self) -> Student:
        return self.inputs.student


@torch.no_grad()
def embed(inputs: StudentInputs, nodes: Nodes, context: Array) -> Tensor:
    """The student's embeddings of `nodes`, which have that `context`."""
    student, columns, parts = inputs.student, inputs.columns, []
    for places in in_order(np.arange(len(nodes))):
        parts.append(
            student.embed(student.features(columns.pick(nodes[places])), to_device(context[places], columns.device))
        )
    return torch.cat(parts)


def train_student(
    data: Prepared, teacher_outputs: TeacherOutputs, config: Config, observer: Observer = SILENT
) -> TrainedStudent:
    """Fit the student of `config.method`, on facts if the teacher has lessons."""
    device = pick_device(config.device)
    with reproducible(config, 2, data.graph.size) as rng:
        method = method_class(config.method)(config, data, teacher_outputs, rng, device)
        inputs = OnFacts(method, teacher_outputs.lessons) if teacher_outputs.lessons else OnOpinions(method)
        student, pool, y = inputs.student, inputs.pool, to_device(inputs.y, device)
        adj = inputs.adjacency() if method.needs_edges else None
        edges = None if adj is None else EdgeFinder(adj, device)
        size = config.batch_size or batch_size_for(len(pool))
        validation_context = inputs.held_out(Role.VALID)
        objective = Objective(method, student)

        def losses(rows: Nodes) -> Losses:
            context = None if inputs.context is None else take(inputs.context, rows).to(device, non_blocking=True)
            x = inputs.columns.pick(inputs.nodes[rows])
            return objective(Batch(rows, x, take(y, rows), context, edges(rows) if edges else None))

        def validate() -> dict[str, float]:
            if not len(data.validation):
                return {}
            return data.validation_scores(
                student.head(embed(inputs, data.validation, validation_context)).cpu().numpy(), config.metric
            )

        curve, epoch = fit(
            nn.ModuleList([student, method]).to(device),
            stage="student",
            schedule=inputs.schedule,
            batches=lambda: shuffled(pool, size, rng) if adj is None else with_neighbors(pool, size, adj, rng),
            losses=losses,
            validate=validate,
            objective=lambda scores: -scores["log_loss"],
            observer=observer,
            margin=MIN_LEAD,
        )
    return TrainedStudent(inputs, curve, epoch)

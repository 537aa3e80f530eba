"""A student whose context is facts about its neighbours. Any node has those, so they can be added while serving."""

import numpy as np
import scipy.sparse as sp
import torch

from amendflow.arrays import Array, Csr
from amendflow.graph.graph import Role
from amendflow.model.fact_store import FactStore
from amendflow.nn.fit import Schedule, decay_for, epochs_for, rate_for
from amendflow.nn.tensors import resident
from amendflow.preparation.examples import fact_store, labels_before, served_facts
from amendflow.students.base import Method
from amendflow.students.inputs import StudentInputs
from amendflow.students.student import Student
from amendflow.targets.decision import Decision
from amendflow.teachers.first_layers import column_layer, columns_beside_facts, ramp_layer
from amendflow.teachers.outputs import Lessons

DROPOUT, WEIGHT_DECAY, EPOCHS = 0.0, 0.3, 20
"""Made-up rows keep this student from overfitting, so it needs little else to."""


class OnFacts(StudentInputs):
    """A training row is one of the teacher's lessons."""

    def __init__(self, method: Method, lessons: Lessons) -> None:
        self._data, self._lessons, data, config = method.data, lessons, method.data, method.config
        self.nodes, self.pool = lessons.nodes, np.arange(len(lessons.nodes))
        self.y = data.train_y[lessons.nodes]
        self.y[lessons.real :] = data.target.NO_LABEL
        self.context = resident(torch.from_numpy(lessons.inputs), method.device)
        self.columns = columns_beside_facts(data, method.device)
        first = column_layer(data, self.columns, config.hidden)
        context = ramp_layer(lessons.encoding, lessons.inputs, config.hidden)
        self.student = Student(
            first, context, data.target.width, DROPOUT if config.dropout is None else config.dropout, config
        )
        self.student.head.bias.data = torch.from_numpy(data.target.usual_logits())
        count, decay = len(self.pool), WEIGHT_DECAY if config.weight_decay is None else config.weight_decay
        epochs = config.epochs or epochs_for(count, EPOCHS * config.effort, 0.25)
        self.schedule = Schedule(epochs, rate_for(count, config.lr), decay_for(count, decay, 0.7))

    def adjacency(self) -> Csr:
        plain = self.nodes[: self._lessons.plain]
        adj = sp.csr_array(self._data.views[0].adj[plain][:, plain])
        adj.resize(len(self.nodes), len(self.nodes))
        return adj

    def held_out(self, role: Role) -> Array:
        lessons = self._lessons
        return (
            lessons.validation
            if role == Role.VALID
            else lessons.encoding.inputs(served_facts(self._data, lessons.recipe, role))
        )

    def store(self, role: Role | None, alone: Decision | None = None, strangers: bool = False) -> FactStore:
        data, role = self._data, role or Role.TEST
        known = labels_before(data, role) & (not strangers)
        return fact_store(data, self._lessons.recipe, role, known, self._lessons.encoding.ramps)

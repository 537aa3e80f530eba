"""What a student reads from its neighbours, in training and in the store that it ships with."""

from abc import ABC, abstractmethod

import numpy as np
from torch import Tensor

from amendflow.arrays import Array, Csr, Nodes
from amendflow.graph.graph import Role
from amendflow.model.network import Network
from amendflow.model.store import NodeStore
from amendflow.nn.fit import Schedule
from amendflow.nn.tensors import Rows
from amendflow.students.student import Student
from amendflow.targets.decision import Decision


class StudentInputs(ABC):
    """A student's training rows. Making one also makes the untrained `student`."""

    student: Student
    schedule: Schedule
    columns: Rows
    pool: Nodes
    """The numbers of the rows to train on."""
    nodes: Nodes
    """The node behind each row."""
    y: Array
    """Each row's label, as the task's loss takes it."""
    context: Tensor | None
    """Each row's context, if the student has one."""

    @abstractmethod
    def adjacency(self) -> Csr:
        """The edges among the rows."""

    @abstractmethod
    def held_out(self, role: Role) -> Array:
        """The context of `Prepared.held_out(role)`, in the form of `context`."""

    @abstractmethod
    def store(self, role: Role | None, alone: Decision | None = None, strangers: bool = False) -> NodeStore:
        """As it is when the nodes of `role` have just arrived, or as it ships. Among `strangers`, all nodes are new.

        Where rows are opinions, new nodes get theirs from the student's answers without edges, which `alone`
        calibrates; or have none.
        """

    def network(self, inputs: int) -> Network:
        """The student in NumPy, on rows of that many `inputs`."""
        network = self.student.network()
        if len(network.features) == inputs:
            return network
        return Network(np.zeros((inputs, len(network.bias)), np.float32), network.context, network.bias, network.layers)

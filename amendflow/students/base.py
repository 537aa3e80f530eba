"""What a method is given, and what it must say."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from amendflow.arrays import Csr, Floats, Nodes
from amendflow.config import Config
from amendflow.model.context import NodeTable
from amendflow.nn.batching import Edges
from amendflow.nn.fit import Losses
from amendflow.nn.tensors import resident, take
from amendflow.preparation.prepared import Prepared
from amendflow.students.student import Student
from amendflow.teachers.outputs import TeacherOutputs


@dataclass(frozen=True)
class Batch:
    nodes: Nodes
    x: Tensor | Csr
    y: Tensor
    """-1 for a node that is not a training node."""
    context: Tensor | None
    edges: Edges | None
    """Present if the method `needs_edges`."""


class Method(nn.Module, ABC):
    """A student's loss. Parameters of its own are trained with the student and then thrown away."""

    needs_teacher: ClassVar[bool] = True
    needs_edges = False

    def __init__(
        self,
        config: Config,
        data: Prepared,
        teacher_outputs: TeacherOutputs,
        rng: np.random.Generator,
        device: torch.device,
    ) -> None:
        super().__init__()
        self.config, self.data, self.teacher_outputs, self.rng, self.device = config, data, teacher_outputs, rng, device
        self._logits = resident(torch.from_numpy(teacher_outputs.logits[0]), device)
        self._embeddings = resident(torch.from_numpy(teacher_outputs.embeddings[0]), device)

    @abstractmethod
    def forward(self, student: Student, batch: Batch) -> Losses:
        """The loss terms on one batch."""

    def rows(self, view: int) -> Floats:
        """What each node of that view tells its neighbours: `[nodes, width]`. By default, nothing."""
        return np.zeros((self.data.graph.size, 0), np.float32)

    def table(self, view: int) -> NodeTable:
        """The `rows`, and how a context comes from them; by default as a plain mean over known neighbours."""
        return NodeTable(self.rows(view), self.data.views[view].known.astype(np.float32))

    def known_context(self, table: NodeTable, from_neighbors: Floats) -> Floats:
        """The context of the table's own nodes; by default what a new node with their edges would get."""
        return from_neighbors

    def teacher_logits(self, batch: Batch) -> Tensor:
        return take(self._logits, batch.nodes).to(self.device, non_blocking=True)

    def teacher_embeddings(self, batch: Batch) -> Tensor:
        return take(self._embeddings, batch.nodes).to(self.device, non_blocking=True).float()

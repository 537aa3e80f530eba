"""What a method is given, and what it must say."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from amendflow.arrays import Floats, Nodes
from amendflow.config import Config
from amendflow.model.opinions import NodeTable
from amendflow.nn.batching import Edges
from amendflow.nn.fit import Losses
from amendflow.nn.losses.tasks import losses_for
from amendflow.nn.tensors import Picked, resident, take
from amendflow.preparation.prepared import Prepared
from amendflow.students.student import Student
from amendflow.teachers.outputs import TeacherOutputs


@dataclass(frozen=True)
class Batch:
    nodes: Nodes
    """For a student on facts, rows of the teacher's lessons."""
    x: Picked
    """For `student.features`."""
    y: Tensor
    """As `Method.loss.labels` takes them: marked as missing for a node that is not a training node."""
    context: Tensor | None
    edges: Edges | None
    """Present if the method `needs_edges`."""


class Method(nn.Module, ABC):
    """A student's loss. Parameters of its own are trained with the student and then thrown away."""

    needs_teacher: ClassVar[bool] = True
    own_rows: ClassVar[bool] = False
    """Whether a node that has a row takes that for its context, in place of its neighbours' mean."""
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
        self.loss = losses_for(data.target)
        logits, embeddings = teacher_outputs.logits[0], teacher_outputs.embeddings[0]
        if lessons := teacher_outputs.lessons:
            logits, embeddings = lessons.logits, embeddings[lessons.nodes] if embeddings.any() else lessons.logits
        self._logits, self._embeddings = (resident(torch.from_numpy(part), device) for part in (logits, embeddings))

    @abstractmethod
    def forward(self, student: Student, batch: Batch) -> Losses:
        """The loss terms on one batch."""

    def rows(self, view: int) -> Floats:
        """What each node of that view tells its neighbours: `[nodes, width]`. By default, nothing."""
        return np.zeros((self.data.graph.size, 0), np.float32)

    def table(self, view: int) -> NodeTable:
        """The `rows`, and how a context comes from them; by default as a plain mean over known neighbours."""
        return NodeTable(self.rows(view), self.data.views[view].known.astype(np.float32))

    @property
    def belief_gain(self) -> float:
        """If `rows` start with a node's label vector times a gain, that gain. Then newcomers get rows too."""
        return 0.0

    def teacher_logits(self, batch: Batch) -> Tensor:
        return take(self._logits, batch.nodes).to(self.device, non_blocking=True)

    def teacher_embeddings(self, batch: Batch) -> Tensor:
        return take(self._embeddings, batch.nodes).to(self.device, non_blocking=True).float()

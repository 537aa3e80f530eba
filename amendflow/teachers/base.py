"""What every teacher has in common."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor, nn

from amendflow.arrays import Nodes
from amendflow.config import TeacherSettings
from amendflow.nn.batching import in_order, shuffled
from amendflow.nn.fit import batch_size_for, epochs_for
from amendflow.teachers.inputs import Features, Inputs


class Teacher(nn.Module, ABC):
    """Maps nodes to embeddings `teacher_hidden` wide. The stage that trains it adds the linear head."""

    def __init__(self, features: Features) -> None:
        super().__init__()
        self.settings: TeacherSettings = features.settings

    @property
    def reach(self) -> int:
        """How many hops away a node can still affect another's embedding."""
        return self.settings.hops

    @abstractmethod
    def forward(self, inputs: Inputs, nodes: Nodes) -> Tensor:
        """The embeddings of one training batch."""

    def infer(self, inputs: Inputs) -> Tensor:
        """The embeddings of all of `inputs.nodes`."""
        return torch.cat([self(inputs, nodes) for nodes in in_order(inputs.nodes, 1024)])

    def batches(self, inputs: Inputs, train: Nodes, rng: np.random.Generator) -> list[Nodes]:
        """One epoch's batches, which between them hold the `train` nodes."""
        return shuffled(train, self.settings.batch_size or batch_size_for(len(train)), rng)

    def epochs(self, inputs: Inputs, train: Nodes) -> int:
        return epochs_for(len(train), 11 * self.settings.teacher_effort, 0.2)

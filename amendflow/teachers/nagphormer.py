"""NAGphormer (Chen et al. 2023): a transformer over each node's hop tokens."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from amendflow.arrays import Nodes
from amendflow.nn.layers import Attention, Dropout, TokenLinear
from amendflow.teachers.base import Teacher
from amendflow.teachers.inputs import Features, Inputs

EIGENVECTORS = 8


class _Block(nn.Module):
    """A pre-norm transformer layer."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        attention = Attention(width, heads=4 if width % 4 == 0 else 1)
        self.attend = nn.Sequential(nn.LayerNorm(width), attention, nn.Linear(width, width), Dropout(dropout))
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width), Dropout(dropout)
        )

    def forward(self, h: Tensor) -> Tensor:
        h = h + self.attend(h)
        return h + self.feed(h)  # type: ignore[no-any-return]


class NAGphormer(Teacher):
    """The embedding is the output of the first layer of the published two-layer head."""

    def __init__(self, features: Features) -> None:
        super().__init__(features)
        width, dropout = self.settings.teacher_hidden, self.settings.teacher_dropout
        self.encode = nn.Sequential(
            TokenLinear(self.settings.hops + 1, features.narrow.shape[1] + 1 + EIGENVECTORS, width),
            *(_Block(width, dropout) for _ in range(self.settings.teacher_layers or 1)),
            nn.LayerNorm(width),
        )
        self.readout = nn.Linear(2 * width, 1)
        self.hidden = nn.Linear(width, width)

    def forward(self, inputs: Inputs, nodes: Nodes) -> Tensor:
        h = self.encode(inputs.tokens(nodes, EIGENVECTORS))
        own, hops = h[:, :1], h[:, 1:]
        weights = self.readout(torch.cat([own.expand_as(hops), hops], dim=2)).softmax(dim=1)
        return F.relu(self.hidden(own[:, 0] + (weights * hops).sum(dim=1)))

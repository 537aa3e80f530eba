"""The paper's multi-scope teacher (Eq. 1–3)."""

import torch
from torch import Tensor, nn

from amendflow.arrays import Nodes
from amendflow.nn.layers import Attention, FeatureLinear, TokenLinear
from amendflow.teachers.base import Teacher
from amendflow.teachers.inputs import Features, Inputs

KEY_WIDTH = 16
FEATURE_DROPOUT = 0.3


class Scopes(nn.Module):
    """The scope term of Eq. 3, Σ αᵢ Zᵢ, after `layers` rounds of Eq. 2."""

    def __init__(self, features: Features, layers: int = 1) -> None:
        super().__init__()
        settings = features.settings
        width, tokens = settings.teacher_hidden, settings.hops + 1
        self.project = TokenLinear(tokens, features.narrow.shape[1] + 1, width)
        self.position = nn.Linear(1 + features.positions, width, bias=False)
        self.hop = nn.Parameter(torch.randn(tokens, width) * 0.1)
        self.earlier = nn.ModuleList(Attention(width) for _ in range(layers - 1))
        self.query_key = nn.Linear(width, 2 * KEY_WIDTH)
        self.value = nn.Linear(width, width, bias=False)
        self.alpha = nn.Parameter(torch.full((tokens, 1), 3 / tokens))

    def embed(self, inputs: Inputs, nodes: Nodes) -> Tensor:
        """X + X_pe for each token, and all rounds of attention but the last: `[nodes, tokens, width]`."""
        h: Tensor = self.project(inputs.tokens(nodes)) + (self.position(inputs.structure(nodes))[:, None] + self.hop)
        h = h.relu_()
        for attention in self.earlier:
            h = h + attention(h)
        return h

    def forward(self, inputs: Inputs, nodes: Nodes) -> Tensor:
        h = self.embed(inputs, nodes)
        # The last round is only ever read through Σ αᵢ, so its values are projected once, after that sum.
        query, key = self.query_key(h).chunk(2, dim=2)
        scores = (query[:, :, None] * key[:, None]).sum(dim=3) / KEY_WIDTH**0.5
        shares = (scores.softmax(dim=2) * self.alpha).sum(dim=1)
        scopes: Tensor = (h * self.alpha).sum(dim=1) + self.value((h * shares[:, :, None]).sum(dim=1))
        return scopes


class MultiScope(Teacher):
    """Eq. 3: a network on the node's own features, plus the scope term."""

    def __init__(self, features: Features) -> None:
        super().__init__(features)
        self.own = FeatureLinear(features.rows, self.settings.teacher_hidden, FEATURE_DROPOUT)
        self.scopes = Scopes(features, self.settings.teacher_layers or 1)

    def forward(self, inputs: Inputs, nodes: Nodes) -> Tensor:
        return torch.relu(self.own(inputs.features.rows[nodes]).relu() + self.scopes(inputs, nodes))

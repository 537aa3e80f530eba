"""VQGraph's graph tokenizer (Yang et al. 2024): a codebook between a teacher's embedding and its head."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from amendflow.nn.batching import Edges
from amendflow.nn.fit import Losses
from amendflow.nn.losses.similarity import code_similarity

DECAY = 0.8
COMMITMENT = 0.25
NODE_WEIGHT = 0.1
EDGE_WEIGHT = 0.03


class Codebook(nn.Module):
    """Cosine codes, updated by moving average, with a straight-through gradient."""

    codes: Tensor

    def __init__(self, size: int, width: int, token_width: int) -> None:
        super().__init__()
        self.register_buffer("codes", F.normalize(torch.randn(size, width), dim=1))
        self.node_decoder = nn.Linear(width, token_width)
        self.edge_decoder = nn.Linear(width, width)
        self._length: float = width**0.5 / 2

    def forward(self, z: Tensor) -> Tensor:
        unit = F.normalize(z.float(), dim=1)
        with torch.no_grad():
            nearest = code_similarity(unit, self.codes).argmax(dim=1)
            quantised = self.codes[nearest]
            if self.training:
                self._update(unit, nearest)
        return (unit + (quantised - unit).detach()) * self._length

    def losses(self, z: Tensor, quantised: Tensor, x: Tensor, edges: Edges) -> Losses:
        """Commitment, and reconstruction of the nodes' features and of the batch's edges against as many non-edges."""
        commitment = (F.normalize(z, dim=1) - quantised.detach() / self._length).square().sum(dim=1).mean()
        node = (self.node_decoder(quantised) - x).square().sum() / x.square().sum().clamp(min=1e-6)
        h = self.edge_decoder(quantised)
        source = h.index_select(0, edges.source)
        linked, unlinked = (
            (source * h.index_select(0, other)).sum(dim=1)
            for other in (edges.target, torch.randint_like(edges.target, len(h)))
        )
        edge = (F.softplus(-linked) + F.softplus(unlinked)).sum() / max(len(source), 1)
        return {"commitment": COMMITMENT * commitment, "nodes": NODE_WEIGHT * node, "edges": EDGE_WEIGHT * edge}

    def _update(self, unit: Tensor, nearest: Tensor) -> None:
        sums = torch.zeros_like(self.codes).index_add_(0, nearest, unit)
        unused = (sums == 0).all(dim=1, keepdim=True)
        # An unused code drifts towards a random node, so that the whole book comes into play.
        target = torch.where(
            unused, unit[torch.randint(len(unit), (len(sums),), device=unit.device)], F.normalize(sums, dim=1)
        )
        self.codes = F.normalize(torch.lerp(target, self.codes, DECAY), dim=1)

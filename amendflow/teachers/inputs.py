"""What a teacher may read from one view of the graph."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from amendflow.arrays import Array, Csr, Matrix, Nodes
from amendflow.config import TeacherSettings
from amendflow.nn import propagation
from amendflow.nn.tensors import Rows, resident, take


@dataclass(frozen=True, eq=False)
class Features:
    """The nodes' own features, fitted on the nodes that training may see."""

    x: Matrix
    keys: Array
    seen: Nodes
    seen_adj: Csr
    labels: int
    settings: TeacherSettings
    device: torch.device
    saved_axes: Tensor | None = None
    """A trained teacher's `axes`, which were drawn at random."""

    @cached_property
    def rows(self) -> Rows:
        return Rows(self.x, self.seen, self.device)

    @cached_property
    def axes(self) -> Tensor | None:
        """What wide features are projected on. Few labels can tell few directions apart, so they get fewer."""
        width = min(max(self.labels // 12, 24), self.settings.token_width)
        if self.saved_axes is not None or self.x.shape[1] <= width:
            return self.saved_axes
        return propagation.main_axes(self.x, self.seen_adj, self.seen, width)

    @cached_property
    def narrow(self) -> Tensor:
        """Every node's features, dense and at most `token_width` wide."""
        return propagation.narrow(self.x, self.seen, self.axes)

    @property
    def positions(self) -> int:
        """The width of the positions. A graph without features has nothing else to go by."""
        return self.settings.positions or (0 if self.x.shape[1] else 64)


class Inputs:
    """Inputs for `nodes`, each kind worked out from the edges in `adj` when first asked for."""

    def __init__(self, features: Features, adj: Csr, nodes: Nodes) -> None:
        self.features = features
        self.adj = adj
        self.nodes = nodes
        self._place = np.zeros(adj.shape[0], int)
        self._place[nodes] = np.arange(len(nodes))
        self._tokens: dict[int, Tensor] = {}

    @cached_property
    def walk_rows(self) -> Tensor:
        features = self.features
        return propagation.walk_rows(self.adj, features.keys, features.positions, features.settings.seed)

    @cached_property
    def _structure(self) -> Tensor:
        positions = propagation.neighbor_mean(self.adj, self.walk_rows)
        return torch.cat([self._relative_degree(), positions], dim=1).to(self.features.device)

    def structure(self, nodes: Nodes) -> Tensor:
        """`[nodes, 1 + positions]`: how well connected each node is, and its random-walk position."""
        return take(self._structure, nodes)

    def signal(self, eigenvectors: int) -> Tensor:
        """Every node's narrowed features, its degree and that many Laplacian eigenvectors."""
        features = self.features
        parts = [features.narrow, self._relative_degree()]
        if eigenvectors:
            parts.append(
                propagation.laplacian_eigenvectors(self.adj, features.keys, eigenvectors, features.settings.seed)
            )
        return torch.cat(parts, dim=1)

    def tokens(self, nodes: Nodes, eigenvectors: int = 0) -> Tensor:
        """Eq. 1 on the `signal`: `[nodes, hops + 1, width]`."""
        device = self.features.device
        if eigenvectors not in self._tokens:
            tokens = propagation.hop_tokens(
                self.adj, self.signal(eigenvectors), self.features.settings.hops, self.nodes
            )
            self._tokens[eigenvectors] = resident(tokens, device)
        return take(self._tokens[eigenvectors], self._place[nodes]).to(device, non_blocking=True).float()

    def _relative_degree(self) -> Tensor:
        return torch.from_numpy(propagation.relative_degree(self.adj))

"""GCN, GAT and GraphSAGE on PyG's layers, with the linear skip and norm that make them strong."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn
from torch_geometric.nn import GATConv, GCNConv, SAGEConv

from amendflow.arrays import Csr, Nodes
from amendflow.nn.batching import in_order
from amendflow.nn.edge_attention import AttentionEdges, attend
from amendflow.nn.layers import Dropout, FeatureLinear
from amendflow.nn.propagation import communities
from amendflow.nn.tensors import product, take
from amendflow.teachers.base import Teacher
from amendflow.teachers.inputs import Features, Inputs

PARTITION = 1_000_000
"""Nodes plus directed edges in one batch; a larger graph trains on partitions."""
RUN = 30_000
"""Nodes plus directed edges in one step of inference on such a graph: few enough to stay in cache."""
_CLUSTERS_PER_PARTITION = 4
EPOCHS = 60
FEATURE_DROPOUT = 0.65


class _Block:
    """Edges from sources to targets. The targets are the first sources, so a layer can be applied to both."""

    def __init__(self, adj: Csr, degrees: Nodes, device: torch.device) -> None:
        self.targets: int = adj.shape[0]
        self.adj = sp.csr_array((adj.data, adj.indices, adj.indptr), shape=adj.shape, dtype=np.float32)
        self.degrees = degrees
        self.device = device
        self.prepared: Any = None


def _propagate(self: nn.Module, edge_index: Csr, x: Any, **_: Any) -> Tensor:
    """Makes a PyG layer aggregate by one sparse product, not by a message for each edge."""
    return product(edge_index, x if isinstance(x, Tensor) else x[0])


class _GCNConv(GCNConv):  # type: ignore[misc]
    propagate = _propagate


class _SAGEConv(SAGEConv):  # type: ignore[misc]
    propagate = _propagate


class _GATConv(GATConv):  # type: ignore[misc]
    def forward(self, x: tuple[Tensor, Tensor], edges: AttentionEdges) -> Tensor:
        sources, targets = x
        heads = []
        weights = self.lin.weight.chunk(self.heads)
        for weight, of_source, of_target in zip(weights, self.att_src[0], self.att_dst[0], strict=True):
            h = sources @ weight.T
            source, target = torch.stack([of_source, of_target]) @ h.T
            heads.append(attend(edges, h, source, target[: len(targets)], self.negative_slope))
        return torch.cat(heads, dim=1) + self.bias  # type: ignore[no-any-return]


class MessagePassing(Teacher):
    """A linear layer on the features, then rounds of convolution, skip, norm, ReLU and dropout."""

    def __init__(self, features: Features) -> None:
        super().__init__(features)
        settings = self.settings
        width, depth = settings.teacher_hidden, settings.teacher_layers or 2
        self.own = FeatureLinear(features.rows, width, FEATURE_DROPOUT)
        self.structure = nn.Linear(1 + features.positions, width, bias=False)
        self.convs = nn.ModuleList(self.conv(width) for _ in range(depth))
        self.skips = nn.ModuleList(nn.Linear(width, width) for _ in range(depth * settings.teacher_skip))
        self.norms = nn.ModuleList(
            nn.LayerNorm(width) if settings.teacher_norm else nn.Identity() for _ in range(depth)
        )
        self.dropout = Dropout(settings.teacher_dropout)
        self._whole: WeakKeyDictionary[Inputs, _Block] = WeakKeyDictionary()
        self._single_run: WeakKeyDictionary[Inputs, _Block] = WeakKeyDictionary()
        self._order: Nodes | None = None

    @property
    def reach(self) -> int:
        return len(self.convs)

    @abstractmethod
    def conv(self, width: int) -> nn.Module:
        """One PyG layer."""

    @abstractmethod
    def edges(self, block: _Block) -> Any:
        """The block's edges in the form that `convolve` takes."""

    def convolve(self, conv: nn.Module, h: Tensor, block: _Block) -> Tensor:
        return conv((h, h[: block.targets]), block.prepared)  # type: ignore[no-any-return]

    def forward(self, inputs: Inputs, nodes: Nodes) -> Tensor:
        if nodes is inputs.nodes:
            if inputs not in self._whole:
                self._whole[inputs] = self._induced(inputs, nodes)
            block = self._whole[inputs]
        else:
            block = self._induced(inputs, nodes)
        h = self._first(inputs, nodes)
        for layer in range(len(self.convs)):
            h = self._layer(layer, self.dropout(h), block)
        return h

    def infer(self, inputs: Inputs) -> Tensor:
        """Exact on a graph of any size: one layer at a time, over runs of nodes with all their neighbours."""
        adj = inputs.adj
        everyone = np.arange(adj.shape[0])
        h = torch.cat([self._first(inputs, nodes) for nodes in in_order(everyone, 1 << 16)])
        for layer in range(len(self.convs)):
            h = torch.cat([self._layer(layer, take(h, sources), block) for sources, block in self._runs(inputs)])
        return take(h, inputs.nodes)

    def batches(self, inputs: Inputs, train: Nodes, rng: np.random.Generator) -> list[Nodes]:
        parts = _partitions(inputs)
        if parts == 1:
            return [inputs.nodes]
        if self._order is None:
            seen = inputs.nodes
            self._order = seen[communities(inputs.adj[seen][:, seen], inputs.features.keys[seen], self.settings.seed)]
        clusters = np.array_split(self._order, parts * _CLUSTERS_PER_PARTITION)
        groups = rng.permutation(len(clusters)).reshape(parts, -1)
        return [np.sort(np.concatenate([clusters[i] for i in group])) for group in groups]

    def epochs(self, inputs: Inputs, train: Nodes) -> int:
        return max(3, round(EPOCHS * self.settings.teacher_effort / math.pow(_partitions(inputs), 0.7)))

    def _first(self, inputs: Inputs, nodes: Nodes) -> Tensor:
        return self.own(inputs.features.rows[nodes]) + self.structure(inputs.structure(nodes))  # type: ignore[no-any-return]

    def _layer(self, layer: int, h: Tensor, block: _Block) -> Tensor:
        if block.prepared is None:
            block.prepared = self.edges(block)
        out = self.convolve(self.convs[layer], h, block)
        if self.skips:
            out = out + self.skips[layer](h[: block.targets])
        return torch.relu(self.norms[layer](out))

    def _induced(self, inputs: Inputs, nodes: Nodes) -> _Block:
        adj = inputs.adj[nodes][:, nodes]
        return _Block(adj, np.diff(adj.indptr), inputs.features.device)

    def _runs(self, inputs: Inputs) -> Iterator[tuple[Nodes, _Block]]:
        adj, device = inputs.adj, inputs.features.device
        size, degrees = adj.shape[0], np.diff(adj.indptr)
        cost = adj.indptr + np.arange(size + 1)
        if cost[-1] <= PARTITION:
            if inputs not in self._single_run:
                self._single_run[inputs] = _Block(adj, degrees, device)
            yield np.arange(size), self._single_run[inputs]
            return
        bounds = np.unique(np.append(np.searchsorted(cost, np.arange(0, cost[-1], RUN)), size))
        for start, stop in pairwise(bounds):
            rows = adj[start:stop]
            # Each edge gets a source of its own, after the targets: no sorting, and the size is bounded.
            sources = np.concatenate([np.arange(start, stop), rows.indices])
            places = np.arange(stop - start, len(sources), dtype=rows.indices.dtype)
            local = sp.csr_array((rows.data, places, rows.indptr), shape=(stop - start, len(sources)))
            yield sources, _Block(local, degrees[sources], device)


def _partitions(inputs: Inputs) -> int:
    return math.ceil((int(inputs.adj.nnz) + len(inputs.nodes)) / PARTITION)


def _with_loops(block: _Block) -> Csr:
    return block.adj + sp.eye_array(*block.adj.shape, dtype=np.float32, format="csr")


class GCN(MessagePassing):
    """The graph convolutional network of Kipf and Welling."""

    def conv(self, width: int) -> nn.Module:
        return _GCNConv(width, width, normalize=False)

    def edges(self, block: _Block) -> Csr:
        scale = (block.degrees + 1).astype(np.float32) ** -0.5
        return sp.csr_array(_with_loops(block) * scale[: block.targets, None] * scale)

    def convolve(self, conv: nn.Module, h: Tensor, block: _Block) -> Tensor:
        return conv(h, block.prepared)  # type: ignore[no-any-return]


class SAGE(MessagePassing):
    """GraphSAGE of Hamilton et al., with the mean of all neighbours."""

    def conv(self, width: int) -> nn.Module:
        return _SAGEConv(width, width)

    def edges(self, block: _Block) -> Csr:
        return sp.csr_array(block.adj / np.maximum(block.degrees[: block.targets, None], 1).astype(np.float32))


class GAT(MessagePassing):
    """The graph attention network of Veličković et al., with two heads."""

    def conv(self, width: int) -> nn.Module:
        heads = 2 if width % 2 == 0 else 1
        return _GATConv(width, width // heads, heads=heads)

    def edges(self, block: _Block) -> AttentionEdges:
        return AttentionEdges(_with_loops(block), block.device)

"""Cutting nodes into mini-batches."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from amendflow.arrays import Csr, Nodes
from amendflow.nn.tensors import to_device

INFERENCE_BATCH = 4096


def shuffled(nodes: Nodes, size: int, rng: np.random.Generator) -> list[Nodes]:
    """All `nodes` in random batches of at most `size`, and of about equal length."""
    return np.array_split(rng.permutation(nodes), math.ceil(len(nodes) / size))


def in_order(nodes: Nodes, size: int = INFERENCE_BATCH) -> Iterator[Nodes]:
    return (nodes[start : start + size] for start in range(0, len(nodes), size))


def sample(nodes: Nodes, size: int = 100_000) -> Nodes:
    """At most `size` of `nodes`, evenly spread: enough to take a mean on."""
    return nodes[:: len(nodes) // size + 1]


def with_neighbors(nodes: Nodes, size: int, adj: Csr, rng: np.random.Generator) -> list[Nodes]:
    """As many batches as `shuffled` makes, each half random nodes and half one neighbour of each.

    Random batches of a large graph hold almost no edges, and a loss on edges would see nothing.
    """
    batches = []
    for batch in shuffled(nodes, size, rng):
        half = batch[: math.ceil(len(batch) / 2)]
        starts = adj.indptr[half]
        degrees = adj.indptr[half + 1] - starts
        near = adj.indices[(starts + rng.random(len(half)) * degrees).astype(int)[degrees > 0]]
        batches.append(np.unique(np.concatenate([half, near, batch[len(half) + len(near) :]])))
    return batches


class Edges(NamedTuple):
    """The edges inside a batch, each listed once, by the ends' places in the batch."""

    source: Tensor
    target: Tensor
    weight: Tensor
    """The edge's entry in Â."""


class EdgeFinder:
    """Finds a batch's edges in time that does not grow with the graph or with its hubs."""

    def __init__(self, adj: Csr, device: torch.device) -> None:
        adj = adj + adj.T  # With a clock, only its later end has an edge.
        degrees = np.diff(adj.indptr)
        rank = np.empty(len(degrees), np.int32)
        rank[np.argsort(degrees, kind="stable")] = np.arange(len(degrees))
        # Each edge is kept at its end of lower degree, so a hub's row is short.
        upward = np.repeat(rank, degrees) < rank[adj.indices]
        self._upward = sp.csr_array((upward, adj.indices, adj.indptr), shape=adj.shape, copy=True)
        self._upward.eliminate_zeros()
        self._scale = (degrees + 1).astype(np.float32) ** -0.5
        self._place = np.full(len(degrees), -1)
        self._device = device

    def __call__(self, nodes: Nodes) -> Edges:
        rows = self._upward[nodes]
        self._place[nodes] = np.arange(len(nodes))
        target = self._place[rows.indices]
        self._place[nodes] = -1
        source = np.repeat(np.arange(len(nodes)), np.diff(rows.indptr))[target >= 0]
        target = target[target >= 0]
        weight = self._scale[nodes[source]] * self._scale[nodes[target]]
        return Edges(*(to_device(part, self._device) for part in (source, target, weight)))

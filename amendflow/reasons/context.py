"""What the reasons of both kinds of store have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from amendflow.arrays import Array, Floats, Nodes
from amendflow.model.links import HalfEdges
from amendflow.reasons.wording import LISTED, listed


@dataclass(frozen=True, eq=False)
class Block:
    """A few nodes, with all that they took from their neighbours."""

    nodes: Nodes
    values: Floats
    context: Floats
    halves: HalfEdges
    """Grouped by owner, which is a place in `nodes`."""
    told: Any
    """As `Batch.witness` got it, for these halves and others."""
    span: slice
    """Where these halves are in `told`."""
    name_of: Callable[[int], str]
    """The id of a row."""

    def __len__(self) -> int:
        return len(self.nodes)

    def count(self, halves: Array | slice) -> Array:
        """How many of some `halves` each node owns."""
        return np.bincount(self.halves.owner[halves], minlength=len(self))

    def ends(self, halves: Array, rows: Array) -> list[str]:
        """For each of `rows`, the first few ids that its share of `halves`, which are grouped by owner, lead to."""
        owner, other = self.halves.owner[halves], self.halves.other[halves]
        spans = zip(np.searchsorted(owner, rows).tolist(), np.searchsorted(owner, rows, "right").tolist(), strict=True)
        return [listed(list(map(self.name_of, other[a:b][:LISTED].tolist())), b - a) for a, b in spans]


@dataclass(frozen=True, eq=False)
class Shares:
    """The effects of a block's context."""

    topics: Floats
    """`[nodes, reasons]`, in the order of `ContextReasons.names`."""
    texts: Callable[[int, Array], list[str]]
    """One of those reasons, for some nodes of the block."""
    columns: Floats | float = 0.0
    """`[nodes, columns]`: what belongs to the nodes' own columns."""
    slopes: Floats | None = None
    """`[nodes, directions]`: what goes on to their slots, by way of `ContextReasons.directions`."""


class ContextReasons(ABC):
    """Turns the effects of a store's context into reasons."""

    names: list[str]
    baseline: Floats
    """The context from which effects are measured."""
    directions: Floats | None = None
    """`[slots, directions]`: the mixtures of a node's own slots that its context has."""

    @abstractmethod
    def shares(self, block: Block, slopes: Floats) -> Shares:
        """From the score's `slopes` in each input of the context."""

    @abstractmethod
    def without_each(self, block: Block) -> tuple[Array, Floats]:
        """One half for each node and neighbour, and the node's `values` without any edge to that neighbour."""

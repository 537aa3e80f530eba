"""Edges with all that is known about them."""

from dataclasses import dataclass

import numpy as np

from amendflow.arrays import Array, Floats, Nodes


@dataclass(frozen=True, eq=False)
class Edges:
    """One entry for each edge, as it was given: repeats and self-loops may be among them."""

    source: Nodes
    target: Nodes
    type: Array
    """int16 codes into `EdgeLayout.types`; zeros where edges have no type."""
    weights: Floats
    """float32 `[edges, len(EdgeLayout.weights)]`, NaN where one is missing."""
    time: Floats
    """float64, NaN for an edge without a time of its own."""

    @classmethod
    def plain(cls, source: Nodes, target: Nodes, weights: int = 0) -> "Edges":
        """Edges that have nothing but their ends; that many `weights` are missing."""
        size = len(source)
        return cls(
            source,
            target,
            np.zeros(size, np.int16),
            np.full((size, weights), np.nan, np.float32),
            np.full(size, np.nan),
        )

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, rows: Array) -> "Edges":
        return Edges(self.source[rows], self.target[rows], self.type[rows], self.weights[rows], self.time[rows])

"""The node table, and how a node's context comes from its neighbours' rows in it."""

from dataclasses import dataclass

import numpy as np

from amendflow.arrays import Array, Floats


@dataclass(frozen=True, eq=False)
class NodeTable:
    """One short row for each known node."""

    rows: Floats
    count_scale: float
    """One over the mean degree, so that counts mean the same in a graph that has grown; 0 hides counts."""

    @property
    def context_width(self) -> int:
        return int(self.rows.shape[1]) + 1

    def context(self, sums: Floats, counts: Array) -> Floats:
        """The mean of the known neighbours' rows, then log(1 + count · count_scale); zeros without any."""
        out = np.empty((len(sums), self.context_width), np.float32)
        np.divide(sums, np.maximum(counts, 1, dtype=np.float32)[:, None], out=out[:, :-1])
        out[:, -1] = np.log1p(counts * self.count_scale)
        return out

"""The node table, and how a node's context comes from its neighbours' rows in it."""

import operator
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from amendflow.arrays import Csr, Floats


@dataclass(frozen=True, eq=False)
class NodeTable:
    """One short row for each known node."""

    rows: Floats
    weights: Floats
    """How much each node counts as a neighbour; 0 for one that is not known yet."""
    shrinkage: float = 0.0
    """The weight of a row of zeros that joins every mean, so that few neighbours say less than many."""
    count_scale: float = 0.0
    """One over the mean degree, so that counts mean the same in a graph that has grown; 0 hides counts."""

    @property
    def context_width(self) -> int:
        return int(self.rows.shape[1]) + 1

    def context(self, neighbors: Csr, multiply: Callable[[Csr, Floats], Floats] = operator.matmul) -> Floats:
        """For each row of `neighbors`: the weighted mean of their rows, then log(1 + their weight · count_scale).

        Without any, all is zero. `multiply` lets training bring a faster sparse product than SciPy's.
        """
        weighted = sp.csr_array((self.weights[neighbors.indices], neighbors.indices, neighbors.indptr), neighbors.shape)
        counts = weighted.sum(axis=1)
        out = np.empty((len(counts), self.context_width), np.float32)
        totals = np.where(counts > 0, counts + self.shrinkage, 1)
        np.divide(multiply(weighted, self.rows), totals[:, None], out=out[:, :-1])
        out[:, -1] = np.log1p(counts * self.count_scale)
        return out

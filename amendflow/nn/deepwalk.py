"""DeepWalk positions (Perozzi et al. 2014), which NOSMOG joins to the features."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from amendflow.arrays import Csr
from amendflow.nn.batching import shuffled

WALKS = 10
LENGTH = 20
WINDOW = 5
_BATCH = 512
_NEGATIVES = 32
_RATE = 0.2


def deepwalk(adj: Csr, width: int, rng: np.random.Generator) -> Tensor:
    """Skip-gram with negative sampling over uniform random walks; zero for a node without neighbours.

    The gradient is written out and applied to the touched rows alone, so a step's cost does not
    grow with the graph.
    """
    adj = adj + adj.T  # With a clock, only its later end has an edge, and walks would run into dead ends.
    degrees = np.diff(adj.indptr)
    linked = np.flatnonzero(degrees)
    vectors = torch.zeros(len(degrees), width)
    if not len(linked):
        return vectors
    vectors[linked] = torch.randn(len(linked), width) / width**0.5
    apart = (torch.arange(LENGTH)[:, None] - torch.arange(LENGTH)).abs()
    near = ((apart > 0) & (apart <= WINDOW)) / (2 * WINDOW)
    for round_ in range(WALKS):
        for starts in shuffled(linked, min(_BATCH, len(linked) // LENGTH + 1), rng):
            steps = [starts]
            for _ in range(LENGTH - 1):
                steps.append(adj.indices[adj.indptr[steps[-1]] + rng.integers(degrees[steps[-1]])])
            walks = torch.from_numpy(np.stack(steps, axis=1)).long()
            noise = vectors[rng.choice(linked, _NEGATIVES)]
            z = vectors[walks]
            pull = (torch.sigmoid(-z @ z.mT) * near) @ z
            push = torch.sigmoid(z @ noise.T) @ noise / _NEGATIVES
            touched, places, visits = walks.flatten().unique(return_inverse=True, return_counts=True)
            step = z.new_zeros(len(touched), width).index_add_(0, places, (pull - push).flatten(0, 1))
            # A hub is visited by most walks of a batch; the root keeps its summed step from overshooting.
            vectors[touched] += step * (_RATE * (1 - round_ / WALKS) / visits[:, None].sqrt())
    return F.normalize(vectors, dim=1) * 2

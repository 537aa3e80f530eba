"""The baseline: GNN-to-MLP distillation as one writes it with stock PyTorch Geometric.

Run as a script, it trains several seeds on one data set: `python -m benchmarks.stock cora 10`.
"""

import sys
import warnings
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.nn.models import GCN, MLP
from torch_geometric.utils import to_torch_csr_tensor

from amendflow.config import Config
from amendflow.data.catalog import load_dataset
from amendflow.graph.graph import Graph, Role
from amendflow.graph.splits import assign_roles

warnings.filterwarnings("ignore", message="Sparse")


class Stock:
    """A graph as PyG holds it: dense features and a sparse adjacency."""

    def __init__(self, graph: Graph, device: str = "cpu") -> None:
        x = graph.features
        self.graph = graph
        self.x = torch.from_numpy(x.toarray() if sp.issparse(x) else x).to(device)
        self.y = torch.from_numpy(graph.y).to(device)
        edge_index = torch.from_numpy(np.array(graph.adj.tocoo().coords)).long()
        self.adj = to_torch_csr_tensor(edge_index, size=graph.size).to(device)

    def distill(self, seed: int) -> float:
        """Train a GCN, then an MLP on its soft labels, and return the MLP's test accuracy."""
        torch.manual_seed(seed)
        roles = assign_roles(self.graph, Config(seed=seed))
        train, valid, test = (torch.from_numpy(roles == r) for r in (Role.TRAIN, Role.VALID, Role.TEST))
        sizes = {"in_channels": self.x.shape[1], "out_channels": len(self.graph.classes)}
        shape = {**sizes, "hidden_channels": 128, "num_layers": 2, "dropout": 0.5}

        gcn = GCN(**shape, cached=True).to(self.x.device)
        logits = self._fit(
            gcn, lambda: gcn(self.x, self.adj), lambda out: F.cross_entropy(out[train], self.y[train]), valid
        )
        soft = logits.softmax(dim=1)
        mlp = MLP(**shape, norm=None).to(self.x.device)
        logits = self._fit(
            mlp, lambda: mlp(self.x), lambda out: F.kl_div(out.log_softmax(1), soft, reduction="batchmean"), valid
        )
        return self._accuracy(logits, test)

    def _accuracy(self, logits: Tensor, nodes: Tensor) -> float:
        return float((logits[nodes].argmax(dim=1) == self.y[nodes]).float().mean())

    def _fit(
        self, model: torch.nn.Module, forward: Callable[[], Tensor], loss: Callable[[Tensor], Tensor], valid: Tensor
    ) -> Tensor:
        optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
        best, best_epoch, best_logits = -1.0, 0, torch.empty(0)
        for epoch in range(200):
            model.train()
            optimizer.zero_grad()
            loss(forward()).backward()
            optimizer.step()
            model.eval()
            with torch.no_grad():
                logits = forward()
            if (score := self._accuracy(logits, valid)) > best:
                best, best_epoch, best_logits = score, epoch, logits
            elif epoch - best_epoch >= 50:
                break
        return best_logits


if __name__ == "__main__":
    stock = Stock(load_dataset(sys.argv[1]))
    print(np.mean([stock.distill(seed) for seed in range(int(sys.argv[2]))]))

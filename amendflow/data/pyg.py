"""A graph from a PyTorch Geometric `Data`."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from amendflow.errors import InputError
from amendflow.graph.graph import Graph, from_matrices
from amendflow.graph.splits import roles_from_indices

_MASKS = {"train": "train_mask", "valid": "val_mask", "test": "test_mask"}


def from_pyg(data: Any) -> Graph:
    """`x` may be dense, sparse or absent. The masks, or the first column of each, are the public split."""
    if any(getattr(data, name, None) is None for name in ("edge_index", "y")):
        raise InputError("Expected a PyG Data with edge_index and y, or a node table and an edge table.")
    labels, edge_index = data.y.detach().cpu().numpy(), data.edge_index.cpu().numpy()
    if edge_index.ndim != 2 or len(edge_index) != 2 or edge_index.dtype.kind not in "iu":
        raise InputError(f"edge_index must be integers of shape [2, edges], not {list(edge_index.shape)}.")
    x = torch.zeros(len(labels), 0) if getattr(data, "x", None) is None else data.x.detach().cpu().float()
    if x.layout != torch.strided:
        entries = x.to_sparse_coo().coalesce()
        x = sp.csr_array((entries.values().numpy(), tuple(entries.indices().numpy())), shape=x.shape)
    masks = {part: getattr(data, name, None) for part, name in _MASKS.items()}
    roles = None
    if all(mask is not None for mask in masks.values()):
        parts = {part: np.asarray(mask.cpu()) for part, mask in masks.items() if mask is not None}
        roles = roles_from_indices({k: v[:, 0] if v.ndim > 1 else v for k, v in parts.items()}, len(labels), "Data")
    return from_matrices("graph", x if sp.issparse(x) else x.numpy(), edge_index[0], edge_index[1], labels, roles)

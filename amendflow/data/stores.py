"""The attributes that PyTorch Geometric keeps for nodes and for edges, as arrays and frames."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch

from amendflow.arrays import Array, Frame, Matrix
from amendflow.data.clock import read_times
from amendflow.data.source import Reading
from amendflow.errors import InputError
from amendflow.graph.graph import Role
from amendflow.graph.splits import PARTS, roles_from_indices
from amendflow.tables.columns import Column
from amendflow.tables.sheet import Sheet

Store = Mapping[str, Any]
_MASKS = {"train": ("train_mask",), "valid": ("val_mask", "valid_mask"), "test": ("test_mask",)}
_EDGE_VALUES = ("edge_weight", "edge_attr", "edge_type", "edge_time")
NODE_KEYS = frozenset({"x", "y", "num_nodes", "time", "node_time"}.union(*_MASKS.values()))
EDGE_KEYS = frozenset({"edge_index", "time", *_EDGE_VALUES})
_STAND_IN = 4
"""One in this many training nodes stands in for a mask that is missing."""
_STOOD_IN = f"absent: one in {_STAND_IN} training nodes stands in"


def as_array(value: Any) -> Array:
    """A tensor, an array or a list as an array."""
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu()
        value = (value.float() if value.dtype in (torch.bfloat16, torch.float16) else value).to_dense().numpy()
    return np.asarray(value)


def features_of(store: Store, size: int) -> Matrix:
    """`x`, which may be dense, sparse or absent."""
    x = store.get("x")
    if isinstance(x, torch.Tensor) and x.layout != torch.strided:
        entries = x.detach().cpu().float().to_sparse_coo().coalesce()
        return sp.csr_array((entries.values().numpy(), tuple(entries.indices().numpy())), shape=x.shape)
    if x is None or sp.issparse(x):
        return np.zeros((size, 0), np.float32) if x is None else x
    if (x := as_array(x)).dtype.kind not in "biuf":
        raise InputError(f"x must hold numbers, not {x.dtype}. Give other columns as a node table.")
    return x[:, None] if x.ndim == 1 else x


def roles_of(store: Store, labelled: Array, where: str) -> tuple[Array | None, Reading]:
    """The split that the masks give, or their first columns. No node of a held-out mask is ever a training node."""
    parts, reading = {}, {}
    for part, names in _MASKS.items():
        if name := next((name for name in names if name in store), None):
            mask = as_array(store[name])
            parts[part], reading[name] = (mask[:, 0], "split (its first column)") if mask.ndim > 1 else (mask, "split")
    if not parts:
        return None, {}
    roles = roles_from_indices({part: np.empty(0, int) for part in _MASKS} | parts, len(labelled), where)
    unmasked = labelled & (roles == Role.UNLABELLED)
    if absent := next((part for part in ("train", "test") if part not in parts and unmasked.any()), None):
        roles[unmasked], reading[_MASKS[absent][0]] = PARTS[absent], "absent: the labelled nodes of no mask stand in"
    for part, role in (("test", Role.TEST), ("valid", Role.VALID)):
        if part not in parts and not (roles == role).any():
            train = np.random.default_rng(role).permutation(np.flatnonzero(roles == Role.TRAIN))
            roles[train[::_STAND_IN]] = role
            reading[_MASKS[part][0]] = _STOOD_IN
    return roles, reading


def stand_ins(reading: Reading) -> tuple[str, ...]:
    """The masks for which `roles_of` took training nodes."""
    return tuple(name for name, use in reading.items() if use == _STOOD_IN)


def times_of(store: Store, size: int, where: str, required: bool = True) -> tuple[Column | None, Array | None]:
    """The nodes' `time` or `node_time`, if they have one."""
    name = next((name for name in ("node_time", "time") if name in store), None)
    if name is None:
        return None, None
    values = as_array(store[name])
    if values.shape not in ((size,), (size, 1)):
        raise InputError(f"{where}: {name} must have one value for each of {size:,} nodes, not {list(values.shape)}.")
    sheet = Sheet(pd.DataFrame({name: values.reshape(size)}), where, first_row=0)
    return read_times(sheet, sheet.column(name), None, required)


def ends_of(store: Store, sizes: tuple[int, int], where: str) -> Array:
    """`edge_index`, once it is seen to stay within this many sources and targets."""
    if "edge_index" not in store:
        raise InputError(f"{where} has no edge_index.")
    ends = as_array(store["edge_index"])
    if ends.ndim != 2 or len(ends) != 2 or ends.dtype.kind not in "iu":
        raise InputError(f"{where}: edge_index must be integers of shape [2, edges], not {list(ends.shape)}.")
    for end, size in zip(ends, sizes, strict=True):
        if len(end) and (end.min() < 0 or end.max() >= size):
            raise InputError(f"{where}: an edge names a node outside 0 to {size - 1}.")
    return ends.astype(np.int32)


def edge_values(store: Store, count: int, where: str) -> Frame:
    """The edges' attributes as further columns of an edge table; `edge_attr` becomes `edge_attr_0`, …"""
    columns: dict[str, Array] = {}
    for name in (name for name in (*_EDGE_VALUES, "time") if name in store):
        values = as_array(store[name])
        wide = name in ("edge_weight", "edge_attr") and values.ndim == 2
        if values.shape[:1] != (count,) or not (wide or values.size == count):
            raise InputError(f"{where}: {name} must have one entry for each of {count:,} edges, not {[*values.shape]}.")
        if (wide and name == "edge_attr") or values.size > count:
            columns |= {f"{name}_{place}": values[:, place] for place in range(values.shape[1])}
        else:
            columns[name] = values.reshape(count)
    return pd.DataFrame(columns, pd.RangeIndex(count))

"""The graph type that every source of data produces."""

import hashlib
import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from amendflow.arrays import Array, Csr, Floats, Label, Matrix, Nodes
from amendflow.errors import InputError
from amendflow.graph.edges import Edges
from amendflow.tables.columns import Table
from amendflow.tables.relations import Clock, EdgeLayout
from amendflow.targets.base import Target
from amendflow.targets.classes import Classes

MAX_CLASSES = 2_000
MAX_MATRIX_COLUMNS = 1_000_000


class Role(IntEnum):
    """What a run did with a node. Bundles store these numbers."""

    UNLABELLED = 0
    TRAIN = 1
    VALID = 2
    TEST = 3
    ADDED = 4
    """Added to a trained model."""


@dataclass(frozen=True, eq=False)
class Graph:
    """A graph with node features and some node labels."""

    name: str
    features: Matrix | Table
    adj: Csr
    """Symmetric and boolean, with sorted indices and no self-loops."""
    y: Array
    """Each node's label, in the form of its `target`."""
    target: Target
    ids: list[str] | None = None
    """`None` where the ids are the row numbers."""
    id_column: str = "id"
    roles: Array | None = None
    """The split that came with the data."""
    stand_ins: tuple[str, ...] = ()
    """The masks that the data lacked, and for which `roles` takes some of its training nodes."""
    dataset: str | None = None
    """The built-in data set that this is, if any."""
    split_file: str | None = None
    """The file that `roles` came from, if any."""
    times: Array | None = None
    """When each node appeared, as `clock` counts; -inf for a node that has always been there, such as a device."""
    clock: Clock | None = None
    """Present if and only if `times` is."""
    edges: Edges | None = None
    """The edges of `adj` with their types, weights, direction and times; `None` if `edge_layout` is plain."""
    edge_layout: EdgeLayout = field(default_factory=EdgeLayout)
    bare: Array | None = None
    """Marks the nodes that only the edges name. Their rows of `features` are missing values."""
    label_column: str = "label"
    teacher_logits: Floats | None = None
    """The user's own teacher's `[nodes, target.width]` logits or, for numbers, predictions in the label's unit."""

    @property
    def classes(self) -> tuple[Label, ...]:
        """The classes, or the labels that a set may hold."""
        return self.target.classes

    @cached_property
    def labelled(self) -> Array:
        """Marks the nodes that have a label."""
        return self.target.labelled(self.y)

    def all_edges(self) -> Edges:
        """Every edge, whether or not it has more than its ends."""
        return Edges.plain(*sp.triu(self.adj).coords) if self.edges is None else self.edges

    @property
    def size(self) -> int:
        return len(self.y)

    @cached_property
    def keys(self) -> Array:
        """A stable 32-bit hash of each node's id."""
        ids = self.ids or map(str, range(self.size))
        return np.fromiter(map(zlib.crc32, map(str.encode, ids)), np.uint64, self.size)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything that training reads."""
        digest = hashlib.sha256()
        for part in self._content():
            if isinstance(part, np.ndarray) and part.dtype != object:
                digest.update(f"{part.dtype}{part.shape}".encode())
                digest.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
            else:
                digest.update(json.dumps(part.tolist() if isinstance(part, np.ndarray) else part).encode())
        return digest.hexdigest()[:32]

    def _content(self) -> Iterator[object]:
        yield from (self.adj.indptr, self.adj.indices, self.y, self.ids, self.id_column)
        yield from (self.target.model_dump_json(), self.teacher_logits)
        yield from (self.roles, self.times, self.bare, self.edge_layout.model_dump_json())
        yield self.clock and self.clock.model_dump_json()
        yield from vars(self.edges).values() if self.edges else ()
        x = self.features
        if isinstance(x, Table):
            yield [column.model_dump_json() for column in x.columns]
            yield from x.values
        elif sp.issparse(x):
            yield from (x.shape, x.indptr, x.indices, x.data)
        else:
            yield x


def check_class_count(count: int, where: str) -> None:
    """Refuse labels that give nothing to tell apart, or that cannot be classes."""
    if count < 2:
        found = "a single class" if count else "no labels"
        raise InputError(f"{where} has {found}. Label nodes of at least two classes.")
    if count > MAX_CLASSES:
        raise InputError(
            f"{where} has {count:,} distinct labels; the limit is {MAX_CLASSES:,}. "
            "Check that the label column holds classes, not ids or amounts."
        )


def adjacency(source: Nodes, target: Nodes, size: int) -> Csr:
    """The undirected simple graph on these edges: duplicates and self-loops go, one-way edges are mirrored."""
    keep = source != target
    ends = source[keep].astype(np.int32), target[keep].astype(np.int32)
    one_way = sp.csr_array((np.ones(len(ends[0]), bool), ends), shape=(size, size))
    return sp.csr_array(one_way + one_way.T)


def from_matrices(
    name: str, x: Matrix, source: Nodes, target: Nodes, labels: Array, roles: Array | None = None
) -> Graph:
    """A graph of classes whose ids are row numbers. A negative or NaN label marks an unlabelled node."""
    if labels.shape not in ((x.shape[0],), (x.shape[0], 1)):
        raise InputError(f"{name}: expected one label for each of {x.shape[0]} nodes, got shape {labels.shape}.")
    labels = labels.reshape(-1)
    labelled = labels >= 0
    if (labels[labelled] % 1).any():
        raise InputError(f"{name}: labels must be whole numbers, one for each class.")
    y = np.full(len(labels), -1)
    classes, y[labelled] = np.unique(labels[labelled].astype(np.int64), return_inverse=True)
    check_class_count(len(classes), name)
    x = checked_matrix(name, x)
    if len(source) and (min(source.min(), target.min()) < 0 or max(source.max(), target.max()) >= len(y)):
        raise InputError(f"{name}: an edge names a node outside 0 to {len(y) - 1}.")
    return Graph(name, x, adjacency(source, target, len(y)), y, Classes(classes=tuple(classes.tolist())), roles=roles)


def checked_matrix(name: str, x: Matrix) -> Matrix:
    """`x` as float32, once it is seen to be a matrix of finite numbers."""
    x = sp.csr_array(x, dtype=np.float32) if sp.issparse(x) else np.asarray(x, np.float32)
    if x.ndim != 2 or x.shape[1] > MAX_MATRIX_COLUMNS:
        raise InputError(f"{name}: features must be [nodes, at most {MAX_MATRIX_COLUMNS:,}], not {x.shape}.")
    if not np.isfinite(totals := x.sum(axis=1)).all():
        row = np.flatnonzero(~np.isfinite(totals))[0]
        raise InputError(f"{name}: row {row} of the features has a NaN or infinite value. Replace it.")
    return x


def scramble(keys: Array, *salts: int) -> Array:
    """64 well-mixed bits for each key (the SplitMix64 finaliser), independent for different salts."""
    for salt in salts:
        keys = keys + np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64)
        keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        keys = keys ^ (keys >> np.uint64(31))
    return keys

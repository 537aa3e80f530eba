"""Stage 1: split the nodes and encode their features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from amendflow.arrays import Array, Csr, Matrix, Nodes
from amendflow.config import DataSettings
from amendflow.graph.graph import Graph, Role
from amendflow.graph.splits import assign_roles
from amendflow.model.encoder import Encoder, Layout

IMBALANCED = 0.6
"""The share of training labels past which one class makes accuracy a poor guide."""
MAX_VALIDATION = 50_000
"""How many validation nodes are scored after each epoch."""
_CSR = ("data", "indices", "indptr")


@dataclass(frozen=True, eq=False)
class View:
    """The graph as it stands while only the `known` nodes exist. Row numbers are those of the whole graph."""

    known: Array
    adj: Csr

    @cached_property
    def nodes(self) -> Nodes:
        return np.flatnonzero(self.known)


@dataclass(frozen=True, eq=False)
class Prepared:
    graph: Graph
    roles: Array
    inductive: bool
    encoder: Encoder
    x: Matrix

    @cached_property
    def views(self) -> tuple[View, ...]:
        """What training sees; then, if inductive, the graph with validation nodes, and the whole graph."""
        whole = View(np.ones(self.graph.size, bool), self.graph.adj)
        if not self.inductive:
            return (whole,)
        return (_view(self.graph.adj, self.roles < Role.VALID), _view(self.graph.adj, self.roles < Role.TEST), whole)

    def arrival(self, role: Role) -> int:
        """The first view that has the nodes of `role`."""
        return role - Role.TRAIN if self.inductive else 0

    def labelled(self, role: Role) -> Nodes:
        return np.flatnonzero((self.roles == role) & (self.graph.y >= 0))

    @cached_property
    def train(self) -> Nodes:
        return self.labelled(Role.TRAIN)

    @cached_property
    def train_y(self) -> Array:
        """The labels that may be fitted, and -1 elsewhere."""
        return np.where(self.roles == Role.TRAIN, self.graph.y, -1)

    @cached_property
    def validation(self) -> Nodes:
        """The validation nodes that pick the best epoch."""
        valid = self.labelled(Role.VALID)
        return valid[:: len(valid) // MAX_VALIDATION + 1]

    @cached_property
    def prior(self) -> Array:
        """Each class's share of the training labels."""
        return np.bincount(self.graph.y[self.train], minlength=len(self.graph.classes)) / len(self.train)

    @property
    def imbalanced(self) -> bool:
        return bool(self.prior.max() > IMBALANCED)

    def metric(self, wanted: str) -> str:
        """The validation score by which teachers' epochs, trials and champions are chosen."""
        ranks = len(self.graph.classes) == 2 and len(np.unique(self.graph.y[self.validation])) == 2
        if wanted == "auto" and not self.imbalanced:
            return "accuracy"
        if wanted in ("auto", "roc_auc"):
            return "roc_auc" if ranks else "macro_f1"
        return wanted

    def stored(self) -> tuple[dict[str, Array], str]:
        """What preparing added to the graph."""
        x = {part: getattr(self.x, part) for part in _CSR} if sp.issparse(self.x) else {"x": self.x}
        return x | self.encoder.arrays() | {"roles": self.roles}, self.encoder.layout.model_dump_json()

    @classmethod
    def restore(cls, graph: Graph, settings: DataSettings, arrays: dict[str, Array], text: str) -> "Prepared":
        encoder = Encoder.restore(Layout.model_validate_json(text), arrays)
        shape = (graph.size, encoder.width)
        x = arrays["x"] if "x" in arrays else sp.csr_array(tuple(arrays[part] for part in _CSR), shape=shape)
        return cls(graph, arrays["roles"], settings.setting == "inductive", encoder, x)


def prepare(graph: Graph, settings: DataSettings) -> Prepared:
    return encode(graph, assign_roles(graph, settings), settings.setting == "inductive")


def encode(graph: Graph, roles: Array, inductive: bool) -> Prepared:
    """Fit the encoder on the nodes that training may see, and apply it to all."""
    encoder = Encoder.fit(graph.features, np.flatnonzero((roles < Role.VALID) | (not inductive)))
    return Prepared(graph, roles, inductive, encoder, encoder.transform(graph.features))


def _view(adj: Csr, known: Array) -> View:
    kept = np.repeat(known, np.diff(adj.indptr)) & known[adj.indices]
    inner = sp.csr_array((kept, adj.indices.copy(), adj.indptr.copy()), shape=adj.shape)
    inner.eliminate_zeros()
    return View(known, inner.copy())

"""Stage 1: split the nodes and encode their features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from amendflow.arrays import Array, Floats, Matrix, Nodes
from amendflow.config import DataSettings
from amendflow.graph.graph import Graph, Role
from amendflow.graph.splits import assign_roles
from amendflow.model.encoder import Encoder, Layout
from amendflow.model.store import Batch, Withheld
from amendflow.preparation.views import View
from amendflow.targets.base import Target

MAX_VALIDATION = 50_000
"""How many validation nodes are scored after each epoch."""
_CSR = ("data", "indices", "indptr")


@dataclass(frozen=True, eq=False)
class Prepared:
    """A graph with each node's role and encoded columns, and its target as fitted on the training labels."""

    graph: Graph
    roles: Array
    inductive: bool
    target: Target
    encoder: Encoder
    x: Matrix

    @cached_property
    def views(self) -> tuple[View, ...]:
        """What training sees; then, if inductive, the graph with validation nodes, and the whole graph."""
        later = (Role.VALID, Role.TEST, Role.ADDED) if self.inductive else (Role.ADDED,)
        return tuple(View(self.graph, self.roles < role) for role in later)

    def arrival(self, role: Role) -> int:
        """The first view that has the nodes of `role`."""
        return role - Role.TRAIN if self.inductive else 0

    def labelled(self, role: Role) -> Nodes:
        return np.flatnonzero((self.roles == role) & self.graph.labelled)

    @cached_property
    def train(self) -> Nodes:
        return self.labelled(Role.TRAIN)

    @cached_property
    def validation(self) -> Nodes:
        """The validation nodes that pick the best epoch."""
        valid = self.labelled(Role.VALID)
        return valid[:: len(valid) // MAX_VALIDATION + 1]

    def held_out(self, role: Role) -> Nodes:
        """The nodes of `role` that are scored."""
        return self.validation if role == Role.VALID else self.labelled(role)

    @cached_property
    def train_y(self) -> Array:
        """The labels that may be fitted, as the task's loss takes them."""
        return self.target.loss_labels(self.target.only(self.graph.y, self.roles == Role.TRAIN))

    def label_vectors(self, nodes: Nodes | slice, known: Array) -> Floats:
        """Those of `nodes`, NaN for a node that `known` does not mark or that has no label."""
        has = known[nodes] & self.graph.labelled[nodes]
        return np.where(has[:, None], self.target.vectors(self.graph.y[nodes]), np.float32(np.nan))

    def batch(self, nodes: Nodes, withheld: Withheld = Withheld.NOTHING) -> Batch:
        """`nodes`, for a store that has all of the graph's."""
        return Batch(nodes, self.x[nodes], withheld=np.full(len(nodes), withheld) if withheld else None)

    def metric(self, wanted: str) -> str:
        """The validation score by which teachers' epochs, trials and champions are chosen."""
        return self.target.metric(wanted, self.graph.y[self.validation])

    def validation_scores(self, logits: Floats, wanted: str) -> dict[str, float]:
        """The loss and the epoch's scores of these logits for the validation nodes."""
        y = self.graph.y[self.validation]
        return {"log_loss": self.target.loss(logits, y)} | self.target.epoch_scores(logits, y, self.metric(wanted))

    def stored(self) -> tuple[dict[str, Array], str]:
        """What preparing added to the graph."""
        x = {part: getattr(self.x, part) for part in _CSR} if sp.issparse(self.x) else {"x": self.x}
        return x | self.encoder.arrays() | {"roles": self.roles}, self.encoder.layout.model_dump_json()

    @classmethod
    def restore(cls, graph: Graph, settings: DataSettings, arrays: dict[str, Array], text: str) -> "Prepared":
        encoder = Encoder.restore(Layout.model_validate_json(text), arrays)
        shape = (graph.size, encoder.width)
        x = arrays["x"] if "x" in arrays else sp.csr_array(tuple(arrays[part] for part in _CSR), shape=shape)
        roles = arrays["roles"]
        return cls(graph, roles, settings.setting == "inductive", _fitted_target(graph, roles), encoder, x)


def prepare(graph: Graph, settings: DataSettings) -> Prepared:
    """Split and encode `graph`."""
    roles = assign_roles(graph, settings)
    return encode(graph, roles, _fitted_target(graph, roles), settings.setting == "inductive")


def encode(graph: Graph, roles: Array, target: Target, inductive: bool) -> Prepared:
    """Fit the encoder on the nodes that training may see, and apply it to all."""
    encoder = Encoder.fit(graph.features, np.flatnonzero((roles < Role.VALID) | (not inductive)))
    return Prepared(graph, roles, inductive, target, encoder, encoder.transform(graph.features))


def _fitted_target(graph: Graph, roles: Array) -> Target:
    known = graph.labelled & np.isin(roles, (Role.TRAIN, Role.VALID))
    return graph.target.fitted(graph.y[roles == Role.TRAIN], graph.y[known])

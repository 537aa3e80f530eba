"""A model with today's graph in place of the one that it was trained on, so that two models can meet as equals."""

from dataclasses import replace

import numpy as np

from amendflow.arrays import Array, Floats, Nodes
from amendflow.graph.edges import Edges
from amendflow.graph.graph import Graph, Role
from amendflow.model.bundle import Bundle
from amendflow.model.fact_store import FactStore
from amendflow.model.model import Model
from amendflow.model.opinions import OpinionStore
from amendflow.preparation.examples import fact_store
from amendflow.preparation.prepared import Prepared
from amendflow.serving.frames import id_array
from amendflow.tables.columns import column_key
from amendflow.tables.ends import places
from amendflow.tables.relations import EdgeLayout
from amendflow.targets.decision import Answers

_TYPICAL_OF = 20_000
"""How many training nodes say what a typical row is, where a bundle does not."""


class Restocked:
    """One model on today's graph, which it reads by its own encoder and edge layout.

    Args:
        bundle: The model. It must have the graph's classes and columns.
        graph: Today's graph.
        ids: The model that was trained on `graph`, and so has its ids.

    Attributes:
        rows: Each of today's nodes' row in the bundle, or -1.
        roles: What the model's training did with each of today's nodes; `Role.ADDED` if it never saw it.
    """

    def __init__(self, bundle: Bundle, graph: Graph, ids: Bundle) -> None:
        self.bundle = bundle
        self.rows: Array = places(id_array(ids.ids), id_array(bundle.ids))
        self.roles: Array = np.where(self.rows >= 0, bundle.roles[self.rows], Role.ADDED)
        layout = bundle.store.layout
        graph = replace(graph, edges=_in_layout(graph, layout), edge_layout=layout)
        x = bundle.encoder.transform(graph.features)
        self.data = Prepared(graph, np.zeros(graph.size, np.uint8), False, bundle.target, bundle.encoder, x)

    def answers(self, nodes: Nodes, shown: Array) -> Answers:
        """The served answers for `nodes`, when the store has the labels that `shown` marks and no others."""
        bundle, store = self.bundle, self.bundle.store
        if isinstance(store, FactStore):
            store = fact_store(self.data, store.recipe, Role.TRAIN, shown, store.ramps)
        elif isinstance(store, OpinionStore):
            store = self._opinions(store, shown)
        model = Model(bundle.network, store, bundle.target, bundle.with_edges, bundle.without_edges)
        return model.answers(model.outputs(self.data.batch(nodes)))

    def _opinions(self, store: OpinionStore, shown: Array) -> OpinionStore:
        """A teacher's rows were computed with the judged nodes present, so each node gets the row of an added one."""
        data, graph = self.data, self.data.graph
        store = replace(store, typical=self._typical(store))
        if store.typical is None:
            # The rows of the published baselines come from the training nodes alone.
            rows = store.arrays["rows"][self.rows]
            weights = store.arrays["weights"][self.rows] * (self.roles <= Role.TRAIN)
        else:
            rows, weights = store.newcomers(data.x, self.bundle.opinion)
            rows[shown], weights[shown] = data.target.vectors(graph.y[shown]) @ store.typical, 1
        if graph.bare is not None:
            weights[graph.bare] = 0
        arrays = {"rows": rows, "weights": weights} | ({} if graph.times is None else {"times": graph.times})
        return replace(
            store, links=data.views[0].links, size=graph.size, arrays=arrays, clock=graph.clock, own_rows=False
        )

    def _typical(self, store: OpinionStore) -> Floats | None:
        """Bundles of formats 1 and 2 lack it, but a training node's row starts with its label."""
        config, width = self.bundle.card.config, self.bundle.target.width
        if "context" not in store.arrays or config["method"] != "amend" or not config["context"]:
            return store.typical
        rows = store.arrays["rows"][np.flatnonzero(self.bundle.roles == Role.TRAIN)[:_TYPICAL_OF]]
        labels = self.bundle.target.vectors(rows[:, :width].argmax(axis=1))
        return np.asarray(labels.T @ rows / np.maximum(labels.sum(axis=0), 1)[:, None], np.float32)


def _in_layout(graph: Graph, layout: EdgeLayout) -> Edges | None:
    """Today's edges with the type codes and the weights of `layout`, whose columns they must have."""
    if layout.plain and not graph.clock:
        return None
    edges, today = graph.all_edges(), graph.edge_layout
    codes = np.array([*map(layout.type_code, today.types), len(layout.types)], np.int16)
    names = [column_key(column.name) for column in today.weights]
    weights = edges.weights[:, [names.index(column_key(column.name)) for column in layout.weights]]
    return replace(edges, type=codes[edges.type], weights=weights)

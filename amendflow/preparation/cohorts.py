"""Without a clock, a guess at which nodes arrive together. Those know none of each other's labels."""

import numpy as np

from amendflow.arrays import Array, Floats
from amendflow.nn.propagation import communities
from amendflow.preparation.prepared import Prepared
from amendflow.tables.columns import Table

COHORTS, RUNS = 3, 3
"""The nodes are dealt into that many cohorts, each of that many runs of their order."""
WITHOUT_SIGNS = 0.12
"""The share of nodes in the one cohort of a graph that shows no sign of growing. More would cost it accuracy."""


def cohorts(data: Prepared, rng: np.random.Generator) -> list[Array]:
    """Masks of nodes. A graph that shows signs of growing in time gets all its cohorts, and any other just one."""
    view, arrivals = data.views[0], _arrivals(data)
    seen, keys = view.nodes, data.graph.keys[view.nodes]
    order = communities(view.adj[seen][:, seen], keys, 0) if arrivals is None else arrivals[seen].argsort(kind="stable")
    order = seen[order]
    cohort = np.full(data.graph.size, -1)
    places = (np.arange(len(order)) / len(order) + rng.random()) * RUNS % 1
    cohort[order] = places * (COHORTS if arrivals is not None else 1 / WITHOUT_SIGNS)
    return [cohort == place for place in range(1 if arrivals is None else COHORTS)]


def date_slots(data: Prepared) -> Array:
    """Marks the inputs that come from dates."""
    return np.isin(data.encoder.origins(), [c.name for c in data.encoder.layout.columns or () if c.kind == "date"])


def _arrivals(data: Prepared) -> Floats | None:
    """The time of each node's first edge, or else its first column of dates."""
    graph = data.graph
    if graph.edge_layout.time:
        halves, firsts = data.views[0].links.around(np.arange(graph.size)), np.full(graph.size, np.nan)
        assert halves.time is not None
        np.fmin.at(firsts, halves.owner, halves.time)
        return firsts
    table = graph.features
    columns = zip(table.columns, table.values, strict=True) if isinstance(table, Table) else ()
    return next((values for column, values in columns if column.kind == "date"), None)

"""A graph from networkx, by way of a node table and an edge table."""

from typing import Any

import pandas as pd

from amendflow.data.source import Reading, TableOptions
from amendflow.data.tables import from_tables
from amendflow.errors import InputError, option
from amendflow.graph.graph import Graph
from amendflow.tables.cells import as_text
from amendflow.tables.columns import column_key
from amendflow.tables.ends import ENDS

NETWORKX_OPTIONS = TableOptions.model_fields.keys() - {"id", "edge_source", "edge_target", "add_missing_nodes"}
"""The nodes of a networkx graph are their own ids, and its edges know their ends."""


def from_networkx(given: Any, options: TableOptions) -> tuple[Graph, Reading]:
    """Attributes are columns. A `DiGraph` is directed, unless the options say that it is not."""
    if options.directed and not given.is_directed():
        raise InputError(f"{option('directed', True)} needs a DiGraph: this graph's edges have no direction.")
    nodes = pd.DataFrame([values for _, values in given.nodes(data=True)], range(len(given)))
    id_column = "node_id" if "id" in map(column_key, nodes.columns) else "id"
    nodes.insert(0, id_column, [as_text(node) for node in given])
    rows = list(given.edges(data=True))
    edges = pd.DataFrame([values for *_, values in rows], range(len(rows)))
    edges = edges.rename(columns=lambda name: f"{name} attribute" if column_key(name) in ENDS else name)
    for place, end in enumerate(ENDS):
        edges.insert(place, end, [as_text(row[place]) for row in rows])
    directed = options.directed if "directed" in options.model_fields_set else given.is_directed()
    settled = {"id": id_column, "edge_source": ENDS[0], "edge_target": ENDS[1], "directed": directed}
    return from_tables("graph", nodes, edges, options.model_copy(update=settled))

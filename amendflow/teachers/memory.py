"""How much memory a run will take, so that one that cannot fit is refused before it trains."""

from amendflow.config import Config
from amendflow.preparation.prepared import Prepared

_LIBRARIES = 1e9
"""Python with torch, Arrow and the servers' clients, and what reading the files leaves in their pools."""
_RICH_HALF_EDGE = 150
"""The bytes of one direction of an edge with columns or a time, in all views and while its facts are summed."""
_FACT_ROW = 1900
"""The bytes of a node's row and totals while all candidate facts are computed, with 100 columns."""


def memory_needed(data: Prepared, config: Config) -> float:
    """About the peak of a whole run, in bytes: the graph and its views, then what is kept for each node."""
    graph, views, inputs = data.graph, len(data.views), data.encoder.width
    rich = graph.clock or not graph.edge_layout.plain
    edges = graph.adj.nnz * (4 * views + _RICH_HALF_EDGE * bool(rich))
    classes, width = data.target.width, config.teacher_hidden
    facts = graph.size * _FACT_ROW * min(0.3 + inputs / 140, 2) + 8 * graph.adj.nnz
    if config.neighbors == "facts":
        per_node, kept = facts / graph.size + 3 * views * 4 * classes, 0
    else:
        output = (4 * classes + 2 * width + 4 * config.positions) * (len(config.ensemble) + 1)
        tokens, context = 4 * 4 * min(inputs, config.token_width), 4 * (classes + width + config.positions)
        per_node, kept = views * output + max(tokens, 3 * context), output + 2 * context
    # The scored model stays while its refit trains.
    refit = 4 * data.x.size + graph.size * kept if config.refit and len(data.validation) else 0
    rival = facts if config.compare_trees and config.neighbors != "facts" and len(data.validation) else 0
    weights = 4 * 5 * inputs * max(width, config.hidden)
    return float(_LIBRARIES + 8 * data.x.size + edges + graph.size * per_node + max(refit, rival) + weights)

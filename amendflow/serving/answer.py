"""What a model takes, as plain values: a description, and requests that it answers."""

import math
from datetime import date, timedelta
from typing import Any

from amendflow.serving.predictor import Predictor
from amendflow.tables.columns import Column

_EXAMPLE_NEIGHBORS = 2
_EXAMPLE_ID = "new-node"
_EPOCH = date(1970, 1, 1)


def describe(predictor: Predictor) -> dict[str, Any]:
    """The task and classes, the columns of `features` with their kinds or else a vector's length, and an edge's."""
    bundle = predictor.bundle
    columns, layout, clock = bundle.encoder.layout.columns, bundle.store.layout, bundle.store.clock
    return {
        "task": bundle.target.task,
        "classes": predictor.classes,
        "features": bundle.encoder.width if columns is None else {column.name: column.kind for column in columns},
        "time_column": clock and clock.column.name,
        "edge_columns": [layout.source, layout.target, *layout.columns],
        "edge_types": layout.types,
        "directed": layout.directed,
    }


def example_node(predictor: Predictor) -> dict[str, Any]:
    """A new node, later than all that the model knows, with edges to nodes that it knows."""
    store, features = predictor.bundle.store, predictor.example()
    layout = store.layout
    if store.clock and isinstance(features, dict):
        features[store.clock.column.name] = _after(store.latest, store.clock.column)
    further: dict[str, Any] = {weight.name: 1.0 for weight in layout.weights}
    if layout.type_column:
        further[layout.type_column] = next(iter(layout.types), None)
    if layout.time:
        further[layout.time.name] = _after(store.latest, layout.time)
    known = map(predictor.bundle.ids.name, range(_EXAMPLE_NEIGHBORS))
    edges = [{layout.source: _EXAMPLE_ID, layout.target: name} | further for name in known]
    return {"id": _EXAMPLE_ID, "features": features, "edges": edges}


def _after(moment: float, column: Column) -> str | int | None:
    """A cell of `column` that is later than `moment`, or else the last date that there is."""
    if not math.isfinite(moment):
        return None
    later = math.floor(moment) + 1
    return str(_EPOCH + timedelta(min(later, (date.max - _EPOCH).days))) if column.kind == "date" else later

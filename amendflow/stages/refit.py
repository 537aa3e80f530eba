"""After scoring: train the shipped model again, on all labels."""

import numpy as np

from amendflow.config import Config
from amendflow.data.graph import Graph, Role
from amendflow.observer import SILENT, Observer, Renamed
from amendflow.serving.bundle import Bundle
from amendflow.stages.distil import distil
from amendflow.stages.evaluate import pack
from amendflow.stages.prepare import encode
from amendflow.stages.teach import teach


def refit(graph: Graph, scored: Bundle, config: Config, observer: Observer = SILENT) -> Bundle:
    """No node is left to validate on, so the calibration and the card's scores are those of `scored`."""
    roles = np.where(graph.y >= 0, Role.TRAIN, Role.UNLABELLED).astype(np.uint8)
    data, observer = encode(graph, roles, inductive=False), Renamed(observer, "refit")
    distilled = distil(data, teach(data, config, observer), config, observer)
    return pack(data, distilled, scored.with_edges, scored.without_edges, scored.card)

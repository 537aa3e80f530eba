"""After scoring: train the shipped model again, on all labels."""

import numpy as np

from amendflow.config import Config
from amendflow.evaluation.scoring import pack
from amendflow.graph.graph import Graph, Role
from amendflow.model.bundle import Bundle
from amendflow.observer import SILENT, Observer, Renamed
from amendflow.preparation.prepared import encode
from amendflow.students.train import train_student
from amendflow.teachers.train import train_teacher


def refit(graph: Graph, scored: Bundle, config: Config, observer: Observer = SILENT) -> Bundle:
    """No node is left to validate on, so the calibration and the card's scores are those of `scored`."""
    roles = np.where(graph.y >= 0, Role.TRAIN, Role.UNLABELLED).astype(np.uint8)
    data, observer = encode(graph, roles, inductive=False), Renamed(observer, "refit")
    distilled = train_student(data, train_teacher(data, config, observer), config, observer)
    return pack(data, distilled, scored.with_edges, scored.without_edges, scored.card)

"""What the user should know before trusting a run on this graph with these settings."""

import numpy as np

from amendflow.arrays import Array, Floats
from amendflow.config import OWN_TEACHER, Config
from amendflow.data.source import Reading
from amendflow.errors import option
from amendflow.graph.graph import Graph, Role
from amendflow.graph.splits import assign_roles
from amendflow.methods import is_amend
from amendflow.targets.decision import Decision

PERFECT = 0.995
"""A macro-F1 or R² that honest models hardly reach on nodes that they have not seen."""
MIN_NODES = 30
"""With fewer, a perfect score or a poor one may be chance."""
UNRELATED = 0.05
"""The correlation with the labels under which a teacher knows nothing of them."""


def cautions(graph: Graph, config: Config) -> Reading:
    """Every caution that applies, as entries of a `Reading`."""
    found = {"(caution: teacher)": own_teacher_caution(graph, config), "(caution: edges)": idle_edges(graph, config)}
    return {name: text for name, text in found.items() if text}


def idle_edges(graph: Graph, config: Config) -> str | None:
    """Says so if the edges have types, weights or a direction that this model does not use."""
    layout = graph.edge_layout
    had = {"types": layout.type_column, "weights": layout.weights, "direction": layout.directed}
    causes = {
        option("method", config.method): not is_amend(config.method),
        option("preset", config.preset): not config.context and config.preset == "paper",
        "context=false": not config.context,
        "neighbors=opinions": config.neighbors == "opinions",
    }
    if not any(had.values()) or not any(causes.values()):
        return None
    *first, last = (name for name, present in had.items() if present)
    what = f"{', '.join(first)} and {last}" if first else last
    cause = next(name for name, holds in causes.items() if holds)
    return f"With {cause} the model makes no use of the edges' {what}. The default settings do."


def own_teacher_caution(graph: Graph, config: Config) -> str | None:
    """Why the scores of a student of the user's own teacher cannot be trusted, if there is a reason."""
    if config.teacher != OWN_TEACHER or graph.teacher_logits is None:
        return None
    reasons = [_split_caution(graph, config), _score_caution(graph, graph.teacher_logits, config)]
    return " ".join(filter(None, reasons)) or None


def _split_caution(graph: Graph, config: Config) -> str | None:
    if config.split.lower() in ("random", "time"):
        remedy = f"with {option('split_column')}" if graph.ids else "as train_mask, val_mask and test_mask"
        if graph.roles is not None or graph.dataset:
            remedy = f"with {option('split', 'public' if graph.roles is not None else 'FILE.npz')}"
        return (
            "The scores cannot be trusted: your teacher may have been trained on the labels of nodes that this "
            f"{config.split.lower()} split holds out. Give the teacher's own split {remedy}."
        )
    if graph.stand_ins and not graph.split_file:
        what = "The scores" if "test_mask" in graph.stand_ins else "Confidences, intervals and validation scores"
        masks = " and ".join(graph.stand_ins)
        return f"{what} cannot be trusted: nodes that your teacher was trained on stand in for {masks}. Give your own."
    return None


def _score_caution(graph: Graph, logits: Floats, config: Config) -> str | None:
    target, roles = graph.target, assign_roles(graph, config)
    metric = "macro_f1" if "macro_f1" in target.METRICS else target.METRICS[0]

    def score(of: Floats, y: Array) -> float:
        return target.score(metric, y, target.answers(of, Decision(threshold=0.5)))

    test = graph.labelled & (roles == Role.TEST)
    if test.sum() >= MIN_NODES and (found := score(logits[test], graph.y[test])) >= PERFECT:
        return (
            f"Your teacher is suspiciously good on the {test.sum():,} test nodes ({metric} {found:.3f}). "
            "If it has seen their labels, the scores cannot be trusted."
        )
    y, logits = graph.y[graph.labelled], logits[graph.labelled]
    truth, said = target.vectors(y).astype(float), target.mean(logits).astype(float)
    constant = np.repeat(target.logits(truth.mean(axis=0, keepdims=True)), len(y), axis=0)
    truth, said = truth - truth.mean(axis=0), said - said.mean(axis=0)
    unrelated = (truth * said).sum() <= UNRELATED * np.linalg.norm(truth) * np.linalg.norm(said)
    if len(y) >= MIN_NODES and (unrelated or score(logits, y) < score(constant, y)):
        return (
            f"Your teacher hardly agrees with the labels ({metric} {score(logits, y):.3f}). Check the order of its "
            f"rows and {'columns' if graph.classes else 'that it answers in the unit of the label'}."
        )
    return None

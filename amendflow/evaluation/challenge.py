"""Is a new model fit to replace the champion?"""

import math
from dataclasses import dataclass, field

import numpy as np

from amendflow.evaluation.change import EDGES, Drift, Severity
from amendflow.evaluation.drift import column_drift, label_drift, sample_of, some_of
from amendflow.evaluation.edge_drift import graph_drift
from amendflow.evaluation.findings import against_blind
from amendflow.evaluation.margins import Margin, paired_margin
from amendflow.evaluation.names import METRICS
from amendflow.evaluation.restock import Restocked
from amendflow.graph.graph import Graph, Role
from amendflow.model.bundle import Bundle
from amendflow.model.card import Card
from amendflow.tables.columns import column_key

MIN_NODES = 30
"""On fewer, a comparison is a toss of a coin."""
ENOUGH_NODES = 100
"""With fewer common test nodes, as when the seed differs, validation nodes are judged too."""
MAX_NODES = 50_000
MAX_TOLERANCE = 0.02
"""However noisy the comparison, a model that trails by more is not promoted."""
HARDER = 0.15
"""The share of the champion's lead over the constant answer that a task may lose by getting harder."""
_SHOWN = 5


@dataclass(frozen=True)
class Verdict:
    """Whether to promote and why, with the figures of the checks that were reached."""

    promote: bool
    reason: str
    figures: dict[str, float] = field(default_factory=dict)
    drift: Drift | None = None


def challenge(champion: Bundle | None, challenger: Bundle, graph: Graph) -> Verdict:
    """Judge a new model. `docs/operations.md` lists the checks.

    Args:
        champion: The model to replace, if there is one, from before any refit.
        challenger: The new model, from before any refit.
        graph: What the challenger was trained on.

    Example:
        >>> from amendflow import distill
        >>> from amendflow.data.demo import demo_graph
        >>> model = distill(graph := demo_graph(500)).predictor.bundle
        >>> challenge(None, model, graph).reason
        'it is the first model'
    """
    card, (learnt, floor) = challenger.card, against_blind(challenger.card)
    figures = {"test": _recorded(card, card.judged_by), "constant": card.blind["constant"][card.judged_by]}
    unskilled = None if learnt else f"it is no better than a constant answer. {floor.rstrip('.')}"
    if champion is None:
        return Verdict(learnt, unskilled or "it is the first model", figures)
    if objection := _other_task(champion, challenger):
        return Verdict(False, objection, figures)
    old, nodes = Restocked(champion, graph, challenger), sample_of(graph)
    drift = column_drift(champion, old.data.x[nodes], graph.features, nodes)
    drift += graph_drift(champion, old.data.views[0].links, old.rows) + label_drift(champion, graph.y[graph.labelled])
    record, duel = _against_record(champion.card, card, drift), _side_by_side(old, challenger, graph)
    objection = _collapse(drift) or unskilled or (None if record.promote else record.reason)
    return Verdict(
        duel.promote and not objection, objection or duel.reason, figures | record.figures | duel.figures, drift
    )


def _against_record(champion: Card, challenger: Card, drift: Drift) -> Verdict:
    """On damaged data both models do badly, so the champion's score from before the damage counts too."""
    metric = challenger.judged_by
    record, score, name = _recorded(champion, metric), _recorded(challenger, metric), METRICS[metric]
    if math.isnan(record):
        return Verdict(True, f"the champion has no record in {name}")
    noise = champion.noise["student"] if champion.judged_by == metric else ()
    allowed = Margin.unpaired(score - record, challenger.noise["student"], noise).width
    thinned = drift.sentences(Severity.THINNED)[:_SHOWN]
    allowed += 0 if thinned else HARDER * max(record - challenger.blind["constant"][metric], 0)
    passed = score >= record - allowed
    reason = f"its test {name} is {score:.4f}, and the champion's was {record:.4f} (it may fall by {allowed:.4f})"
    # On few nodes that margin is wide, but what edges add is measured on the same nodes, and so more closely.
    was, now = (
        _recorded(card, metric) - _recorded(card, metric, "student_no_edges") for card in (champion, challenger)
    )
    if (
        passed
        and now < was / 2
        and any(one.name == EDGES and one.severity >= Severity.THINNED for one in drift.changes)
    ):
        passed, reason = False, f"edges add {now:.4f} to its {name}, and added {was:.4f} to the champion's"
    return Verdict(passed, "; ".join([reason, *thinned]), {"record": record, "allowed_fall": allowed})


def _side_by_side(champion: Restocked, challenger: Bundle, graph: Graph) -> Verdict:
    """Both answer for nodes whose labels neither has used, from the same graph and the same other labels."""
    ours, theirs, fitted = challenger.roles, champion.roles, (Role.TRAIN, Role.VALID)
    judged = graph.labelled & (ours == Role.TEST) & ~np.isin(theirs, fitted)
    if judged.sum() < ENOUGH_NODES:
        judged = graph.labelled & (ours >= Role.VALID) & (theirs != Role.TRAIN)
    nodes, shown = some_of(np.flatnonzero(judged), MAX_NODES), graph.labelled & np.isin(ours, fitted) & ~judged
    y, target, metric = graph.y[nodes], challenger.target, challenger.card.judged_by
    if len(y) < MIN_NODES or (y == y[0]).all():
        reason = f"only {len(y):,} labelled nodes are new to both models; {MIN_NODES}, not all alike, are needed"
        return Verdict(False, reason, {"nodes": len(y)})
    old, new = (model.answers(nodes, shown) for model in (champion, Restocked(challenger, graph, challenger)))
    before, after = (target.score(metric, y, answers) for answers in (old, new))
    tolerance = min(paired_margin(target, metric, y, new, old).width, MAX_TOLERANCE)
    reason = (
        f"its {METRICS[metric]} is {after:.4f} against the champion's {before:.4f} on {len(y):,} nodes "
        f"(tolerance {tolerance:.4f})"
    )
    figures = {"champion": before, "challenger": after, "tolerance": tolerance, "nodes": len(y)}
    return Verdict(after >= before - tolerance, reason, figures)


def _recorded(card: Card, metric: str, model: str = "student") -> float:
    return card.test[model].get(metric, math.nan)


def _collapse(drift: Drift) -> str | None:
    found = drift.sentences(Severity.COLLAPSED)[:_SHOWN]
    return f"the input has collapsed: {'; '.join(found)}" if found else None


def _other_task(champion: Bundle, challenger: Bundle) -> str | None:
    """What would break the champion's callers, and leaves the two with nothing to compare."""
    if champion.target.task != challenger.target.task:
        return f"the labels changed from {champion.target.describe()} to {challenger.target.describe()}"
    if champion.classes != challenger.classes:
        changed = sorted(map(repr, set(champion.classes) ^ set(challenger.classes)))
        return f"the classes changed ({', '.join(changed[:10]) or 'their order'})"
    if changed := sorted((_columns(champion) ^ _columns(challenger)) | (_linking(champion) - _linking(challenger))):
        return f"the columns changed ({', '.join(changed[:10])})"
    return None


def _columns(bundle: Bundle) -> set[str]:
    columns = bundle.encoder.layout.columns
    if columns is None:
        return {f"a matrix of width {bundle.encoder.width}"}
    return {f"{column_key(c.name)}: {c.kind}" + f" of {c.size}" * (c.kind == "vector") for c in columns}


def _linking(bundle: Bundle) -> set[str]:
    """What it reads of edges and time. A champion can do without what a challenger adds."""
    layout, clock = bundle.store.layout, bundle.store.clock
    found = {f"{column_key(column.name)}: edge weight" for column in layout.weights}
    found |= {"the edges' type"} if layout.type_column else set()
    found |= {"the edges' time"} if layout.time else set()
    found |= {"the edges' direction"} if layout.directed else set()
    return found | ({f"{column_key(clock.column.name)}: time column"} if clock else set())

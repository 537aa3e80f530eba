"""Is a new model fit to replace the champion?"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from amendflow.arrays import Nodes
from amendflow.evaluation.change import EDGES, Drift, Severity
from amendflow.evaluation.drift import column_drift, evenly, label_drift, sample_of
from amendflow.evaluation.edge_drift import graph_drift
from amendflow.evaluation.margins import STANDARD_ERRORS, bootstrap_noise, paired_margin
from amendflow.evaluation.names import METRICS
from amendflow.evaluation.restock import Restocked
from amendflow.graph.graph import Graph, Role
from amendflow.model.bundle import Bundle
from amendflow.tables.columns import column_key
from amendflow.targets.decision import Answers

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
    new = _Challenger(challenger, graph)
    if champion is None:
        objection = new.no_skill()
        return Verdict(not objection, objection or "it is the first model", new.figures)
    if objection := _other_task(champion, challenger):
        return Verdict(False, objection)
    old, nodes = Restocked(champion, graph, challenger), sample_of(graph)
    drift = column_drift(champion, old.data.x[nodes], graph.features, nodes)
    drift += graph_drift(champion, old.data.views[0].links, old.rows) + label_drift(champion, graph.y[graph.labelled])
    verdict = new.against(old)
    if objection := _collapse(drift) or new.no_skill() or new.below_record(champion, drift):
        verdict = Verdict(False, objection, verdict.figures)
    return replace(verdict, figures=new.figures | verdict.figures, drift=drift)


class _Challenger:
    """The checks that need its answers. Each says what is wrong, or nothing, and leaves its `figures`."""

    def __init__(self, bundle: Bundle, graph: Graph) -> None:
        self._bundle, self._graph, self._target, self._metric = bundle, graph, bundle.target, bundle.card.metric
        self._name, self._model = METRICS[self._metric], Restocked(bundle, graph, bundle)
        self._test = self._labelled(bundle.roles == Role.TEST)
        self._y, self._score = graph.y[self._test], _recorded(bundle, self._metric)
        self._constant = self._target.score(self._metric, self._y, self._target.constant(self._y))
        self.figures = {} if math.isnan(self._score) else {"test": self._score, "constant": self._constant}

    def _labelled(self, marked: np.ndarray) -> Nodes:
        return evenly(np.flatnonzero(marked & self._graph.labelled), MAX_NODES)

    def _answers(self, model: Restocked, nodes: Nodes) -> Answers:
        shown = self._graph.labelled & np.isin(self._bundle.roles, (Role.TRAIN, Role.VALID))
        shown[nodes] = False
        return model.answers(nodes, shown)

    @cached_property
    def _test_answers(self) -> Answers:
        return self._answers(self._model, self._test)

    def no_skill(self) -> str | None:
        if math.isnan(self._score):
            return f"its {len(self._y):,} test nodes all have one label, which leaves its {self._name} undefined"
        margin = paired_margin(self._target, self._metric, self._y, self._test_answers, self._target.constant(self._y))
        if self._score - self._constant > margin.width:
            return None
        return (
            f"it is no better than the constant answer: its {self._name} is {self._score:.4f} against "
            f"{self._constant:.4f} on {len(self._y):,} test nodes (margin {margin.width:.4f})"
        )

    def below_record(self, champion: Bundle, drift: Drift) -> str | None:
        """On damaged data both models do badly, so the champion's score from before the damage counts too."""
        if math.isnan(record := _recorded(champion, self._metric)):
            return None
        (noise,) = bootstrap_noise(self._target, self._metric, self._y, {"": self._test_answers}).values()
        # The record is of other nodes, and has noise of its own.
        allowed = STANDARD_ERRORS * float(noise.std()) * math.sqrt(1 + len(self._y) / champion.card.graph.test)
        thinned = drift.sentences(Severity.THINNED)[:_SHOWN]
        allowed += 0 if thinned else HARDER * max(record - self._constant, 0)
        self.figures |= {"record": record, "allowed_fall": allowed}
        cause = f"; {'; '.join(thinned)}" * bool(thinned)
        if self._score < record - allowed:
            return (
                f"its test {self._name} is {self._score:.4f}, and the champion's was {record:.4f} on its own data "
                f"(a fall of {allowed:.4f} is allowed){cause}"
            )
        was, now = (_edges_worth(model, self._metric) for model in (champion, self._bundle))
        if now < was / 2 and any(c.name == EDGES and c.severity >= Severity.THINNED for c in drift.changes):
            return f"edges add {now:.4f} to its {self._name}, and added {was:.4f} to the champion's{cause}"
        return None

    def against(self, champion: Restocked) -> Verdict:
        """Both answer for nodes whose labels neither has used, from the same graph and the same other labels."""
        ours, theirs, fitted = self._bundle.roles, champion.roles, (Role.TRAIN, Role.VALID)
        nodes = self._labelled((ours == Role.TEST) & ~np.isin(theirs, fitted))
        if len(nodes) < ENOUGH_NODES:
            nodes = self._labelled((ours >= Role.VALID) & (theirs != Role.TRAIN))
        y, count = self._graph.y[nodes], {"nodes": float(len(nodes))}
        if len(nodes) < MIN_NODES or (y == y[0]).all():
            reason = f"only {len(y):,} labelled nodes are new to both models; {MIN_NODES}, not all alike, are needed"
            return Verdict(False, reason, count)
        old = self._answers(champion, nodes)
        new = self._test_answers if np.array_equal(nodes, self._test) else self._answers(self._model, nodes)
        before, after = (self._target.score(self._metric, y, answers) for answers in (old, new))
        tolerance = min(paired_margin(self._target, self._metric, y, new, old).width, MAX_TOLERANCE)
        reason = (
            f"its {self._name} is {after:.4f} against the champion's {before:.4f} on {len(y):,} nodes "
            f"(tolerance {tolerance:.4f})"
        )
        figures = {"champion": before, "challenger": after, "tolerance": tolerance}
        return Verdict(after >= before - tolerance, reason, count | figures)


def _recorded(bundle: Bundle, metric: str, model: str = "student") -> float:
    return bundle.card.test[model].get(metric, math.nan)


def _edges_worth(bundle: Bundle, metric: str) -> float:
    return _recorded(bundle, metric) - _recorded(bundle, metric, "student_no_edges")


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

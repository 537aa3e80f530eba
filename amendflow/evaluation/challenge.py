"""Is a new model at least as good as the champion?"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp

from amendflow.arrays import Array, Floats, Nodes
from amendflow.evaluation.drift import drift
from amendflow.graph.graph import Graph, Role
from amendflow.model.bundle import Bundle
from amendflow.serving.frames import id_array
from amendflow.tables.columns import column_key
from amendflow.tables.edges import places

MIN_NODES = 30
MAX_NODES = 50_000
MAX_TOLERANCE = 0.02
_RESAMPLES = 200


@dataclass(frozen=True)
class Verdict:
    promote: bool
    reason: str
    figures: dict[str, float] = field(default_factory=dict)
    drift: dict[str, Any] = field(default_factory=dict)

    @property
    def summary(self) -> str:
        return f"{'promoted' if self.promote else 'not promoted'}: {self.reason}"


def challenge(champion: Bundle | None, challenger: Bundle, graph: Graph) -> Verdict:
    """Compare both on `graph`, which the challenger was trained on.

    The challenger passes if it is behind by no more than one paired bootstrap standard error, and
    never by more than `MAX_TOLERANCE`.
    """
    if champion is None:
        return Verdict(True, "it is the first model")
    if champion.classes != challenger.classes:
        changed = sorted(map(repr, set(champion.classes) ^ set(challenger.classes)))
        return Verdict(False, f"the classes changed ({', '.join(changed[:10])})")
    if changed := sorted(_columns(champion) ^ _columns(challenger)):
        return Verdict(False, f"the columns changed ({', '.join(changed[:10])})")
    moved = drift(champion, graph)

    today = id_array(challenger)
    in_champion = places(today, id_array(champion))
    fitted = (in_champion >= 0) & (champion.roles[in_champion] < Role.VALID)
    nodes = np.flatnonzero((challenger.roles == Role.VALID) & (graph.y >= 0) & ~fitted)[:MAX_NODES]
    y, metric = graph.y[nodes], challenger.card["metric"]
    if len(nodes) < MIN_NODES or y.min() == y.max():
        reason = f"only {len(nodes)} validation nodes are new to both models; {MIN_NODES}, of two classes, are needed"
        return Verdict(False, reason, {"nodes": len(nodes)}, moved)

    old, new = (_as_new(champion, in_champion, graph, nodes), _as_new(challenger, np.arange(graph.size), graph, nodes))

    def scores(rows: Array) -> list[float]:
        return [score(metric, y[rows], chosen[rows], found[rows]) for chosen, found in (old, new)]

    before, after = scores(np.arange(len(y)))
    rng = np.random.default_rng(0)
    resamples = (rng.integers(len(y), size=len(y)) for _ in range(_RESAMPLES))
    gaps = [np.diff(scores(rows)) for rows in resamples if y[rows].min() != y[rows].max()]
    tolerance = min(float(np.std(gaps)), MAX_TOLERANCE)
    reason = (
        f"{metric} is {after:.4f} against the champion's {before:.4f} on {len(y):,} nodes (tolerance {tolerance:.4f})"
    )
    figures = {"champion": before, "challenger": after, "tolerance": tolerance, "nodes": len(y)}
    return Verdict(after >= before - tolerance, reason, figures, moved)


def _columns(bundle: Bundle) -> set[str]:
    columns = bundle.encoder.layout.columns
    if columns is None:
        return {f"a matrix of width {bundle.encoder.width}"}
    return {f"{column_key(column.name)}: {column.kind}" for column in columns}


def _as_new(bundle: Bundle, rows: Array, graph: Graph, nodes: Nodes) -> tuple[Array, Floats]:
    """Classify `nodes` with their own table rows hidden. `rows` is each of today's nodes' row in the table, or -1."""
    known = rows >= 0
    known[nodes] = False
    adj = graph.adj[nodes][:, known]
    in_table = sp.csr_array((adj.data, rows[known][adj.indices], adj.indptr), (len(nodes), len(bundle.roles)))
    context = bundle.table.context(in_table)
    return classify(bundle, bundle.encoder.transform(graph.features[nodes]), context)

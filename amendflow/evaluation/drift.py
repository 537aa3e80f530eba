"""How far today's columns and labels are from those that a model was trained on."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from amendflow.arrays import Array, Matrix, Nodes
from amendflow.data.node_kinds import KIND_COLUMN
from amendflow.evaluation.change import LABELS, Change, Drift, Severity, chance, percent, shares_differ
from amendflow.graph.graph import Graph
from amendflow.model.bundle import Bundle
from amendflow.tables.columns import Column, Table
from amendflow.targets.base import Target

SAMPLE = 20_000
"""This many nodes give a mean to within a hundredth of its spread."""
_CELLS = 1_000
"""How many of a column's raw cells are read, which is slower than reading its inputs."""
NOTABLE_SHIFT = 0.25
"""Of a column's mean, in spreads."""
NOTABLE_SHARE = 0.1
"""Of missing cells, or of labels."""
NOTABLE_RATIO = 1.5
"""Between two spreads, or two shares of a rare label."""
_FLAT = 0.02
"""A spread under this share of that in training is rounding."""
_SURELY_ONE = 7
"""Where this many unusual cells are expected, none comes once in a thousand times."""


def some_of(nodes: Nodes, most: int = SAMPLE) -> Nodes:
    """At most so many of `nodes`, drawn at random: a stride could keep step with the order of a file."""
    return nodes if len(nodes) <= most else nodes[np.sort(np.random.default_rng(0).choice(len(nodes), most, False))]


def sample_of(graph: Graph) -> Nodes:
    """The nodes that stand for the graph's columns."""
    return some_of(np.arange(graph.size) if graph.bare is None else np.flatnonzero(~graph.bare))


def profile(x: Matrix, graph: Graph) -> dict[str, Any]:
    """What a card keeps for drift. `x` has the encoded rows of `sample_of(graph)`."""
    nodes, y = sample_of(graph), graph.y[some_of(np.flatnonzero(graph.labelled))]
    found = _column_profile(x, graph.features, nodes) | {"entries": float((x != 0).sum() / x.shape[0])}
    kinds = isinstance(graph.features, Table) and any(column.name == KIND_COLUMN for column in graph.features.columns)
    if kinds and len(rows := np.flatnonzero(graph.labelled[nodes])):
        found["labelled_kind"] = _column_profile(x[rows], graph.features, nodes[rows])
    if not graph.classes:
        cuts = np.unique(np.quantile(y, np.linspace(0.1, 0.9, 9), method="lower"))
        found |= {"label_cuts": cuts.tolist(), "label_median": float(np.median(y))}
    return found | {"labels": _label_shares(graph.target, y, found).tolist(), "label_count": len(y)}


def _column_profile(x: Matrix, features: Matrix | Table, nodes: Nodes) -> dict[str, Any]:
    """The mean and spread of each input, and some facts about each column's cells."""
    x = x.astype(float) if sp.issparse(x) else x
    mean = np.asarray(x.mean(axis=0, dtype=float))
    squares = (x.power(2) if sp.issparse(x) else np.square(x)).mean(axis=0, dtype=float)
    spread, cells = np.sqrt(np.maximum(squares - mean**2, 0)), {}
    if isinstance(features, Table):
        few = features[some_of(nodes, _CELLS)]
        cells = {column.name: _cells(column, values) for column, values in zip(few.columns, few.values, strict=True)}
    return {"mean": mean.round(5).tolist(), "spread": spread.round(5).tolist(), "nodes": len(nodes), "cells": cells}


def _cells(column: Column, values: Array) -> dict[str, float]:
    """The share of cells that are missing, the share that the commonest value or gap has, and a number's median."""
    values = values if values.ndim == 1 else values[:, 0]
    missing = values == "" if column.has_tokens else np.isnan(values)
    # Hashes sort faster than long texts.
    filled = np.fromiter(map(hash, values[~missing]), np.int64) if column.has_tokens else values[~missing]
    commonest = np.unique(filled, return_counts=True)[1].max(initial=missing.sum())
    found = {"missing": float(missing.mean()), "usual": float(commonest / len(values))}
    return found | ({"median": float(np.median(filled))} if column.kind == "number" and len(filled) else {})


def column_drift(bundle: Bundle, x: Matrix, features: Matrix | Table, nodes: Nodes, later: bool = False) -> Drift:
    """The changes in the columns of `nodes`, whose encoded rows are `x`.

    Args:
        bundle: The model whose training is compared with.
        x: One row for each of `nodes`, by the model's encoder.
        features: The parsed columns of all nodes.
        nodes: Rows of `features`.
        later: Whether these are just nodes to predict, and not a whole graph: of one kind, and maybe of one day.
    """
    then, now = bundle.card.profile, _column_profile(x, features, nodes)
    then = then.get("labelled_kind", then) if later else then
    names, column = np.unique(bundle.encoder.origins(), return_inverse=True)
    before, after = (np.bincount(column, np.square(side["spread"])) for side in (then, now))
    moved = np.bincount(column, np.subtract(now["mean"], then["mean"]) ** 2)
    shifts = np.sqrt(moved / np.maximum((before + after) / 2, 1e-6))
    ratios = np.sqrt(np.divide(after, before, out=np.ones(len(names)), where=before > 1e-6))
    dates = {column.name for column in bundle.encoder.layout.columns or () if column.kind == "date"}
    dates |= {bundle.store.clock.column.name} if bundle.store.clock else set()
    counts = then.get("nodes", min(bundle.card.graph.nodes, SAMPLE)), len(nodes)
    cells_now, changes, largest = {name.casefold(): cells for name, cells in now["cells"].items()}, [], 0.0
    for name, shift, ratio in zip(names.tolist(), shifts.tolist(), ratios.tolist(), strict=True):
        cells = then.get("cells", {}).get(name, {}), cells_now.get(name.casefold(), {})
        if name in dates:
            # Time passes, so dates can only go missing or, in a whole graph, become all one.
            shift, ratio = 0, ratio if ratio < _FLAT and (not later or cells[1].get("missing") == 1) else 1
        largest = max(largest, shift)
        change = _gaps(name, *cells, counts) or _values(name, shift, ratio, *cells, counts)
        changes += [change] if change else []
    return Drift(tuple(changes), {"features": largest})


def _gaps(name: str, then: dict[str, float], now: dict[str, float], counts: tuple[int, int]) -> Change | None:
    if not then or not now:
        return None
    before, after = then["missing"], now["missing"]
    halved = 1 - after < (1 - before) / 2
    few = (min(count, _CELLS) for count in counts)
    if not (halved or abs(after - before) > NOTABLE_SHARE) or not shares_differ(before, after, *few):
        return None
    severity = Severity.COLLAPSED if halved else Severity.THINNED if after > before else Severity.MOVED
    return Change(name, f"{name} is missing for {percent(after)} of nodes, and was for {percent(before)}", severity)


def _values(
    name: str, shift: float, ratio: float, then: dict[str, float], now: dict[str, float], counts: tuple[int, int]
) -> Change | None:
    # A column that is nearly always the same shows its spread in few cells.
    unusual = [count * (1 - then.get("usual", 0.5)) for count in counts]
    if ratio < _FLAT and min(unusual) > _SURELY_ONE:
        what = "the same value" if now.get("usual", 1) == 1 else "values that the model cannot tell apart"
        what = "no value" if now.get("missing") == 1 else what
        return Change(name, f"{name} has {what} for every node", Severity.COLLAPSED)
    if shift > max(NOTABLE_SHIFT, chance(*counts)):
        sentence = f"{name} has moved by {shift:.2f} of its spread"
        if "median" in then and "median" in now and then["median"] != now["median"]:
            sentence += f": its median is {now['median']:,.6g}, and was {then['median']:,.6g}"
        return Change(name, sentence, Severity.THINNED if ratio < 1 / NOTABLE_RATIO else Severity.MOVED)
    if abs(math.log(max(ratio, _FLAT))) > max(math.log(NOTABLE_RATIO), chance(*unusual)):
        sentence = f"{name} varies {ratio:.2g} times as much as it did"
        return Change(name, sentence, Severity.THINNED if ratio < 1 else Severity.MOVED)
    return None


def _label_shares(target: Target, y: Array, then: dict[str, Any]) -> Array:
    """The share of nodes that have each label or, of numbers, that lie between each two of the profile's cuts."""
    if target.classes:
        return np.asarray(target.vectors(y).mean(axis=0, dtype=float))
    return np.bincount(np.searchsorted(then["label_cuts"], y), minlength=len(then["label_cuts"]) + 1) / len(y)


def label_drift(bundle: Bundle, y: Array) -> Drift:
    """The changes in these labels, none of which is missing."""
    then, sizes, y = bundle.card.profile, bundle.card.graph, y[some_of(np.arange(len(y)))]
    before, after = np.array(then["labels"]), _label_shares(bundle.target, y, then)
    counts = then.get("label_count", sizes.train + sizes.valid + sizes.test), len(y)
    if bundle.classes:
        sentences = list(_moved_labels(bundle, before, after, counts))[:5]
    else:
        sentences = list(_moved_numbers(then, before, after, counts, y))
    changes = (Change(LABELS, f"the labels have moved: {'; '.join(sentences)}"),) if sentences else ()
    return Drift(changes, {"labels": float(np.abs(after - before).sum() / 2)})


def _moved_labels(bundle: Bundle, before: Array, after: Array, counts: tuple[int, int]) -> Iterator[str]:
    for place in np.argsort(-np.abs(after - before), kind="stable").tolist():
        low, high = sorted((before[place], after[place]))
        if (high - low > NOTABLE_SHARE or high > NOTABLE_RATIO * low) and shares_differ(low, high, *counts):
            yield f"{percent(after[place])} of nodes have {bundle.classes[place]!r}, and {percent(before[place])} had"


def _moved_numbers(
    then: dict[str, Any], before: Array, after: Array, counts: tuple[int, int], y: Array
) -> Iterator[str]:
    below = np.cumsum([before, after], axis=1)[:, :-1].clip(0, 1)
    place = int(np.abs(below[0] - below[1]).argmax())
    was, now = below[:, place].tolist()
    if abs(now - was) > NOTABLE_SHARE and shares_differ(was, now, *counts):
        yield f"their median is {np.median(y):,.6g}, and was {then['label_median']:,.6g}"
        yield f"{percent(1 - now)} are over {then['label_cuts'][place]:,.6g}, and {percent(1 - was)} were"

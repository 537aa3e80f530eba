"""The pictures of a model's report, drawn from its card."""

from collections.abc import Sequence
from itertools import cycle, product

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from amendflow.arrays import Array, Label
from amendflow.evaluation.names import METRICS, MODELS, heading, is_share
from amendflow.model.card import Card
from amendflow.report.page import Picture
from amendflow.report.style import COLORS, PANEL, figure, loss_name, short_names

_COLOR = dict(zip(MODELS, (COLORS[1], COLORS[0], COLORS[4], COLORS[6], COLORS[2], COLORS[3]), strict=True))
_STUDENT, _GUIDE, _MARK = _COLOR["student"], COLORS[7], COLORS[5]
_LINE_HEIGHT = 0.22
"""In inches, of one name on an axis."""
_COUNTED_CLASSES = 8
"""With more, a confusion matrix's cells are too small for their counts."""
_NAMED_CLASSES = 15
"""With more, its columns are too narrow for a name each."""


def precision_recall(card: Card) -> Picture:
    """The curve of the positive class, above the precision of flagging at random."""
    found = card.ranking
    canvas, axes = figure("", "recall (%)", "precision (%)")
    recall, precision = (100 * np.array(found["curve"][key]) for key in ("recall", "precision"))
    axes.step(np.append(0, recall), np.append(precision[0], precision), where="pre", color=_STUDENT)
    axes.axhline(100 * found["share"], linestyle="--", color=_GUIDE, linewidth=0.8)
    axes.plot(*np.multiply(found["decided"], 100), "o", color=_MARK, clip_on=False)
    axes.set(xlim=(0, 100), ylim=(0, 102))
    legend = {"student": _STUDENT, "as it decides": _MARK, "flagging at random": _GUIDE}
    note = f"Of {found['positive']!r}, which {found['share']:.1%} of the nodes are."
    return Picture("Precision against recall", [canvas], note, legend=legend)


def predicted_against_actual(card: Card) -> Picture:
    """Groups of nodes with like predictions: their actual values, and how often the interval holds those."""
    found = card.by_prediction
    values, axes = figure("Actual values", "predicted", "actual")
    predicted = found["predicted"]
    axes.vlines(predicted, found["lower_quartile"], found["upper_quartile"], color=_STUDENT, alpha=0.5, linewidth=3)
    axes.plot(predicted, found["actual"], "o", color=_STUDENT)
    axes.axline((predicted[0], predicted[0]), slope=1, linestyle="--", color=_GUIDE, linewidth=0.8)
    axes.locator_params(nbins=5)
    for axis in (axes.xaxis, axes.yaxis) if np.abs(predicted).max() >= 1e4 else ():
        axis.set_major_formatter(EngFormatter(sep=""))
    coverage, axes = figure("Coverage of the 90% interval", "group, from the lowest predictions up", "inside it (%)")
    axes.bar(range(1, len(predicted) + 1), 100 * np.array(found["coverage"]), color=_STUDENT)
    axes.axhline(90, linestyle="--", color=_GUIDE, linewidth=0.8)
    axes.set(ylim=(0, 100), xticks=range(1, len(predicted) + 1))
    note = (
        "The nodes are sorted by prediction into groups of one size. A dot is a group's mean, and its line spans the "
        "middle half of the group. The dashes show a perfect model."
    )
    return Picture("Predicted against actual", [values, coverage], note)


def confusion(card: Card, classes: Sequence[Label]) -> Picture:
    """What the nodes of each class were taken for."""
    counts = np.array(card.confusion["counts"])
    size, names = len(counts), [classes[place] for place in card.confusion["classes"]]
    names, numbers = short_names(names, 14), [str(place + 1) for place in range(size)]
    if numbered := max(map(len, names)) * size > 24:
        names = [f"{name}  {number}" for name, number in zip(names, numbers, strict=True)]
    canvas, axes = figure("", "predicted", "true", (PANEL[0], max(PANEL[1], 0.8 + _LINE_HEIGHT * size)))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.grid(False)
    axes.pcolormesh(*[np.arange(size + 1) - 0.5] * 2, shares, cmap=colormaps["Blues"], vmin=0, vmax=1)
    axes.invert_yaxis()
    step = 1 if size <= _NAMED_CLASSES * 2 // 3 else 2 if size <= _NAMED_CLASSES else 5
    axes.set_xticks(range(0, size, step), (numbers if numbered else names)[::step])
    axes.set_yticks(range(size), names)
    counted = size <= _COUNTED_CLASSES and size * len(str(counts.max())) <= 24
    for row, column in product(range(size * counted), repeat=2):
        color = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column, row, str(counts[row, column] or ""), ha="center", va="center", color=color)
    part = f" These are the {size} commonest classes." * (size < len(classes))
    return Picture("Confusion matrix", [canvas], f"The darker a cell, the larger its share of its row.{part}")


def calibration(card: Card) -> Picture:
    """How often the student is right at each level of confidence."""
    canvas, axes = figure("", "confidence in the likeliest class (%)", "right (%)")
    bins = {key: np.array(values) for key, values in card.reliability["student"].items()}
    confidence, accuracy = 100 * bins["confidence"], 100 * bins["accuracy"]
    axes.plot([0, 100], [0, 100], "--", color=_GUIDE, linewidth=0.8)
    axes.plot(confidence, accuracy, color=_STUDENT, linewidth=1)
    axes.scatter(confidence, accuracy, 8 + 250 * bins["nodes"] / bins["nodes"].sum(), color=_STUDENT, clip_on=False)
    return Picture("Calibration", [canvas], "A dot's area shows its number of nodes. The dashes show a perfect model.")


def importances(card: Card, unit: str) -> Picture:
    """The columns and neighbour facts with the largest mean effect, which is in `unit`."""
    names, effects = list(card.importances), list(card.importances.values())
    canvas, axes = figure("", "mean size of the effect", "", (PANEL[0], 0.7 + 0.33 * len(names)))
    axes.barh(range(len(names)), effects, 0.28, color=_STUDENT)
    # Above its bar, a name has the panel's whole width.
    for place, name in enumerate(short_names(names, 46)):
        axes.text(0, place - 0.2, f"\N{NO-BREAK SPACE}{name}", va="bottom", in_layout=False)
    axes.set(yticks=[], ylim=(len(names) - 0.6, -0.8))
    axes.locator_params(axis="x", nbins=5)
    note = f"How far each column or fact moves the {unit.removeprefix('the ')} for a test node, "
    note += "up or down. It shows what the model uses, not causes."
    return Picture("What matters overall", [canvas], note)


def by_degree(card: Card) -> Picture:
    """Every model's score, by the number of a node's neighbours."""
    found = card.by_degree
    metric = found.get("metric", "accuracy")
    canvas, axes = figure("", "neighbours", heading(metric))
    for model, scores in found[metric].items():
        width, layer = (2.2, 3) if model == "student" else (1, 2)
        axes.plot(_scaled(metric, scores), "o-", color=_COLOR[model], linewidth=width, markersize=3, zorder=layer)
    axes.set_xticks(range(len(found["bins"])), found["bins"], rotation=45 * (len(found["bins"]) > 5))
    counts = ", ".join(f"{nodes:,} with {name}" for name, nodes in zip(found["bins"], found["nodes"], strict=True))
    legend = {MODELS[model]: _COLOR[model] for model in found[metric]}
    return Picture("By number of neighbours", [canvas], f"Test nodes: {counts}.", legend=legend)


def curves(card: Card) -> Picture:
    """The validation score and the losses after each epoch."""
    trained = {model: curve for model, curve in card.curves.items() if curve}
    validation, axes = figure(f"Validation {METRICS[card.metric]}", "epoch", "%" * is_share(card.metric))
    legend, canvases = {}, [validation]
    for model, curve in trained.items():
        scores = [epoch.get(f"val/{card.metric}", np.nan) for epoch in curve]
        axes.plot(range(1, len(curve) + 1), _scaled(card.metric, scores), color=_COLOR[model])
        legend[MODELS[model]] = _COLOR[model]
    terms = dict.fromkeys(key for curve in trained.values() for key in curve[0] if key.startswith("loss/"))
    colors = dict(zip(terms, cycle([COLORS[7], *COLORS[2:7], *COLORS[8:]])))
    canvases += [_losses(model, curve, colors) for model, curve in trained.items() if colors.keys() & curve[0]]
    for canvas in canvases:
        canvas.axes[0].xaxis.set_major_locator(MaxNLocator(5, integer=True))
    legend |= {f"loss: {loss_name(term)}": color for term, color in colors.items()}
    return Picture("Training", canvases, legend=legend)


def _losses(model: str, curve: Sequence[dict[str, float]], colors: dict[str, str]) -> Figure:
    canvas, axes = figure(f"The {model}'s loss", "epoch", "")
    for term in filter(curve[0].__contains__, colors):
        axes.plot(range(1, len(curve) + 1), [epoch.get(term, np.nan) for epoch in curve], color=colors[term])
    return canvas


def _scaled(metric: str, scores: Sequence[float]) -> Array:
    return np.multiply(scores, 100 if is_share(metric) else 1)

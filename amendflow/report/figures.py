"""The pictures of a model's report, drawn from its card."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from amendflow.arrays import Label
from amendflow.evaluation.names import METRICS, MODELS
from amendflow.report.style import COLORS, figure, label, panels, png

_COLOR = dict(zip(MODELS, (COLORS[1], COLORS[0], COLORS[6], COLORS[3]), strict=True))


def by_degree(card: dict[str, Any]) -> bytes:
    found = card["by_degree"]
    canvas, axes = figure("", "neighbours (and test nodes with that many)", "accuracy (%)", (9, 3.6))
    places, width = np.arange(len(found["bins"])), 0.8 / len(found["accuracy"])
    for i, (model, accuracy) in enumerate(found["accuracy"].items()):
        axes.bar(
            places - 0.4 + (i + 0.5) * width, 100 * np.array(accuracy), width, color=_COLOR[model], label=MODELS[model]
        )
    axes.set_xticks(places, [f"{name}\n({nodes:,})" for name, nodes in zip(found["bins"], found["nodes"], strict=True)])
    axes.set_ylim(0, 100)
    canvas.legend(loc="outside upper center", ncols=4, frameon=False)
    return png(canvas)


def confusion(card: dict[str, Any], classes: Sequence[Label]) -> bytes:
    counts = np.array(card["confusion"]["counts"])
    names = [str(classes[place])[:24] for place in card["confusion"]["classes"]]
    side = 2.8 + 0.25 * len(names)
    canvas, (axes,) = panels(1, 1, (side + 0.4, side))
    label(axes, "", "predicted", "true")
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right", parse_math=False)
    axes.set_yticks(range(len(names)), names, parse_math=False)
    for row, column in zip(*np.nonzero(counts), strict=True):
        color = "white" if shares[row, column] > 0.6 else "black"
        axes.text(
            column, row, counts[row, column], ha="center", va="center", color=color, size=9 if len(names) < 12 else 7
        )
    return png(canvas)


def calibration(card: dict[str, Any]) -> bytes:
    canvas, axes = figure("", "confidence in the likeliest class", "share that is right", (5.5, 4))
    axes.plot([0, 1], [0, 1], "--", color="black", linewidth=0.8, label="perfect")
    for model in ("student", "student_no_edges"):
        bins = card["reliability"][model]
        axes.plot(bins["confidence"], bins["accuracy"], color=_COLOR[model], label=MODELS[model])
        areas = 8 + 300 * np.array(bins["nodes"]) / sum(bins["nodes"])
        axes.scatter(bins["confidence"], bins["accuracy"], areas, color=_COLOR[model])
    axes.legend(frameon=False)
    return png(canvas)


def curves(card: dict[str, Any]) -> bytes:
    trained = {model: curve for model, curve in card["curves"].items() if curve}
    canvas, (*losses, validation) = panels(len(trained) + 1, 3, (3.3, 3.1))
    label(validation, f"validation {METRICS[card['metric']]}", "epoch")
    for axes, (model, curve) in zip(losses, trained.items(), strict=True):
        epochs = range(1, len(curve) + 1)
        label(axes, f"{model}'s loss", "epoch")
        for color, name in zip(COLORS, (name for name in curve[0] if name.startswith("loss/")), strict=False):
            axes.plot(epochs, [epoch[name] for epoch in curve], color=color, label=name.removeprefix("loss/"))
        validation.plot(epochs, [epoch[f"val/{card['metric']}"] for epoch in curve], color=_COLOR[model], label=model)
    for axes in (*losses, validation):
        axes.legend(frameon=False, fontsize=8)
        axes.locator_params(axis="x", integer=True)
    return png(canvas)

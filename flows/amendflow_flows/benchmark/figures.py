"""The benchmark's figures, numbered as in the paper."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from amendflow.report.page import Picture
from amendflow.report.style import COLORS, label, panels, png
from amendflow_flows.benchmark.plan import AMENDS, ROWS, Entry
from amendflow_flows.benchmark.tables import distinct, half_width, microseconds, whole_of

_MODELS = ["amend", "amend-paper", *(name for name in ROWS if name not in AMENDS)]
_COLOR = dict(zip(_MODELS, cycle([*COLORS, "#6a3d9a", "#e41a1c", "#004d40"])))
_BARS = "Bars are 95% intervals over seeds."
_GREEK = {"beta": "β", "gamma": "γ"}


def label_rates(entries: list[Entry]) -> Picture:
    canvas, found = _by_dataset(entries, (4.4, 3.6))
    for axes, mine in found:
        label(axes, mine[0].dataset, "labelled nodes", "test accuracy (%)")
        rates = distinct(mine, "variant")
        _lines(axes, mine, [f"{rate:.1%}".replace(".0%", "%") for rate in rates])
    _legend(canvas)
    return Picture(
        "Fig. 3: accuracy against the share of labelled nodes",
        png(canvas),
        f"Transductive. {_BARS}",
        "fig3-label-rates",
    )


def ablation(entries: list[Entry]) -> Picture:
    models, datasets = distinct(entries, "model"), distinct(entries, "dataset")
    canvas, found = panels(len(models), 2, (5, 2.6 + 0.4 * len(datasets)))
    for axes, model in zip(found, models, strict=True):
        label(axes, f"{ROWS[model].title}, {AMENDS[model]}", "change in test accuracy (points)")
        for i, (dataset, color) in enumerate(zip(datasets, cycle(COLORS))):
            mine = [entry for entry in entries if (entry.model, entry.dataset) == (model, dataset)][1:]
            gaps = [np.subtract(entry.scores(), whole_of(entry, entries).scores()) for entry in mine]
            places = np.arange(len(mine)) + 0.6 * ((i + 0.5) / len(datasets) - 0.5)
            axes.errorbar(
                np.mean(gaps, axis=1), places, xerr=list(map(half_width, gaps)), fmt="o", color=color, label=dataset
            )
        axes.set_yticks(range(len(mine)), [entry.variant for entry in mine])
        axes.invert_yaxis()
        axes.axvline(0, color="black", linewidth=0.8)
        axes.grid(alpha=0.25)
    _legend(canvas)
    return Picture("Fig. 4: ablation", png(canvas), "Bars are paired 95% intervals over seeds.", "fig4-ablation")


def sensitivity(entries: list[Entry]) -> Picture:
    datasets = distinct(entries, "dataset")
    canvas, found = panels(len(_GREEK) * len(datasets), max(len(datasets), 2), (3.8, 3))
    for axes, (name, dataset) in zip(found, ((name, dataset) for name in _GREEK for dataset in datasets), strict=True):
        mine = [entry for entry in entries if (entry.variant[0], entry.dataset) == (name, dataset)]
        label(axes, dataset, _GREEK[name], "test accuracy (%)")
        _lines(axes, mine, [f"{variant[1]:g}" for variant in distinct(mine, "variant")])
    _legend(canvas)
    note = f"The paper's preset is transductive, and the default is scored on new nodes. {_BARS}"
    return Picture("Fig. 5: sensitivity to β and γ", png(canvas), note, "fig5-sensitivity")


def embeddings(entries: list[Entry]) -> Iterator[Picture]:
    for dataset in distinct(entries, "dataset"):
        mine = [entry for entry in entries if entry.dataset == dataset]
        (scatter, dots), (heat, maps) = (panels(len(mine), 4, (2.8, 2.9)) for _ in range(2))
        for entry, left, right in zip(mine, dots, maps, strict=True):
            result = entry.results[0]
            x, y = np.transpose(result["points"])
            left.scatter(x, y, s=6, c=[COLORS[c % len(COLORS)] for c in result["classes"]])
            label(left, f"{entry.variant}\nsilhouette {result['silhouette']:.2f}")
            left.set_axis_off()
            image = right.imshow(result["correlation"], cmap="RdBu_r", vmin=-1, vmax=1, interpolation="nearest")
            label(
                right,
                f"{entry.variant}\nmean diagonal {np.diag(result['correlation']).mean():.2f}",
                "student",
                "teacher",
            )
            right.set(xticks=[], yticks=[])
        heat.colorbar(image, ax=maps, shrink=0.6)
        note = "Test nodes by class. The silhouette, measured before t-SNE, is higher where classes are tighter."
        yield Picture(f"Fig. 6: t-SNE of students' embeddings, {dataset}", png(scatter), note, f"fig6-tsne-{dataset}")
        note = (
            "Test nodes in class order. Each entry correlates one node's similarities to all nodes in the teacher "
            "with another's in the student."
        )
        yield Picture(
            f"Figs. 1 and 7: teacher–student correlation, {dataset}", png(heat), note, f"fig7-correlation-{dataset}"
        )


def latency(entries: list[Entry]) -> Picture:
    canvas, found = _by_dataset(entries, (4.6, 3.9))
    for axes, mine in found:
        label(axes, mine[0].dataset, "one prediction (µs)", "accuracy on new nodes (%)")
        for scored, timed in zip(mine[::2], mine[1::2], strict=True):
            row = ROWS[scored.model]
            marker = "s" if row.scored == "teacher" else "o"
            axes.plot(
                microseconds(timed), np.mean(scored.scores()), marker, color=_COLOR[scored.model], label=row.title
            )
        axes.set_xscale("log")
    _legend(canvas)
    note = "Medians on one CPU thread. A teacher (square) cuts the node's receptive field from memory and runs on it."
    return Picture("Accuracy against latency", png(canvas), note, "latency")


def _by_dataset(entries: list[Entry], size: tuple[float, float]) -> tuple[Figure, list[tuple[Axes, list[Entry]]]]:
    datasets = distinct(entries, "dataset")
    canvas, found = panels(len(datasets), 2 if len(datasets) == 4 else 3, size if len(datasets) > 1 else (7, 4.2))
    for axes in found:
        axes.grid(alpha=0.25)
    return canvas, [
        (axes, [e for e in entries if e.dataset == name]) for axes, name in zip(found, datasets, strict=True)
    ]


def _lines(axes: Axes, entries: list[Entry], ticks: list[str]) -> None:
    models = distinct(entries, "model")
    for i, model in enumerate(models):
        scores = [entry.scores() for entry in entries if entry.model == model]
        places = np.arange(len(scores)) + 0.04 * (i - len(models) / 2)
        errors = list(map(half_width, scores))
        axes.errorbar(
            places,
            np.mean(scores, axis=1),
            errors,
            fmt="o-",
            markersize=4,
            color=_COLOR[model],
            label=ROWS[model].title,
        )
    axes.set_xticks(range(len(ticks)), ticks)
    axes.grid(alpha=0.25)


def _legend(canvas: Figure) -> None:
    canvas.legend(
        *canvas.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False, fontsize=9
    )

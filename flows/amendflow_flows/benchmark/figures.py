"""The benchmark's figures, numbered as in the paper."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter
from numpy.typing import ArrayLike

from amendflow.arrays import Array
from amendflow.report.page import Picture
from amendflow.report.style import COLORS, PANEL, figure
from amendflow_flows.benchmark.plan import AMENDS, Entry
from amendflow_flows.benchmark.rows import ROWS, row_of
from amendflow_flows.benchmark.tables import distinct, half_width, microseconds, settings_note, whole_of

SEEDS_FOR_INTERVALS = 5
"""With fewer, a 95% interval is far wider than the scores' own range, and would flatten every line."""
_PALETTE = (*COLORS, "#6a3d9a", "#e41a1c", "#004d40", "#b2df8a", "#f7b6d2")
_MODELS = ["amend", "amend-paper", *(name for name in ROWS if name not in AMENDS)]
_PLUGIN_COLORS = ("#000000", "#8c510a", "#01665e", "#c51b7d", "#4d4dff", "#808000")
_WEIGHTS = {"beta": "β, the weight of ACKA", "gamma": "γ, the weight of the teacher's answers"}


def label_rates(entries: list[Entry]) -> Picture:
    """Fig. 3, with a panel for each graph."""
    panels = [
        _lines(mine, "labelled nodes", [f"{rate:.1%}".replace(".0%", "%") for rate in distinct(mine, "variant")])
        for mine in _by_dataset(entries)
    ]
    title = "Fig. 3: accuracy against the share of labelled nodes"
    return Picture(title, panels, f"Transductive. {_bars_note(entries)}", "fig3-label-rates", _legend(entries))


def ablation(entries: list[Entry]) -> Picture:
    """Fig. 4, with a panel for each preset."""
    colors, panels = dict(zip(distinct(entries, "dataset"), cycle(_PALETTE))), []
    for model in distinct(entries, "model"):
        canvas, axes = figure(
            row_of(model).title, "change in accuracy (points)", "", (PANEL[0], 2.4 + 0.4 * len(colors))
        )
        for i, (dataset, color) in enumerate(colors.items()):
            mine = [entry for entry in entries if (entry.model, entry.dataset) == (model, dataset)][1:]
            gaps = [np.subtract(entry.scores(), whole_of(entry, entries).scores()) for entry in mine]
            places = np.arange(len(mine)) + 0.6 * ((i + 0.5) / len(colors) - 0.5)
            axes.errorbar(np.mean(gaps, axis=1), places, xerr=_bars(gaps, -100), fmt="o", color=color)
        axes.set_yticks(range(len(mine)), [entry.variant for entry in mine])
        axes.locator_params(axis="x", nbins=4)
        axes.invert_yaxis()
        axes.axvline(0, color="black", linewidth=0.8)
        panels.append(canvas)
    note = (
        "What taking one part out, or putting it in, does to test accuracy under the same seed. "
        f"{settings_note(entries)} {_bars_note(entries)}"
    )
    return Picture("Fig. 4: ablation", panels, note, "fig4-ablation", colors)


def sensitivity(entries: list[Entry]) -> Picture:
    """Fig. 5, with a panel for each weight on each graph."""
    panels = [
        _lines(mine, meaning, [f"{variant[1]:g}" for variant in distinct(mine, "variant")])
        for weight, meaning in _WEIGHTS.items()
        for mine in _by_dataset([entry for entry in entries if entry.variant[0] == weight])
    ]
    note = f"{settings_note(entries)} {_bars_note(entries)}"
    return Picture("Fig. 5: sensitivity to β and γ", panels, note, "fig5-sensitivity", _legend(entries))


def embeddings(entries: list[Entry]) -> Iterator[Picture]:
    """Figs. 6 and 7 for each graph, with a panel for each pair of teacher and student."""
    for mine in _by_dataset(entries):
        dataset, classes = mine[0].dataset, sorted({c for entry in mine for c in entry.results[0]["classes"]})
        colors = dict(zip(classes, cycle(_PALETTE)))
        about = f"Each panel is a teacher → its student, under seed {mine[0].configs[0].seed}."
        yield Picture(
            f"Fig. 6: t-SNE of students' embeddings, {dataset}",
            [_scatter(entry, colors) for entry in mine],
            f"{about} A dot is a test node, in the colour of its true class. A higher silhouette is better.",
            f"fig6-tsne-{dataset}",
            {
                f"class {', '.join(str(c) for c in classes if colors[c] == color)}": color
                for color in _PALETTE[: len(classes)]
            },
        )
        yield Picture(
            f"Figs. 1 and 7: teacher–student correlation, {dataset}",
            list(map(_heat_map, mine)),
            f"{about} Test nodes are in class order. Each entry correlates one node's similarities to all nodes in the "
            "teacher with another's in the student. A diagonal of 1 means that the two arrange the nodes alike.",
            f"fig7-correlation-{dataset}",
        )


def latency(entries: list[Entry]) -> Picture:
    """Each model's accuracy against its time for one prediction, with a panel for each graph."""
    panels, colors = [], _colors(entries)
    for mine in _by_dataset(entries):
        canvas, axes = figure(mine[0].dataset, "one prediction (µs)", "accuracy on new nodes (%)")
        for scored, timed in zip(mine[::2], mine[1::2], strict=True):
            marker = "s" if row_of(scored.model).scored == "teacher" else "o"
            axes.plot(microseconds(timed), np.mean(scored.scores()), marker, color=colors[scored.model], clip_on=False)
        decades = np.log10([microseconds(timed) for timed in mine[1::2]])
        axes.set(xscale="log", xlim=(10 ** np.floor(decades.min()), 10 ** (np.floor(decades.max()) + 1)))
        axes.xaxis.set(major_locator=LogLocator(numticks=5), major_formatter="{x:,g}", minor_formatter=NullFormatter())
        axes.set_ylim(*np.clip(axes.get_ylim(), 0, 100))
        panels.append(canvas)
    note = "Times are medians on one CPU thread; up and to the left is better."
    if any(row_of(entry.model).scored == "teacher" for entry in entries):
        note += " A graph model (square) cuts the node's neighbourhood from memory and runs on it."
    return Picture("Accuracy against latency", panels, note, "latency", _legend(entries))


def _by_dataset(entries: list[Entry]) -> list[list[Entry]]:
    return [[entry for entry in entries if entry.dataset == name] for name in distinct(entries, "dataset")]


def _lines(entries: list[Entry], x: str, ticks: list[str]) -> Figure:
    canvas, axes = figure(entries[0].dataset, x, "test accuracy (%)")
    models = distinct(entries, "model")
    for i, model in enumerate(models):
        scores = [entry.scores() for entry in entries if entry.model == model]
        places = np.arange(len(scores)) + 0.04 * (i - (len(models) - 1) / 2)
        means, color = np.mean(scores, axis=1), _colors(entries)[model]
        axes.errorbar(places, means, _bars(scores, 0), fmt="o-", markersize=4, color=color, clip_on=False)
    axes.set_xticks(range(len(ticks)), ticks)
    axes.set_ylim(*np.clip(axes.get_ylim(), 0, 100))
    return canvas


def _bars(rows: ArrayLike, least: float) -> Array:
    """How far each row's bar reaches below and above its mean over seeds, within what is possible: `least` to 100."""
    values = np.asarray(rows)
    mean = values.mean(axis=1)
    if values.shape[1] < SEEDS_FOR_INTERVALS:
        ends = np.stack([values.min(axis=1), values.max(axis=1)])
    else:
        ends = mean + np.outer([-1, 1], list(map(half_width, values)))
    return np.asarray(np.abs(ends.clip(least, 100) - mean))


def _bars_note(entries: list[Entry]) -> str:
    seeds = len(entries[0].configs)
    if seeds == 1:
        return "Each point is from one seed, so differences may be chance."
    bars = "run from the lowest to the highest" if seeds < SEEDS_FOR_INTERVALS else "are their 95% intervals"
    return f"Points are means of {seeds} seeds, and bars {bars}."


def _colors(entries: list[Entry]) -> dict[str, str]:
    """Each of our models keeps its colour in every figure."""
    added = [model for model in distinct(entries, "model") if model not in ROWS]
    return dict(zip(_MODELS, cycle(_PALETTE))) | dict(zip(added, cycle(_PLUGIN_COLORS)))


def _legend(entries: list[Entry]) -> dict[str, str]:
    return {row_of(model).title: _colors(entries)[model] for model in distinct(entries, "model")}


def _scatter(entry: Entry, colors: dict[int, str]) -> Figure:
    result = entry.results[0]
    canvas, axes = figure(f"{entry.variant}\nsilhouette {result['silhouette']:.2f}", "", "")
    x, y = np.transpose(result["points"])
    axes.scatter(x, y, s=8, c=[colors[c] for c in result["classes"]], rasterized=True)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set(visible=True, color="lightgrey")
    return canvas


def _heat_map(entry: Entry) -> Figure:
    correlation = entry.results[0]["correlation"]
    title = f"{entry.variant}\nmean diagonal {np.diag(correlation).mean():.2f}"
    canvas, axes = figure(title, "node in the student", "node in the teacher", (PANEL[0], 3.3))
    image = axes.imshow(correlation, cmap="RdBu_r", vmin=-1, vmax=1, interpolation="nearest")
    axes.set(xticks=[], yticks=[])
    canvas.colorbar(image, shrink=0.8, ticks=[-1, 0, 1], label="correlation")
    return canvas

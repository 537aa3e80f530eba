"""The look that all figures share. They are drawn without pyplot, so no window is involved.

A picture is made of panels, each a figure as wide as a phone's screen. A page sets as many side by side as fit, so
their text has one size everywhere.
"""

import re
import warnings
from collections.abc import Mapping, Sequence
from io import BytesIO
from itertools import accumulate
from os.path import commonprefix
from unicodedata import east_asian_width

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import imread
from matplotlib.patches import Patch
from matplotlib.text import Text

# Okabe and Ito's palette, which colour-blind readers can tell apart, and three more.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#777777", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c564b", "#bcbd22")
PANEL = (3.7, 2.9)
"""In inches. A browser shows it 355 px wide, which is what a screen of 390 px leaves between the margins."""
LOSSES = {
    "total": "total",
    "task": "error on the labels",
    "pred": "gap to the teacher's answers",
    "mix": "gap to the teacher on blended nodes",
    "no_edges": "error without edges",
    "acka": "gap to the teacher's embeddings (ACKA)",
    "rad": "gap to the teacher's similarities (RAD)",
    "adversarial": "gap to the teacher on perturbed features",
    "codes": "gap to the teacher's codes",
    "commitment": "distance to the nearest code",
    "nodes": "error in rebuilding features",
    "edges": "error in rebuilding edges",
}
"""Each loss term in plain words."""
_DPI = 130


def loss_name(term: str) -> str:
    """What a legend calls a loss term, such as `pred` or `loss/pred`."""
    term = term.removeprefix("loss/")
    return LOSSES.get(term, term.replace("_", " "))


def short_names(names: Sequence[object], width: int = 16) -> list[str]:
    """Users' names for an axis: on one line, at most `width` letters wide, and all different.

    Names that begin alike lose their middle and keep the place where they part. If that fails, all are numbered.
    """
    texts = ["".join(c if c.isprintable() or c in "\u200c\u200d" else " " for c in str(name)) for name in names]

    def shorten(text: str) -> str:
        shared = max((len(commonprefix([text, other])) for other in texts if other != text), default=0)  # noqa: RUF071
        if text_width(text) <= width or text_width(text[: shared + 3]) < width:
            return _cut(text, width)
        head = _cut(text, width // 3)
        word = re.search(r"(?<=[\W_])[^\W_]{0,4}$", text[:shared])
        return head + _cut(text[word.start() if word else shared :], width - text_width(head))

    short = list(map(shorten, texts))
    if len(set(short)) == len(short):
        return short
    return [_cut(f"{place}: {text}", width) for place, text in enumerate(short, 1)]


def text_width(text: str) -> int:
    """In Latin letters: a Chinese, Japanese or Korean one counts as two."""
    return sum(2 if east_asian_width(letter) in "WF" else 1 for letter in text)


def _cut(text: str, width: int) -> str:
    if text_width(text) <= width:
        return text
    return text[: sum(used < width for used in accumulate(map(text_width, text)))] + "…"


def panels(count: int, columns: int, size: tuple[float, float]) -> tuple[Figure, list[Axes]]:
    """A figure with `count` axes of about `size` inches each."""
    columns = min(count, columns)
    rows = -(-count // columns)
    canvas = Figure(figsize=(size[0] * columns, size[1] * rows), dpi=_DPI, layout="constrained")
    found = [canvas.add_subplot(rows, columns, place + 1) for place in range(count)]
    for axes in found:
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_axisbelow(True)
    return canvas, found


def label(axes: Axes, title: str, x: str = "", y: str = "") -> None:
    """Name a panel and its axes."""
    axes.set_title(title, loc="left", fontsize=10.5, parse_math=False)
    axes.set_xlabel(x)
    axes.set_ylabel(y)


def figure(title: str, x: str, y: str, size: tuple[float, float] = PANEL) -> tuple[Figure, Axes]:
    """One panel with a grid. It may be taller than `PANEL`; a wider one is shrunk on a phone, text and all."""
    canvas, (axes,) = panels(1, 1, size)
    label(axes, title, x, y)
    axes.grid(alpha=0.25)
    return canvas, axes


def svg(canvas: Figure) -> bytes:
    """A panel whose text stays text, so that the reader's browser draws it, in any script that it has fonts for."""
    for text in canvas.findobj(Text):
        text.set_parse_math(False)
    buffer = BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "amendflow"}), warnings.catch_warnings():
        # The fonts here only measure the text.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        canvas.savefig(buffer, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return buffer.getvalue()


def png(canvas: Figure) -> bytes:
    """A figure as pixels. Matplotlib's font lacks many scripts, so one with users' text should be an `svg`."""
    buffer = BytesIO()
    canvas.savefig(buffer, format="png", metadata={"Software": None})
    return buffer.getvalue()


def sheet(canvases: Sequence[Figure], legend: Mapping[str, str]) -> Figure:
    """Panels of one size in a grid above their `legend`, which maps names to colours: a picture as a single file."""
    tiles = [imread(BytesIO(png(canvas))) for canvas in canvases]
    height, width = tiles[0].shape[:2]
    columns = 2 if len(tiles) == 4 else min(len(tiles), 4 if len(tiles) > 6 else 3)
    rows, names_across = -(-len(tiles) // columns), columns * 3 // 2
    legend_height = _DPI // 4 * -(-len(legend) // names_across)
    whole = Figure(figsize=(columns * width / _DPI, (rows * height + legend_height) / _DPI), dpi=_DPI)
    for place, tile in enumerate(tiles):
        whole.figimage(tile, place % columns * width, (rows - 1 - place // columns) * height + legend_height)
    if legend:
        handles = [Patch(color=color, label=name) for name, color in legend.items()]
        whole.legend(handles=handles, loc="lower center", ncols=names_across, frameon=False, borderaxespad=0)
    return whole

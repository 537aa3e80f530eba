"""The look that all figures share. They are drawn without pyplot, so no window or global state is involved."""

from io import BytesIO

from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart, and three more.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#777777", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c564b", "#bcbd22")


def panels(count: int, columns: int, size: tuple[float, float]) -> tuple[Figure, list[Axes]]:
    """A figure with `count` axes of about `size` inches each."""
    columns = min(count, columns)
    rows = -(-count // columns)
    canvas = Figure(figsize=(size[0] * columns, size[1] * rows), dpi=110, layout="constrained")
    found = [canvas.add_subplot(rows, columns, place + 1) for place in range(count)]
    for axes in found:
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_axisbelow(True)
    return canvas, found


def label(axes: Axes, title: str, x: str = "", y: str = "") -> None:
    axes.set_title(title, loc="left", fontsize=11, parse_math=False)
    axes.set_xlabel(x)
    axes.set_ylabel(y)


def figure(title: str, x: str, y: str, size: tuple[float, float] = (6, 3.8)) -> tuple[Figure, Axes]:
    canvas, (axes,) = panels(1, 1, size)
    label(axes, title, x, y)
    axes.grid(alpha=0.25)
    return canvas, axes


def png(canvas: Figure) -> bytes:
    buffer = BytesIO()
    canvas.savefig(buffer, format="png", metadata={"Software": None})
    return buffer.getvalue()

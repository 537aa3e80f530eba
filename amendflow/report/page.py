"""Tables, pictures and terms, and the self-contained HTML page that shows them."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from amendflow.evaluation.findings import Finding, Verdict
from amendflow.report.style import png, sheet, svg, text_width

SCREENS = {"phone": 42, "tablet": 84, "desktop": 134}
"""The letters of a table that fit across each screen of the template: from 390, 768 and 1200 px."""
UNBROKEN = 22
"""A cell of up to this many letters, such as a score with its interval, stays on one line."""
_WRAPPED = 12
"""The least width that the template gives to a longer cell, and to a row's name."""


@dataclass(frozen=True)
class Table:
    """Rows that are named by their first cell."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""
    name: str = ""
    """What its files are called, where it is saved."""
    folded: bool = False

    def layouts(self) -> dict[tuple[range, ...], list[str]]:
        """The ways to show the table, each with its screens.

        Where it is too wide it is split into runs of columns, and each run repeats the first column.
        """
        widths = [self._width(column) for column in range(1, len(self.header))]
        found: dict[tuple[range, ...], list[str]] = {}
        for screen, room in SCREENS.items():
            starts, used = [1], float(_WRAPPED)
            for column, width in enumerate(widths, 1):
                if used + width > room and column > starts[-1]:
                    starts.append(column)
                    used = _WRAPPED
                used += width
            found.setdefault(tuple(map(range, starts, [*starts[1:], len(self.header)])), []).append(screen)
        return found

    def _width(self, column: int) -> float:
        """The fewest letters that a column needs, with its padding. Headings break at spaces."""
        texts = [*self.header[column].split(), *(row[column] for row in self.rows)]
        return 1.5 + max((_WRAPPED if _is_long(text) else text_width(str(text)) for text in texts), default=0)


@dataclass(frozen=True)
class Picture:
    """Panels from `style.figure`, which the page sets side by side where there is room, or one finished PNG."""

    title: str
    panels: Sequence[Figure] | bytes
    note: str = ""
    name: str = ""
    legend: Mapping[str, str] = field(default_factory=dict)
    """Names and their colours. It is the page's own text, so a name may be of any length."""

    def images(self) -> list[str]:
        """Each panel as a data URL. Shown as an image, an SVG can neither run nor load anything."""
        if isinstance(self.panels, bytes):
            return [f"data:image/png;base64,{b64encode(self.panels).decode()}"]
        return [f"data:image/svg+xml;base64,{b64encode(svg(panel)).decode()}" for panel in self.panels]

    def png(self) -> bytes:
        """All panels and the legend as one file."""
        return self.panels if isinstance(self.panels, bytes) else png(sheet(self.panels, self.legend))


@dataclass(frozen=True)
class Terms:
    """Words that a page uses, and what they mean."""

    title: str
    meanings: Mapping[str, str]
    note: str = ""


Part = Table | Picture | Terms


def render(
    title: str, subtitle: str, parts: Sequence[Part], findings: Sequence[Finding] = (), verdict: Verdict | None = None
) -> str:
    """The page, which opens with the `verdict` and the `findings`."""
    environment = Environment(loader=PackageLoader(__package__), autoescape=True, trim_blocks=True)
    environment.tests["long"] = _is_long
    page = environment.get_template("page.html")
    return page.render(title=title, subtitle=subtitle, parts=parts, findings=findings, verdict=verdict)


def _is_long(cell: object) -> bool:
    return text_width(str(cell)) > UNBROKEN

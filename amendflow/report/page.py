"""Tables and pictures, and the self-contained HTML page that shows them."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""
    name: str = ""
    """What its files are called, where it is saved."""
    folded: bool = False


@dataclass(frozen=True)
class Picture:
    title: str
    png: bytes
    note: str = ""
    name: str = ""


def render(
    title: str, subtitle: str, parts: Sequence[Table | Picture], findings: Sequence[tuple[bool, str]] = ()
) -> str:
    environment = Environment(loader=PackageLoader(__package__), autoescape=True, trim_blocks=True)
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    return environment.get_template("page.html").render(title=title, subtitle=subtitle, parts=parts, findings=findings)

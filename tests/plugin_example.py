"""The plug-in of docs/extending.md and its commands, as the page has them."""

import re
import shlex

from tests.helpers import ROOT

_PAGE = (ROOT / "docs/extending.md").read_text("utf-8")
EXAMPLE = re.search(r"```python\n(.*?)```", _PAGE, re.DOTALL)[1]
COMMANDS = {
    line.split()[1]: shlex.split(line)[1:] for line in re.findall(r"^amend \w+ --plugin.*", _PAGE, re.MULTILINE)
}
_POINTS = {"teachers": "sign = their_models:Sign", "methods": "noisy = their_models:Noisy"}


def install(folder, source, **points):
    """Lay out the package `theirs` as an installer does. Returns the folder to put on the path."""
    (info := folder / "theirs-1.0.dist-info").mkdir(parents=True, exist_ok=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: theirs\nVersion: 1.0\n")
    points = _POINTS | {"losses": "sparse = their_models:sparse"} | points
    (info / "entry_points.txt").write_text("".join(f"[amendflow.{group}]\n{line}\n" for group, line in points.items()))
    (folder / "their_models.py").write_text(source)
    return folder

"""The terminal. Results go to standard output; progress and errors to standard error."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

# Users' text is never read as markup.
out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)

_SHOWN_COLUMNS = 40


def plain(text: object) -> str:
    """Without the control characters by which a file's text could drive the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", str(text))


def say(message: str, console: Console = out) -> None:
    console.print(plain(message), soft_wrap=True)


def is_standard_output(path: Path) -> bool:
    """Whether what is written to `path` would mix with what we print."""
    return path.exists() and not path.samefile(os.devnull) and os.path.samestat(path.stat(), os.fstat(1))


def complain(message: str) -> None:
    err.print(Text.assemble(("Error: ", "bold red"), plain(message)), soft_wrap=True)


def print_json(value: Any) -> None:
    print(json.dumps(value, default=str))


def explain(sentences: str) -> None:
    """Prose, which unlike a path or a command may be broken between words."""
    out.print(plain(sentences))


def show_table(
    title: str, headers: Iterable[str], rows: Iterable[Iterable[object]], console: Console = out, numbers: bool = False
) -> None:
    """With `numbers`, all columns but the first are set close and to the right."""
    table = Table(
        title=plain(title) or None,
        title_justify="left",
        title_style="bold",
        box=box.SIMPLE_HEAD,
        min_width=len(title),
        collapse_padding=numbers,
    )
    for place, header in enumerate(headers):
        table.add_column(header, overflow="fold", justify="right" if numbers and place else "left")
    for row in rows:
        table.add_row(*map(plain, row))
    console.print(table)


def show_next(*steps: tuple[str, str]) -> None:
    out.print("Next:", style="bold")
    for command, why in steps:
        out.print(Text.assemble("  ", (plain(command), "cyan"), (f"  # {why}", "dim")), soft_wrap=True)


class Display:
    """Progress bars, one for each stage, and what the flows have to say."""

    def __init__(self) -> None:
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        name, note = (TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[note]}"))
        self._progress = Progress(
            name, BarColumn(), note, TimeElapsedColumn(), console=err, transient=True, disable=not err.is_terminal
        )
        self._bars: dict[str, Any] = {}

    def __enter__(self) -> Self:
        self._progress.start()
        self._bars["starting"] = self._progress.add_task("starting", total=None, note="")
        return self

    def __exit__(self, *_: object) -> None:
        if not self._progress.disable:
            self._progress.stop()

    def advance(self, stage: str, step: int, steps: int, metrics: Mapping[str, float]) -> None:
        if "starting" in self._bars:
            self._progress.remove_task(self._bars.pop("starting"))
        if stage not in self._bars:
            self._bars[stage] = self._progress.add_task(plain(stage), note="")
        elif step <= 1:
            self._progress.reset(self._bars[stage])
        scores = [f"{name} {value:.3f}" for name, value in metrics.items() if name.startswith("val/")]
        note = "  ".join([f"{step:,}/{steps:,}" if steps else f"{step:,}", *scores[-1:]])
        self._progress.update(self._bars[stage], completed=step, total=steps or None, note=note)

    def read(self, summary: str, columns: Mapping[str, str]) -> None:
        self.say(summary)
        rows = list(columns.items())
        if len(rows) > _SHOWN_COLUMNS:
            kinds: dict[str, list[str]] = {}
            for name, kind in rows:
                kinds.setdefault(kind, []).append(name)
            rows = [
                (", ".join(names[:8]) + f" and {len(names) - 8:,} more" * (len(names) > 8), kind)
                for kind, names in kinds.items()
            ]
        if rows:
            show_table("Columns (change with --column NAME=KIND or --drop NAME)", ("column", "taken as"), rows, err)

    def say(self, message: str) -> None:
        say(message, err)

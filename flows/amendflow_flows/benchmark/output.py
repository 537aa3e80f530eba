"""Writing the benchmark's results as Markdown, CSV, LaTeX and one HTML page."""

import csv
import io
import os
import platform
import re
from collections.abc import Sequence

from amendflow.files import atomic
from amendflow.report.page import Picture, Table, render
from amendflow.version import __version__
from amendflow_flows.benchmark import figures, tables
from amendflow_flows.benchmark.plan import PARTS, ROWS, Entry, Request

_LATEX = str.maketrans(
    {"±": r"$\pm$", "Δ": r"$\Delta$", "−": "$-$", "→": r"$\to$", "%": r"\%", "_": r"\_", "&": r"\&", "#": r"\#"}
)


def write_results(request: Request, entries: list[Entry], skipped: list[str]) -> tuple[list[Table], dict[str, bytes]]:
    """Write every file into the request's folder, and return the tables and the files."""
    parts = [shown for part in PARTS if (mine := [e for e in entries if e.part == part]) for shown in _show(part, mine)]
    about = (
        f"amendflow {__version__}; seeds {request.seed} to {request.seed + request.seeds - 1}; "
        f"{platform.machine()}, {os.cpu_count()} cores."
        + f" Settings: {request.settings}." * bool(request.settings)
        + f" Not available, and left out: {', '.join(skipped)}." * bool(skipped)
    )
    texts = {
        "index.html": render("AMEND, rerun", about, parts),
        "results.md": "\n\n".join(["# AMEND, rerun", about, *map(_markdown, parts)]) + "\n",
        "cells.csv": _csv(_cells(entries)),
    }
    found = [part for part in parts if isinstance(part, Table)]
    for table in found:
        texts |= {f"{table.name}.csv": _csv([table.header, *table.rows]), f"{table.name}.tex": _latex(table)}
    files = {name: text.encode() for name, text in texts.items()}
    files |= {_file(part): part.png for part in parts if isinstance(part, Picture)}
    for name, content in files.items():
        with atomic(request.output / name) as scratch:
            scratch.write_bytes(content)
    return found, files


def _show(part: str, entries: list[Entry]) -> list[Table | Picture]:
    match part:
        case "table":
            return [tables.accuracy(entries)]
        case "new-nodes":
            return [tables.new_nodes(entries)]
        case "label-rates":
            return [figures.label_rates(entries), tables.sweep(entries, "The numbers of Fig. 3", part)]
        case "ablation":
            return [figures.ablation(entries), tables.ablation(entries)]
        case "sensitivity":
            return [figures.sensitivity(entries), tables.sweep(entries, "The numbers of Fig. 5", part)]
        case "embeddings":
            return [*figures.embeddings(entries)]
    return [figures.latency(entries), tables.latency(entries)]


def _file(picture: Picture) -> str:
    return f"{picture.name.replace(':', '-')}.png"


def _markdown(part: Table | Picture) -> str:
    if isinstance(part, Picture):
        body = f"![{part.title}]({_file(part)})"
    else:
        rows = [part.header, ["---"] * len(part.header), *part.rows]
        body = "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)
    return "\n\n".join(filter(None, [f"## {part.title}", part.note, body]))


def _latex(table: Table) -> str:
    header, *rows = (
        " & ".join(str(cell).translate(_LATEX) for cell in row) + r" \\" for row in [table.header, *table.rows]
    )
    start = rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}"
    return "\n".join([f"% {table.title}", start, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}", ""])


def _cells(entries: list[Entry]) -> list[list[object]]:
    """Every seed's score, for other analyses."""
    rows: list[list[object]] = [
        ["part", "dataset", "model", "variant", "seed", "accuracy", "accuracy_no_edges", "run_id"]
    ]
    for entry in entries:
        scored = ROWS[entry.model].scored
        for config, result in zip(entry.configs, entry.results, strict=True):
            alone = result["test"]["student_no_edges"]["accuracy"] if scored == "student" else ""
            scores = [result["test"][scored]["accuracy"], alone]
            rows.append([entry.part, entry.dataset, entry.model, entry.variant, config.seed, *scores, result["run_id"]])
    return rows


def _csv(rows: Sequence[Sequence[object]]) -> str:
    # A spreadsheet would take a difference such as "+0.3 [...]" for a formula.
    text = io.StringIO()
    csv.writer(text).writerows(
        [re.sub(r"^(?=[+-].* )", "'", c) if isinstance(c, str) else c for c in row] for row in rows
    )
    return text.getvalue()

"""Writing the benchmark's results as Markdown, CSV, LaTeX and one HTML page."""

import csv
import io
import os
import platform
import re
from collections.abc import Sequence

from amendflow.plugin_code import files_in_use
from amendflow.report.page import Part, Picture, Table, Terms, render
from amendflow.version import __version__
from amendflow_flows.benchmark import figures, own_graph, tables
from amendflow_flows.benchmark.folder import replace_files
from amendflow_flows.benchmark.paper import CITATION
from amendflow_flows.benchmark.plan import PARTS, Entry, Request
from amendflow_flows.benchmark.rows import row_of
from amendflow_flows.benchmark.terms import terms_in

_LATEX = str.maketrans(
    {
        "±": r"$\pm$",
        "Δ": r"$\Delta$",
        "−": "$-$",
        "→": r"$\to$",
        "%": r"\%",
        "_": r"\_",
        "&": r"\&",
        "#": r"\#",
        "²": "$^2$",
    }
)
_SUMMARIES = ("index.html", "results.md", "cells.csv")
_FILES = {
    "table": ("table1.csv", "table1.tex"),
    "new-nodes": ("new-nodes.csv", "new-nodes.tex"),
    "label-rates": ("fig3-label-rates.png", "label-rates.csv", "label-rates.tex"),
    "ablation": ("fig4-ablation.png", "ablation.csv", "ablation.tex"),
    "sensitivity": ("fig5-sensitivity.png", "sensitivity.csv", "sensitivity.tex"),
    "embeddings": ("fig6-tsne-{dataset}.png", "fig7-correlation-{dataset}.png"),
    "latency": ("latency.png", "latency.csv", "latency.tex"),
}


def planned_files(entries: list[Entry]) -> set[str]:
    """The names that `write_results` will write, known before anything is trained."""
    return {*_SUMMARIES, *(_file(name.format(dataset=e.dataset)) for e in entries for name in _FILES[e.part])}


def write_results(
    request: Request, entries: list[Entry], skipped: list[str], remarks: Sequence[str] = ()
) -> tuple[list[Table], dict[str, bytes]]:
    """Write every file into the request's folder, in place of an earlier run's, and return the tables and the files."""
    by_part = {part: mine for part in PARTS if (mine := [entry for entry in entries if entry.part == part])}
    shown: list[Table | Picture] = []
    for part, mine in by_part.items():
        shown += [own_graph.comparison(mine)] if request.source else _show(part, mine)
    parts: list[Part] = [*shown, terms_in("\n".join(map(_markdown, shown)))]
    about = " ".join([_about(request, skipped), *remarks])
    title = f"All models on {request.source.name}" if request.source else "AMEND, rerun"
    texts = {
        "index.html": render(title, about, parts),
        "results.md": "\n\n".join([f"# {title}", about, *map(_markdown, parts)]) + "\n",
        "cells.csv": _csv(_own_cells(entries) if request.source else _cells(entries)),
    }
    found = [part for part in parts if isinstance(part, Table)]
    for table in found:
        texts |= {f"{table.name}.csv": _csv([table.header, *table.rows]), f"{table.name}.tex": _latex(table)}
    files = {name: text.encode() for name, text in texts.items()}
    files |= {_file(f"{part.name}.png"): part.png() for part in parts if isinstance(part, Picture)}
    replace_files(request.output, files)
    return found, files


def _about(request: Request, skipped: list[str]) -> str:
    first, last = request.seed, request.seed + request.seeds - 1
    seeds = f"seed {first}" if first == last else f"seeds {first} to {last}"
    settings = ", ".join(f"{name} = {value}" for name, value in request.settings.items())
    plugins = ", ".join(f"{file.path.name} ({file.digest[:8]})" for file in files_in_use())
    what = f"The experiments of the AMEND paper ({CITATION}), run again and numbered as they are there."
    if request.source:
        what = (
            "Under each seed all models have the same split, and none is tuned. The published ones read a node's "
            "columns and plain edges; boosted trees, AMEND (default) and its teacher can also read the neighbours' "
            "known labels, and the edges' types, weights and direction."
        )
    return (
        f"{what} Terms are explained at the end. Measured with amendflow {__version__} under {seeds}, "
        f"on {platform.machine()} with {os.cpu_count()} cores."
        + f" Settings: {settings}." * bool(settings)
        + f" Plug-ins: {plugins}." * bool(plugins)
        + f" Not available, and left out: {', '.join(skipped)}." * bool(skipped)
    )


def _show(part: str, entries: list[Entry]) -> list[Table | Picture]:
    match part:
        case "table":
            return [tables.accuracy(entries)]
        case "new-nodes":
            return [tables.new_nodes(entries)]
        case "label-rates":
            return [figures.label_rates(entries), tables.sweep(entries, part)]
        case "ablation":
            return [figures.ablation(entries), tables.ablation(entries)]
        case "sensitivity":
            return [figures.sensitivity(entries), tables.sweep(entries, part)]
        case "embeddings":
            return [*figures.embeddings(entries)]
    return [figures.latency(entries), tables.latency(entries)]


def _file(name: str) -> str:
    return name.replace(":", "-")


def _markdown(part: Part) -> str:
    if isinstance(part, Picture):
        body = f"![{part.title}]({_file(part.name)}.png)"
    elif isinstance(part, Terms):
        body = "\n".join(f"- **{term}**: {meaning}" for term, meaning in part.meanings.items())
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
        scored = row_of(entry.model).scored
        for config, result in zip(entry.configs, entry.results, strict=True):
            alone = result["test"]["student_no_edges"]["accuracy"] if scored == "student" else ""
            scores = [result["test"][scored]["accuracy"], alone]
            rows.append([entry.part, entry.dataset, entry.model, entry.variant, config.seed, *scores, result["run_id"]])
    return rows


def _own_cells(entries: list[Entry]) -> list[list[object]]:
    """Every seed's scores on the user's graph."""
    metrics = own_graph.metrics_of(entries)
    rows: list[list[object]] = [["part", "model", "seed", *metrics, "run_id"]]
    for entry in entries:
        for config, result, *scores in zip(entry.configs, entry.results, *map(entry.values, metrics), strict=True):
            rows.append([entry.part, entry.model, config.seed, *scores, result["run_id"]])
    return rows


def _csv(rows: Sequence[Sequence[object]]) -> str:
    # A spreadsheet would take a difference such as "+0.3 [...]" for a formula.
    text = io.StringIO()
    csv.writer(text).writerows(
        [re.sub(r"^(?=[+-].* )", "'", c) if isinstance(c, str) else c for c in row] for row in rows
    )
    return text.getvalue()

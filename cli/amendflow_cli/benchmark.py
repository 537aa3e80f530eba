"""`amend benchmark`."""

import inspect
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from amendflow.errors import InputError
from amendflow_cli.console import Display, print_json, say, show_table
from amendflow_cli.options import Json, build_job, takes_options

if TYPE_CHECKING:
    from amendflow_flows.job import Job

_REPEAT = "May be repeated, or a list with commas."
_PAPER_SEEDS, _OWN_SEEDS = 10, 5
_SHARED = [
    name
    for name, parameter in inspect.signature(build_job).parameters.items()
    if name in ("nodes", "edges", "split", "task", "positive", "sets", "plugin")
    or getattr(get_args(parameter.annotation)[-1], "rich_help_panel", None)
    in ("Your own files", "Edges and time", "Scale")
]
"""The options of `run` that say what the graph is and where to train; the benchmark chooses the models itself."""


@takes_options(_SHARED)
def benchmark(
    job: "Job",
    datasets: Annotated[
        list[str] | None,
        typer.Option("--dataset", "--datasets", help=f"Default: the paper's, for each part. {_REPEAT}"),
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option("--model", "--models", help=f"Rows such as gcn, glnn, trees, amend-paper or amend. {_REPEAT}"),
    ] = None,
    part: Annotated[
        list[str] | None,
        typer.Option(help=f"table, new-nodes, label-rates, ablation, sensitivity, embeddings, latency. {_REPEAT}"),
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(min=1, help=f"How many. Default: {_PAPER_SEEDS}, or {_OWN_SEEDS} on your own files.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The first seed.")] = 0,
    output: Annotated[Path, typer.Option(help="The folder for tables, figures and the page.")] = Path("benchmark"),
    as_json: Json = False,
) -> None:
    """Compare all models on your own graph, or rerun the paper's tables and figures. It can be stopped and resumed."""
    from amendflow.validation import validated
    from amendflow_flows.benchmark.plan import Request
    from amendflow_flows.session import open_session

    own = job.source if job.source.nodes else None
    if not own and job.source.flags():
        raise InputError(f"{job.source.flags()[0]}: only for your own files, given with --nodes and --edges.")
    narrowing = {"datasets": _names(datasets), "models": _names(model), "parts": _names(part), "seed": seed}
    narrowing |= {"seeds": seeds or (_OWN_SEEDS if own else _PAPER_SEEDS)}
    request = validated(
        Request, narrowing | {"source": own, "settings": job.settings, "output": output, "cluster": job.cluster}
    )
    with Display() as display, open_session(display, preload="amendflow_flows.benchmark.flow"):
        from amendflow_flows.benchmark.flow import benchmark_flow

        summary = benchmark_flow(request)
    if as_json:
        counts = {"cells": summary.cells, "trained": summary.trained, "skipped": summary.skipped}
        print_json({"output": output, **counts, **summary.own})
        return
    for table in summary.tables[:2]:
        # A terminal has room for the metric that ranks the user's models; the page has the others.
        width = 3 if own else None
        show_table(table.title, table.header[:width], (row[:width] for row in table.rows))
    say(f"{summary.cells} cells, {summary.trained} trained now. Open {output / 'index.html'}")


def _names(values: list[str] | None) -> list[str]:
    return list(
        dict.fromkeys(name.strip().lower() for value in values or () for name in value.split(",") if name.strip())
    )

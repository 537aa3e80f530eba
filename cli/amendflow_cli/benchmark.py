"""`amend benchmark`."""

from pathlib import Path
from typing import Annotated

import typer

from amendflow_cli.console import Display, print_json, say, show_table
from amendflow_cli.options import Address, Device, Json, Sets, Workers, given, parse_sets

_REPEAT = "May be repeated, or a list with commas."


def benchmark(
    dataset: Annotated[
        list[str] | None,
        typer.Option("--dataset", "--datasets", help=f"Default: the paper's, for each part. {_REPEAT}"),
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option("--model", "--models", help=f"Rows such as gcn, glnn, amend-paper or amend. {_REPEAT}"),
    ] = None,
    part: Annotated[
        list[str] | None,
        typer.Option(help=f"table, new-nodes, label-rates, ablation, sensitivity, embeddings, latency. {_REPEAT}"),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="How many seeds.")] = 10,
    seed: Annotated[int, typer.Option(min=0, help="The first seed.")] = 0,
    output: Annotated[Path, typer.Option(help="The folder for tables, figures and the page.")] = Path("benchmark"),
    sets: Sets = None,
    device: Device = None,
    workers: Workers = 1,
    cluster: Address = None,
    as_json: Json = False,
) -> None:
    """Rerun the paper's tables and figures. Finished cells are remembered, so it can be stopped and resumed."""
    from amendflow.validation import validated
    from amendflow_flows.benchmark.plan import Request
    from amendflow_flows.session import open_session

    narrowing = {
        "datasets": _names(dataset),
        "models": _names(model),
        "parts": _names(part),
        "seed": seed,
        "seeds": seeds,
    }
    settings = parse_sets(sets) | given(device=device)
    request = validated(
        Request,
        narrowing | {"settings": settings, "output": output, "cluster": {"workers": workers, "address": cluster}},
    )
    with Display() as display, open_session(display, preload="amendflow_flows.benchmark.flow"):
        from amendflow_flows.benchmark.flow import benchmark_flow

        summary = benchmark_flow(request)
    if as_json:
        print_json({"output": output, "cells": summary.cells, "trained": summary.trained, "skipped": summary.skipped})
        return
    for table in summary.tables[:2]:
        show_table(table.title, table.header, table.rows)
    say(f"{summary.cells} cells, {summary.trained} trained now. Open {output / 'index.html'}")


def _names(values: list[str] | None) -> list[str]:
    return list(
        dict.fromkeys(name.strip().lower() for value in values or () for name in value.split(",") if name.strip())
    )

"""`amend evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from amendflow.errors import InputError
from amendflow_cli.console import Display, err, is_standard_output, out, print_json, say, show_table
from amendflow_cli.models import Model
from amendflow_cli.options import Decimal, Encoding, Json, Separator, given

if TYPE_CHECKING:
    from rich.console import Console

    from amendflow.evaluation.later import Evaluation
    from amendflow_flows.evaluation_job import EvaluationJob

Nodes = Annotated[Path, typer.Option(help="Labelled nodes that came later.", show_default=False)]
Edges = Annotated[Path | None, typer.Option(help="Their edges. A known node needs none.")]
Now = Annotated[bool, typer.Option("--now", help="With a time column, let every node see all edges.")]
Label = Annotated[str | None, typer.Option(help="The label column. Default: that of training.", metavar="COLUMN")]
Unlabelled = Annotated[str | None, typer.Option(help="A label that means no label, such as NA.")]
Report = Annotated[Path | None, typer.Option(help="Also write the report to this HTML file.", metavar="FILE")]


def evaluate(
    model: Model,
    nodes: Nodes,
    edges: Edges = None,
    now: Now = False,
    label: Label = None,
    unlabelled: Unlabelled = None,
    report: Report = None,
    separator: Separator = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    as_json: Json = False,
) -> None:
    """Score a model on labelled nodes that came later, and name what has drifted."""
    from amendflow_flows.models import open_model

    piped = report is not None and is_standard_output(report)
    if piped and as_json:
        raise InputError("--json and the report cannot both go to standard output. Name a file with --report.")
    job = evaluation_job(
        model=model, nodes=nodes, edges=edges, now=now, label=label, unlabelled=unlabelled, report=report,
        separator=separator, encoding=encoding, decimal=decimal,
    )  # fmt: skip
    with Display():
        found, name, run_id = _tracked(job) if job.tracked else (job.run(open_model(model)), model, None)
    if as_json:
        print_json(found.as_dict() | {"model": name, "run_id": run_id, "report": report})
        return
    console = err if piped else out
    _show(found, name, console)
    if run_id:
        say(f"Logged in MLflow, on {name} and as run {run_id}.", console)
    if report:
        say(f"Wrote {report}", console)


def evaluation_job(encoding: str | None, **options: object) -> "EvaluationJob":
    """From the command's options, once the files are seen to exist."""
    from amendflow.validation import validated
    from amendflow_flows.evaluation_job import EvaluationJob

    return validated(EvaluationJob, given(encoding=encoding and encoding.lower(), **options)).anchored()


def _tracked(job: "EvaluationJob") -> "tuple[Evaluation, str, str | None]":
    from amendflow_flows.models import open_store
    from amendflow_flows.session import open_session
    from amendflow_flows.tracking.registry import find_version

    # Before any server starts, so that a mistyped model is reported at once and makes no workspace.
    find_version(open_store(), job.model)
    with open_session(preload="amendflow_flows.evaluate"):
        from amendflow_flows.evaluate import evaluate_flow

        done = evaluate_flow(job)
    return done.found, done.model, done.run_id


def _show(found: "Evaluation", name: str, console: "Console") -> None:
    from amendflow.evaluation.names import METRICS, heading, shown

    parts = (found.scores, found.shipped, found.constant)
    rows = [
        (heading(metric), *(shown(metric, part[metric]) if metric in part else "" for part in parts))
        for metric in METRICS
        if metric in found.scores
    ]
    title = f"{name} on {found.counts.scored:,} later nodes"
    show_table(title, ("", "on these nodes", "as shipped", "constant answer"), rows, console)
    for note in found.notes():
        say(note, console)
    say("\n  ".join(["Drift:", *found.drift.sentences()]) if found.drift.changes else "Drift: none.", console)

"""The commands that use a trained model."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from amendflow.errors import InputError
from amendflow.files import check_output, is_our_page
from amendflow_cli.console import Display, err, is_standard_output, out, print_json, say, show_next
from amendflow_cli.options import Decimal, Encoding, Json, Separator, given

if TYPE_CHECKING:
    from amendflow.tables.format import FileFormat

_MODEL = "A run id, models:/NAME@champion, or an exported folder."
_OUTPUT = "A .csv, .tsv, .parquet, .jsonl, .json or .xlsx file to write, or a pipe. .gz may follow."
_PRIVATE = "Guard it as you guard the data: it holds nodes' ids, labels, edges and times, and some of their columns."
Model = Annotated[str, typer.Argument(help=_MODEL, show_default=False)]
Folder = Annotated[Path, typer.Option(help="The folder to write.", show_default=False)]


def report(
    model: Model, output: Annotated[Path | None, typer.Option(help="Default: report-NAME-ID.html.")] = None
) -> None:
    """Write one self-contained HTML page that answers: can I ship this?"""
    from amendflow_flows.models import open_identified

    bundle, identity = open_identified(model)
    output = output or Path(f"report-{Path(bundle.card.name).name}-{identity[:8]}.html")
    check_output(output, "a report", is_our_page)
    with Display() as display:
        from amendflow.report.model_report import write_report

        write_report(bundle, output, display)
    say(f"Wrote {output}", err if is_standard_output(output) else out)


def predict(
    model: Model,
    nodes: Annotated[Path, typer.Option(help="The nodes to predict, known or new.", show_default=False)],
    output: Annotated[Path, typer.Option(help=_OUTPUT, show_default=False)],
    edges: Annotated[Path | None, typer.Option(help="Their edges. A known node needs none.")] = None,
    probabilities: Annotated[bool, typer.Option("--probabilities", help="Add a column for each label.")] = False,
    now: Annotated[bool, typer.Option("--now", help="With a time column, let every node see all edges.")] = False,
    explain: Annotated[int, typer.Option(min=0, metavar="K", help="Add the K main reasons for each.")] = 0,
    separator: Separator = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    as_json: Json = False,
) -> None:
    """Predict the nodes in a file: one output row for each input row."""
    from amendflow.serving.files import predict_file
    from amendflow_flows.models import open_model

    piped = is_standard_output(output)
    if piped and as_json:
        raise InputError("--json and the predictions cannot both go to standard output. Name a file with --output.")
    form, bundle = _file_format(separator, encoding, decimal), open_model(model)
    if now and not bundle.store.clock:
        raise InputError("--now has no effect: the model was trained without --time-column. Leave it out.")
    with Display() as display:
        rows, coverage = predict_file(
            bundle,
            nodes,
            edges,
            output,
            form=form,
            probabilities=probabilities,
            now=now,
            explain=explain,
            observer=display,
        )
    if as_json:
        print_json({"rows": rows, "output": output} | coverage._asdict())
        return
    say(f"Wrote {rows:,} predictions to {output}", err if piped else out)
    if coverage.edges_passed_over:
        say(f"Passed over {coverage.edges_passed_over:,} of {coverage.edges:,} edges: an end is not a known node.", err)
    if coverage.nodes_without_edges:
        say(f"{coverage.nodes_without_edges:,} of {rows:,} nodes have no edges, so only their columns counted.", err)


def _file_format(separator: str | None, encoding: str | None, decimal: str | None) -> "FileFormat":
    from amendflow.tables.format import FileFormat
    from amendflow.validation import validated

    return validated(FileFormat, given(separator=separator, encoding=encoding and encoding.lower(), decimal=decimal))


def export(model: Model, output: Folder) -> None:
    """Write a folder that serves without torch, with ONNX, requirements and a Dockerfile."""
    from amendflow.serving.export import export_model
    from amendflow_flows.models import open_model

    _say_kept(output, export_model(open_model(model), output))
    say(f"Wrote {output}. {_PRIVATE}")
    show_next((shlex.join(["amend", "serve", str(output)]), "predict over HTTP"))


def update(
    model: Model,
    output: Folder,
    nodes: Annotated[Path | None, typer.Option(help="New nodes, or known ones with new labels or columns.")] = None,
    edges: Annotated[Path | None, typer.Option(help="New edges. One that the model has counts once.")] = None,
    separator: Separator = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    as_json: Json = False,
) -> None:
    """Add nodes, edges and labels to a model without training, and export it. The output may be its own folder."""
    from amendflow.serving.update import update_model
    from amendflow_flows.models import open_model

    form = _file_format(separator, encoding, decimal)
    added, kept = update_model(lambda: open_model(model), nodes, edges, output, form)
    _say_kept(output, kept)
    if as_json:
        print_json(asdict(added) | {"output": output})
        return
    say(f"New nodes: {added.nodes:,}. Known nodes updated: {added.updated:,}.")
    say(f"Labels given: {added.labels:,}. New edges: {added.edges:,}.")
    if added.waiting:
        say(f"Edges that wait for a node that the model does not know: {added.waiting:,}. They count once it is added.")
    say(f"Wrote {output}. {_PRIVATE}")


def _say_kept(folder: Path, names: list[str]) -> None:
    for name in names:
        say(f"Kept your own {folder / name}. Remove it and export again to get the one for this model.", err)


def serve(
    model: Model,
    host: Annotated[
        str, typer.Option(help="Predictions need no login: think before you leave loopback.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="Processes that answer. They share one mapped model.")] = 1,
    journal: Annotated[Path | None, typer.Option(help="Also accept POST /nodes, and keep them in this folder.")] = None,
    token_file: Annotated[Path | None, typer.Option(help="Holds the token for /nodes. Default: AMEND_TOKEN.")] = None,
) -> None:
    """Answer predictions over HTTP until Ctrl-C, following a folder or an alias to each new version."""
    from amendflow.serving.access import read_token
    from amendflow.serving.server import serve_model
    from amendflow_flows.models import model_source

    def announce(url: str) -> None:
        say(f"Serving on {url} (POST /predict{' and /nodes' if journal else ''}; try it at {url}/docs)")

    if token_file and not journal:
        raise InputError("--token-file has no effect without --journal: it guards POST /nodes, and not predictions.")
    token = read_token(token_file, host) if journal else None
    serve_model(model_source(model), host, port, workers, announce, lambda message: say(message, err), journal, token)


def promote(
    model: Annotated[str, typer.Argument(help="A run id or models:/NAME/VERSION; with --rollback, the model's name.")],
    rollback: Annotated[bool, typer.Option("--rollback", help="Return to the champion before this one.")] = False,
) -> None:
    """Make a run's student the registered champion, or roll back."""
    if not rollback and Path(model).is_dir():
        raise InputError("Only a tracked run can be promoted, not a folder. `amend runs` lists them.")
    from amendflow_flows.models import open_store
    from amendflow_flows.tracking import registry

    store = open_store()
    if rollback:
        version = registry.roll_back(store, model.removeprefix("models:/").partition("@")[0])
    else:
        version = registry.find_version(store, model)
        registry.promote(store, version)
    say(f"models:/{version.name}@champion is now version {version.version}, from run {version.run_id}.")

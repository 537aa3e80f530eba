"""The commands that use a trained model."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from amendflow.errors import InputError
from amendflow_cli.console import Display, print_json, say, show_next
from amendflow_cli.options import Decimal, Encoding, Json, given

_MODEL = "A run id, models:/NAME@champion, or an exported folder."
Model = Annotated[str, typer.Argument(help=_MODEL, show_default=False)]


def report(
    model: Model, output: Annotated[Path | None, typer.Option(help="Default: report-NAME.html.")] = None
) -> None:
    """Write one self-contained HTML page that answers: can I ship this?"""
    from amendflow_flows.models import open_model

    bundle = open_model(model)
    with Display() as display:
        from amendflow.report.model_report import write_report

        output = output or Path(f"report-{Path(bundle.card['name']).name}.html")
        write_report(bundle, output, display)
    say(f"Wrote {output}")


def predict(
    model: Model,
    nodes: Annotated[Path, typer.Option(help="The nodes to classify, known or new.", show_default=False)],
    output: Annotated[Path, typer.Option(help="A .csv, .tsv or .parquet file to write.", show_default=False)],
    edges: Annotated[Path | None, typer.Option(help="Their edges. A known node needs none.")] = None,
    probabilities: Annotated[bool, typer.Option("--probabilities", help="Add a column for each class.")] = False,
    encoding: Encoding = None,
    decimal: Decimal = None,
    as_json: Json = False,
) -> None:
    """Classify the nodes in a file: one output row for each input row."""
    from amendflow.serving.files import predict_file
    from amendflow.tables.format import FileFormat
    from amendflow.validation import validated
    from amendflow_flows.models import open_model

    form = validated(FileFormat, given(encoding=encoding and encoding.lower(), decimal=decimal))
    bundle = open_model(model)
    with Display() as display:
        rows = predict_file(bundle, nodes, edges, output, form=form, probabilities=probabilities, observer=display)
    if as_json:
        print_json({"rows": rows, "output": output})
    else:
        say(f"Wrote {rows:,} predictions to {output}")


def export(
    model: Model, output: Annotated[Path, typer.Option(help="The folder to write.", show_default=False)]
) -> None:
    """Write a folder that serves without torch, with the network as ONNX too."""
    from amendflow.model.folder import ONNX_FILE
    from amendflow.serving.onnx_model import to_onnx
    from amendflow_flows.models import open_model

    bundle = open_model(model)
    bundle.save(output, {ONNX_FILE: to_onnx(bundle)})
    say(f"Wrote {output}. It holds the ids of the training graph's nodes, and a row for each.")
    show_next((shlex.join(["amend", "serve", str(output)]), "predict over HTTP"))


def serve(
    model: Model,
    host: Annotated[str, typer.Option(help="There is no login, so think before you leave loopback.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
) -> None:
    """Answer predictions over HTTP, until Ctrl-C."""
    from amendflow.serving.http import create_app, serve_app
    from amendflow.serving.predictor import Predictor
    from amendflow_flows.models import open_model

    app = create_app(Predictor(open_model(model)))
    serve_app(app, host, port, lambda url: say(f"Serving on {url} (POST /predict; try it at {url}/docs)"))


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

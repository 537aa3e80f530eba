"""The `amend` command: its table of subcommands, and how failures reach the user.

Command modules import the libraries inside their functions, so that `--help` stays instant.
"""

import errno
import io
import os
import signal
import sys
import warnings
from typing import Annotated

import typer

from amendflow.errors import INTERFACE, AmendError, InputError
from amendflow.installed import require_tables, require_whole_product
from amendflow.version import __version__
from amendflow_cli import benchmark, evaluate, listings, models, schedule, servers, train, tune
from amendflow_cli.console import complain

app = typer.Typer(
    help="Turn a graph neural network into a tiny, fast MLP. Try: amend run",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for _panel, _commands in {
    "Train": (train.run, tune.tune, benchmark.benchmark),
    "Use a model": (models.report, models.predict, models.export, models.serve),
    "Keep it current": (evaluate.evaluate, models.update, models.promote),
    "Workspace": (servers.ui, servers.up, listings.runs, listings.datasets),
}.items():
    for _command in _commands:
        app.command(rich_help_panel=_panel)(_command)
app.add_typer(schedule.app, name="schedule", rich_help_panel="Workspace")
app.add_typer(listings.cache, name="cache", rich_help_panel="Workspace")


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    if version:
        print(f"amendflow {__version__}")
        raise typer.Exit
    command = context.invoked_subcommand
    if command in ("predict", "update"):
        require_tables(f"`amend {command}`")
    elif command not in (None, "serve"):
        require_whole_product(f"`amend {command}`")


def main() -> None:
    INTERFACE.set("cli")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # As standard error does.
    signal.signal(signal.SIGTERM, _terminated)
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
    try:
        app()
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        message = _explain(error)
        if message is None or os.environ.get("AMEND_DEBUG"):
            raise
        complain(message)
        sys.exit(2 if isinstance(error, InputError) else 1)


def _terminated(number: int, _frame: object) -> None:
    sys.exit(128 + number)


def _explain(error: Exception) -> str | None:
    """Plain words for a failure of the user's input, machine or servers; `None` for a fault of ours."""
    text = str(error).strip()
    if isinstance(error, AmendError):
        return text
    if getattr(error, "errno", None) == errno.ENOSPC or "disk is full" in text or "No space left" in text:
        return "The disk is full. Free some space (`amend cache clear` may help), then run the command again."
    if isinstance(error, MemoryError):
        return "The machine ran out of memory."
    library = type(error).__module__.partition(".")[0]
    what = {"mlflow": "MLflow", "sqlalchemy": "The tracking database", "sqlite3": "The tracking database"}
    what |= {"httpx": "The Prefect server", "prefect": "Prefect", "distributed": "Dask"}
    if library in what:
        return f"{what[library]} failed: {text.splitlines()[0][:400] if text else type(error).__name__}"
    return text if isinstance(error, OSError) else None

"""`amend runs`, `amend datasets` and `amend cache`."""

from datetime import datetime
from typing import Annotated

import typer

from amendflow_cli.console import print_json, say, show_table
from amendflow_cli.options import Json

cache = typer.Typer(help="List or clear the cached graphs and teachers.", no_args_is_help=True)


def runs(
    name: Annotated[str | None, typer.Option(help="Only this experiment.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10_000)] = 20,
    everything: Annotated[bool, typer.Option("--all", help="Trials and benchmark cells too.")] = False,
    as_json: Json = False,
) -> None:
    """List the newest runs."""
    from amendflow.evaluation.names import shown
    from amendflow_flows.models import has_store, open_store

    found = []
    if has_store():
        from amendflow_flows.tracking.views import summaries

        found = summaries(open_store(), name, limit, everything)
    if as_json:
        print_json({"runs": found})
    elif not found:
        say("No runs yet. Start one with: amend run")
    else:
        rows = [
            (
                run["run_id"][:8],
                f"{datetime.fromisoformat(run['started']).astimezone():%m-%d %H:%M}",
                f"{run['experiment']}: {run['name']}",
                run["status"].lower(),
                "" if run["student"] is None else shown(run["metric"], run["student"]),
                "champion" if run["champion"] else "kept" if run["model"] else "",
            )
            for run in found
        ]
        show_table("", ("run", "started", "name", "status", "score", "model"), rows)


def datasets(as_json: Json = False) -> None:
    """List the built-in graphs."""
    from amendflow.data.catalog import DATASETS, data_dir

    found = [{"name": "demo", "about": "generated; demo:N has N nodes", "present": True}]
    found += [{"name": name, "about": item.about, "present": not item.missing()} for name, item in DATASETS.items()]
    if as_json:
        print_json({"datasets": found, "folder": data_dir()})
        return
    rows = [(item["name"], item["about"], "ready" if item["present"] else "downloads on first use") for item in found]
    show_table("", ("name", "what", "files"), rows)
    say(f"Files are kept in {data_dir()} (AMEND_DATA_DIR).")


@cache.command("list")
def list_cache(as_json: Json = False) -> None:
    """Show what is cached."""
    from amendflow_flows.cache import Cache
    from amendflow_flows.workspace import Workspace

    entries = Cache(Workspace.current()).entries()
    if as_json:
        print_json({"entries": [{"stage": e.stage, "key": e.key, "bytes": e.size} for e in entries]})
        return
    rows = [
        (e.stage, e.key, f"{e.size / 1e6:,.1f} MB", f"{datetime.fromtimestamp(e.used):%Y-%m-%d %H:%M}") for e in entries
    ]
    if rows:
        show_table("", ("stage", "key", "size", "last used"), rows)
    say(f"{len(entries)} entries, {sum(e.size for e in entries) / 1e6:,.1f} MB")


@cache.command()
def clear() -> None:
    """Delete the caches. Runs, studies and models stay."""
    from amendflow_flows.cache import Cache
    from amendflow_flows.workspace import Workspace

    say(f"Freed {Cache(Workspace.current()).clear() / 1e6:,.1f} MB")

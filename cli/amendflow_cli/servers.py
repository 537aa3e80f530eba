"""`amend ui` and `amend up`."""

import sys
from contextlib import closing
from typing import Annotated

import typer

from amendflow_cli.console import say

_PORT = "Another is taken if it is busy."


def ui(
    port: Annotated[int, typer.Option(min=0, max=65535, help=_PORT)] = 5000,
    name: Annotated[str | None, typer.Option(help="The experiment to open. Default: that of the newest run.")] = None,
    browser: Annotated[bool, typer.Option(help="Open it in a browser, when run in a terminal.")] = True,
) -> None:
    """Open the MLflow UI on this workspace's runs, until Ctrl-C."""
    from amendflow_flows.runtime.stack import Stack
    from amendflow_flows.tracking.store import Store
    from amendflow_flows.tracking.views import runs_page
    from amendflow_flows.workspace import Workspace

    workspace = Workspace.current().open()
    store = Store(workspace)
    with closing(Stack(workspace)) as stack:
        page = runs_page(store, name)
        url = stack.mlflow_ui(store, port) + page
        say(f"MLflow UI: {url}")
        if browser and sys.stdout.isatty():
            typer.launch(url)
        if not store.served:
            say("Press Ctrl-C to stop.")
            stack.watch()


def up(
    mlflow_port: Annotated[int, typer.Option(min=0, max=65535, help=_PORT)] = 5000,
    prefect_port: Annotated[int, typer.Option(min=0, max=65535, help=_PORT)] = 4200,
) -> None:
    """Run the Prefect server, a worker for schedules, and the MLflow UI, until Ctrl-C."""
    from amendflow_flows.runtime.stack import Stack
    from amendflow_flows.session import open_session

    with open_session(port=prefect_port) as session, closing(Stack(session.workspace)) as stack:
        from amendflow_flows.schedules import POOL, ensure_pool
        from amendflow_flows.tracking.views import runs_page

        ensure_pool()
        # The worker comes last, since its reruns link to both addresses.
        mlflow_ui, prefect_ui = stack.mlflow_ui(session.store, mlflow_port), session.server.publish_ui()
        stack.worker(POOL)
        say(f"MLflow UI:  {mlflow_ui}{runs_page(session.store, None)}")
        say(f"Prefect UI: {prefect_ui}")
        say(f"A worker is running this workspace's schedules; logs are in {session.workspace.root / 'logs'}.")
        say("Press Ctrl-C to stop.")
        stack.watch(session.server.check)

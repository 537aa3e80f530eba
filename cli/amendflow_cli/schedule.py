"""`amend schedule`."""

import shlex
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from amendflow_cli.console import print_json, say, show_next, show_table
from amendflow_cli.evaluate import Edges, Label, Nodes, Now, Report, Unlabelled, evaluation_job
from amendflow_cli.models import Model
from amendflow_cli.options import Decimal, Encoding, Json, Separator, takes_job
from amendflow_cli.tune import SpaceFile, Timeout, as_study

if TYPE_CHECKING:
    from amendflow_flows.job import Job

app = typer.Typer(help="Retrain or evaluate on a cron schedule, through the Prefect server.", no_args_is_help=True)

Cron = Annotated[str, typer.Option(help="When, such as '0 3 * * *' for every day at 03:00.", show_default=False)]
Timezone = Annotated[str, typer.Option(help="The time zone of --cron, such as Europe/Berlin.")]
Replace = Annotated[bool, typer.Option("--replace", help="Replace a schedule of the same name.")]


@app.command()
@takes_job
def add(
    job: "Job",
    cron: Cron,
    timezone: Timezone = "UTC",
    trials: Annotated[int, typer.Option(min=0, max=10_000, help="Tune with this many trials; 0 is a plain run.")] = 0,
    space: SpaceFile = None,
    timeout: Timeout = None,
    promote: Annotated[bool, typer.Option(help="Promote each model that is no worse than the champion.")] = True,
    replace: Replace = False,
) -> None:
    """Schedule a run or a study. It takes the options of `amend run`, and is named by --name."""
    from amendflow.data.catalog import check_dataset
    from amendflow_flows.session import open_session

    job = as_study(job, trials, space, timeout)
    check_dataset((job.source.dataset or "demo").lower())
    with open_session():
        from amendflow_flows import schedules

        schedules.add(job, schedules.cron_schedule(cron, timezone), promote, replace)
    _scheduled(job.name, cron, timezone)


@app.command("evaluate")
def add_evaluation(
    model: Model,
    nodes: Nodes,
    cron: Cron,
    timezone: Timezone = "UTC",
    edges: Edges = None,
    name: Annotated[str | None, typer.Option(help="Of the schedule. Default: the model's, and -evaluate.")] = None,
    now: Now = False,
    label: Label = None,
    unlabelled: Unlabelled = None,
    report: Report = None,
    separator: Separator = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    replace: Replace = False,
) -> None:
    """Schedule `amend evaluate`. An alias, such as models:/NAME@champion, is looked up each time."""
    from amendflow_flows.job import check_name
    from amendflow_flows.models import open_model
    from amendflow_flows.session import open_session

    job = evaluation_job(
        model=model, nodes=nodes, edges=edges, now=now, label=label, unlabelled=unlabelled, report=report,
        separator=separator, encoding=encoding, decimal=decimal,
    )  # fmt: skip
    job.check(open_model(job.model))
    check_name(name := name or f"{job.model_name}-evaluate")
    with open_session():
        from amendflow_flows import schedules

        schedules.add_evaluation(name, job, schedules.cron_schedule(cron, timezone), replace)
    _scheduled(name, cron, timezone)


def _scheduled(name: str, cron: str, timezone: str) -> None:
    say(f"Scheduled {name!r} at {cron} ({timezone}).")
    show_next(("amend up", "schedules run while this, or a team's worker, is running"))


@app.command("list")
def list_schedules(as_json: Json = False) -> None:
    """Show the schedules, those made in Prefect's UI included."""
    from amendflow_flows.session import open_session

    with open_session():
        from amendflow_flows import schedules

        found = schedules.listing()
    if as_json:
        print_json({"schedules": [asdict(schedule) for schedule in found]})
    elif not found:
        say("No schedules. Add one with: amend schedule add --cron '0 3 * * *' ...")
    else:
        rows = [
            (
                item.name,
                "\n".join(item.when) + " (paused)" * item.paused,
                shlex.join(item.command),
                "yes" if item.promote else "no",
            )
            for item in found
        ]
        show_table("", ("name", "when", "what", "promotes"), rows)


@app.command()
def remove(name: Annotated[str, typer.Argument(help="As `amend schedule list` shows it.")]) -> None:
    """Remove a schedule. Its runs and models stay."""
    from amendflow_flows.session import open_session

    with open_session():
        from amendflow_flows import schedules

        schedules.remove(name)
    say(f"Removed the schedule {name!r}.")

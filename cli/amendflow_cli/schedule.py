"""`amend schedule`."""

import shlex
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from amendflow_cli.console import print_json, say, show_next, show_table
from amendflow_cli.options import Json, takes_job
from amendflow_cli.tune import SpaceFile, Timeout, as_study

if TYPE_CHECKING:
    from amendflow_flows.job import Job

app = typer.Typer(help="Retrain on a cron schedule, through the Prefect server.", no_args_is_help=True)


@app.command()
@takes_job
def add(
    job: "Job",
    cron: Annotated[str, typer.Option(help="When, such as '0 3 * * *' for every day at 03:00.", show_default=False)],
    timezone: Annotated[str, typer.Option(help="The time zone of --cron, such as Europe/Berlin.")] = "UTC",
    trials: Annotated[int, typer.Option(min=0, max=10_000, help="Tune with this many trials; 0 is a plain run.")] = 0,
    space: SpaceFile = None,
    timeout: Timeout = None,
    promote: Annotated[bool, typer.Option(help="Promote each model that is no worse than the champion.")] = True,
    replace: Annotated[bool, typer.Option("--replace", help="Replace a schedule of the same name.")] = False,
) -> None:
    """Schedule a run or a study. It takes the options of `amend run`, and is named by --name."""
    from amendflow.data.catalog import check_dataset
    from amendflow_flows.session import open_session

    job = as_study(job, trials, space, timeout)
    check_dataset((job.source.dataset or "demo").lower())
    with open_session():
        from amendflow_flows import schedules

        schedules.add(job, schedules.cron_schedule(cron, timezone), promote, replace)
    say(f"Scheduled {job.name!r} at {cron} ({timezone}).")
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

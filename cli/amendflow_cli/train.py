"""`amend run`, and what `amend tune` shares with it."""

from statistics import mean, stdev
from typing import TYPE_CHECKING, Annotated, Any

import typer

from amendflow_cli.console import Display, print_json, say, show_next, show_table
from amendflow_cli.options import Json, takes_job

if TYPE_CHECKING:
    from amendflow_flows.job import Job
    from amendflow_flows.run import Finished

Promote = Annotated[
    bool, typer.Option("--promote", help="Make the model champion if it is no worse than the champion.")
]


@takes_job
def run(job: "Job", promote: Promote = False, as_json: Json = False) -> None:
    """Train a teacher, distil it into an MLP and score both: one tracked run for each seed."""
    finished = train_job(job, promote)
    if as_json:
        print_json({"runs": finished.runs, "promotion": finished.promotion})
        return
    show_scores(job, finished.runs)
    show_ending(finished)


def train_job(job: "Job", promote: bool) -> "Finished":
    from amendflow_flows.session import open_session

    with Display() as display:
        if job.source.dataset:
            from amendflow.data.catalog import fetch_dataset

            # Before any server starts, so that a missing graph is reported at once.
            fetch_dataset(job.source.dataset, display)
        with open_session(display, preload="amendflow_flows.rerun"):
            from amendflow_flows.rerun import train

            return train(job, promote)


def show_scores(job: "Job", runs: list[dict[str, Any]]) -> None:
    from amendflow.evaluation.names import METRICS, MODELS

    metrics = [metric for metric in METRICS if metric in runs[0]["student"]]
    rows = [
        (title, *(spread([run[model].get(metric) for run in runs]) for metric in metrics))
        for model, title in MODELS.items()
        if model in runs[0]
    ]
    nodes = "new test nodes" if job.config.setting == "inductive" else "test nodes, transductive"
    seeds = f", mean ± sd over {len(runs)} seeds" if len(runs) > 1 else ""
    show_table(f"Scores (%) on {nodes}{seeds}", ("model", *(METRICS[metric] for metric in metrics)), rows)


def show_ending(finished: "Finished", *more: tuple[str, str]) -> None:
    run_id = finished.runs[0]["run_id"]
    if finished.promotion:
        say(f"Run {run_id} was {finished.promotion}.")
    show_next(
        (f"amend report {run_id}", "can I ship it?"),
        (f"amend serve {run_id}", "predict over HTTP"),
        ("amend ui", "compare runs in MLflow"),
        *more,
    )


def spread(scores: list[float | None]) -> str:
    values = [100 * score for score in scores if score is not None]
    return "" if not values else f"{mean(values):.1f}" + (f" ± {stdev(values):.1f}" if len(values) > 1 else "")

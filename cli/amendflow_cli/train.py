"""`amend run` and `amend tune`."""

import shlex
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
    finished = _train(job, promote)
    if as_json:
        print_json({"runs": finished.runs, "promotion": finished.promotion})
        return
    _show_scores(job, finished.runs)
    _show_ending(finished)


@takes_job
def tune(
    job: "Job",
    trials: Annotated[int, typer.Option(min=1, max=10_000, help="In all; the same command resumes the study.")] = 20,
    promote: Promote = False,
    as_json: Json = False,
) -> None:
    """Search β, γ, hops k and mixup α on validation nodes, then score the best setting."""
    finished = _train(job.with_trials(trials), promote)
    study = finished.study
    if as_json:
        print_json({"runs": finished.runs, **study, "promotion": finished.promotion})
        return
    rows = [
        (
            title,
            *(f"{value:.3g}" for value in study[f"{title}_params"].values()),
            f"{100 * study[f'{title}_validation']:.1f}",
            _spread([run["student"].get(finished.metric) for run in runs]),
        )
        for title, runs in (("best", finished.runs), ("default", study["default_runs"]))
        if runs
    ]
    title = f"After {study['trials']} trials: the student's {finished.metric.replace('_', ' ')} (%)"
    show_table(title, ("setting", "β", "γ", "k", "α", "validation", "test"), rows)
    _show_scores(job, finished.runs)
    rerun = ["amend", "run", *job.source.flags(), "--config", study["config_file"], "--seeds", "10"]
    _show_ending(finished, (shlex.join(rerun), "the best setting on more seeds"))


def _train(job: "Job", promote: bool) -> "Finished":
    from amendflow_flows.session import open_session

    with Display() as display:
        if job.source.dataset:
            from amendflow.data.catalog import fetch_dataset

            # Before any server starts, so that a missing graph is reported at once.
            fetch_dataset(job.source.dataset, display)
        with open_session(display, preload="amendflow_flows.rerun"):
            from amendflow_flows.rerun import train

            return train(job, promote)


def _show_scores(job: "Job", runs: list[dict[str, Any]]) -> None:
    from amendflow.evaluation.names import METRICS, MODELS

    metrics = [metric for metric in METRICS if metric in runs[0]["student"]]
    rows = [
        (title, *(_spread([run[model].get(metric) for run in runs]) for metric in metrics))
        for model, title in MODELS.items()
        if model in runs[0]
    ]
    nodes = "new test nodes" if job.config.setting == "inductive" else "test nodes, transductive"
    seeds = f", mean ± sd over {len(runs)} seeds" if len(runs) > 1 else ""
    show_table(f"Scores (%) on {nodes}{seeds}", ("model", *(METRICS[metric] for metric in metrics)), rows)


def _show_ending(finished: "Finished", *more: tuple[str, str]) -> None:
    run_id = finished.runs[0]["run_id"]
    if finished.promotion:
        say(f"Run {run_id} was {finished.promotion}.")
    show_next(
        (f"amend report {run_id}", "can I ship it?"),
        (f"amend serve {run_id}", "predict over HTTP"),
        ("amend ui", "compare runs in MLflow"),
        *more,
    )


def _spread(scores: list[float | None]) -> str:
    values = [100 * score for score in scores if score is not None]
    return "" if not values else f"{mean(values):.1f}" + (f" ± {stdev(values):.1f}" if len(values) > 1 else "")

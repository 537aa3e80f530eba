"""`amend tune`."""

import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from amendflow_cli.console import print_json, show_table
from amendflow_cli.options import Json, takes_job
from amendflow_cli.train import Promote, show_ending, show_scores, spread, train_job

if TYPE_CHECKING:
    from amendflow_flows.job import Job


@takes_job
def tune(
    job: "Job",
    trials: Annotated[int, typer.Option(min=1, max=10_000, help="In all; the same command resumes the study.")] = 20,
    promote: Promote = False,
    as_json: Json = False,
) -> None:
    """Search β, γ, hops k and mixup α on validation nodes, then score the best setting."""
    finished = train_job(job.with_trials(trials), promote)
    study = finished.study
    if as_json:
        print_json({"runs": finished.runs, **study, "promotion": finished.promotion})
        return
    rows = [
        (
            title,
            *(f"{value:.3g}" for value in study[f"{title}_params"].values()),
            f"{100 * study[f'{title}_validation']:.1f}",
            spread([run["student"].get(finished.metric) for run in runs]),
        )
        for title, runs in (("best", finished.runs), ("default", study["default_runs"]))
        if runs
    ]
    title = f"After {study['trials']} trials: the student's {finished.metric.replace('_', ' ')} (%)"
    show_table(title, ("setting", "β", "γ", "k", "α", "validation", "test"), rows)
    show_scores(job, finished.runs)
    rerun = ["amend", "run", *job.source.flags(), "--config", study["config_file"], "--seeds", "10"]
    show_ending(finished, (shlex.join(rerun), "the best setting on more seeds"))

"""`amend tune`."""

import shlex
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from amendflow.errors import InputError, option
from amendflow_cli.console import explain, print_json, show_table
from amendflow_cli.options import Json, takes_job
from amendflow_cli.train import Promote, show_ending, show_scores, spread, train_job

if TYPE_CHECKING:
    from amendflow_flows.job import Job

SpaceFile = Annotated[
    str | None,
    typer.Option(
        "--space", metavar="FILE", help="Your own search space, in YAML or JSON: lines such as 'tau: \\[1, 2, 4]'."
    ),
]
Timeout = Annotated[
    str | None,
    typer.Option("--timeout", metavar="DURATION", help="A time budget for the study, such as 10m. It still concludes."),
]


@takes_job
def tune(
    job: "Job",
    trials: Annotated[int, typer.Option(min=1, max=10_000, help="In all; the same command resumes the study.")] = 20,
    space: SpaceFile = None,
    timeout: Timeout = None,
    promote: Promote = False,
    as_json: Json = False,
) -> None:
    """Search β, γ, hops k, mixup α and more on validation nodes, then score the best setting."""
    finished = train_job(as_study(job, trials, space, timeout), promote)
    study = finished.study
    if as_json:
        print_json({"runs": finished.runs, **study, "promotion": finished.promotion})
        return
    _show_verdict(study, finished.runs, finished.metric)
    show_scores(job, finished.runs)
    plugins = [word for path in job.plugins for word in ("--plugin", str(path))]
    rerun = ["amend", "run", *job.source.flags(), *plugins, "--config", study["config_file"], "--seeds", "10"]
    show_ending(finished, (shlex.join(rerun), "the best setting on more seeds"))


def as_study(job: "Job", trials: int, space: str | None, timeout: str | None) -> "Job":
    """`job` with the options of a study."""
    from amendflow_flows.space_file import read_space

    own = None if space is None else read_space(space)
    return job.with_trials(trials, own, None if timeout is None else _seconds(timeout))


def _seconds(timeout: str) -> float:
    from amendflow.data.clock import seconds_in

    with suppress(ValueError):
        return float(timeout)
    if (seconds := seconds_in(timeout.strip())) is None:
        raise InputError(f"{option('timeout', timeout)}: give a duration such as 90s, 10m or 1h30m.")
    return seconds


def _show_verdict(study: dict[str, Any], runs: list[dict[str, Any]], metric: str) -> None:
    from amendflow.evaluation.names import heading

    tested = {"default": study["default_runs"], study["winner"]: runs}
    rows = [
        (
            finalist["name"] + " (best)" * (finalist["name"] == study["winner"]),
            "failed" if finalist["loss"] is None else f"{finalist['loss']:.4f}",
            spread([finalist["validation"]], metric),
            spread([run["student"].get(metric) for run in tested.get(finalist["name"], ())], metric),
        )
        for finalist in study["finalists"]
    ]
    trials, draws = study["trials"], study["draws"]
    title = f"After {trials} trial{'s' * (trials > 1)}: the student's {heading(metric)}"
    validation = f"validation, {draws} draws" if draws > 1 else "validation"
    show_table(title, ("setting", "validation loss", validation, "test"), rows, numbers=True)
    if not study["improved"]:
        explain("No setting beat the default by more than noise, so the default stays.\n")
        return
    changes = ", ".join(f"{name}={value}" for name, value in study["best_settings"].items() if name != "variants")
    explain(f"Best: {study['winner']}, with {changes}\n")

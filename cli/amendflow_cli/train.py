"""`amend run`, and what `amend tune` shares with it."""

from collections.abc import Iterator
from statistics import mean, stdev
from textwrap import fill
from typing import TYPE_CHECKING, Annotated, Any

import typer

from amendflow_cli.console import Display, explain, print_json, say, show_next, show_table
from amendflow_cli.options import Json, takes_job

if TYPE_CHECKING:
    from amendflow_flows.job import Job
    from amendflow_flows.run import Finished

_HEADING = 9
"""The width at which a heading wraps, so that five scores with their spreads fit in 80 columns."""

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
    """Every model's test scores, who wins if the student does not, and the first run's notes."""
    from amendflow.evaluation.names import METRICS, MODELS, heading, is_share

    metrics = [one for one in METRICS if one in runs[0]["student"]]
    rows = [
        (title, *(spread([run[model].get(one) for run in runs], one) for one in metrics))
        for model, title in MODELS.items()
        if model in runs[0]
    ]
    percent = all(map(is_share, metrics))
    headings = [fill(METRICS[one] if percent else heading(one), _HEADING, break_long_words=False) for one in metrics]
    nodes = "new test nodes" if job.config.setting == "inductive" else "test nodes, transductive"
    seeds = f", mean±sd over {len(runs)} seeds" if len(runs) > 1 else ""
    show_table(f"Scores{' (%)' * percent} on {nodes}{seeds}", ("model", *headings), rows, numbers=True)
    for note in _winners(runs, runs[0].get("metric", "")):
        explain(note)
    for note in runs[0].get("notes", ()):
        explain(f"Seed {runs[0]['seed']}: {note}" if seeds else note)


def _winners(runs: list[dict[str, Any]], metric: str) -> Iterator[str]:
    from amendflow.evaluation.names import METRICS, shown

    scored = [run for run in runs if metric in run["student"]]
    for model, wins in (("trees", "Boosted trees win"), ("mlp", "A plain MLP, which ignores the graph, wins")):
        if scored and model in scored[0]:
            theirs, ours = (mean(run[name][metric] for run in scored) for name in (model, "student"))
            if theirs > ours:
                scores = f"{shown(metric, theirs)} against the student's {shown(metric, ours)}"
                yield f"{wins} in {METRICS[metric]}: {scores}. The report says whether that may be chance."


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


def spread(scores: list[float | None], metric: str = "accuracy") -> str:
    """The mean of the scores that exist and, of several, their standard deviation."""
    from amendflow.evaluation.names import shown

    if not (values := [score for score in scores if score is not None]):
        return ""
    middle = mean(values)
    return shown(metric, middle) + (f"±{shown(metric, stdev(values), like=middle)}" if len(values) > 1 else "")

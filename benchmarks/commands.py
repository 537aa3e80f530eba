"""Whole commands: start-up, tracking and orchestration included."""

import json
import sys
import time
from collections.abc import Iterator
from statistics import mean, median

from benchmarks.measure import AMEND, Row, running, scratch, use

_UNTIL_TRAINING = """
import sys, time
from amendflow_cli.main import main

def watch(event, arguments):
    if event == "os.mkdir" and str(arguments[0]).endswith("cache"):
        print(time.time(), file=open("began", "a"), flush=True)

sys.addaudithook(watch)
main()
"""


def whole_command() -> Iterator[Row]:
    with scratch() as folder:
        ours = use(AMEND, "run", "--dataset", "cora", "--seeds", 10, folder=folder).seconds
    theirs = use(sys.executable, "-m", "benchmarks.stock", "cora", 10).seconds
    what = "`amend run --dataset cora --seeds 10`, empty workspace"
    yield Row(what, f"{ours:.1f} s", f"{theirs:.1f} s (the stock script)", f"{theirs / ours:.1f}x faster")


def start_up() -> Iterator[Row]:
    def compared(what: str, ours: list[float], imports: str) -> Row:
        theirs = median(use(sys.executable, "-c", f"import {imports}").seconds for _ in ours)
        return Row(
            what, f"{median(ours):.2f} s", f"{theirs:.2f} s (`import {imports}`)", f"{median(ours) / theirs:.2f}x"
        )

    yield compared("`amend --help`", [use(AMEND, "--help").seconds for _ in range(9)], "typer, rich.console")
    with scratch() as folder:
        again = [use(AMEND, "run", "--dataset", "cora", folder=folder).seconds for _ in range(6)][1:]
    yield compared("A second `amend run --dataset cora`", again, "torch, mlflow, prefect.flows")
    with scratch() as folder, running(AMEND, "up", folder=folder, until="Ctrl-C"):
        time.sleep(5)
        waits = []
        for seed in range(3):
            start = time.time()
            use(sys.executable, "-c", _UNTIL_TRAINING, "run", "--seed", seed, folder=folder)
            waits.append(float((folder / "began").read_text().split()[0]) - start)
            (folder / "began").unlink()
        yield compared("Until the graph is prepared, with `amend up` running", waits, "torch, mlflow, prefect.flows")


def overhead() -> Iterator[Row]:
    """The time from one trial's start to the next one's, less the time that its student trained."""
    from mlflow import MlflowClient

    with scratch() as folder:
        use(AMEND, "tune", "--dataset", "cora", "--trials", 20, "--hops", 3, folder=folder)
        client = MlflowClient(f"sqlite:///{folder}/mlruns/mlflow.db")
        runs = client.search_runs(["1"], "tags.kind = 'trial'", order_by=["start_time ASC"])[1:]
    period = (runs[-1].info.start_time - runs[0].info.start_time) / 1000 / (len(runs) - 1)
    training = mean(run.data.metrics["seconds/student"] for run in runs[:-1])
    what = "Tracking, orchestration and cache reads, per Cora trial"
    yield Row(what, f"{period - training:.3f} s", f"{training:.2f} s (its student)", f"{period / training - 1:.2f}x")


def workers() -> Iterator[Row]:
    times, scores = [], []
    for count in (1, 2):
        with scratch() as folder:
            usage = use(AMEND, "run", "--dataset", "pubmed", "--seeds", 20, "--workers", count, "--json", folder=folder)
        times.append(usage.seconds)
        scores.append([run["student"] for run in json.loads(usage.output)["runs"]])
    what = f"Twenty Pubmed seeds, `--workers 2` ({'same' if scores[0] == scores[1] else 'different'} scores)"
    yield Row(what, f"{times[1]:.1f} s", f"{times[0]:.1f} s (serial)", f"{times[0] / times[1]:.2f}x faster")

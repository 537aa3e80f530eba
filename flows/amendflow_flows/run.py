"""The flow behind `amend run`."""

import time
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any

from prefect import flow, get_run_logger
from prefect.runtime import flow_run

from amendflow.chosen import idle_plugins
from amendflow.config import Config
from amendflow.data.cautions import cautions
from amendflow.data.source import Source
from amendflow.errors import DivergedError
from amendflow.evaluation.findings import in_brief
from amendflow.graph.graph import Graph
from amendflow.graph.splits import with_split_file
from amendflow.methods import is_amend
from amendflow_flows.fanout import Fanout, RunRequest, fanout
from amendflow_flows.job import Job
from amendflow_flows.outcome import Outcome
from amendflow_flows.session import current_session, note_flow_run
from amendflow_flows.tasks import Handle, Training, stage
from amendflow_flows.tracking.replay import differences


def flow_run_name() -> str:
    """The job's name and the time, which tell one night's run from the next."""
    job = flow_run.parameters.get("job")
    name = job.get("name") if isinstance(job, dict) else getattr(job, "name", flow_run.flow_name)
    return f"{name} {_now()}"


def _now() -> str:
    return f"{datetime.now():%Y-%m-%d %H:%M:%S}"


tracked_flow = partial(
    flow, flow_run_name=flow_run_name, on_running=[note_flow_run], persist_result=False, validate_parameters=False
)


@dataclass
class Finished:
    """What a command reports. `runs` has the shape that `--json` prints."""

    graph: Handle[Graph]
    runs: list[dict[str, Any]]
    metric: str
    study: dict[str, Any] = field(default_factory=dict)
    promotion: str | None = None


@stage(name="load", task_run_name="load, {source.name}")
def load_task(source: Source, config: Config) -> Handle[Graph]:
    """Read the files as they are now. Every cache key starts from their content."""
    listener = current_session().listener
    graph, columns = source.load(listener)
    graph = with_split_file(graph, config.split)
    summary = f"{graph.name}: {graph.size:,} nodes, {graph.adj.nnz // 2:,} edges, {graph.target.describe()}"
    get_run_logger().info("%s", summary)
    listener.read(summary, columns | cautions(graph, config))
    return Handle(graph, graph.fingerprint)


@tracked_flow(name="amend-run")
def run_flow(job: Job) -> Finished:
    start = time.perf_counter()
    graph = load_task(job.source, job.config)
    loading = time.perf_counter() - start
    session = current_session()
    changed = differences(session.store, job.repeats, graph.value) if job.repeats else {}
    for message in (*idle_plugins([job.config]), *changed.values()):
        session.listener.say(message)
    with fanout(session, job.cluster) as cells:
        orders = [
            RunRequest(training, job.name, f"{run_name(training.config)}, {_now()}", "run")
            for training in (Training(graph.value, config) for config in job.configs())
        ]
        finished = score_all(cells, graph, orders, "seeds")
    finished.runs[0]["seconds"]["load"] = loading
    for run in finished.runs if job.repeats else ():
        run["repeats"] = {"run_id": job.repeats, "changed": list(changed)}
    return finished


def score_all(cells: Fanout, graph: Handle[Graph], orders: list[RunRequest], what: str) -> Finished:
    runs: dict[int, dict[str, Any]] = {}
    failures, metrics = [], []

    def done(place: int, run_id: str, outcome: Outcome) -> None:
        seed = orders[place].cell.config.seed
        test, validation = (outcome.card.test, outcome.card.validation) if outcome.card else ({}, None)
        runs[place] = {"run_id": run_id, "seed": seed, **test, "seconds": outcome.seconds}
        runs[place] |= {"validation": validation, "cached": outcome.cached}
        runs[place] |= in_brief(outcome.card) if outcome.card else {}
        failures.extend([outcome.failure] if outcome.failure else [])
        metrics.append(outcome.metric)
        current_session().listener.advance(what, len(runs), len(orders), {})

    cells.run(orders, done)
    if failures:
        raise DivergedError(failures[0])
    return Finished(graph, [runs[place] for place in sorted(runs)], metrics[0])


def tuned_values(config: Config) -> str:
    return f"β={config.beta:.3g} γ={config.gamma:.3g} k={config.hops} α={config.mixup_alpha:.2g}"


def run_name(config: Config) -> str:
    """Says what sets this run apart in the runs table."""
    parts = [
        config.method if config.method == "mlp" else f"{config.method}/{'+'.join(config.ensemble) or config.teacher}"
    ]
    parts += [f"+{name}" for name in config.losses]
    parts += [config.preset] * (config.preset != "default") + [tuned_values(config)] * is_amend(config.method)
    return " ".join([*parts, f"seed {config.seed}"])

"""The flow behind `amend benchmark`."""

import json
import shlex
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from amendflow import probes
from amendflow.chosen import idle_plugins
from amendflow.config import Config
from amendflow.data.source import Source
from amendflow.defaults import settle
from amendflow.errors import AmendError, DivergedError
from amendflow.files import atomic
from amendflow.graph.graph import Graph
from amendflow.report.page import Table
from amendflow_flows.benchmark.own_graph import metric_of
from amendflow_flows.benchmark.plan import Entry, Request
from amendflow_flows.benchmark.tables import distinct
from amendflow_flows.cache import code_version, content_key
from amendflow_flows.fanout import Fanout, RunRequest, fanout
from amendflow_flows.outcome import Outcome
from amendflow_flows.run import load_task, run_name, tracked_flow
from amendflow_flows.session import current_session
from amendflow_flows.tasks import Training
from amendflow_flows.tracking.recorder import Recorder
from amendflow_flows.tracking.replay import record_data, record_plugins

EXPERIMENT = "benchmark"


@dataclass
class Summary:
    """How many cells a benchmark has and trained now, the graphs that it left out, and its tables."""

    cells: int = 0
    trained: int = 0
    skipped: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    own: dict[str, Any] = field(default_factory=dict)
    """On the user's graph: its `metric`, and the `scores` by part and model, one for each seed."""


@tracked_flow(name="amend-benchmark")
def benchmark_flow(request: Request) -> Summary:
    """Train the cells that `request` needs and no earlier command has finished, and write its tables and figures."""
    from amendflow_flows.benchmark.folder import check_folder
    from amendflow_flows.benchmark.output import planned_files, write_results

    session, summary, entries = current_session(), Summary(), request.entries()
    check_folder(request.output, planned_files(entries))
    request.output.mkdir(parents=True, exist_ok=True)
    title, remarks = request.source.name if request.source else "benchmark", []
    for message in idle_plugins(entry.configs[0] for entry in entries):
        session.listener.say(message)
    parent = Recorder(session, EXPERIMENT, f"{title}, {request.seeds} seeds", "benchmark")
    with parent.running(), fanout(session, request.cluster) as cells:
        parent.log(params=request.model_dump(mode="json", exclude={"output", "source"}))
        record_plugins(session.store, parent.id)
        for dataset in dict.fromkeys(entry.dataset for entry in entries):
            mine = [entry for entry in entries if entry.dataset == dataset]
            try:
                graph = load_task(request.source or Source(dataset=dataset), _most_capable(mine)).value
            except AmendError as error:
                if request.datasets or request.source:
                    raise
                session.listener.say(f"Leaving out {dataset}. {error}")
                summary.skipped.append(dataset)
                continue
            if request.source:
                record_data(session.store, parent.id, graph, request.source)
                parent.log(tags={"data.options": shlex.join(request.source.flags())})
                sizes = f"{graph.size:,} nodes and {graph.adj.nnz // 2:,} edges"
                remarks = [f"The graph has {sizes}, and its labels are {graph.target.describe()}."]
            _fill(cells, graph, mine, parent.id, summary)
        if not summary.cells:
            raise AmendError("None of the graphs could be loaded.")
        summary.tables, files = write_results(request, [e for e in entries if e.results], summary.skipped, remarks)
        if request.source:
            metric, parts = metric_of(entries), distinct(entries, "part")
            scores = {part: {e.model: e.values(metric) for e in entries if e.part == part} for part in parts}
            summary.own = {"metric": metric, "scores": scores}
        with parent.artifacts() as folder:
            for name, content in files.items():
                (folder / name).write_bytes(content)
    return summary


def _most_capable(entries: list[Entry]) -> Config:
    """The settings that the graph's cautions are about: the default model's, if it is among the rows."""
    return next((entry for entry in entries if entry.model == "amend"), entries[0]).configs[0]


def _fill(cells: Fanout, graph: Graph, entries: list[Entry], parent: str, summary: Summary) -> None:
    """Give each entry its results, training only the cells that no earlier command has finished."""
    session = current_session()
    folder = session.workspace.folder("benchmark")

    def key(config: Config, probe: str | None) -> str:
        return content_key(code_version(), graph.fingerprint, settle(config, graph).model_dump(mode="json"), probe)

    wanted = {key(config, entry.probe): (config, entry.probe) for entry in entries for config in entry.configs}
    results: dict[str, dict[str, Any]] = {}
    for name in wanted:
        with suppress(FileNotFoundError, json.JSONDecodeError):
            results[name] = json.loads((folder / f"{name}.json").read_text())
    missing = [name for name in wanted if name not in results]
    orders = []
    for config, probe in map(wanted.__getitem__, missing):
        name = f"{graph.name} {config.setting} {run_name(settle(config, graph))}"
        cell = Training(graph, config, "score", inspect=getattr(probes, probe) if probe else None, name=name)
        orders.append(RunRequest(cell, EXPERIMENT, name, "cell", parent))

    def done(place: int, run_id: str, outcome: Outcome) -> None:
        if outcome.failure:
            raise DivergedError(f"{orders[place].name}: {outcome.failure}")
        results[missing[place]] = result = {
            "run_id": run_id,
            "metric": outcome.metric,
            "test": outcome.card and outcome.card.test,
            **outcome.extras,
        }
        with atomic(folder / f"{missing[place]}.json") as scratch:
            scratch.write_text(json.dumps(result))
        session.listener.advance(f"{graph.name} cells", len(results), len(wanted), {})

    cells.run(orders, done)
    for entry in entries:
        entry.results.extend(results[key(config, entry.probe)] for config in entry.configs)
    summary.cells += len(wanted)
    summary.trained += len(missing)

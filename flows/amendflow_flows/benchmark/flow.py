"""The flow behind `amend benchmark`."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from amendflow import probes
from amendflow.config import Config
from amendflow.data.source import Source
from amendflow.errors import AmendError, DivergedError
from amendflow.files import atomic
from amendflow.graph.graph import Graph
from amendflow.report.page import Table
from amendflow_flows.benchmark.plan import Entry, Request
from amendflow_flows.cache import code_version, content_key
from amendflow_flows.fanout import Fanout, RunRequest, fanout
from amendflow_flows.outcome import Outcome
from amendflow_flows.run import load_task, run_name, tracked_flow
from amendflow_flows.session import current_session
from amendflow_flows.tasks import Training
from amendflow_flows.tracking.recorder import Recorder

EXPERIMENT = "benchmark"


@dataclass
class Summary:
    """How many cells a benchmark has and trained now, the graphs that it left out, and its tables."""

    cells: int = 0
    trained: int = 0
    skipped: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)


@tracked_flow(name="amend-benchmark")
def benchmark_flow(request: Request) -> Summary:
    """Train the cells that `request` needs and no earlier command has finished, and write its tables and figures."""
    from amendflow_flows.benchmark.folder import check_folder
    from amendflow_flows.benchmark.output import planned_files, write_results

    session, summary, entries = current_session(), Summary(), request.entries()
    check_folder(request.output, planned_files(entries))
    request.output.mkdir(parents=True, exist_ok=True)
    parent = Recorder(session, EXPERIMENT, f"benchmark, {request.seeds} seeds", "benchmark")
    with parent.running(), fanout(session, request.cluster) as cells:
        parent.log(params=request.model_dump(mode="json", exclude={"output"}))
        for dataset in dict.fromkeys(entry.dataset for entry in entries):
            mine = [entry for entry in entries if entry.dataset == dataset]
            try:
                graph = load_task(Source(dataset=dataset), mine[0].configs[0]).value
            except AmendError as error:
                if request.datasets:
                    raise
                session.listener.say(f"Leaving out {dataset}. {error}")
                summary.skipped.append(dataset)
                continue
            _fill(cells, graph, mine, parent.id, summary)
        if not summary.cells:
            raise AmendError("None of the graphs could be loaded.")
        summary.tables, files = write_results(request, [entry for entry in entries if entry.results], summary.skipped)
        with parent.artifacts() as folder:
            for name, content in files.items():
                (folder / name).write_bytes(content)
    return summary


def _fill(cells: Fanout, graph: Graph, entries: list[Entry], parent: str, summary: Summary) -> None:
    """Give each entry its results, training only the cells that no earlier command has finished."""
    session = current_session()
    folder = session.workspace.folder("benchmark")

    def key(config: Config, probe: str | None) -> str:
        return content_key(code_version(), graph.fingerprint, config.model_dump(mode="json"), probe)

    wanted = {key(config, entry.probe): (config, entry.probe) for entry in entries for config in entry.configs}
    results: dict[str, dict[str, Any]] = {}
    for name in wanted:
        with suppress(FileNotFoundError, json.JSONDecodeError):
            results[name] = json.loads((folder / f"{name}.json").read_text())
    missing = [name for name in wanted if name not in results]
    orders = []
    for config, probe in map(wanted.__getitem__, missing):
        cell = Training(graph, config, "score", inspect=getattr(probes, probe) if probe else None)
        orders.append(RunRequest(cell, EXPERIMENT, f"{graph.name} {config.setting} {run_name(config)}", "cell", parent))

    def done(place: int, run_id: str, outcome: Outcome) -> None:
        if outcome.failure:
            raise DivergedError(f"{orders[place].name}: {outcome.failure}")
        results[missing[place]] = result = {
            "run_id": run_id,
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

"""The benchmark's table on the user's graph: every model, by that graph's own metrics."""

import numpy as np

from amendflow.evaluation.names import METRICS, heading, shown
from amendflow.report.page import Table
from amendflow_flows.benchmark.plan import Entry
from amendflow_flows.benchmark.rows import row_of
from amendflow_flows.benchmark.tables import half_width

_FILES = {"new-nodes": "new-nodes", "table": "table1"}
_NODES = {"new-nodes": "on new nodes", "table": "on test nodes, transductive"}


def metric_of(entries: list[Entry]) -> str:
    """The one that the first run was chosen by. A class that is nearly rare may be so under some seeds only."""
    return str(entries[0].results[0]["metric"])


def metrics_of(entries: list[Entry]) -> list[str]:
    """The graph's own metric, then the others that every run has."""
    scores = [result["test"][row_of(entry.model).scored] for entry in entries for result in entry.results]
    shared = [name for name in METRICS if all(name in found for found in scores)]
    return sorted(shared, key=lambda name: name != metric_of(entries))


def comparison(entries: list[Entry]) -> Table:
    """One part's models, the best first, each with its distance from the default model."""
    metric, *others = metrics_of(entries)
    default = next((entry.values(metric) for entry in entries if entry.model == "amend"), None)
    rows = []
    for entry in sorted(entries, key=lambda entry: -np.mean(entry.values(metric))):
        cells = [row_of(entry.model).title, _spread(metric, entry.values(metric))]
        if default:
            cells.append("" if entry.model == "amend" else _gap(metric, entry.values(metric), default))
        rows.append([*cells, *(_spread(name, entry.values(name)) for name in others)])
    header = ["model", heading(metric), *["minus AMEND (default)"] * bool(default), *map(heading, others)]
    part = entries[0].part
    note = _note(entries, metric, bool(default))
    return Table(f"Scores {_NODES[part]}, best first", header, rows, note, _FILES[part])


def _note(entries: list[Entry], metric: str, differences: bool) -> str:
    config, seeds = entries[0].configs[0], len(entries[0].configs)
    note = f"Models are ranked by {METRICS[metric]}. "
    if seeds == 1:
        return note + "Each number is from one seed, so differences may be chance."
    note += f"Mean ± standard deviation of {seeds} seeds."
    note += " A difference has its paired 95% interval in brackets; one that includes 0 may be chance." * differences
    if config.split.lower() != "random":
        note += " Every seed has the same test nodes, so the spread is that of training alone."
    return note


def _spread(metric: str, values: list[float]) -> str:
    mean = float(np.mean(values))
    deviation = f" ± {shown(metric, float(np.std(values, ddof=1)), like=mean)}" if len(values) > 1 else ""
    return shown(metric, mean) + deviation


def _gap(metric: str, values: list[float], default: list[float]) -> str:
    gaps = np.subtract(values, default)
    mean, reach = float(gaps.mean()), half_width(gaps)
    texts = (shown(metric, value) for value in (mean, mean - reach, mean + reach))
    middle, low, high = (text if text.startswith("-") else f"+{text}" for text in texts)
    return f"{middle} [{low}, {high}]" if len(gaps) > 1 else middle

"""The benchmark's tables."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from scipy import stats

from amendflow.report.page import Table
from amendflow_flows.benchmark.paper import TABLE_1
from amendflow_flows.benchmark.plan import AMENDS, ROWS, Entry

_PAIRED = "A difference is the mean over seeds, with its paired 95% interval in brackets."
_RIVALS = ("mlp", "sage", "nagphormer", "gt", "glnn", "nosmog", "vqgraph")


def spread(scores: Sequence[float]) -> str:
    return f"{np.mean(scores):.1f}" + (f" ± {np.std(scores, ddof=1):.1f}" if len(scores) > 1 else "")


def half_width(values: Iterable[float]) -> float:
    """Of the 95% t interval of the mean; 0 for a single value, which has none."""
    values = list(values)
    return float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)) if len(values) > 1 else 0.0


def difference(ours: Sequence[float], theirs: Sequence[float], digits: int = 1) -> str:
    gaps = np.subtract(ours, theirs)
    mean, reach = gaps.mean(), half_width(gaps)
    middle, low, high = (f"{value:+.{digits}f}" for value in (mean, mean - reach, mean + reach))
    return f"{middle} [{low}, {high}]" if len(gaps) > 1 else middle


def distinct(entries: Iterable[Entry], field: str) -> list[str]:
    return list(dict.fromkeys(getattr(entry, field) for entry in entries))


def accuracy(entries: list[Entry]) -> Table:
    def cell(entry: Entry) -> str:
        published = TABLE_1.get((entry.model, entry.dataset))
        return spread(entry.scores()) + (f" ({published:.1f})" if published else "")

    rows = _grid(entries, lambda entry: ROWS[entry.model].title, cell) + _deltas(entries)
    note = f"Mean ± sd over seeds; in parentheses, the paper's figure, which comes from other splits. {_PAIRED}"
    return Table("Table 1: test accuracy (%), transductive", _header(entries), rows, note, "table1")


def new_nodes(entries: list[Entry]) -> Table:
    rows = _grid(entries, lambda entry: ROWS[entry.model].title, lambda entry: spread(entry.scores()))
    with_context = [entry for entry in entries if entry.model == "nosmog" or entry.model in AMENDS]
    rows += _grid(
        with_context, lambda e: f"{ROWS[e.model].title}, no edges", lambda e: spread(e.scores("student_no_edges"))
    )
    note = f"Test nodes are new to every model. MLP, GLNN and VQGraph never read edges. {_PAIRED}"
    return Table("Test accuracy (%) on new nodes", _header(entries), rows + _deltas(entries), note, "new-nodes")


def ablation(entries: list[Entry]) -> Table:
    def cell(entry: Entry) -> str:
        whole = whole_of(entry, entries)
        return spread(entry.scores()) if entry is whole else difference(entry.scores(), whole.scores())

    rows = _grid(entries, lambda entry: f"{ROWS[entry.model].title}, {entry.variant}", cell)
    note = f"The paper's preset is transductive, and the default is scored on new nodes. {_PAIRED}"
    return Table("Ablation: accuracy (%), and its change", _header(entries), rows, note, "ablation")


def whole_of(entry: Entry, entries: list[Entry]) -> Entry:
    """The unablated model, which comes first."""
    return next(other for other in entries if (other.model, other.dataset) == (entry.model, entry.dataset))


def sweep(entries: list[Entry], title: str, name: str) -> Table:
    def label(entry: Entry) -> str:
        variant = (
            f"{entry.variant:.1%} labelled" if isinstance(entry.variant, float) else "{} = {:g}".format(*entry.variant)
        )
        return f"{ROWS[entry.model].title}, {variant}"

    return Table(title, _header(entries), _grid(entries, label, lambda e: spread(e.scores())), name=name, folded=True)


def latency(entries: list[Entry]) -> Table:
    rows = _grid(
        [entry for entry in entries if entry.probe],
        lambda entry: ROWS[entry.model].title,
        lambda e: f"{microseconds(e):,.0f}",
    )
    return Table("Microseconds for one prediction", _header(entries), rows, name="latency", folded=True)


def microseconds(entry: Entry) -> float:
    return float(1e6 * entry.results[0][ROWS[entry.model].scored])


def _header(entries: list[Entry]) -> list[str]:
    return ["model", *distinct(entries, "dataset")]


def _grid(entries: list[Entry], label: Callable[[Entry], str], cell: Callable[[Entry], str]) -> list[list[str]]:
    cells = {(label(entry), entry.dataset): cell(entry) for entry in entries}
    labels, datasets = dict.fromkeys(row for row, _ in cells), distinct(entries, "dataset")
    return [[row, *(cells.get((row, dataset), "") for dataset in datasets)] for row in labels]


def _deltas(entries: list[Entry]) -> list[list[str]]:
    scores = {(entry.model, entry.dataset): entry.scores() for entry in entries}
    models, datasets = distinct(entries, "model"), distinct(entries, "dataset")
    return [
        [
            f"Δ {ROWS[ours].title} − {ROWS[rival].title}",
            *(difference(scores[ours, d], scores[rival, d]) for d in datasets),
        ]
        for ours in AMENDS
        for rival in _RIVALS
        if ours in models and rival in models
    ]

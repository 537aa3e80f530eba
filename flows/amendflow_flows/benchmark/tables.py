"""The benchmark's tables."""

from collections.abc import Callable, Iterable, Sequence
from itertools import product

import numpy as np
from scipy import stats

from amendflow.report.page import Table
from amendflow_flows.benchmark.paper import TABLE_1
from amendflow_flows.benchmark.plan import AMENDS, Entry
from amendflow_flows.benchmark.rows import ROWS, row_of

TITLES = {
    "table1": "Table 1: test accuracy (%), transductive",
    "new-nodes": "Test accuracy (%) on new nodes",
    "label-rates": "The numbers of Fig. 3",
    "ablation": "Ablation: accuracy (%), and its change",
    "sensitivity": "The numbers of Fig. 5",
    "latency": "Microseconds for one prediction",
}
"""Each table's title, by the name of its files."""
_RIVALS = ("mlp", "sage", "nagphormer", "gt", "glnn", "nosmog", "vqgraph")


def spread(scores: Sequence[float]) -> str:
    """The mean, and the standard deviation if there is one."""
    return f"{np.mean(scores):.1f}" + (f" ± {np.std(scores, ddof=1):.1f}" if len(scores) > 1 else "")


def half_width(values: Iterable[float]) -> float:
    """Of the 95% t interval of the mean; 0 for a single value, which has none."""
    values = list(values)
    return float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)) if len(values) > 1 else 0.0


def difference(ours: Sequence[float], theirs: Sequence[float], digits: int = 1) -> str:
    """The mean gap between paired scores, and its 95% interval, within ±100, if there is one."""
    gaps = np.subtract(ours, theirs)
    mean, reach = gaps.mean(), half_width(gaps)
    middle, low, high = (f"{value:+.{digits}f}" for value in (mean, max(mean - reach, -100), min(mean + reach, 100)))
    return f"{middle} [{low}, {high}]" if len(gaps) > 1 else middle


def distinct(entries: Iterable[Entry], field: str) -> list[str]:
    """The values that `field` takes, in order."""
    return list(dict.fromkeys(getattr(entry, field) for entry in entries))


def accuracy(entries: list[Entry]) -> Table:
    """The paper's Table 1, beside its published figures."""

    def cell(entry: Entry) -> str:
        published = TABLE_1.get((entry.model, entry.dataset))
        return spread(entry.scores()) + (f" ({published:.1f})" if published else "")

    rows, deltas = _grid(entries, lambda entry: row_of(entry.model).title, cell), _deltas(entries)
    note = _seeds_note(entries, differences=bool(deltas))
    if any((entry.model, entry.dataset) in TABLE_1 for entry in entries):
        note += " In parentheses is the figure that the paper published, which comes from other splits."
    return _table("table1", entries, rows + deltas, note)


def new_nodes(entries: list[Entry]) -> Table:
    """Accuracy on nodes that training never saw, with and without their edges."""
    rows = _grid(entries, lambda entry: row_of(entry.model).title, lambda entry: spread(entry.scores()))
    with_context = [entry for entry in entries if entry.model == "nosmog" or entry.model in AMENDS]
    rows += _grid(
        with_context, lambda e: f"{row_of(e.model).title}, no edges", lambda e: spread(e.scores("student_no_edges"))
    )
    deltas = _deltas(entries)
    note = f"Test nodes are new to every model. {_seeds_note(entries, differences=bool(deltas))}"
    if blind := [row_of(model).title for model in distinct(entries, "model") if model in ("mlp", "glnn", "vqgraph")]:
        note += f" Edges are never read by {' or '.join(blind)}."
    return _table("new-nodes", entries, rows + deltas, note)


def ablation(entries: list[Entry]) -> Table:
    """The numbers of Fig. 4."""

    def cell(entry: Entry) -> str:
        whole = whole_of(entry, entries)
        return spread(entry.scores()) if entry is whole else difference(entry.scores(), whole.scores())

    rows = _grid(entries, lambda entry: f"{row_of(entry.model).title}, {entry.variant}", cell)
    return _table("ablation", entries, rows, f"{settings_note(entries)} {_seeds_note(entries, differences=True)}")


def whole_of(entry: Entry, entries: list[Entry]) -> Entry:
    """The unablated model, which comes first."""
    return next(other for other in entries if (other.model, other.dataset) == (entry.model, entry.dataset))


def sweep(entries: list[Entry], name: str) -> Table:
    """The numbers behind a figure of lines."""

    def label(entry: Entry) -> str:
        variant = (
            f"{entry.variant:.1%} labelled" if isinstance(entry.variant, float) else "{} = {:g}".format(*entry.variant)
        )
        return f"{row_of(entry.model).title}, {variant}"

    rows = _grid(entries, label, lambda entry: spread(entry.scores()))
    return _table(name, entries, rows, f"Test accuracy (%). {_seeds_note(entries, differences=False)}", folded=True)


def latency(entries: list[Entry]) -> Table:
    """Each model's time for one prediction."""
    rows = _grid(
        [entry for entry in entries if entry.probe],
        lambda entry: row_of(entry.model).title,
        lambda e: f"{microseconds(e):,.0f}",
    )
    return _table("latency", entries, rows, "", folded=True)


def microseconds(entry: Entry) -> float:
    """What a latency probe measured."""
    return float(1e6 * entry.results[0][row_of(entry.model).scored])


def settings_note(entries: list[Entry]) -> str:
    """Says on which nodes each preset among `entries` is ablated and swept."""
    words = {"transductive": "transductive", "inductive": "scored on new nodes"}
    return " ".join(f"{row_of(model).title} is {words[AMENDS[model]]}." for model in distinct(entries, "model"))


def _seeds_note(entries: list[Entry], *, differences: bool) -> str:
    if (seeds := len(entries[0].configs)) == 1:
        return "Each number is from one seed, so differences may be chance."
    paired = " A difference has its paired 95% interval in brackets; one that includes 0 may be chance."
    return f"Mean ± standard deviation of {seeds} seeds." + paired * differences


def _table(name: str, entries: list[Entry], rows: list[list[str]], note: str, *, folded: bool = False) -> Table:
    return Table(TITLES[name], ["model", *distinct(entries, "dataset")], rows, note, name, folded)


def _grid(entries: list[Entry], label: Callable[[Entry], str], cell: Callable[[Entry], str]) -> list[list[str]]:
    cells = {(label(entry), entry.dataset): cell(entry) for entry in entries}
    labels, datasets = dict.fromkeys(row for row, _ in cells), distinct(entries, "dataset")
    return [[row, *(cells.get((row, dataset), "") for dataset in datasets)] for row in labels]


def _deltas(entries: list[Entry]) -> list[list[str]]:
    scores = {(entry.model, entry.dataset): entry.scores() for entry in entries}
    models, datasets = distinct(entries, "model"), distinct(entries, "dataset")
    pairs = [*product(AMENDS, _RIVALS), *((model, "amend") for model in models if model not in ROWS)]
    return [
        [
            f"Δ {row_of(ours).title} − {row_of(rival).title}",
            *(difference(scores[ours, d], scores[rival, d]) for d in datasets),
        ]
        for ours, rival in pairs
        if ours in models and rival in models
    ]

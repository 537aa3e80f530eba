"""The scores that `amend benchmark` does not cover: `python -m benchmarks.accuracy [PART...]`.

Beside the built-in graphs, `AMEND_DATA_DIR` must hold the files that `docs/results.md` names.
"""

import sys
from collections.abc import Iterator
from statistics import mean
from typing import Any

import numpy as np

import amendflow
from amendflow.data.catalog import data_dir, load_dataset
from amendflow.evaluation.names import MODELS
from amendflow.graph.graph import Graph, from_matrices
from amendflow_flows.benchmark.tables import difference, spread

SEEDS = {"cora": 10, "citeseer": 10, "pubmed": 3, "photo": 3, "computers": 3, "cs": 3, "physics": 3}
SHOWN = ("teacher", "student", "student_no_edges", "mlp")
FIXED_SPLITS = ("photo", "computers", "cs", "physics")


def _runs(graph: Graph, seeds: int, first: int = 0, **settings: Any) -> list[amendflow.Result]:
    return [amendflow.distill(graph, seed=seed, **settings) for seed in range(first, first + seeds)]


def _scores(runs: list[amendflow.Result], metric: str = "accuracy") -> list[str]:
    found = [model for model in SHOWN if model in runs[0].scores]
    return [spread([100 * run.scores[model][metric] for run in runs]) for model in found]


def margins() -> Iterator[list[str]]:
    """The default's two close races on new nodes, over more seeds than the tables can afford."""
    races = (("student", "teacher"), ("student_no_edges", "mlp"))
    yield ["graph", *(f"{MODELS[ours]} − {MODELS[theirs]}" for ours, theirs in races)]
    scores: dict[str, list[list[float]]] = {model: [] for model in SHOWN}
    for name in SEEDS:
        runs = _runs(load_dataset(name), 20, 1000, compare_mlp=True)
        for model, by_graph in scores.items():
            by_graph.append([100 * run.scores[model]["accuracy"] for run in runs])
        yield [name, *(difference(scores[ours][-1], scores[theirs][-1], 2) for ours, theirs in races)]
    means = {model: np.mean(by_graph, axis=0).tolist() for model, by_graph in scores.items()}
    yield ["mean", *(difference(means[ours], means[theirs], 2) for ours, theirs in races)]


def best() -> Iterator[list[str]]:
    yield ["graph", "teachers", "student", "time against the default"]
    amendflow.distill("demo:500")
    for name, seeds in SEEDS.items():
        split = str(data_dir() / f"splits/{name}.npz") if name in FIXED_SPLITS else "random"
        graph, settings = load_dataset(name), {"setting": "transductive", "split": split}
        runs, default = _runs(graph, seeds, preset="best", **settings), _runs(graph, 1, **settings)
        slow, fast = (mean(sum(run.seconds.values()) for run in found) for found in (runs, default))
        yield [name, *_scores(runs)[:2], f"{slow / fast:.0f}x"]


def hard() -> Iterator[list[str]]:
    yield ["graph", *(MODELS[model] for model in SHOWN)]
    for name, seeds in SEEDS.items():
        runs = _runs(load_dataset(name), seeds, labels_per_class=20, compare_mlp=True)
        yield [f"{name}, 20 labels per class", *_scores(runs)]
    for name, metric, seeds in (("chameleon_filtered", "accuracy", 50), ("tolokers", "roc_auc", 3)):
        with np.load(data_dir() / f"other/{name}.npz") as file:
            graph = from_matrices(name, file["node_features"], *file["edges"].T, file["node_labels"])
        yield [f"{name} ({metric})", *_scores(_runs(graph, seeds, compare_mlp=True), metric)]


if __name__ == "__main__":
    parts = {"margins": margins, "best": best, "hard": hard}
    for part in sys.argv[1:] or parts:
        for row in parts[part]():
            print(f"| {' | '.join(row)} |", flush=True)

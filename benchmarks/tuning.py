"""What twenty trials gain over the default: `python -m benchmarks.tuning [GRAPH...]` prints a row for each graph."""

import sys

import numpy as np

import amendflow
from amendflow.data.catalog import load_dataset
from amendflow_flows.local_study import tune
from benchmarks.accuracy import SEEDS as BUILT_IN
from benchmarks.arrivals import Arrivals, table_graphs

SEEDS = range(1)


def on_tables(name: str, seed: int) -> tuple[float, float, bool]:
    """The default's and the winner's score on the later nodes, and whether they are different settings."""
    graph = Arrivals.read(name, seed)
    options = graph.options()
    tuned = tune(graph.nodes[graph.old], graph.edges[graph.old_edges], seed=seed, **options)
    default = graph.score(graph.predict(graph.train(seed=seed, **options).predictor))
    if not tuned.verdict.winner.changes:
        return default, default, False
    return default, graph.score(graph.predict(graph.train(config=tuned.config, **options).predictor)), True


def on_built_in(name: str, seed: int) -> tuple[float, float, bool]:
    """The same in accuracy on test nodes."""
    graph = load_dataset(name)
    tuned = tune(graph, seed=seed)
    default, winner = amendflow.distill(graph, seed=seed), amendflow.distill(graph, config=tuned.config)
    return default.scores["student"]["accuracy"], winner.scores["student"]["accuracy"], winner.config != default.config


if __name__ == "__main__":
    print("| Graph | Default | Tuned | Gain | Studies that left the default |\n|---|---|---|---|---|")
    for chosen in sys.argv[1:] or [*table_graphs(), *BUILT_IN]:
        found = np.array([(on_built_in if chosen in BUILT_IN else on_tables)(chosen, seed) for seed in SEEDS])
        before, after = 100 * found[:, :2].mean(axis=0)
        left = f"{found[:, 2].sum():.0f} of {len(SEEDS)}"
        print(f"| {chosen} | {before:.1f} | {after:.1f} | {after - before:+.2f} | {left} |", flush=True)

"""The default pipeline beside stock PyTorch Geometric, in one process."""

import time
from collections.abc import Iterator
from statistics import geometric_mean, mean

import amendflow
from amendflow.data.catalog import load_dataset
from amendflow.data.demo import demo_graph
from amendflow.nn.machine import pick_device
from benchmarks.measure import Row
from benchmarks.stock import Stock

SEEDS = {"cora": 5, "citeseer": 5, "pubmed": 2, "photo": 2, "cs": 1}


def pipeline() -> Iterator[Row]:
    """Both sides are transductive, warmed up, and on the same splits; both use a GPU if there is one."""
    device, warm_up = pick_device("auto").type, demo_graph(500)
    Stock(warm_up, device).distill(0)
    amendflow.distill(warm_up)
    ratios = []
    for name, seeds in SEEDS.items():
        graph = load_dataset(name)
        stock = Stock(graph, device)
        start = time.perf_counter()
        theirs = mean(map(stock.distill, range(seeds)))
        middle = time.perf_counter()
        results = [amendflow.distill(graph, seed=seed, setting="transductive") for seed in range(seeds)]
        our_time, their_time = (time.perf_counter() - middle) / seeds, (middle - start) / seeds
        ours = mean(result.scores["student"]["accuracy"] for result in results)
        ratios.append(their_time / our_time)
        yield Row(
            f"Train on {name} (seeds: {seeds})",
            f"{our_time:.2f} s, {ours:.1%}",
            f"{their_time:.1f} s, {theirs:.1%}",
            f"{ratios[-1]:.1f}x faster",
        )
    yield Row("Train, geometric mean", "", "", f"{geometric_mean(ratios):.1f}x faster")

"""amendflow against LightGBM on users' kinds of graph: `python -m benchmarks.trees [PART...]` prints the scores."""

import json
import sys
import time
from collections.abc import Iterator
from functools import cache
from statistics import geometric_mean
from typing import Any

import numpy as np
import pandas as pd

from amendflow.evaluation.timing import latencies
from benchmarks import lightgbm_script
from benchmarks.arrivals import Arrivals, table_graphs
from benchmarks.measure import Row, seconds

SEEDS = range(3)
_TIMED = 200


@cache
def _trees(name: str, seed: int) -> float:
    graph = Arrivals.read(name, seed)
    rows = lightgbm_script.aggregates(graph, graph.edges)[~graph.old]
    return graph.score(lightgbm_script.predict(lightgbm_script.fit(graph, seed), rows))


def _ours(graph: Arrivals, reported: str, **settings: Any) -> tuple[float, float]:
    """The score on the later nodes, and the one that training reported."""
    result = graph.train(**settings)
    return graph.score(graph.predict(result.predictor)), result.scores[reported][graph.metric]


def _table(titles: list[str], rows: dict[str, list[list[float]]]) -> Iterator[str]:
    """Means over seeds, in per cent. The first score is the trees', and the second is compared with it."""
    yield f"| Graph | {' | '.join(titles)} | Student − trees |\n|---|{'---|' * (len(titles) + 1)}"
    means = {name: 100 * np.mean(scores, axis=0) for name, scores in rows.items()}
    for name, found in (means | {"Mean": np.mean(list(means.values()), axis=0)}).items():
        yield f"| {name} | {' | '.join(f'{score:.1f}' for score in found)} | {found[1] - found[0]:+.1f} |"


def _scores(names: list[str], told: bool = True, **settings: Any) -> Iterator[str]:
    rows: dict[str, list[list[float]]] = {}
    for name in names:
        for seed in SEEDS:
            graph = Arrivals.read(name, seed)
            options = graph.options() if told else {}
            reported = "student" if "time_column" in options else "student_new_neighbors"
            ours = _ours(graph, reported, seed=seed, **options, **settings)
            rows.setdefault(name, []).append([_trees(name, seed), *ours])
    yield from _table(["Trees", "Student", "Reported beforehand"], rows)


def default() -> Iterator[str]:
    yield from _scores(table_graphs())


def best() -> Iterator[str]:
    yield from _scores(table_graphs(), preset="best")


def no_options() -> Iterator[str]:
    """The graphs in time, when amendflow is not told of it. The trees still are."""
    yield from _scores([name for name in table_graphs() if "time" in Arrivals.read(name, 0).task], told=False)


def against_trees() -> Iterator[Row]:
    """Training from frames to a refitted model, and one prediction, on one thread each."""
    Arrivals.read(table_graphs()[0], 0).train(epochs=1, teacher_epochs=1, refit=False)
    slower, faster = [], []
    for name in table_graphs():
        graph, boosters = Arrivals.read(name, 0), []
        theirs = seconds(lambda: boosters.extend(lightgbm_script.fit(graph, 0)))  # noqa: B023 - called at once
        start = time.perf_counter()
        predictor = graph.train(**graph.options()).predictor
        slower.append((ours := time.perf_counter() - start) / theirs)
        yield Row(f"Train on {name}", f"{ours:.1f} s", f"{theirs:.1f} s (LightGBM)", f"{slower[-1]:.1f}x as long")

        rows = lightgbm_script.aggregates(graph, graph.edges)[~graph.old][:_TIMED, None]
        theirs = np.median(latencies(lambda row: [one.predict(row, num_threads=1) for one in boosters], list(rows)))  # noqa: B023
        ours = np.median(latencies(lambda request: predictor.predict_one(**request), _requests(graph)))  # noqa: B023
        faster.append(theirs / ours)
        yield Row(
            f"`predict_one` on {name}",
            f"{1e6 * ours:.0f} µs",
            f"{1e6 * theirs:.0f} µs (LightGBM)",
            f"{faster[-1]:.2f}x as fast",
        )
    yield Row("Train on tables, geometric mean", "", "", f"{geometric_mean(slower):.1f}x as long")
    yield Row("`predict_one` on tables, geometric mean", "", "", f"{geometric_mean(faster):.2f}x as fast")


def _requests(graph: Arrivals) -> list[dict[str, Any]]:
    """Later nodes as raw JSON rows, each with all its edges to the past."""

    def records(frame: pd.DataFrame) -> Any:
        return json.loads(frame.to_json(orient="records", date_format="iso"))

    known, edges = set(graph.nodes.id[graph.old]), graph.edges[~graph.old_edges]
    edges = edges[edges.source.isin(known) | edges.target.isin(known)]
    return [
        {
            "features": row,
            "node_id": row["id"],
            "edges": records(edges[(edges.source == row["id"]) | (edges.target == row["id"])]),
        }
        for row in records(graph.nodes[~graph.old].drop(columns="label").head(_TIMED))
    ]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (default, best, no_options)}
    for chosen in sys.argv[1:] or parts:
        print("\n".join(parts[chosen]()), end="\n\n", flush=True)

"""Large graphs with types, weights and time: training, predicting a file, and adding to a served model."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from amendflow import Predictor
from amendflow.data.example import fraud_tables
from amendflow.evaluation.timing import latencies
from benchmarks.measure import AMEND, Row, scratch, use

EDGES_PER_NODE = 10
_IN_TIME = ("--time-column", "joined", "--score-after", "1d")


def _write(folder: Path, size: int, prefix: str = "", years_later: int = 0) -> list[str]:
    """The fraud example, with further payments to earlier accounts up to `EDGES_PER_NODE`. Returns the options."""
    (nodes, edges), rng = fraud_tables(size), np.random.default_rng(size)
    payer = rng.integers(1, size, EDGES_PER_NODE * size - len(edges))
    more = {"source": nodes.id.array[payer], "target": nodes.id.array[rng.integers(payer)], "type": "payment"}
    more |= {"amount": rng.lognormal(3.4, 0.9, len(payer)).round(2)}
    more |= {"time": nodes.joined.array[payer] + pd.to_timedelta(rng.integers(200_000, size=len(payer)), "s")}
    edges, later = pd.concat([edges, pd.DataFrame(more)]), pd.Timedelta(days=400 * years_later)
    nodes.assign(id=prefix + nodes.id, joined=nodes.joined + later).to_parquet(folder / f"{prefix}nodes.parquet")
    edges = edges.assign(source=prefix + edges.source, target=prefix + edges.target, time=edges.time + later)
    edges.to_parquet(folder / f"{prefix}edges.parquet", index=False)
    return ["--nodes", f"{prefix}nodes.parquet", "--edges", f"{prefix}edges.parquet"]


def in_time() -> Iterator[Row]:
    """Whole commands. The model of a tenth is then given a million new nodes: first to predict, then to keep."""
    with scratch() as folder:
        large, small = (
            use(AMEND, "run", *_write(folder, size), *_IN_TIME, "--json", folder=folder) for size in (500_000, 50_000)
        )
        yield Row(
            "`amend run` on 500,000 nodes and 5 M typed, timed edges",
            f"{large.seconds:.0f} s, {large.gigabytes:.1f} GB",
            f"{small.seconds:.0f} s, {small.gigabytes:.1f} GB (a tenth of each)",
            f"{large.seconds / small.seconds:.1f}x time, {large.gigabytes / small.gigabytes:.1f}x memory",
        )
        use(AMEND, "export", json.loads(small.output)["runs"][0]["run_id"], "--output", "small", folder=folder)
        new = _write(folder, 1_000_000, "new-", 1)
        usage = use(AMEND, "predict", "small", *new, "--output", "out.parquet", folder=folder)
        yield Row(
            "`amend predict` on a million new nodes with 10 M such edges",
            f"{usage.seconds:.0f} s, {usage.gigabytes:.1f} GB",
        )
        usage = use(AMEND, "update", "small", *new, "--output", "large", folder=folder)
        yield Row("`amend update` with the same", f"{usage.seconds:.0f} s, {usage.gigabytes:.1f} GB")
        big, little = (_add_one(Predictor.load(folder / name)) for name in ("large", "small"))
    what = "`add` of one node with 20 edges, to a model of a million nodes"
    yield Row(what, f"{big:.2f} ms", f"{little:.2f} ms (of 50,000)", f"{big / little:.2f}x")


def _add_one(predictor: Predictor) -> float:
    """The median milliseconds."""
    ids, rng, moment = predictor.bundle.ids, np.random.default_rng(0), "2028-01-01 12:00:00"
    row = predictor.example() | {"joined": moment}

    def addition(name: str) -> tuple[list[dict[str, object]], list[dict[str, object]]]:
        others = map(ids.name, rng.integers(ids.size, size=20).tolist())
        edges = [
            {"source": name, "target": other, "type": "payment", "amount": 9.5, "time": moment} for other in others
        ]
        return [{"id": name, "features": row}], edges

    additions = iter([addition(f"added-{number}") for number in range(1000)])
    return 1e3 * float(np.median(latencies(lambda _: predictor.add(*next(additions)), range(500), rounds=1)))

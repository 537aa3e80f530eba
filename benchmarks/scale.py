"""Large graphs: peak memory, and how cost grows."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import scipy.sparse as sp

from amendflow.data.demo import demo_graph
from amendflow.graph.graph import Graph
from benchmarks.measure import AMEND, Row, scratch, use


def physics() -> Iterator[Row]:
    with scratch() as folder:
        usage = use(AMEND, "run", "--dataset", "physics", folder=folder)
    yield Row("`amend run --dataset physics`", f"{usage.gigabytes:.2f} GB, {usage.seconds:.0f} s")


def write_tables(graph: Graph, folder: Path, suffix: str) -> list[object]:
    """Write the graph as a user's two files, and return the options that name them."""
    source, target = sp.triu(graph.adj).coords
    columns = {f"x{i}": column for i, column in enumerate(np.asarray(graph.features).T)}
    tables = {"nodes": {"id": np.arange(graph.size), **columns, "label": graph.y}}
    tables["edges"] = {"source": source, "target": target}
    write = pyarrow.csv.write_csv if suffix == "csv" else pyarrow.parquet.write_table
    for name, table in tables.items():
        write(pa.table(table), folder / f"{name}.{suffix}")
    return ["--nodes", f"nodes.{suffix}", "--edges", f"edges.{suffix}"]


def growth() -> Iterator[Row]:
    """Stage times, reading the files included, so that start-up does not flatter the ratio."""
    for suffix in ("parquet", "csv"):
        found = []
        for nodes in (50_000, 500_000):
            with scratch() as folder:
                files = write_tables(demo_graph(nodes, degree=20), folder, suffix)
                usage = use(AMEND, "run", *files, "--json", folder=folder)
            found.append((sum(json.loads(usage.output)["runs"][0]["seconds"].values()), usage.gigabytes))
        (small, little), (large, much) = found
        yield Row(
            f"500,000 nodes and 5 M edges from {suffix}",
            f"{large:.1f} s, {much:.2f} GB",
            f"{small:.1f} s, {little:.2f} GB (a tenth of each)",
            f"{large / small:.1f}x time, {much / little:.1f}x memory",
        )


def products() -> Iterator[Row]:
    with scratch() as folder:
        # In a process of its own, so that this one holds no copy of the graph meanwhile.
        use(sys.executable, "-m", "benchmarks.scale", folder)
        usage = use(AMEND, "run", "--nodes", "nodes.parquet", "--edges", "edges.parquet", "--json", folder=folder)
    (run,) = json.loads(usage.output)["runs"]
    print(run["seconds"], file=sys.stderr)
    yield Row(
        "`amend run` on 2.45 M nodes, 62 M edges, 100 features, 47 classes, from Parquet",
        f"{usage.seconds / 60:.1f} min, {usage.gigabytes:.1f} GB, {run['student']['accuracy']:.1%}",
        f"{run['mlp']['accuracy']:.1%} (plain MLP)",
    )


if __name__ == "__main__":
    write_tables(demo_graph(2_450_000, degree=50.6, features=100, classes=47), Path(sys.argv[1]), "parquet")

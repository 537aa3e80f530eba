"""Large graphs: time and peak memory."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import scipy.sparse as sp

from amendflow.data.demo import demo_graph
from amendflow.graph.graph import Graph
from benchmarks.measure import AMEND, Row, scratch, use


def physics() -> Iterator[Row]:
    with scratch() as folder:
        usage = use(AMEND, "run", "--dataset", "physics", folder=folder)
    yield Row("`amend run --dataset physics`", f"{usage.gigabytes:.2f} GB, {usage.seconds:.0f} s")


def write_tables(graph: Graph, folder: Path) -> None:
    """Write the graph as a user's two files."""
    source, target = sp.triu(graph.adj).coords
    columns = {f"x{i}": column for i, column in enumerate(np.asarray(graph.features).T)}
    tables = {"nodes": {"id": np.arange(graph.size), **columns, "label": graph.y}}
    tables["edges"] = {"source": source, "target": target}
    for name, table in tables.items():
        pyarrow.parquet.write_table(pa.table(table), folder / f"{name}.parquet")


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
    write_tables(demo_graph(2_450_000, degree=50.6, features=100, classes=47), Path(sys.argv[1]))

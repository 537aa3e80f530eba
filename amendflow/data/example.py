"""Made-up customer tables for the tutorial. `python -m amendflow.data.example` writes them as two CSV files."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from amendflow.arrays import Frame
from amendflow.data.demo import demo_graph

_WORDS = np.array(["thanks", "great", "upgrade", "invoice", "login", "export", "slow", "refund", "cancel"])


def example_tables(size: int = 2_000, seed: int = 0) -> tuple[Frame, Frame]:
    """Customers, of whom 70% have a known `label`, and who knows whom. Friends tend to act alike."""
    graph, rng = demo_graph(size, classes=3, seed=seed), np.random.default_rng([seed, 1])

    def hint(strength: float) -> np.ndarray:
        return np.asarray(strength * (graph.y - 1) + rng.standard_normal(size))

    words = _WORDS[np.clip(4 + 2 * np.stack([hint(0.3) for _ in range(3)], axis=1), 0, 8).round().astype(int)]
    ids = "u" + pd.Series(np.arange(size)).astype("str")
    nodes = pd.DataFrame(
        {
            "id": ids,
            "age": pd.Series(np.clip(40 - 9 * hint(0.4), 18, 90).round(), dtype="Int64").mask(rng.random(size) < 0.05),
            "spend": np.exp(3 - hint(0.4)).round(2),
            "plan": np.array(["team", "pro", "free"])[np.digitize(hint(0.4), [-0.5, 0.5])],
            "newsletter": hint(0.3) < 0,
            "joined": (np.datetime64("2023-01-01") + (200 * hint(0.2)).astype(int)).astype(str),
            "last_ticket": list(map(" ".join, words.tolist())),
            "label": pd.Series(np.array(["upgrades", "stays", "leaves"])[graph.y]).mask(rng.random(size) < 0.3),
        }
    )
    source, target = graph.adj.tocoo().coords
    once = source < target
    return nodes, pd.DataFrame({"source": ids.array[source[once]], "target": ids.array[target[once]]})


if __name__ == "__main__":
    for path, table in zip((Path("customers.csv"), Path("friends.csv")), example_tables(), strict=True):
        if path.exists():
            sys.exit(f"{path} exists already; run this in an empty folder.")
        table.to_csv(path, index=False)
        print(f"Wrote {path}: {len(table):,} rows")

"""Made-up tables for the tutorials. `python -m amendflow.data.example [customers|fraud]` writes them as CSV files."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from amendflow.arrays import Array, Frame
from amendflow.data.demo import demo_graph

_WORDS = np.array(["thanks", "great", "upgrade", "invoice", "login", "export", "slow", "refund", "cancel"])
_LINKS = ("device", "referral", "payment")
_DAYS = 365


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


def fraud_tables(size: int = 6_000, seed: int = 0) -> tuple[Frame, Frame]:
    """A year of accounts in the order they joined, and the devices, referrals and payments that link them.

    About 5% are `fraud`, and join in bursts that link mostly to each other. Honest groups, such as families, join
    together too, but more slowly, and pay each other less. An account's own columns say little.
    """
    rng = np.random.default_rng([seed, 2])
    fraud, group, day = _signups(size, rng)
    grouped = np.flatnonzero(group >= 0)
    order = grouped[np.argsort(group[grouped], kind="stable")]
    members = np.bincount(group[grouped])
    inside = np.repeat(grouped, rng.poisson(np.where(fraud[grouped], 2.2, 1.5)))
    mates = order[(np.cumsum(members) - members)[group[inside]] + rng.integers(members[group[inside]])]
    outside = np.repeat(np.arange(size), rng.poisson(np.where(fraud, 0.5, 1.6)))
    source, target = np.r_[inside, outside], np.r_[mates, rng.integers(outside + 1)]
    shady = fraud[source] & fraud[target]
    kind = np.where(
        shady, rng.choice(_LINKS, len(source), p=(0.4, 0.2, 0.4)), rng.choice(_LINKS, len(source), p=(0.15, 0.25, 0.6))
    )
    amount = np.exp(rng.normal(3.4 + shady, 0.9)).round(2)
    when = np.maximum(day[source], day[target]) + rng.exponential(np.where(shady, 0.4, 1.5))

    ids = np.char.add("a", np.arange(size).astype(str))
    accounts = pd.DataFrame(
        {
            "id": ids,
            "joined": _moments(day),
            "age": np.clip(rng.normal(39 - 3 * fraud, 12), 18, 90).astype(int),
            "first_deposit": np.exp(rng.normal(4 - 0.25 * fraud, 1)).round(2),
            "channel": np.array(["web", "app", "partner"])[np.digitize(rng.normal(0.25 * fraud), [0, 1])],
            "label": np.where(fraud, "fraud", "honest"),
        }
    )
    links = pd.DataFrame(
        {
            "source": ids[source],
            "target": ids[target],
            "type": kind,
            "amount": np.where(kind == "payment", amount, np.nan),
            "time": _moments(when),
        }
    )
    return accounts, links[source != target].sort_values("time", kind="stable", ignore_index=True)


def _signups(size: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Whether each account is a fraud, its group or -1, and the day on which it joined; the earliest first."""
    frauds, grouped = round(0.05 * size), round(0.25 * size)
    rings, families = max(frauds // 8, 1), max(grouped // 5, 1)
    group = np.full(size, -1)
    group[:frauds] = rng.integers(rings, size=frauds)
    group[frauds : frauds + grouped] = rings + rng.integers(families, size=grouped)
    # Rings are spread over the year, so that every month has some.
    starts = _DAYS * np.r_[(np.arange(rings) + rng.random(rings)) / rings, rng.random(families)]
    fraud = np.arange(size) < frauds
    day = np.where(group < 0, _DAYS * rng.random(size), starts[group] + rng.exponential(np.where(fraud, 0.7, 3)))
    order = np.argsort(day := day % _DAYS)
    return fraud[order], group[order], day[order]


def _moments(days: Array) -> Array:
    return np.asarray(np.datetime64("2025-01-01T00:00:00") + (86_400 * days).astype("timedelta64[s]"))


def _fraud_files() -> dict[str, Frame]:
    """Eleven months to train on, and the twelfth."""
    accounts, links = fraud_tables()
    old_accounts, old_links = accounts.joined < "2025-12-01", links.time < "2025-12-01"
    files = {"accounts": accounts[old_accounts], "links": links[old_links]}
    return files | {"new_accounts": accounts[~old_accounts], "new_links": links[~old_links]}


def main(arguments: list[str]) -> None:
    """Write an example's files into the current folder, if none of them is there."""
    if arguments not in ([], ["customers"], ["fraud"]):
        sys.exit("Usage: python -m amendflow.data.example [customers|fraud]")
    tables = (
        _fraud_files() if "fraud" in arguments else dict(zip(("customers", "friends"), example_tables(), strict=True))
    )
    files = {Path(f"{name}.csv"): table for name, table in tables.items()}
    for path in filter(Path.exists, files):
        sys.exit(f"{path} exists already; run this in an empty folder.")
    for path, table in files.items():
        table.to_csv(path, index=False)
        print(f"Wrote {path}: {len(table):,} rows")


if __name__ == "__main__":
    main(sys.argv[1:])

"""The script that an engineer would write in place of amendflow: LightGBM on aggregates of each node's neighbours."""

import lightgbm
import numpy as np
import pandas as pd
import scipy.sparse as sp

from amendflow.arrays import Floats
from benchmarks.arrivals import PAST, Arrivals

SETTINGS = {"learning_rate": 0.05, "colsample_bytree": 0.5, "subsample": 0.8, "subsample_freq": 1, "reg_lambda": 5}
PERIODS = 5
"""In time, the past is cut into that many periods, and a node sees the labels of earlier ones."""


def _columns(graph: Arrivals) -> pd.DataFrame:
    table = graph.nodes.drop(columns=["id", "label", *filter(None, [graph.task.get("time")])])
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].where(table[name].isin(table[name][graph.old].value_counts().index[:30]))
    numbers = pd.get_dummies(table).astype("float32") if table.shape[1] else table
    return numbers.fillna(numbers[graph.old].median())


def _seen_edges(graph: Arrivals, edges: pd.DataFrame) -> pd.DataFrame:
    """Each edge from both ends, as far as that end sees it when it is scored."""
    rows = pd.Series(np.arange(len(graph.nodes)), graph.nodes.id)
    source, target = rows[edges.source].to_numpy(), rows[edges.target].to_numpy()
    kind, rest = edges.get("type", ""), edges.drop(columns=["source", "target"])
    out = rest.assign(node=source, other=target, relation=kind)
    back = rest.assign(node=target, other=source, relation=kind + "<" * graph.task.get("directed", False))
    seen = pd.concat([out, back], ignore_index=True).assign(wait=0.0)
    if "time" in graph.task:
        joined = graph.nodes[graph.task["time"]].to_numpy()
        exists = seen.time if "time" in seen else np.maximum(joined[seen.node], joined[seen.other])
        seen["wait"] = (exists - joined[seen.node]) / np.timedelta64(1, "D")
    return seen[seen.wait <= graph.task.get("wait_days", 0)]


def aggregates(graph: Arrivals, edges: pd.DataFrame) -> Floats:
    """One row for each node. Only the labels of the past are read."""
    size, own, seen = len(graph.nodes), _columns(graph).to_numpy("float32"), _seen_edges(graph, edges)
    labels = graph.labels.where(pd.Series(graph.old), axis=0).to_numpy("float32")
    values = [name for name in edges if name not in ("source", "target", "type", "time")]
    period = np.ceil(np.minimum(graph.order / PAST, 1.1) * PERIODS)

    def matrix(part: pd.DataFrame) -> sp.csr_array:
        return sp.csr_array((np.ones(len(part), "float32"), (part.node, part.other)), (size, size))

    def mean(adj: sp.csr_array, of: Floats) -> Floats:
        return adj @ of / np.maximum(adj.sum(axis=1), 1)[:, None]

    def with_share(sums: Floats) -> list[Floats]:
        return [sums[:, 1:] / np.where(sums[:, :1] > 0.5, sums[:, :1], np.nan), sums[:, :1]]

    told = np.hstack([~np.isnan(labels[:, :1]), np.nan_to_num(labels)])
    near, at_once = matrix(seen), matrix(seen[seen.wait <= 0])
    degree, parts = np.log1p(at_once.sum(axis=1))[:, None], [own, mean(near, mean(at_once, own))]
    if "time" not in graph.task:
        parts += with_share(near @ (near @ told) - (near * near).sum(axis=1)[:, None] * told)
    for _, part in seen.groupby("relation"):
        adj, earlier = matrix(part), part[period[part.other] < period[part.node]] if "time" in graph.task else part
        parts += [adj.sum(axis=1)[:, None], mean(adj, degree), *with_share(matrix(earlier) @ told)]
        groups = pd.DataFrame(np.hstack([own[part.other], part[values]], dtype="float32")).groupby(part.node.to_numpy())
        parts += [found.reindex(range(size)) for found in (groups.mean(), groups.max(), groups.min())]
        parts += [part.groupby("node")[values].sum().reindex(range(size))]
    return np.hstack(parts, dtype="float32")


def fit(graph: Arrivals, seed: int) -> list[lightgbm.Booster]:
    """One booster for each label. The newest fifth of the past chooses the rounds, and then all of it is fitted."""
    labels = graph.labels.to_numpy()
    usable = graph.old & ~np.isnan(labels[:, 0])
    x, late = aggregates(graph, graph.edges[graph.old_edges])[usable], graph.order[usable] > 0.8 * PAST
    settings = SETTINGS | {"objective": "l2" if graph.numeric else "binary", "seed": seed, "n_jobs": 1, "verbose": -1}
    boosters = []
    for y in labels[usable].T.copy():
        early, check = lightgbm.Dataset(x[~late], y[~late]), lightgbm.Dataset(x[late], y[late])
        trial = lightgbm.train(settings, early, 1000, [check], callbacks=[lightgbm.early_stopping(40, verbose=False)])
        boosters.append(lightgbm.train(settings, lightgbm.Dataset(x, y), trial.best_iteration))
    return boosters


def predict(boosters: list[lightgbm.Booster], rows: Floats) -> Floats:
    return np.column_stack([booster.predict(rows, num_threads=1) for booster in boosters])

"""Graphs as users have them, cut into the past and the nodes that arrive later.

Each is a folder `AMEND_DATA_DIR/tables/NAME`; `docs/results.md` describes its files.
"""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, r2_score

import amendflow
from amendflow.arrays import Floats
from amendflow.data.catalog import data_dir

PAST = 0.75


def table_graphs() -> list[str]:
    return sorted(path.parent.name for path in data_dir().glob("tables/*/task.json"))


@dataclass(frozen=True)
class Arrivals:
    nodes: pd.DataFrame
    edges: pd.DataFrame
    task: dict[str, Any]
    order: Floats
    """When each node arrives, from 0 to 1: in time if there is one, and else at random."""

    @classmethod
    def read(cls, name: str, seed: int) -> "Arrivals":
        folder = data_dir() / "tables" / name
        nodes, task = pd.read_parquet(folder / "nodes.parquet"), json.loads((folder / "task.json").read_text())
        moments = nodes[task["time"]] if "time" in task else pd.Series(np.random.default_rng(seed).random(len(nodes)))
        return cls(
            nodes, pd.read_parquet(folder / "edges.parquet"), task, moments.rank(method="max", pct=True).to_numpy()
        )

    @property
    def old(self) -> np.ndarray:
        return self.order <= PAST

    @property
    def old_edges(self) -> np.ndarray:
        known = self.nodes.id[self.old]
        old = self.edges.source.isin(known) & self.edges.target.isin(known)
        if "time" in self.edges:
            old &= self.edges.time <= self.nodes[self.task["time"]][self.old].max()
        return old.to_numpy()

    @property
    def numeric(self) -> bool:
        return self.task["task"] == "regression"

    @property
    def labels(self) -> pd.DataFrame:
        """One column for each thing to predict; NaN in the rows of nodes without a label."""
        label = self.nodes.label
        if self.numeric:
            return label.to_frame()
        marks = label.str.get_dummies("|").astype(float).where(label.notna(), axis=0)
        return marks[[self.task["positive"]]] if "positive" in self.task else marks

    def options(self) -> dict[str, Any]:
        """What a user would have to tell `distill`."""
        wait = self.task.get("wait_days")
        told = {
            "directed": self.task.get("directed"),
            "time_column": self.task.get("time"),
            "score_after": wait and f"{wait}d",
        }
        return {name: value for name, value in told.items() if value}

    def train(self, **settings: Any) -> amendflow.Result:
        return amendflow.distill(self.nodes[self.old], self.edges[self.old_edges], **settings)

    def predict(self, predictor: amendflow.Predictor) -> Floats:
        new = self.nodes[~self.old].drop(columns="label")
        answers = predictor.predict(new, self.edges[~self.old_edges], probabilities=not self.numeric)
        return answers[["prediction"] if self.numeric else [f"probability_{name}" for name in self.labels]].to_numpy()

    @property
    def metric(self) -> str:
        return "r2" if self.numeric else "average_precision"

    def score(self, predicted: Floats) -> float:
        """Of the later nodes, by scikit-learn."""
        truth = self.labels[~self.old].to_numpy()
        labelled = ~np.isnan(truth[:, 0])
        truth, predicted = truth[labelled], predicted[labelled]
        if self.numeric:
            return float(r2_score(truth, predicted))
        occurs = truth.any(axis=0)
        return float(average_precision_score(truth[:, occurs], predicted[:, occurs]))

"""Briefly trained models of every task and both stores, each with nodes and edges that came later."""

import json
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from fastapi.testclient import TestClient

import amendflow
from amendflow.data.example import example_tables, fraud_tables
from amendflow.serving import http, live
from amendflow.serving.journal import Journal

BRIEF = {"epochs": 8, "teacher_epochs": 3, "compare_mlp": False, "compare_trees": False, "refit": True}
LATER = 40


def _numbers(power):
    nodes, edges = example_tables(400)
    return nodes.assign(label=nodes.spend**power).drop(columns="spend"), edges


def _sets():
    nodes, edges = example_tables(400)
    return nodes.assign(label=nodes.label + "|" + nodes.plan).drop(columns="plan"), edges


CASES = {
    "classes": (lambda: example_tables(400), {}),
    "fraud": (lambda: fraud_tables(900), {"time_column": "joined", "score_after": "2d", "flag_share": 0.3}),
    "heavy tails": (lambda: _numbers(3), {"task": "regression"}),
    "sets": (_sets, {}),
    "opinions": (lambda: example_tables(400), {"neighbors": "opinions"}),
    "opinions on numbers": (lambda: _numbers(0.1), {"task": "regression", "neighbors": "opinions"}),
}


class Case(NamedTuple):
    predictor: amendflow.Predictor
    nodes: pd.DataFrame
    edges: pd.DataFrame

    def request(self, labels=False):
        """The later nodes and their edges, as JSON."""
        nodes = [
            {"id": row.pop("id"), "features": row} | ({"label": label} if labels else {})
            for row in records(self.nodes)
            for label in [row.pop("label")]
        ]
        return {"nodes": nodes, "edges": records(self.edges)}


@cache
def case(name):
    """Shared between tests, so add nothing to its predictor."""
    tables, settings = CASES[name]
    nodes, edges = tables()
    later = nodes.tail(LATER).reset_index(drop=True)
    new = edges.source.isin(later.id) | edges.target.isin(later.id)
    return Case(amendflow.distill(nodes.head(-LATER), edges[~new], **BRIEF, **settings).predictor, later, edges[new])


def records(frame):
    return json.loads(frame.to_json(orient="records", date_format="iso"))


def assert_same(answers, expected):
    """`answers` have the values of the frame that `Predictor.predict` gave."""
    answers = pd.DataFrame(answers)
    for name in {"prediction", "confidence", "low", "high"} & set(expected):
        if expected[name].dtype.kind == "f":
            np.testing.assert_allclose(answers[name], expected[name], rtol=1e-3, atol=1e-5)
        else:
            assert answers[name].tolist() == expected[name].tolist()


@contextmanager
def serving(folder, journal=None, token=None):
    """A client of the application that serves `folder`. `client.live.refresh()` looks for a new version."""
    (scratch := folder.with_name(f"scratch-{len(list(folder.parent.iterdir()))}")).mkdir()
    said = []
    model = live.LiveModel(
        live.Publisher(live.FolderSource(folder), scratch), said.append, journal and Journal(journal)
    )
    with TestClient(http.create_app(model, token), base_url="http://127.0.0.1:8000") as client:
        client.live, client.said, client.folder = model, said, folder
        yield client

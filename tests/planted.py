"""Tables with a signal planted in the graph, and for each task its labels and a score worked out by scikit-learn."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.metrics import accuracy_score, average_precision_score, r2_score

COMMUNITIES = 3
SIZE, LINKS, INSIDE = 600, 4, 0.8
"""Each node links to that many earlier ones, and this share of its links stays in its community."""
STRENGTH = 1.2
"""Each community shifts one column by this many deviations. Alone, the columns are right about 68% of the time."""
CLASSES = np.array(["a", "b", "c"])
VALUES = np.array([10.0, 20.0, 30.0])
SETS = np.array([[1, 0, 0], [0, 1, 1], [1, 1, 0]])


def planted_tables(seed=0):
    """Nodes in the order that they joined, without labels; their edges; and each node's community."""
    rng = np.random.default_rng(seed)
    community = rng.integers(COMMUNITIES, size=SIZE)
    x = rng.standard_normal((SIZE, COMMUNITIES)) + STRENGTH * np.eye(COMMUNITIES)[community]
    nodes = pd.DataFrame(x).add_prefix("x").assign(id=[f"n{node}" for node in range(SIZE)])
    pairs = set()
    for node in range(1, SIZE):
        alike = np.flatnonzero(community[:node] == community[node])
        for inside in rng.random(LINKS) < INSIDE:
            pairs.add((f"n{node}", f"n{rng.choice(alike) if inside and len(alike) else rng.integers(node)}"))
    return nodes, pd.DataFrame(sorted(pairs), columns=["source", "target"]), community


def best_guess(nodes):
    """Each community's probability given a node's columns: no model without the graph can expect to do better."""
    return softmax(STRENGTH * nodes.filter(regex=r"^x\d").to_numpy(), axis=1)


def _probabilities(values):
    return pd.DataFrame(values, columns=[f"probability_{name}" for name in CLASSES])


class Task(NamedTuple):
    labels: Callable
    """From communities to the cells of the label column."""
    answers: Callable
    """From the communities' probabilities to the table that `predict` would give."""
    metric: str
    score: Callable
    """From label cells and such a table to the `metric`."""
    teacher: Callable
    """From the communities' probabilities to the outputs of a user's own teacher."""


TASKS = {
    "classification": Task(
        CLASSES.take,
        lambda shares: pd.DataFrame({"prediction": CLASSES[shares.argmax(axis=1)]}),
        "accuracy",
        lambda labels, answers: accuracy_score(labels, answers.prediction),
        np.log,
    ),
    "regression": Task(
        lambda community: VALUES[community] + np.sin(np.arange(len(community))),
        lambda shares: pd.DataFrame({"prediction": shares @ VALUES}),
        "r2",
        lambda labels, answers: r2_score(labels, answers.prediction),
        lambda shares: shares @ VALUES,
    ),
    "multilabel": Task(
        lambda community: ["|".join(CLASSES[row > 0]) for row in SETS[community]],
        lambda shares: _probabilities(shares @ SETS),
        "average_precision",
        lambda labels, answers: average_precision_score(labels.str.get_dummies(), answers.filter(like="probability_")),
        lambda shares: np.log(shares @ SETS) - np.log1p(-shares @ SETS),
    ),
}

"""What matters to a model over many nodes."""

from dataclasses import replace

import numpy as np

from amendflow.model.bundle import Bundle
from amendflow.model.store import Batch
from amendflow.reasons.explainer import Explainer
from amendflow.targets.explained import explained

SAMPLE = 256
"""Enough nodes to rank the few reasons that a figure shows."""


def score_name(bundle: Bundle) -> str:
    """The unit of `importances`, such as `log-odds of fraud`."""
    return explained(bundle.target).name()


def importances(bundle: Bundle, batch: Batch) -> list[tuple[str, float]]:
    """Each reason that has an effect, with the effect's mean size on a sample of the batch; largest first.

    Nodes that are new to the model are all taken, since they may be each other's neighbours.
    """
    places = np.arange(len(batch.nodes))
    kept = places[(places % (1 + (len(places) - 1) // SAMPLE or 1) == 0) | (batch.nodes >= bundle.store.size)]
    by_node = {name: getattr(batch, name) for name in ("nodes", "x", "times", "label_cutoffs", "withheld")}
    batch = replace(batch, **{name: values[kept] for name, values in by_node.items() if values is not None})
    explainer = Explainer(bundle)
    sums = [np.zeros(len(explainer.names))]
    explainer.each_block(batch, lambda effects: sums.append(np.abs(effects.values).sum(axis=0)))
    totals = np.sum(sums, axis=0)
    order = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)].tolist()
    return [(explainer.names[place], float(totals[place]) / len(kept)) for place in order]

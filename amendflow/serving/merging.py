"""Laying a journal's entry over a model that was made after it, and so may hold newer data on the same nodes.

A label or a node's columns are taken from the entry if the model lacks them, or still has what the entry replaced.
If the model has anything else, its own files have changed since, and it keeps that.
"""

import hashlib
import math
from typing import Any, NamedTuple

import numpy as np

from amendflow.arrays import Floats
from amendflow.graph.graph import Role
from amendflow.model.bundle import Bundle
from amendflow.model.fact_store import FactStore
from amendflow.model.ids import id_text
from amendflow.model.opinions import OpinionStore
from amendflow.serving.records import Record
from amendflow.targets.decision import Decision

_UNTOLD = 0.25
"""For the entries of a label's vector that a row lacks: such a class wins if no other does, and a label is left out."""
_SAME_NUMBER = 1e-4
"""Two models keep a number on their own scales, in single precision."""


class Held(NamedTuple):
    """What a model holds of one node; `None` where it has nothing."""

    label: Any = None
    columns: str | None = None
    """A checksum of their encoding. A model that was trained anew has another."""


def held(bundle: Bundle, name: str) -> Held:
    """Of the node with this id."""
    store, row = bundle.store, bundle.ids.find(name)
    if row < 0:
        return Held()
    values, vector = store.arrays["rows"][row], np.full(bundle.target.width, _UNTOLD, np.float32)
    if isinstance(store, FactStore):
        slot = store.recipe.label_slot
        vector[list(store.recipe.told)] = values[slot + 1 :]
        columns = hashlib.sha256(values[:slot].tobytes()).hexdigest()[:16] if values[1] else None
        return Held(_label(bundle, vector) if values[slot] else None, columns)
    if not isinstance(store, OpinionStore) or not store.belief_gain:
        return Held()
    # Such a row starts with the node's label or the teacher's belief, and takes nothing from later columns.
    vector, role = values[: len(vector)] / np.float32(store.belief_gain), bundle.roles[row]
    given = role == Role.TRAIN or (role == Role.ADDED and store.arrays["weights"][row] == 1)
    return Held(_label(bundle, vector) if given or (vector.any() and np.isin(vector, (0, 1)).all()) else None)


def _label(bundle: Bundle, vector: Floats) -> Any:
    return bundle.target.prediction(bundle.target.logits(vector[None])[0].tolist(), Decision()).label


def without_outdated(bundle: Bundle, own_nodes: int, node: Record, before: dict[str, Any]) -> Record:
    """An entry's `node` without what the model has newer. Rows from `own_nodes` up came from the journal."""
    name = id_text(node["id"])
    if not 0 <= bundle.ids.find(name) < own_nodes:
        return node
    now, then = held(bundle, name), Held(*before[name])
    kept = dict(node)
    if now.label is not None and not _same(now.label, then.label):
        kept["label"] = None
    if not isinstance(bundle.store, FactStore) or now.columns not in (None, then.columns):
        kept["features"] = None
    return kept


def _same(label: Any, other: Any) -> bool:
    if isinstance(label, float) and isinstance(other, float):
        return math.isclose(label, other, rel_tol=_SAME_NUMBER, abs_tol=_SAME_NUMBER**2)
    return bool(label == other)

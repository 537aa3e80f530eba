"""A store whose nodes take facts from their neighbours: by relation, and as things stood at a node's time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from amendflow.arrays import Array, Floats, Matrix, Nodes
from amendflow.model.facts import Ramps, Recipe
from amendflow.model.facts_of_many import EDGES_AT_ONCE, FactsOfMany
from amendflow.model.facts_of_one import FactsOfOne
from amendflow.model.links import Links
from amendflow.model.store import Batch, Neighborhoods, NodeStore, OneNode

_SLOTS_AT_ONCE = 16


@dataclass(eq=False, kw_only=True)
class FactStore(NodeStore):
    """Its arrays are the recipe's `rows` and `totals`, and the `signals` that follow from both.

    Totals make the second hop cost nothing, however many edges a neighbour has. They leave out the node that asks, so
    no node sees its own label, and a new node reads them just as they are stored.
    """

    recipe: Recipe
    ramps: Ramps | None = None
    latest_label: float = -np.inf
    """No labelled node here appeared later than this."""

    @classmethod
    def of(cls, recipe: Recipe, rows: Floats, links: Links, times: Floats | None, **more: Any) -> "FactStore":
        """The store of nodes with these `rows`."""
        arrays = links.arrays(len(rows))
        adj = sp.csr_array((np.ones(len(arrays["other"])), arrays["other"], arrays["starts"]), (len(rows),) * 2)
        slots = [slot for part in recipe.total_slots for slot in part]
        totals = np.empty((len(rows), len(slots)))
        for start in range(0, len(slots), _SLOTS_AT_ONCE):
            block = slice(start, start + _SLOTS_AT_ONCE)
            totals[:, block] = adj @ rows.take(slots[block], 1).astype(float)
        store = cls(links, len(rows), {"rows": rows, "totals": totals}, recipe=recipe, **more)
        if times is not None:
            store.arrays["times"] = times.copy()
            store.latest = float(arrays["time"].max(initial=times.max()))
            store.latest_label = float(times[rows[:, recipe.label_slot] > 0].max(initial=-np.inf))
        return store

    @classmethod
    def restore(cls, values: Mapping[str, Any], arrays: Mapping[str, Array], /, **common: Any) -> Self:
        ramps = Ramps(arrays["source"], arrays["slope"], arrays["shift"], arrays["usual"])
        latest = -np.inf if values["latest_label"] is None else values["latest_label"]
        return cls(recipe=Recipe.restore(values, arrays), ramps=ramps, latest_label=latest, **common)

    def constants(self) -> tuple[dict[str, Any], dict[str, Array]]:
        values, arrays = self.recipe.constants()
        return values | {"latest_label": self.latest_label}, arrays | vars(self.ramps)

    @property
    def reads_labels(self) -> bool:
        return True

    @property
    def linking(self) -> slice:
        return slice(-1, None)

    def context(self, values: Floats) -> Floats:
        assert self.ramps
        return self.ramps(values)

    def node_arrays(self) -> dict[str, Array]:
        self._keep_signals()
        return super().node_arrays()

    def for_one(self, weights: Floats, bias: Floats) -> OneNode:
        self._keep_signals()
        assert self.ramps
        return FactsOfOne(self, self.recipe, self.ramps, weights, bias, lambda: self.latest_label)

    def _keep_signals(self) -> None:
        if "signals" not in self.arrays:
            starts = range(0, self.size, EDGES_AT_ONCE)
            blocks = [self._signals(slice(start, start + EDGES_AT_ONCE)) for start in starts]
            self.arrays["signals"] = np.concatenate(blocks)

    def _signals(self, nodes: Nodes | slice) -> Floats:
        totals, split = self.arrays["totals"][nodes], len(self.recipe.total_slots[0])
        signals = self.recipe.neighbor_signals(self.arrays["rows"][nodes], totals[:, :split], totals[:, split:])
        return np.ascontiguousarray(signals.T)

    def neighborhoods(self, batch: Batch, opinion: object = None) -> Neighborhoods:
        return FactsOfMany(self, self.recipe, batch).neighborhoods()

    def add(self, batch: Batch, labels: Floats, opinion: Callable[[Matrix], Floats], has_columns: Array) -> None:
        self._keep_signals()
        recipe, first = self.recipe, self.size
        slots = [slot for part in recipe.total_slots for slot in part]
        updated = recipe.rows(batch.x, labels)
        known = np.flatnonzero(batch.nodes < first)
        before = self.arrays["rows"][batch.nodes[known]]
        for kept, part in (
            (~has_columns, slice(recipe.label_slot)),
            (np.isnan(labels[:, 0]), slice(recipe.label_slot, None)),
        ):
            updated[known[kept[known]], part] = before[kept[known], part]
        change = (updated[known].astype(float) - before)[:, slots]
        changed = change.any(axis=1)
        told = self.links.around(batch.nodes[known[changed]])

        halves = self._grow(batch)
        rows, totals = self.arrays["rows"], self.arrays["totals"]
        rows[first : self.size, 0] = 1
        rows[batch.nodes] = updated
        touched = np.concatenate([told.other, halves.owner, halves.other])
        gains = rows[np.concatenate([halves.other, halves.owner])][:, slots]
        np.add.at(totals, touched, np.concatenate([change[changed][told.owner], gains]))
        touched = np.unique(np.concatenate([touched, batch.nodes, np.arange(first, self.size)]))
        self.arrays["signals"][touched] = self._signals(touched)
        if self.clock:
            labelled = batch.nodes[~np.isnan(labels[:, 0])]
            self.latest_label = float(self.arrays["times"][labelled].max(initial=self.latest_label))

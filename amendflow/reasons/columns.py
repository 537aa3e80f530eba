"""A node's own columns as reasons, and what each slot of an input row means to the user."""

import math
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from amendflow.arrays import Array, Csr, Floats, Matrix
from amendflow.model.encoder import Encoder
from amendflow.reasons.wording import EXACT, LISTED, amount, number, short
from amendflow.tables.columns import Column, Table


class OwnColumns:
    """Each column of a table is one reason, however many slots it fills. So is each column of a matrix."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder, self._scaler, self._columns = encoder, encoder.scaler, encoder.layout.columns
        self._numbers = len(encoder.scaler.in_bag)
        if self._columns is None:
            self.names = [f"feature {slot}" for slot in range(encoder.width)]
            self.of_slot = np.arange(encoder.width)
        else:
            self.names = [column.name for column in self._columns]
            places = {name: place for place, name in enumerate(self.names)}
            self.of_slot = np.array([places[name] for name in encoder.origins()], int)

    def column(self, slot: int) -> Column:
        """The one behind a slot."""
        place = self.of_slot[slot]
        return Column(name=self.names[place], kind="number") if self._columns is None else self._columns[place]

    @cached_property
    def _tokens(self) -> list[str]:
        return [""] * self._numbers + [token for tokens in self._encoder.layout.vocabularies for token in tokens]

    def is_word(self, slot: int) -> bool:
        """Whether a slot is one of many in a bag, where it is usual to be zero."""
        return bool(self._scaler.in_bag[slot]) if slot < self._numbers else self.column(slot).kind == "text"

    def effects(self, of_slots: Csr) -> Floats:
        """`[nodes, columns]`, from the effects of the slots."""
        by_column = of_slots.data, self.of_slot[of_slots.indices], of_slots.indptr
        return np.asarray(sp.csr_array(by_column, (of_slots.shape[0], len(self.names))).toarray())

    def texts(self, place: int, rows: Array, features: Table | Matrix, of_slots: Csr) -> list[str]:
        """What one column holds in some `rows` of the `features`, which are as they were before encoding."""
        name = self.names[place]
        if not isinstance(features, Table):
            values = features[rows, np.full(len(rows), place)]
            return [f"{name} is {number(value, EXACT)}" for value in values.tolist()]
        column = features.columns[place]
        if column.kind == "vector":
            return [f"{name} as a whole"] * len(rows)
        if column.kind == "text":
            return [f"{name} has {self._words(place, of_slots, row)}" for row in rows.tolist()]
        cells = features.values[place][rows].tolist()
        if column.kind == "category":
            return [f"{name} is {short(cell) or 'missing'}" for cell in cells]
        return [f"{name} is {amount(cell, column, EXACT)}" for cell in cells]

    def _words(self, place: int, of_slots: Csr, row: int) -> str:
        """Those that pushed hardest in the direction of the whole text."""
        span = slice(of_slots.indptr[row], of_slots.indptr[row + 1])
        inside = self.of_slot[of_slots.indices[span]] == place
        slots, effects = of_slots.indices[span][inside], of_slots.data[span][inside]
        pushes = effects * np.sign(effects.sum())
        return ", ".join(f'"{short(self._tokens[slots[at]])}"' for at in np.argsort(-pushes)[:LISTED] if pushes[at] > 0)

    @cached_property
    def _cells_end(self) -> int:
        """The slots before this hold cells. Marks of missing values follow, and then the cycles of dates."""
        if self._columns is None:
            return self._numbers
        return sum(column.size for column in self._columns if not column.has_tokens)

    def trait(self, slot: int) -> str | None:
        """What a node has if this slot is on, such as `plan basic`; `None` for a slot that is not just on or off."""
        column = self.column(slot)
        if self.is_word(slot):
            return None
        if column.kind == "category":
            token = short(self._tokens[slot])
            return f"{column.name} {token}" if token else f"no {column.name}"
        if slot < self._cells_end:
            return f"{column.name} true" if column.kind == "boolean" else None
        return f"no {column.name}" if slot < self._cells_end + len(self._encoder.layout.gaps) else None

    def share(self, slot: int, mean: float) -> float:
        """The share of nodes that have a slot's `trait`, from the slot's mean."""
        if slot >= self._numbers:
            return mean
        scaler = self._scaler
        off, on = np.arcsinh((np.arange(2) - scaler.shift[slot]) * scaler.scale[slot]) * scaler.gain[slot]
        return float((mean - off) / (on - off or 1))

    def unscaled(self, slot: int, value: float) -> str | None:
        """A slot's value in the user's unit; `None` where the scaling cannot be undone."""
        scaler, column = self._scaler, self.column(slot)
        if slot >= self._cells_end or scaler.in_bag[slot] or column.kind == "vector":
            return None
        spread = 1 / float(scaler.scale[slot])
        cell = math.sinh(value / (float(scaler.gain[slot]) or math.inf)) * spread + float(scaler.shift[slot])
        # A zero comes back from float32 as a tiny number.
        return amount(0.0 if abs(cell) < 1e-5 * spread else cell, column)

    def part(self, slot: int) -> str:
        """A name for a slot that has neither a `trait` nor a unit."""
        column = self.column(slot)
        if column.kind == "text":
            return f'use of "{short(self._tokens[slot])}" in {column.name}'
        if column.kind == "date":
            return f"time of year, week or day of {column.name}"
        return f"an entry of {column.name}" if column.kind == "vector" else column.name

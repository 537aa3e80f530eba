"""The fitted map from a node's raw features to the model's input row."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse as sp
from pydantic import BaseModel

from amendflow.arrays import Array, Floats, Matrix
from amendflow.model.scaler import ROW_LENGTH, Scaler
from amendflow.tables.cells import as_category, as_words
from amendflow.tables.columns import Column, Table

MAX_TOKENS = 20_000
"""Of one column's words or categories, this many of the most common are kept."""
_CYCLES = 2 * np.pi / np.array([365.2425, 7.0, 1.0])


class Layout(BaseModel):
    """The part of an `Encoder` that is not arrays."""

    columns: tuple[Column, ...] | None = None
    """`None` where the features are a matrix."""
    gaps: tuple[int, ...] = ()
    """Which of the numeric columns get an input that marks a missing value."""
    vocabularies: tuple[tuple[str, ...], ...] = ()
    """One for each column that has tokens."""


@dataclass(frozen=True, eq=False)
class Encoder:
    """An input row is the scaled numbers, then one slot for each known word or category."""

    layout: Layout
    scaler: Scaler

    @classmethod
    def fit(cls, features: Matrix | Table, rows: Array) -> "Encoder":
        """Learn scales and vocabularies from the given rows, and from no other."""
        if not isinstance(features, Table):
            return cls(Layout(), Scaler.fit(features, rows))
        table = features[rows]
        pairs = list(zip(table.columns, table.values, strict=True))
        numeric = [values for column, values in pairs if not column.has_tokens]
        layout = Layout(
            columns=table.columns,
            gaps=tuple(i for i, values in enumerate(numeric) if np.isnan(values).any()),
            vocabularies=tuple(_vocabulary(column, values) for column, values in pairs if column.has_tokens),
        )
        block = _Numbers(layout).of_table(table)
        return cls(layout, Scaler.fit(block, np.arange(table.size)))

    @classmethod
    def restore(cls, layout: Layout, arrays: dict[str, Array]) -> "Encoder":
        return cls(layout, Scaler(**{field.name: arrays[f"scaler.{field.name}"] for field in fields(Scaler)}))

    def arrays(self) -> dict[str, Array]:
        return {f"scaler.{field.name}": getattr(self.scaler, field.name) for field in fields(Scaler)}

    @property
    def width(self) -> int:
        return len(self.scaler.in_bag) + sum(map(len, self.layout.vocabularies))

    @property
    def uniform(self) -> bool:
        """Whether the inputs are all of one sort, so that one can stand in for another: words, or an embedding."""
        kinds = {column.kind for column in self.layout.columns or () if column.has_tokens}
        return "category" not in kinds and len(kinds) + len(np.unique(self.scaler.in_bag)) == 1

    def origins(self) -> list[str]:
        """The name of the column behind each slot of an input row."""
        columns = self.layout.columns
        if columns is None:
            return ["features"] * self.width
        numbers = [columns[place].name for place in self._numbers.origins()]
        return numbers + [columns[place].name for place, tokens in self._token_columns for _ in tokens.slots]

    def transform(self, features: Matrix | Table) -> Matrix:
        """The input rows of many nodes."""
        if not isinstance(features, Table):
            return self.scaler.transform(features)
        numbers = self.scaler.transform(self._numbers.of_table(features))
        if not self._token_columns:
            return numbers
        blocks = [tokens.of_column(features.values[place]) for place, tokens in self._token_columns]
        return sp.hstack([sp.csr_array(numbers), *blocks], format="csr", dtype=np.float32)

    def transform_one(self, values: Sequence[Any]) -> tuple[list[int], list[float]]:
        """The slots and values of one node's input row, from its parsed cells in column order."""
        block = self._numbers.expand(np.array([values[place] for place in self._numbers.places], float))
        weights: list[float] = self.scaler.transform_one(block).tolist() if len(block) else []
        slots, offset = list(range(len(weights))), len(weights)
        for place, tokens in self._token_columns:
            found, weight = tokens.of_cell(values[place])
            slots += [offset + slot for slot in found]
            weights += [weight] * len(found)
            offset += len(tokens.slots)
        return slots, weights

    @cached_property
    def _numbers(self) -> "_Numbers":
        return _Numbers(self.layout)

    @cached_property
    def _token_columns(self) -> list[tuple[int, "_Tokens"]]:
        places = [(i, column) for i, column in enumerate(self.layout.columns or ()) if column.has_tokens]
        return [
            (place, _Tokens(column, vocabulary))
            for (place, column), vocabulary in zip(places, self.layout.vocabularies, strict=True)
        ]


class _Numbers:
    """The numeric columns, then marks for missing values, then each date's place in its year, week and day."""

    def __init__(self, layout: Layout) -> None:
        columns = layout.columns or ()
        self.places = [i for i, column in enumerate(columns) if not column.has_tokens]
        self._gaps = np.array(layout.gaps, int)
        self._dates = np.flatnonzero([columns[place].kind == "date" for place in self.places])

    def origins(self) -> list[int]:
        return self.places + [self.places[i] for i in (*self._gaps, *self._dates.repeat(2 * len(_CYCLES)))]

    def of_table(self, table: Table) -> Floats:
        block = np.array([table.values[place] for place in self.places], float)
        return self.expand(block.reshape(len(self.places), table.size).T)

    def expand(self, block: Floats) -> Floats:
        parts = [block]
        if len(self._gaps):
            parts.append(np.isnan(block[..., self._gaps]))
        for date in self._dates:
            angles = block[..., date, None] % (2 * np.pi / _CYCLES) * _CYCLES
            parts += [np.sin(angles), np.cos(angles)]
        return np.concatenate(parts, axis=-1) if len(parts) > 1 else block


class _Tokens:
    """One column's words or categories. Those not seen in training are passed over."""

    def __init__(self, column: Column, vocabulary: Sequence[str]) -> None:
        self._split = as_words if column.kind == "text" else as_category
        self._length = ROW_LENGTH if column.kind == "text" else 1.0
        self.slots = {token: slot for slot, token in enumerate(vocabulary)}

    def of_cell(self, value: Any) -> tuple[list[int], float]:
        found = [slot for slot in map(self.slots.get, self._split(value)) if slot is not None]
        return found, self._length / math.sqrt(len(found) or 1)

    def of_column(self, values: Array) -> Matrix:
        distinct: dict[str, int] = {}
        codes = [distinct.setdefault(value, len(distinct)) for value in values]
        cells = [self.of_cell(value) for value in distinct]
        counts = np.array([len(found) for found, _ in cells], int)
        slots = np.fromiter(chain.from_iterable(found for found, _ in cells), np.int32)
        weights = np.repeat(np.array([weight for _, weight in cells], np.float32), counts)
        starts = np.concatenate([[0], counts.cumsum()])
        return sp.csr_array((weights, slots, starts), shape=(len(cells), len(self.slots)))[np.array(codes, int)]


def _vocabulary(column: Column, values: Array) -> tuple[str, ...]:
    """The most common tokens. One that a single node has could only be memorised."""
    counts = Counter(chain.from_iterable(map(as_words if column.kind == "text" else as_category, values)))
    common = sorted((token for token, count in counts.items() if count > 1), key=lambda t: (-counts[t], t))
    return tuple(sorted(common[:MAX_TOKENS]))

"""The fitted map from a node's raw features to the model's input row."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import accumulate, chain
from typing import Any

import numpy as np
import scipy.sparse as sp
from pydantic import BaseModel

from amendflow.arrays import Array, Floats, Matrix
from amendflow.model.scaler import ROW_LENGTH, Scaler
from amendflow.tables.cells import meaning
from amendflow.tables.columns import Column, Table

MAX_TOKENS = 20_000
"""Of one column's words or categories, this many of the most common are kept."""
_CYCLES = 2 * np.pi / np.array([365.2425, 7.0, 1.0])
_PERIODS = [(2 * math.pi / speed, speed) for speed in _CYCLES.tolist()]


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
        block = Numbers(layout).of_table(table)
        return cls(layout, Scaler.fit(block, np.arange(table.size), amounts=True))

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
        numbers = [columns[place].name for place in self.numbers.origins()]
        return numbers + [columns[place].name for place, tokens in self._token_columns for _ in tokens.slots]

    def transform(self, features: Matrix | Table) -> Matrix:
        """The input rows of many nodes."""
        if not isinstance(features, Table):
            return self.scaler.transform(features)
        numbers = self.scaler.transform(self.numbers.of_table(features))
        if not self._token_columns:
            return numbers
        blocks = [tokens.of_column(features.values[place]) for place, tokens in self._token_columns]
        return sp.hstack([sp.csr_array(numbers), *blocks], format="csr", dtype=np.float32)

    def transform_one(self, values: Sequence[Any]) -> tuple[list[int], list[float]]:
        """The slots and values of one node's input row, from its parsed cells in column order."""
        block = np.array(self.numbers.of_row([values[place] for place in self.numbers.places]), float)
        scaled: list[float] = self.scaler.transform_one(block).tolist() if len(block) else []
        slots, weights = self.tokens_of([values[place] for place, _ in self._token_columns])
        return [*range(len(scaled)), *slots], scaled + weights

    def tokens_of(self, cells: Sequence[str]) -> tuple[list[int], list[float]]:
        """The slots and values that one node's categories and texts fill."""
        slots: list[int] = []
        weights: list[float] = []
        offset = len(self.scaler.in_bag)
        for cell, (_, tokens) in zip(cells, self._token_columns, strict=True):
            found, weight = tokens.of_cell(cell)
            slots += [offset + slot for slot in found]
            weights += [weight] * len(found)
            offset += len(tokens.slots)
        return slots, weights

    @cached_property
    def numbers(self) -> "Numbers":
        """The part of an input row that is scaled."""
        return Numbers(self.layout)

    @cached_property
    def _token_columns(self) -> list[tuple[int, "_Tokens"]]:
        places = [(i, column) for i, column in enumerate(self.layout.columns or ()) if column.has_tokens]
        return [
            (place, _Tokens(column, vocabulary))
            for (place, column), vocabulary in zip(places, self.layout.vocabularies, strict=True)
        ]


class Numbers:
    """The numeric columns, then marks for missing values, then each date's place in its year, week and day."""

    def __init__(self, layout: Layout) -> None:
        columns = layout.columns or ()
        self.places = [i for i, column in enumerate(columns) if not column.has_tokens]
        self._sizes = [columns[place].size for place in self.places]
        self._vectors = [i for i, place in enumerate(self.places) if columns[place].kind == "vector"]
        starts = [0, *accumulate(self._sizes)]
        self._gaps = [starts[i] for i in layout.gaps]
        self._dates = [starts[i] for i, place in enumerate(self.places) if columns[place].kind == "date"]

    def origins(self) -> list[int]:
        """The place of the column behind each number."""
        own = [place for place, size in zip(self.places, self._sizes, strict=True) for _ in range(size)]
        return own + [own[i] for i in self._gaps] + [own[i] for i in self._dates for _ in range(2 * len(_CYCLES))]

    def of_table(self, table: Table) -> Floats:
        """The numbers of many nodes, before scaling."""
        rows = [np.atleast_2d(table.values[place].T) for place in self.places]
        block = np.concatenate([np.empty((0, table.size)), *rows]).T
        parts = [block, np.isnan(block[:, self._gaps])] if self._gaps else [block]
        for date in self._dates:
            angles = block[:, date, None] % (2 * np.pi / _CYCLES) * _CYCLES
            parts += [np.sin(angles), np.cos(angles)]
        return np.concatenate(parts, axis=-1) if len(parts) > 1 else block

    def of_row(self, row: list[Any]) -> list[float]:
        """`of_table` for one node's parsed numeric cells. It extends `row` in place."""
        for i in reversed(self._vectors):
            row[i : i + 1] = row[i].tolist()
        for i in self._gaps:
            row.append(row[i] != row[i])
        for i in self._dates:
            days = float(row[i])
            angles = [days % period * speed for period, speed in _PERIODS]
            row += map(math.sin, angles)
            row += map(math.cos, angles)
        return row


class _Tokens:
    """One column's words or categories. Those not seen in training are passed over."""

    def __init__(self, column: Column, vocabulary: Sequence[str]) -> None:
        self._split = column.tokens
        self._length = ROW_LENGTH if column.kind == "text" else 1.0
        self.slots = {token: slot for slot, token in enumerate(vocabulary)}
        meanings = [meaning(token) for token in vocabulary] if column.kind == "category" else []
        counts = Counter(meanings if column.tokenizer > 1 else ())
        self._by_meaning = {sense: slot for slot, sense in enumerate(meanings) if counts[sense] == 1}

    def of_cell(self, value: Any) -> tuple[list[int], float]:
        tokens = self._split(value)
        found = [slot for slot in map(self.slots.get, tokens) if slot is not None]
        if not found and self._by_meaning and (slot := self._by_meaning.get(meaning(tokens[0]))) is not None:
            found = [slot]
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
    counts: Counter[str] = Counter()
    for cell, repeats in Counter(values).items():
        tokens = column.tokens(cell)
        counts.update(tokens if repeats == 1 else dict.fromkeys(tokens, repeats))
    common = sorted((token for token, count in counts.items() if count > 1), key=lambda t: (-counts[t], t))
    return tuple(sorted(common[:MAX_TOKENS]))


def row_marks(x: Matrix) -> list[float]:
    """A number for each encoded row, which other rows are unlikely to have."""
    return list(map(float, x @ np.cos(np.arange(x.shape[1]) ** 2)))

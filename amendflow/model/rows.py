"""One node's raw features as an input row, without a table around them."""

import math
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from operator import itemgetter
from typing import Any

import numpy as np

from amendflow.arrays import Array, Floats
from amendflow.errors import InputError, missing_value
from amendflow.model.encoder import Encoder
from amendflow.model.scaler import ROW_LENGTH
from amendflow.tables.cells import LARGEST, as_vector
from amendflow.tables.columns import Column, column_key

_ZERO = np.zeros((), np.float32)
_FEW_NUMBERS = 16
"""Up to here, Python scales a row sooner than NumPy is called."""
_REMEMBERED = 4096
"""How many combinations of categories keep their slots ready."""
_LONGEST_REMEMBERED = 200
"""Longer cells are not kept, so that callers cannot fill the memory with them."""


class RowReader:
    """The fast path beside `Encoder.transform`. `read(features)` gives the row's filled slots and their values."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder, scaler = encoder, encoder.scaler
        self._columns = encoder.layout.columns
        self._shape = (encoder.width,)
        self._bag = self._columns is None and scaler.all_bag
        self._bag_scale = None if (scaler.scale == 1).all() else scaler.scale
        self._all_slots = np.arange(encoder.width)
        # Past this, picking rows of the first layer takes longer than multiplying by all of it.
        self._most_to_pick = encoder.width // 4
        self.read = self._vector if self._columns is None else _TableRow(encoder).read

    def example(self) -> Any:
        """Made-up features that `predict_one` accepts."""
        if self._columns is None:
            return [0.0] * self._shape[0]
        values = {"number": 0.0, "boolean": False, "date": "2024-01-31"}
        example: dict[str, Any] = {
            c.name: [0.0] * c.size if c.kind == "vector" else values.get(c.kind) for c in self._columns
        }
        worded = (column for column in self._columns if column.has_tokens)
        for column, tokens in zip(worded, self._encoder.layout.vocabularies, strict=True):
            example[column.name] = " ".join(islice(filter(None, tokens), 2 if column.kind == "text" else 1))
        return example

    def _vector(self, features: Any) -> tuple[Array, Floats]:
        try:
            x = np.asarray(features, np.float32)
        except (TypeError, ValueError, OverflowError):
            x = np.asarray(_unusual_vector(features), np.float32).ravel()
        if x.shape != self._shape:
            raise InputError(f"features must be a vector of {self._shape[0]} numbers, as in training.")
        slots = (x != _ZERO).nonzero()[0] if self._bag else self._all_slots
        if len(slots) > self._most_to_pick:
            slots, values = self._all_slots, x.copy()
        else:
            values = x.take(slots)
        if self._bag and self._bag_scale is not None:
            values *= self._bag_scale.take(slots)
        squares = float(values.dot(values))
        if not squares < math.inf:
            if not (finite := np.abs(x) <= LARGEST).all():
                raise InputError(f"features[{np.argmin(finite)}] is missing or infinite.")
            squares = float(np.square(values, dtype=float).sum())
        if not self._bag:
            return slots, self._encoder.scaler.transform_one(x).astype(np.float32)
        values *= ROW_LENGTH / (math.sqrt(squares) or 1.0)
        return slots, values


def _unusual_vector(features: Any) -> Any:
    """A sparse row, or a vector written as text; else nothing."""
    if hasattr(features, "toarray"):
        return features.toarray()
    with suppress(ValueError):
        return as_vector(features) if isinstance(features, str) else ()
    return ()


class _TableRow:
    """Reads a row of a table. Plain finite numbers skip `Column.read`, which would return them as they are."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder, scaler = encoder, encoder.scaler
        columns = encoder.layout.columns or ()
        self._numeric = [column for column in columns if not column.has_tokens]
        self._worded = [column for column in columns if column.has_tokens]
        self._get_numeric, self._get_worded = _getter(self._numeric), _getter(self._worded)
        self._plain = [column.kind in ("number", "boolean") and not column.percent for column in self._numeric]
        self._all_plain = all(self._plain)
        width = len(scaler.in_bag)
        self._no_gaps = (0.0,) * (width - len(self._numeric))
        self._pack = struct.Struct(f"{width}d").pack
        self._terms = scaler.shift.astype(float), scaler.scale.astype(float), scaler.gain.astype(float)
        self._few_terms = np.transpose(self._terms).tolist() if width <= _FEW_NUMBERS else None
        self._has_bag = bool(scaler.in_bag.any())
        self._number_slots = list(range(width))
        self._has_text = any(column.kind == "text" for column in self._worded)
        self._remembered = lru_cache(_REMEMBERED, typed=True)(self._short_tokens)

    def read(self, features: Any) -> tuple[Array, Floats]:
        if type(features) is not dict and (not hasattr(features, "keys") or getattr(features, "ndim", 1) != 1):
            names = ", ".join(column.name for column in self._encoder.layout.columns or ())
            raise InputError(f"features must map these columns to values: {names}.")
        try:
            numeric, worded = self._get_numeric(features), self._get_worded(features)
        except KeyError:
            numeric, worded = self._in_any_case(features)
        try:
            # One call refuses text, None, NaN and infinity.
            plain = self._all_plain and math.hypot(*numeric) <= LARGEST
        except (TypeError, ValueError, OverflowError):
            plain = False
        try:
            row = numeric + self._no_gaps if plain else self._numbers(numeric)
            try:
                slots, weights = self._tokens(worded) if self._has_text else self._remembered(*worded)
            except TypeError:
                slots, weights = self._tokens(worded)
        except InputError as error:
            raise InputError(f"features.{error}") from None
        usual = not self._has_bag and (plain or math.isfinite(sum(row)))
        if usual and self._few_terms is not None:
            terms = zip(row, self._few_terms, strict=True)
            scaled = [math.asinh((x - shift) * scale) * gain for x, (shift, scale, gain) in terms]
            return slots, np.array(scaled + weights, np.float32)
        x: Floats = np.frombuffer(self._pack(*row))
        if not usual:
            x = self._encoder.scaler.transform_one(x)
        else:
            shift, scale, gain = self._terms
            x = np.arcsinh((x - shift) * scale) * gain
        return slots, np.concatenate((x, weights)).astype(np.float32) if len(weights) else x.astype(np.float32)

    def _numbers(self, cells: Sequence[Any]) -> list[float]:
        row = [
            cell if plain and type(cell) in (float, int, bool) and -LARGEST <= cell <= LARGEST else column.read(cell)
            for cell, plain, column in zip(cells, self._plain, self._numeric, strict=True)
        ]
        return self._encoder.numbers.of_row(row)

    def _tokens(self, cells: Sequence[Any]) -> tuple[Array, list[float]]:
        slots, weights = self._encoder.tokens_of(list(map(Column.read, self._worded, cells)))
        return np.array(self._number_slots + slots, np.intp), weights

    def _short_tokens(self, *cells: Any) -> tuple[Array, list[float]]:
        if any(len(str(cell)) > _LONGEST_REMEMBERED for cell in cells):
            raise TypeError  # As the cache itself does for a cell that it cannot keep.
        slots, weights = self._tokens(cells)
        slots.flags.writeable = False
        return slots, weights

    def _in_any_case(self, features: Any) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        given = {column_key(name): value for name, value in features.items()}
        columns = self._encoder.layout.columns or ()
        if absent := [column.name for column in columns if column.required and column_key(column.name) not in given]:
            problem = f"features lacks: {', '.join(absent[:20])}. Use {missing_value()} for a missing value."
            raise InputError(problem) from None
        numeric, worded = (tuple(given.get(column_key(c.name)) for c in part) for part in (self._numeric, self._worded))
        return numeric, worded


def _getter(columns: Sequence[Column]) -> Callable[[Any], tuple[Any, ...]]:
    """A function from a row to a tuple of its cells in these columns."""
    names = [column.name for column in columns]
    if len(names) == 1:
        return lambda row: (row[names[0]],)
    return itemgetter(*names) if names else lambda _: ()

"""One node's raw features as an input row, without a table around them."""

import math
from typing import Any

import numpy as np

from amendflow.arrays import Array, Floats
from amendflow.errors import InputError
from amendflow.model.encoder import Encoder
from amendflow.model.scaler import ROW_LENGTH
from amendflow.tables.cells import LARGEST
from amendflow.tables.columns import Column, column_key

_ZERO = np.zeros((), np.float32)


class RowReader:
    """The fast path beside `Encoder.transform`. `read(features)` gives the row's filled slots and their values."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder, scaler = encoder, encoder.scaler
        self._columns = encoder.layout.columns
        self._shape = (encoder.width,)
        self._bag = self._columns is None and scaler.all_bag
        self._bag_scale = None if (scaler.scale == 1).all() else scaler.scale
        self._all_slots = np.arange(encoder.width)
        self.read = self._vector if self._columns is None else self._row

    def example(self) -> Any:
        """Made-up features that `predict_one` accepts."""
        if self._columns is None:
            return [0.0] * self._shape[0]
        values = {"number": 0.0, "boolean": False, "date": "2024-01-31", "category": "", "text": ""}
        return {column.name: values[column.kind] for column in self._columns}

    def _vector(self, features: Any) -> tuple[Array | list[int], Floats]:
        try:
            x = np.asarray(features, np.float32)
        except (TypeError, ValueError):
            x = np.asarray(features.toarray() if hasattr(features, "toarray") else (), np.float32).ravel()
        if x.shape != self._shape:
            raise InputError(f"features must be a vector of {self._shape[0]} numbers, as in training.")
        slots = (x != _ZERO).nonzero()[0] if self._bag else self._all_slots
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

    def _row(self, features: Any) -> tuple[Array | list[int], Floats]:
        columns = self._columns or ()
        if not hasattr(features, "keys"):
            raise InputError(f"features must map these columns to values: {', '.join(c.name for c in columns)}.")
        try:
            cells = [features[column.name] for column in columns]
        except KeyError:
            given = {column_key(name): value for name, value in features.items()}
            if absent := [c.name for c in columns if c.required and column_key(c.name) not in given]:
                raise InputError(f"features lacks: {', '.join(absent[:20])}. Use None for a missing value.") from None
            cells = [given.get(column_key(column.name)) for column in columns]
        try:
            parsed = list(map(Column.read, columns, cells))
        except InputError as error:
            raise InputError(f"features.{error}") from None
        slots, values = self._encoder.transform_one(parsed)
        return slots, np.array(values, np.float32)

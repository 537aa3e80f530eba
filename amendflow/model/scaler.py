"""Scaling a block of numbers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from amendflow.arrays import Array, Floats, Matrix

ROW_LENGTH = 4.0
"""The length given to each bag of words or counts; that of 16 standardised columns."""
MIN_BAG_COLUMNS = 32
SAMPLE = 100_000
MIN_VOCABULARY = 256
"""Fewer columns of a table than this are not taken for counts of words."""
_MOSTLY_ONES = 0.6
"""In counts of words, at least this share of the entries that are not 0 are 1."""
_FEW_ENTRIES = 10
"""A column with this many entries, none of them 1, is no count of a word."""
_SAME_LENGTH = 0.05
"""Rows whose lengths vary by less than this share have been normalised already."""


@dataclass(frozen=True, eq=False)
class Scaler:
    """Scales each column in one of two ways.

    Many mostly-zero columns form a *bag*: they stay sparse, and each row's bag gets one length.
    Any other column is centred, and `asinh` tames its outliers. A missing value becomes 0.
    """

    in_bag: Array
    shift: Floats
    scale: Floats
    gain: Floats

    @classmethod
    def fit(cls, x: Matrix, rows: Array, amounts: bool = False) -> "Scaler":
        """Learn from the given rows of `x`, and from no other. With `amounts`, a bag takes only words and flags."""
        x = x[rows[:: len(rows) // SAMPLE + 1]]
        width = x.shape[1]
        shift, scale, gain = np.zeros(width), np.ones(width), np.ones(width)
        if sp.issparse(x):
            filled = np.bincount(x.indices[x.data != 0], minlength=width) / x.shape[0]
            top = np.zeros(width, x.dtype)
            np.maximum.at(top, x.indices, np.abs(x.data))
        else:
            filled, top = (x != 0).mean(axis=0), np.nan_to_num(np.abs(x)).max(axis=0)
        sparse = filled <= 0.5
        # Common words belong to the bag too: their values are no larger than those of the rest.
        in_bag = sparse | ((filled < 0.99) & (top <= top[sparse].max(initial=0)) & (top <= 2))
        in_bag &= sparse.sum() >= max(MIN_BAG_COLUMNS, 1)
        if amounts and in_bag.any():
            in_bag[in_bag] = _without_size(np.nan_to_num(_dense(x, np.flatnonzero(in_bag)), copy=False))
            in_bag &= in_bag.sum() >= MIN_BAG_COLUMNS
        scale[in_bag] = 1 / np.maximum(top[in_bag], 1)
        if len(plain := np.flatnonzero(~in_bag)):
            shift[plain], scale[plain], gain[plain] = np.transpose([_fit_column(c) for c in _dense(x, plain).T])
            gain[plain] *= min(1, ROW_LENGTH / np.sqrt(len(plain)))
        return cls(in_bag, shift, scale.astype(np.float32), gain.astype(np.float32))

    @cached_property
    def all_bag(self) -> bool:
        return bool(len(self.in_bag) and self.in_bag.all())

    @cached_property
    def _plain(self) -> Array:
        return np.flatnonzero(~self.in_bag)

    @cached_property
    def _plain_terms(self) -> tuple[Floats, Floats, Floats]:
        return self.shift[self._plain], self.scale[self._plain], self.gain[self._plain]

    def transform(self, x: Matrix) -> Matrix:
        """The scaled block, in the same column order; sparse if there is a bag."""
        if len(self._plain) == len(self.in_bag):
            out = np.empty(x.shape, np.float32)
            for start in range(0, x.shape[0], SAMPLE):
                out[start : start + SAMPLE] = self._squash(_dense(x[start : start + SAMPLE]))
            return out
        bag = sp.csr_array(x, dtype=np.float32, copy=True)
        bag.data = np.nan_to_num(bag.data, copy=False) * (self.scale * self.in_bag)[bag.indices]
        bag.eliminate_zeros()
        lengths = np.sqrt(bag.power(2, np.float64).sum(axis=1))
        bag.data *= np.repeat(ROW_LENGTH / np.maximum(lengths, 1e-30), np.diff(bag.indptr))
        if self.all_bag:
            return bag
        plain = sp.csr_array(self._squash(_dense(x, self._plain)).astype(np.float32))
        return bag + sp.csr_array((plain.data, self._plain[plain.indices], plain.indptr), shape=x.shape)

    def transform_one(self, x: Floats) -> Floats:
        """`transform` for one dense row."""
        if len(self._plain) == len(x):
            return self._squash(x)
        out = np.nan_to_num(x) * self.scale * self.in_bag
        out *= ROW_LENGTH / max(float(np.linalg.norm(out)), 1e-30)
        out[self._plain] = self._squash(x[self._plain])
        return np.asarray(out)

    def _squash(self, x: Floats) -> Floats:
        shift, scale, gain = self._plain_terms
        out: Floats = np.arcsinh((x - shift) * scale) * gain
        out[out != out] = 0
        return out


def _dense(x: Matrix, columns: Array | None = None) -> Floats:
    x = x if columns is None else x[:, columns]
    return np.asarray(x.toarray() if sp.issparse(x) else x)


def _without_size(x: Floats) -> Array:
    """The columns that lose nothing when each row is given one length. An amount would lose its size."""
    filled, ones = (x != 0).sum(axis=0), (x == 1).sum(axis=0)
    if x.shape[1] >= MIN_VOCABULARY:
        for norm in (1, 2):
            lengths = np.linalg.norm(x, norm, axis=1)
            if lengths.any() and lengths[lengths > 0].std() < _SAME_LENGTH * lengths[lengths > 0].mean():
                return np.ones(x.shape[1], bool)
        if ones.sum() >= _MOSTLY_ONES * filled.sum():
            return np.asarray((ones > 0) | (filled < _FEW_ENTRIES))
    return np.asarray(ones == filled)


def _fit_column(values: Floats) -> tuple[float, float, float]:
    """Shift, scale and gain; a constant column gets a gain of 0, since nothing can be learnt from it."""
    values = values[~np.isnan(values)].astype(np.float64)
    if not len(values) or values.min() == values.max():
        return 0, 1, 0
    low, middle, high = np.quantile(values, [0.1, 0.5, 0.9])
    scale = min(1 / float((high - low) / 2 or values.std()), 1e30)
    spread = float(np.arcsinh((values - middle) * scale).std())
    return middle, scale, 1 / max(spread, 0.1)

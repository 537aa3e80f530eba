"""Finding a node's row from its id, without a Python object for each node."""

from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from zlib import crc32

import numpy as np

from amendflow.arrays import Array
from amendflow.errors import InputError
from amendflow.tables.cells import as_text

LOOKUPS_PER_SCAN = 20
"""Looking up one id costs about as much as hashing this many of the index's."""
_REMEMBERED = 1 << 18


class ManyIds(Sequence[str]):
    """Ids that can find their rows all at once, in time that grows with the index."""

    @abstractmethod
    def rows_in(self, ids: "IdIndex") -> Array:
        """The row of each, or -1."""


class IdIndex(dict[Any, int]):
    """`index[id]` is the node's row, or -1. As a dictionary it holds only the ids that were asked for lately.

    The ids lie end to end in one array, beside their sorted checksums. Without arrays, they are the row numbers.
    """

    def __init__(self, size: int, arrays: Mapping[str, Array]) -> None:
        super().__init__()
        self._stored, self._arrays = size, dict(arrays)
        self._views = [np.asarray(arrays[name]).data for name in ("text", "starts", "sums", "rows") if arrays]
        self._added: dict[str, int] = {}
        self._added_names: list[str] = []

    @classmethod
    def of(cls, ids: list[str] | None, size: int) -> "IdIndex":
        """The index of `ids` or, given `None`, of the row numbers."""
        if ids is None:
            return cls(size, {})
        encoded = list(map(str.encode, ids))
        sums = np.fromiter(map(crc32, encoded), np.uint32, size)
        rows = np.argsort(sums).astype(np.int32)
        starts = np.concatenate([[0], np.fromiter(map(len, encoded), np.int64, size).cumsum()])
        text = np.frombuffer(b"".join(encoded), np.uint8)
        return cls(size, {"text": text, "starts": starts, "sums": sums[rows], "rows": rows})

    def __reduce__(self) -> tuple[Any, ...]:
        return IdIndex, (self.size, self.arrays())

    @property
    def size(self) -> int:
        """The number of nodes."""
        return self._stored + len(self._added)

    def __missing__(self, name: Any) -> int:
        row = self.find(id_text(name))
        if row >= 0 and type(name) in (str, int):
            if len(self) >= _REMEMBERED:
                self.clear()
            self[name] = row
        return row

    def find(self, text: str) -> int:
        """The row of an id that is text already, or -1."""
        if self._views:
            encoded = text.encode(errors="replace")
            ids, starts, sums, rows = self._views
            place = bisect_left(sums, checksum := crc32(encoded))
            while place < self._stored and sums[place] == checksum:
                if ids[starts[row := rows[place]] : starts[row + 1]] == encoded:
                    return row
                place += 1
        elif text.isdecimal() and len(text) < 19 and str(row := int(text)) == text and row < self._stored:
            return row
        return self._added.get(text, -1)

    def rows(self, names: Sequence[str]) -> Array:
        """The row of each of `names`, or -1."""
        if isinstance(names, ManyIds) and not self._added and LOOKUPS_PER_SCAN * len(names) > self.size:
            return names.rows_in(self)
        return np.array(list(map(self.find, names)), int)

    def name(self, row: int) -> str:
        """The id of one row."""
        if row >= self._stored:
            return self._added_names[row - self._stored]
        if not self._views:
            return str(row)
        ids, starts = self._views[:2]
        return str(ids[starts[row] : starts[row + 1]], "utf-8")

    def names(self) -> list[str]:
        """Every id, in order."""
        return list(map(self.name, range(self.size)))

    def extend(self, names: Iterable[str]) -> None:
        """Give these new ids the next rows."""
        for name in names:
            self._added[name] = self.size
            self._added_names.append(name)

    def arrays(self) -> dict[str, Array]:
        """What `IdIndex(size, arrays)` is made from."""
        return IdIndex.of(self.names(), self.size)._arrays if self._added else self._arrays


def id_text(name: Any) -> str:
    """An id as text. It may be a number, or a tensor or an array that holds one."""
    if type(name) is not str and hasattr(name, "tolist"):
        name = name.item() if getattr(name, "shape", None) == (1,) else name.tolist()
    if isinstance(name, list | tuple | set | dict):
        raise InputError(f"An id is one text or number, not a {type(name).__name__}.")
    return as_text(name)

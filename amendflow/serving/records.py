"""Nodes and edges that are given as dictionaries, without pandas."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import call, itemgetter
from typing import Any

import numpy as np
import scipy.sparse as sp

from amendflow.arrays import Array, Floats, Matrix
from amendflow.errors import InputError
from amendflow.graph.edges import Edges
from amendflow.model.bundle import Bundle
from amendflow.model.ids import id_text
from amendflow.model.rows import RowReader
from amendflow.tables.cells import LARGEST, as_days, as_vector
from amendflow.tables.columns import Column, Table, column_key
from amendflow.tables.relations import EdgeLayout

Record = Mapping[str, Any]
_NODE_KEYS = frozenset({"id", "features", "neighbors", "label"})
_DENSE_UP_TO = 256
_NAN = math.nan


@dataclass(frozen=True, eq=False)
class Given:
    """Nodes and edges as they were read, under their ids."""

    names: Sequence[str]
    """The distinct ids of both. A node without an id has an empty one to itself."""
    nodes: Array
    """Each node's place in `names`."""
    x: Matrix
    times: Floats | None
    edges: Edges
    """Their ends are places in `names`."""
    labels: Sequence[Any] | None = None
    has_columns: Array | None = None
    """Where some nodes came without columns, marks the others."""
    edge_table: str | None = None
    """The name of the table that the edges came from. A table none of whose edges fits is a mistake."""


class EdgeReader:
    """Reads edges such as `{"source": "n1", "target": "u17", "type": "device"}`. A column left out is missing."""

    def __init__(self, layout: EdgeLayout) -> None:
        self._layout = layout
        self._names = [layout.source, layout.target, *layout.columns]
        self._get = itemgetter(*self._names)
        self._places = {"source": 0, "target": 1} | {column_key(name): i for i, name in enumerate(self._names)}
        self._codes = {name: code for code, name in enumerate(layout.types)}
        self._time = layout.time and _number_reader(layout.time)
        self._weights = list(map(_number_reader, layout.weights))
        self._typed, self._type_code = bool(layout.type_column), layout.type_code

    def rows(self, edges: Sequence[Any]) -> list[Sequence[Any]]:
        """Each edge's source and target as given, then its further cells."""
        try:
            return list(map(self._get, edges))
        except (KeyError, TypeError, IndexError):
            return [self._cells(place, edge) for place, edge in enumerate(edges)]

    def values(self, row: Sequence[Any]) -> tuple[Any, ...]:
        """Of one of the `rows`: the type's code, the time, then each weight."""
        code = 0
        if self._typed:
            code = self._codes.get(row[2], -1) if type(row[2]) is str else -1
            code = self._type_code(row[2]) if code < 0 else code
        try:
            time = self._time(row[-1]) if self._time else _NAN
            return code, time, *map(call, self._weights, row[2 + self._typed :])
        except InputError as error:
            raise InputError(f"edges.{error}") from None

    def _cells(self, place: int, edge: Any) -> list[Any]:
        cells: list[Any] = [None] * len(self._names)
        if isinstance(edge, tuple | list) and len(edge) == 2:
            return [*edge, *cells[2:]]
        if not isinstance(edge, Mapping):
            raise InputError(f"edges.{place} must map these columns to values: {', '.join(self._names)}.")
        found = {self._places.get(column_key(name), name): value for name, value in edge.items()}
        absent = [name for at, name in enumerate(self._names) if at not in found]
        if absent and (strange := [name for name in found if name not in range(len(cells))]):
            raise InputError(f"edges.{place} has {strange[0]!r}, which is not read, and lacks {', '.join(absent)}.")
        if found.get(0) is None or found.get(1) is None:
            raise InputError(f"edges.{place} needs {self._names[0]} and {self._names[1]}.")
        return [found.get(at) for at in range(len(cells))]


def _number_reader(column: Column) -> Callable[[Any], float]:
    """`column.read`, but quick on usual cells. A missing one is always the same NaN, so that tuples compare equal."""
    plain, dated = column.kind == "number" and not column.percent, column.kind == "date"

    def read(cell: Any) -> float:
        if cell is None:
            return _NAN
        if plain and type(cell) in (float, int) and not abs(cell) > LARGEST:
            number = cell
        elif dated:
            try:
                number = as_days(cell, column.date_format)
            except ValueError:
                number = column.read(cell)
        else:
            number = column.read(cell)
        return number if number == number else _NAN

    return read


def _vector(features: Any) -> Floats | None:
    return as_vector(features.toarray().ravel() if hasattr(features, "toarray") else features)


def id_list(neighbors: Any) -> list[Any]:
    """`neighbors` as a list, be it an array, a tensor of any shape or `None`."""
    if neighbors is None:
        return []
    if isinstance(neighbors, str | bytes | Mapping) or not hasattr(neighbors, "__iter__"):
        raise InputError("neighbors must be a list of ids.")
    return list(neighbors.reshape(-1).tolist() if hasattr(neighbors, "reshape") else neighbors)


def edge_list(edges: Any, node_id: Any) -> list[Any]:
    """The edges of one node as a list, be they a frame or any collection."""
    if type(edges) is not list:
        edges = listed_rows(edges, "edges")
    if edges and node_id is None:
        raise InputError("edges need the node's own id, to tell which end it is.")
    return edges  # type: ignore[no-any-return]


def is_frame(table: Any) -> bool:
    """Whether it is a pandas DataFrame, without importing pandas."""
    return hasattr(table, "iloc") and table.ndim == 2


def listed_rows(rows: Any, name: str) -> list[Any]:
    """The rows of a frame, or of any collection but a single dictionary; none for `None`."""
    if rows is None:
        return []
    if is_frame(rows):
        names = list(rows.columns)
        return [dict(zip(names, row, strict=True)) for row in rows.to_numpy(object).tolist()]
    if isinstance(rows, str | bytes | Mapping) or not isinstance(rows, Iterable):
        raise InputError(f"{name} must be a list of dictionaries or a DataFrame, not {type(rows).__name__}.")
    return list(rows.tolist() if isinstance(rows, np.ndarray) else rows)


class RecordReader:
    """Reads nodes such as `{"id": "n1", "features": {…}, "neighbors": […], "label": …}`."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle, self._clock = bundle, bundle.store.clock
        self._read_time = self._clock and _number_reader(self._clock.column)
        self.rows, self.edges = RowReader(bundle.encoder), EdgeReader(bundle.store.layout)

    def time(self, features: Any) -> float:
        """When a node appeared, if the model has a clock and `features` says; else NaN."""
        if not self._read_time or not self._clock or not hasattr(features, "keys"):
            return _NAN
        column = self._clock.column
        name = column.name
        if name not in features:
            name = next((other for other in list(features.keys()) if column_key(other) == column_key(name)), name)
        try:
            return self._read_time(features.get(name))
        except InputError as error:
            raise InputError(f"features.{error}") from None

    def read(self, nodes: Sequence[Record], edges: Sequence[Any], *, adding: bool = False, where: bool = True) -> Given:
        """When `adding`, a node needs an id, and a known one may come with a label alone. Errors say `where`."""
        places: dict[Any, int] = {}
        own, rows, times, pairs = [], [], [], []
        for place, node in enumerate(nodes):
            try:
                name, features = self._id_and_features(node, adding)
                own.append(places.setdefault(name or place, len(places)))
                rows.append(None if adding and features is None else self.rows.read(features))
                times.append(self.time(features))
                for neighbor in filter(None, map(id_text, id_list(node.get("neighbors")))):
                    pairs.append((own[-1], places.setdefault(neighbor, len(places))))
            except InputError as error:
                raise InputError(f"nodes.{place}: {error}" if where else str(error)) from None
        return Given(
            edges=self._edges(edges, pairs, places),
            names=[name if isinstance(name, str) else "" for name in places],
            nodes=np.array(own, int),
            x=self._matrix(rows),
            times=np.array(times) if self._clock else None,
            labels=[node.get("label") for node in nodes],
            has_columns=np.array([row is not None for row in rows], bool),
        )

    def features(self, nodes: Sequence[Record]) -> Table | Matrix:
        """Those of nodes that `read` accepted, parsed but not encoded."""
        if (columns := self._bundle.encoder.layout.columns) is None:
            return np.array([_vector(node["features"]) for node in nodes])
        rows = [{column_key(name): cell for name, cell in node["features"].items()} for node in nodes]
        cells = ([column.read(row.get(column_key(column.name))) for row in rows] for column in columns)
        values = (np.array(each, object if c.has_tokens else float) for c, each in zip(columns, cells, strict=True))
        return Table(len(nodes), columns, tuple(values))

    def _id_and_features(self, node: Record, adding: bool) -> tuple[str, Any]:
        if not isinstance(node, Mapping) or not node.keys() <= _NODE_KEYS:
            raise InputError("a node is a dictionary of features and, optionally, id, neighbors and label.")
        name = id_text(node.get("id"))
        if adding and not name:
            raise InputError("a node that is added needs an id.")
        return name, node.get("features")

    def _matrix(self, rows: list[tuple[Array, Floats] | None]) -> Matrix:
        width = self._bundle.encoder.width
        filled = [row or (np.empty(0, int), np.empty(0, np.float32)) for row in [None, *rows]]
        slots, values = map(np.concatenate, zip(*filled, strict=True))
        starts = np.cumsum([len(row[0]) for row in filled])
        if width > _DENSE_UP_TO:
            return sp.csr_array((values, slots, starts), (len(rows), width))
        x = np.zeros((len(rows), width), np.float32)
        x[np.arange(len(rows)).repeat(np.diff(starts)), slots] = values
        return x

    def _edges(self, edges: Sequence[Any], pairs: list[tuple[int, int]], places: dict[Any, int]) -> Edges:
        layout, given = self._bundle.store.layout, self.edges.rows(edges)
        ends = [[places.setdefault(id_text(row[end]), len(places)) for row in given] for end in (0, 1)]
        if "" in places:
            raise InputError(f"edges: each needs {layout.source} and {layout.target}.")
        rows = [(*pair, *self.edges.values(row)) for *pair, row in zip(*ends, given, strict=True)]
        # A neighbour is an edge with nothing but its ends, which adds nothing beside another between them.
        linked = {pair for row in rows for pair in (row[:2], row[1::-1])} if pairs and layout.columns else ()
        blank = len(layout.types), *[_NAN] * (1 + len(layout.weights))
        table = np.array(rows + [(*pair, *blank) for pair in pairs if pair not in linked], float)
        source, target, types, time = (table := table.reshape(-1, len(blank) + 2)).T[:4]
        return Edges(
            source.astype(int), target.astype(int), types.astype(np.int16), table[:, 4:].astype(np.float32), time
        )

"""What the further columns of an edge table are used for in training, and the graph with those edges."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from amendflow.arrays import Array, Nodes, Series
from amendflow.data.source import Reading, TableOptions
from amendflow.errors import InputError, option
from amendflow.graph.edges import Edges
from amendflow.graph.graph import Graph, adjacency, scramble
from amendflow.tables.columns import Column, column_key
from amendflow.tables.edges import parse_edges, type_names
from amendflow.tables.ends import ENDS, is_counter, is_saved_index, name_words
from amendflow.tables.kinds import NotAFeatureError, read_column
from amendflow.tables.relations import Clock, EdgeLayout
from amendflow.tables.sheet import Sheet

MAX_TYPES = 12
"""Each type multiplies the facts that a node takes from its neighbours."""
SUMMARY = "(edges)"
"""The entry of a `Reading` that counts the edges."""
_SAMPLE = 20_000
_TYPE_WORDS = {"type", "etype", "kind", "relation", "relationship", "rel"}
_TIME_WORDS = {"time", "timestamp", "ts"}
_ID_WORDS = {"id", "uuid", "guid", "key", "index"}
_FAR_APART = 10
"""Numeric times that lie this many times the nodes' whole period away from it are in another unit."""


def with_edges(
    graph: Graph,
    source: Nodes,
    target: Nodes,
    further: Sheet,
    options: TableOptions,
    end_columns: tuple[str, str] = ENDS,
) -> tuple[Graph, Reading]:
    """`graph` with these edges in place of its own, and what each of their `further` columns was taken to be."""
    layout, uses = _layout(further, options, graph.clock)
    layout = layout.model_copy(update=dict(zip(ENDS, end_columns, strict=True)))
    edges = None if layout.plain else Edges(source, target, *parse_edges(further, layout))
    graph = replace(graph, adj=adjacency(source, target, graph.size), edges=edges, edge_layout=layout)
    _check_scale(graph, further.name)
    reading = {f"{name} (edges)": use for name, use in uses.items()}
    return graph, reading | {SUMMARY: _summary(graph, source, target)}


def _layout(sheet: Sheet, options: TableOptions, clock: Clock | None) -> tuple[EdgeLayout, Reading]:
    wanted = {column_key(name): kind for name, kind in options.columns.items()}
    asked = _asked(sheet, options)
    found: dict[str, list[Column]] = {"type": [], "time": [], "weight": []}
    uses = {}
    for _, cells in sheet.frame.items():
        key, name = column_key(cells.name), str(cells.name).strip()
        try:
            use, column = _use(sheet, cells, asked.get(key), wanted.get(key), clock)
        except NotAFeatureError as reason:
            if key in asked:
                raise InputError(f"{option(f'edge_{asked[key]}', name)}: in {sheet.name} it is {reason}.") from None
            uses[name] = f"dropped: {reason}"
        else:
            found[use].append(column)
            uses[name] = use + (f" ({column.date_format})" if column.date_format else "")

    def only(use: str, words: set[str]) -> Column | None:
        def rank(column: Column) -> tuple[bool, bool, bool]:
            key = column_key(column.name)
            return key in asked, key in wanted, not words.isdisjoint(name_words(column.name))

        best = max(found[use], key=rank, default=None)
        for other in found[use]:
            if best and other is not best:
                remedy = option(f"edge_{use}", other.name)
                uses[other.name] = f"dropped: an edge has one {use}, which is {best.name!r}; or give {remedy}"
        return best

    kind, time = only("type", _TYPE_WORDS), only("time", _TIME_WORDS)
    types: tuple[str, ...] = ()
    if kind:
        types, uses[kind.name] = _commonest_types(sheet.column(kind.name))
    if time and not clock:
        uses[time.name] += f"; it keeps later edges from a node only with {option('time_column')}"
    if time and clock and (time.kind == "date") != (clock.column.kind == "date"):
        raise InputError(
            f"{sheet.name}, column {time.name!r}, holds {time.kind}s, but the nodes' time {clock.column.name!r} holds "
            f"{clock.column.kind}s. Write both alike, or give {option('columns', {time.name: 'drop'})}."
        )
    layout = EdgeLayout(
        type_column=kind and kind.name,
        types=types,
        weights=tuple(sorted(found["weight"], key=lambda column: column_key(column.name))),
        time=time,
        directed=options.directed,
        add_missing_nodes=options.add_missing_nodes,
    )
    return layout, uses


def _asked(sheet: Sheet, options: TableOptions) -> dict[str, str]:
    """The use of each column that an option names."""
    asked: dict[str, str] = {}
    named = [("type", options.edge_type), ("time", options.edge_time), *(("weight", w) for w in options.edge_weight)]
    for use, name in named:
        if name is None:
            continue
        if name not in sheet:
            have = ", ".join(map(str, sheet.frame.columns[:20])) or "none"
            raise InputError(
                f"{option(f'edge_{use}', name)}: {sheet.name} has no column {name!r} beside its ends; it has: {have}."
            )
        if asked.setdefault(column_key(name), use) != use:
            raise InputError(f"{name!r} cannot be both an edge's {asked[column_key(name)]} and its {use}.")
    return asked


def _use(sheet: Sheet, cells: Series, asked: str | None, wanted: str | None, clock: Clock | None) -> tuple[str, Column]:
    """Whether the column is a type, a time or a weight, and how it is read."""
    if wanted == "drop":
        raise NotAFeatureError("also to be dropped" if asked else "as asked")
    words = name_words(cells.name)
    filled = cells.dropna()
    filled = filled[filled != ""] if isinstance(filled.dtype, pd.StringDtype) else filled
    if not len(filled):
        raise NotAFeatureError("empty")
    if isinstance(filled.iloc[0], list | tuple | dict | np.ndarray):
        raise NotAFeatureError("a list in each cell; spread it over one column for each entry")
    timed = clock and (column_key(cells.name) == column_key(clock.column.name) or _is_called(words, _TIME_WORDS))
    typed = _is_called(words, _TYPE_WORDS)
    if not (asked or wanted):
        if len(filled) == len(cells) and not timed and (filled == filled.iloc[0]).all():
            raise NotAFeatureError("the same for every edge")
        if not (typed or timed) and (
            not _ID_WORDS.isdisjoint(words[-1:]) or is_saved_index(cells.name) or is_counter(cells)
        ):
            raise NotAFeatureError("an id")
    if asked == "type" or (typed and not (asked or wanted)):
        return "type", Column(name=str(cells.name).strip(), kind="category")
    if asked == "weight" and wanted is None:
        wanted = "number"
    # A sample tells the kind. Its own errors would count rows wrongly, so the whole column raises them.
    try:
        column, _ = read_column(sheet, filled.iloc[:: len(filled) // _SAMPLE + 1], wanted)
    except InputError:
        column, _ = read_column(sheet, cells, wanted)
    if column.kind in ("number", "boolean"):
        column, _ = read_column(sheet, cells, column.kind)
    use = {"date": "time", "category": "type", "number": "weight", "boolean": "weight"}.get(column.kind)
    if column.kind == "number" and (asked == "time" or (timed and not (asked or wanted))):
        use = "time"
    if use is None or asked not in (None, use):
        raise NotAFeatureError(f"{column.kind}, which is not an edge's {asked or 'type, time or weight'}")
    return use, column


def _is_called(words: list[str], names: set[str]) -> bool:
    """Whether a column is called just `time`, or `edge_time`, and not `call_time`, which may be a duration."""
    rest = [word for word in words if word not in ("edge", "id", "unix", "epoch")]
    return bool(rest) and set(rest) <= names


def _commonest_types(cells: Series) -> tuple[tuple[str, ...], str]:
    codes, spelt = type_names(cells)
    counts: Counter[str] = Counter()
    for name, count in zip(spelt, np.bincount(codes).tolist(), strict=True):
        counts[name] += count
    del counts[""]
    ranked = sorted(counts, key=lambda name: (-counts[name], name))
    types = tuple(sorted(ranked[:MAX_TYPES]))
    said = f"type: {', '.join(name[:40] for name in types)}"
    if rare := ranked[MAX_TYPES:]:
        edges = sum(counts[name] for name in rare)
        said += f" (the {MAX_TYPES} commonest; {len(rare):,} more, on {edges:,} edges, count as one)"
    return types, said


def _check_scale(graph: Graph, name: str) -> None:
    column = graph.edge_layout.time
    if not (column and column.kind == "number" and graph.edges and graph.clock and graph.times is not None):
        return
    ours, theirs = (times[np.isfinite(times)] for times in (graph.edges.time, graph.times))
    gap = max(ours.min() - theirs.max(), theirs.min() - ours.max()) if len(ours) else 0
    if gap > _FAR_APART * np.ptp(theirs) + graph.clock.score_after:
        raise InputError(
            f"{name}, column {column.name!r}, runs from {ours.min():g} to {ours.max():g}, but the nodes' time "
            f"{graph.clock.column.name!r} from {theirs.min():g} to {theirs.max():g}. Put both on one scale, "
            f"or give {option('columns', {column.name: 'drop'})}."
        )


def _summary(graph: Graph, source: Nodes, target: Nodes) -> str:
    loops = int((source == target).sum())
    used = _count_distinct(graph.edges, graph.edge_layout.directed) if graph.edges else graph.adj.nnz // 2
    alone = int((np.diff(graph.adj.indptr) == 0).sum())
    said = f"{used:,} {'directed' if graph.edge_layout.directed else 'undirected'}"
    said += f"; passed over {len(source) - loops - used:,} repeats and {loops:,} self-loops"
    said += f"; {alone:,} of {graph.size:,} nodes have no edge"
    if graph.bare is not None:
        said += f"; added {graph.bare.sum():,} nodes that only the edges name"
    return said


def _count_distinct(edges: Edges, directed: bool) -> int:
    """By a 64-bit hash of all that each edge says, which is exact enough for a count."""
    ends: tuple[Array, Array] = edges.source, edges.target
    if not directed:
        ends = np.minimum(*ends), np.maximum(*ends)
    hashes = np.zeros(len(edges), np.uint64)
    for values in (*ends, edges.type, edges.time, *edges.weights.T):
        hashes = scramble(hashes ^ values.astype(float).view(np.uint64), 0)
    hashes = np.sort(hashes[edges.source != edges.target])
    return int(np.count_nonzero(np.diff(hashes))) + bool(len(hashes))

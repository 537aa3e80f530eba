"""Finding the header of an edge table, and the two columns that hold an edge's ends."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from amendflow.arrays import Array, Frame, Series
from amendflow.errors import InputError, option
from amendflow.tables.columns import column_key
from amendflow.tables.files import FindHeader
from amendflow.tables.sheet import Sheet, texts

ENDS = ("source", "target")
Names = tuple[str | None, str | None]
"""The columns of the source and the target, as far as they are known."""

_END_WORDS = (
    {"source", "src", "from", "start", "origin", "orig", "sender", "payer", "head", "follower", "citing", "u"},
    {"target", "dst", "dest", "destination", "to", "end", "receiver", "recipient", "payee", "tail", "cited", "v"},
)
_VALUE_WORDS = {"edge", "weight", "amount", "count", "rating", "score", "type", "time", "timestamp", "date", "day"}
_VALUE_WORDS |= {"hour", "week", "month", "year", "step", "duration", "port", "index", "unnamed"}
_SAMPLE = 5_000
_MOSTLY_IDS = 0.5
_FAR_FEWER = 4
"""Small numbers, such as ratings, are ids by accident. They name this many times fewer nodes than an end does."""
_WIDE = 8
"""Two rows of at least this many ids are an `edge_index`, and not two edges with many values."""
_WHOLE = r"^(-?\d+)\.0+$"


def places(names: Series | pa.Array, ids: pa.Array) -> Array:
    """Where each of `names` stands in `ids`, or -1."""
    return pc.index_in(pa.array(names), value_set=ids).fill_null(-1).to_numpy()  # type: ignore[no-any-return]


def spelt_as(names: pa.Array, ids: pa.Array) -> pa.Array:
    """`names` with 17.0 as 17, or either as `ids` spells it: one gap turns a column of integers into floats."""
    float_ids = pc.match_substring_regex(ids[:_SAMPLE], _WHOLE).true_count
    if not float_ids and not pc.match_substring_regex(names, _WHOLE).true_count:
        return names
    whole = pc.replace_substring_regex(names, _WHOLE, r"\1")
    if float_ids:
        whole = pc.coalesce(ids.take(pc.index_in(whole, pc.replace_substring_regex(ids, _WHOLE, r"\1"))), whole)
    return pc.if_else(pc.is_in(names, ids), names, whole).cast(names.type)


def name_words(name: object) -> list[str]:
    """The words of a column's name: `fromAccount_ID` has from, account and id."""
    return [word.casefold() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+", str(name))]


def is_saved_index(name: object) -> bool:
    """Whether this is the nameless column that a frame gains when it is saved with its index."""
    return column_key(name) in ("", "unnamed: 0", "__index_level_0__")


def is_counter(cells: Series) -> bool:
    """Whether the cells number the rows."""
    numbers = pd.to_numeric(texts(cells[:_SAMPLE]), errors="coerce").to_numpy(float)
    return len(numbers) >= _WIDE and bool((np.diff(numbers) == 1).all())


def edge_header(ids: pa.Array, names: Names) -> FindHeader:
    """Comments and a title are passed over. A table without a header gets the names `column 1`, `column 2`, …"""
    wanted = {column_key(name) for name in names if name}

    def find(rows: list[list[str]]) -> tuple[Sequence[str], int]:
        for header in (wanted, set(ENDS)):
            for place, row in enumerate(rows):
                if header and header <= set(map(column_key, row)) and not _is_comment(row[0]):
                    return row, place + 1
        cells = sorted({cell for row in rows for cell in row})
        known = set(np.array(cells, object)[_are_ids(pa.array(cells, pa.large_string()), ids)])
        for place, row in enumerate(rows):
            names_a_node = not known.isdisjoint(row)
            comment = _is_comment(row[0]) or (row[0].startswith(("#", "%")) and not names_a_node)
            if (comment and row[0] not in known) or sum(map(bool, row)) < 2:
                continue
            if _is_numbered(row, names_a_node, len(rows) - place):
                return row, place + 1
            if row[0] and (names_a_node or any(_looks_alike(row, below) for below in rows[place + 1 : place + 2])):
                return _unnamed(rows[place:]), place
            if _names_both_ends(row) or not any(map(_names_both_ends, filter(known.isdisjoint, rows[place + 1 :]))):
                return row, place + 1
        return rows[0], 1

    return find


def _is_comment(first_cell: str) -> bool:
    return bool(re.match(r"[#%]+(\s|$)", first_cell))


def _names_both_ends(row: list[str]) -> bool:
    return {-1, 1} <= {_side(cell) for cell in row if not re.search(r"\d", cell)} and not _is_comment(row[0])


def _is_numbered(row: list[str], names_a_node: bool, rows_left: int) -> bool:
    """Whether this is the header 0, 1, 2, … that pandas writes for columns without names."""
    cells = [cell for cell in row if cell]
    above_edge_index = len(cells) >= _WIDE and rows_left == 3
    return cells == list(map(str, range(len(cells)))) and (above_edge_index or not row[0] or not names_a_node)


def _looks_alike(row: list[str], below: list[str]) -> bool:
    """Whether both rows start with the same pattern of letters and digits, as two edges do and a header does not."""
    return all(
        re.search(r"\d", cell) and re.sub(r"\d+", "0", cell) == re.sub(r"\d+", "0", other)
        for cell, other in zip(row[:2], below, strict=False)
    )


def _unnamed(rows: list[list[str]]) -> list[str]:
    """As wide as the first row, or as most rows if its last cells are empty."""
    widths = [max((place + 1 for place, cell in enumerate(row) if cell), default=0) for row in rows]
    width = max(widths[0], int(np.median(widths)))
    return [f"column {place + 1}" for place in range(width)]


def has_names(frame: Frame) -> bool:
    """Whether the table came with a header that says anything."""
    return not all(re.fullmatch(r"(column |unnamed: )?\d*", column_key(name)) for name in frame.columns)


def upright(frame: Frame, ids: pa.Array, name: str, value_columns: int = 0) -> Frame:
    """With one edge in each row, if the table has one in each column as an `edge_index` does."""
    if not isinstance(frame, pd.DataFrame) or len(frame) != 2 or frame.shape[1] <= 2 + value_columns:
        return frame
    if has_names(frame):
        return frame
    turned = frame.loc[:, [not is_saved_index(column) for column in frame.columns]].T
    if len(turned) >= _WIDE:
        return turned.set_axis(ENDS, axis="columns").reset_index(drop=True)
    if len(turned) > 2 and all(_are_ids(pa.array(texts(cells)), ids).all() for _, cells in turned.items()):
        raise InputError(f"{name} could have an edge in each row or in each column. Add the header source,target.")
    return frame


def find_ends(sheet: Sheet, ids: pa.Array, names: Names = (None, None)) -> tuple[int, int]:
    """The places of the source and target columns: as `names` says, or else by their names and their content."""
    keys = [column_key(name) for name in sheet.frame.columns]
    given = [keys.index(column_key(sheet.column(name).name)) if name else None for name in names]
    if given[0] is not None and given[1] is not None:
        return given[0], given[1]
    usable = [place for place, key in enumerate(keys) if not is_saved_index(key)]
    if len(usable) < 2:
        raise InputError(f"{sheet.name} needs two columns, source and target, with a node's id in each.")
    pair = usable if len(usable) == 2 else _by_content(sheet, ids, usable, [i for i in given if i is not None])
    first, second = (_side(sheet.frame.columns[place]) for place in pair)
    turned = pair[1] == given[0] or pair[0] == given[1] if any(names) else first > second
    return (pair[1], pair[0]) if turned else (pair[0], pair[1])


def _side(name: object) -> int:
    """-1 for the name of a source, 1 for that of a target, else 0."""
    source, target = (not words.isdisjoint(name_words(name)) for words in _END_WORDS)
    return target - source


def _are_ids(cells: pa.Array, ids: pa.Array) -> Array:
    cells = spelt_as(cells.cast(ids.type), ids)
    # Hashing the few cells is far cheaper than hashing all ids.
    return places(cells, ids.filter(pc.is_in(ids, cells))) >= 0


def _by_content(sheet: Sheet, ids: pa.Array, usable: list[int], given: list[int]) -> list[int]:
    frame, names = sheet.frame, list(sheet.frame.columns)
    sample = frame.iloc[:: len(frame) // _SAMPLE + 1]
    cells = {place: texts(sample.iloc[:, place]) for place in usable}
    share = {place: _are_ids(pa.array(cells[place].tolist(), pa.large_string()), ids).mean() for place in usable}
    holds_ids = [place for place in usable if share[place] >= _MOSTLY_IDS or place in given]
    likely = [place for place in usable if _VALUE_WORDS.isdisjoint(name_words(names[place])) or place in given]
    exact = [place for place in usable if column_key(names[place]) in ENDS]
    named = [place for place in likely if _side(names[place])]
    candidates = [place for place in holds_ids if place in likely]
    uncounted = [place for place in candidates if place in given or not is_counter(frame.iloc[:, place])]

    def settles(pair: list[int]) -> bool:
        return len(pair) == 2 and set(given) <= set(pair)

    def opposed(pair: list[int]) -> bool:
        return settles(pair) and _side(names[pair[0]]) != _side(names[pair[1]])

    for pair in (exact, [place for place in named if place in holds_ids]):
        if opposed(pair) and all(share[place] for place in pair):
            return pair
    # One end may be of another kind, such as a device, and so not be among the ids.
    varied = all(cells[place].nunique() > _WIDE for place in named if not share[place])
    if opposed(named) and any(place in holds_ids for place in named) and (varied or len(uncounted) < 2):
        return named
    for pair in (candidates, uncounted):
        if settles(pair):
            return pair
    distinct = {place: cells[place].nunique() for place in usable}
    if len(ranked := sorted(uncounted, key=lambda place: -distinct[place])) > 2:
        first, second, third = (distinct[place] for place in ranked[:3])
        if first < _FAR_FEWER * second and _FAR_FEWER * third < second and settles(pair := sorted(ranked[:2])):
            return pair
    # Edge lists without a header start with their ends, as those of SNAP and KONECT do.
    if not has_names(frame) and settles(usable[:2]) and (usable[0] in uncounted or not holds_ids):
        return usable[:2]
    for pair in (exact, named):
        if opposed(pair):
            return pair
    words = [place for place in likely if pd.to_numeric(cells[place], errors="coerce").isna().all()]
    if (
        len(candidates) == 1
        and settles(pair := sorted({*candidates, *words}))
        and min(map(distinct.__getitem__, pair)) > 1
    ):
        return pair
    found = ", ".join(repr(str(names[place])) for place in holds_ids[:20])
    cause = f"these columns hold node ids: {found}" if found else "it matches no node, in any column"
    raise InputError(
        f"Cannot tell which two columns of {sheet.name} are the ends of an edge: {cause}. Call them source and "
        f"target or, in training, name them with {option('edge_source')} and {option('edge_target')}."
    )

"""Which columns of a node table are features, and which are bookkeeping."""

from collections.abc import Callable

import numpy as np

from amendflow.arrays import Array, Series
from amendflow.errors import option
from amendflow.graph.graph import Role
from amendflow.tables.columns import Column, Table, column_key
from amendflow.tables.kinds import NotAFeatureError, read_column
from amendflow.tables.numbers import check_marks
from amendflow.tables.sheet import Sheet, texts

Reading = dict[str, str]
"""What each column of a table was taken to be."""

_ROLES = {"": Role.UNLABELLED, "train": Role.TRAIN, "training": Role.TRAIN, "test": Role.TEST, "testing": Role.TEST}
_ROLES |= dict.fromkeys(("valid", "val", "validation", "dev"), Role.VALID)


def read_features(
    sheet: Sheet,
    wanted: dict[str, str],
    reading: Reading,
    copy_of: Callable[[Series], str | None],
    leak: Callable[[Array], str | None],
) -> Table:
    """The columns that `reading` does not have yet, in the order of their names; it gains an entry for each.

    A column is left out if `copy_of` its cells, or `leak` of its parsed values, gives a reason.
    """
    found = {}
    for name, cells in sheet.frame.items():
        if str(name) in reading:
            continue
        key = column_key(name)
        try:
            if wanted.get(key) == "drop":
                raise NotAFeatureError("as asked")
            if reason := None if key in wanted else copy_of(cells) or _bookkeeping(key, cells):
                raise NotAFeatureError(reason)
            column, values = read_column(sheet, cells, wanted.get(key))
            if key not in wanted and (reason := leak(values)):
                raise NotAFeatureError(f"{reason}; {option('columns', {column.name: column.kind})} keeps it")
            found[key] = column, values if column.has_tokens else _compact(values)
            reading[str(name)] = _described(column)
        except NotAFeatureError as reason:
            reading[str(name)] = f"dropped: {reason}"
    ordered = [found[key] for key in sorted(found)]
    numbers = [column for column, _ in ordered if column.kind == "number"]
    if any(column.decimal == "," for column in numbers):
        check_marks(sheet, [column.name for column in numbers])
    return Table(len(sheet), tuple(column for column, _ in ordered), tuple(values for _, values in ordered))


def _described(column: Column) -> str:
    detail = f"{column.size} numbers" if column.kind == "vector" else column.date_format
    return f"{column.kind} ({detail})" if detail else column.kind


def _compact(numbers: Array) -> Array:
    """In half the memory, where that changes no value."""
    single = numbers.astype(np.float32)
    return single if np.array_equal(single, numbers, equal_nan=True) else numbers


def _bookkeeping(key: str, cells: Series) -> str | None:
    if key in ("", "unnamed: 0") or key.startswith("__index_level_"):
        return "an unnamed index"
    if key == "split" and texts(cells).str.lower().isin(_ROLES).all():
        return f"a split; {option('split_column', 'split')} would use it"
    return None


def read_roles(sheet: Sheet, cells: Series) -> Array:
    """Each row's `Role`, from a column that names the parts of a split."""
    roles = texts(cells).str.lower().map(_ROLES)
    sheet.refuse(roles.isna().to_numpy(), cells, "is not a part of a split. Use train, valid, test or nothing.")
    return roles.to_numpy(np.uint8)  # type: ignore[no-any-return]

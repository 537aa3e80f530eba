"""Nodes of several kinds, such as accounts and devices, as one table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from amendflow.arrays import Array
from amendflow.data.nodes import NodeTable
from amendflow.errors import InputError, option
from amendflow.tables.columns import Column, Table, column_key

KIND_COLUMN = "node_kind"
"""The category that tells the kinds apart. It is empty for the labelled kind, so that callers need not send it."""


def join_kinds(labelled: NodeTable, others: Mapping[str, NodeTable]) -> NodeTable:
    """The labelled nodes, then the `others`, with all their columns and one for the kind."""
    if not others:
        return labelled
    tables = [labelled, *others.values()]
    sizes = [len(table.ids) for table in tables]
    ids = pd.concat([table.ids for table in tables], ignore_index=True).rename(labelled.ids.name)
    if len(clashes := ids[ids.duplicated()]):
        first, second, *_ = (table.name for table in tables if (table.ids == clashes.iloc[0]).any())
        raise InputError(
            f"{first} and {second} both have the id {clashes.iloc[0]!r} ({len(clashes):,} ids clash in all), so an "
            "edge could mean either. Give each kind's ids a prefix, in the edges too."
        )
    reading = dict(labelled.reading)
    for kind, table in others.items():
        reading |= {f"{name} ({kind})": use for name, use in table.reading.items()}
        ours, theirs = labelled.time_column, table.time_column
        if ours and theirs and ours.kind != theirs.kind:
            raise InputError(
                f"Column {ours.name!r} holds {ours.kind}s in {labelled.name} but {theirs.kind}s in {table.name}. "
                "Write both alike."
            )
    reading[KIND_COLUMN] = f"category, added: {', '.join(others)}; empty for the labelled kind"
    return replace(
        labelled,
        name=" or ".join(table.name for table in tables),
        ids=ids,
        features=_union(tables, np.repeat(np.array(["", *others], object), sizes)),
        roles=None if labelled.roles is None else stacked((table.roles for table in tables), sizes, 0),
        times=None if labelled.times is None else stacked((table.times for table in tables), sizes, -np.inf),
        reading=reading,
    )


def with_bare_nodes(nodes: NodeTable, ids: list[str]) -> NodeTable:
    """With nodes that have these ids and nothing else, and have always been there."""
    sizes = len(nodes.ids), len(ids)
    values = tuple(stacked((values, None), sizes) for values in nodes.features.values)
    return replace(
        nodes,
        ids=pd.concat([nodes.ids, pd.Series(ids, dtype="str", name=nodes.ids.name)], ignore_index=True),
        features=Table(sum(sizes), nodes.features.columns, values),
        roles=None if nodes.roles is None else stacked((nodes.roles, None), sizes, 0),
        times=None if nodes.times is None else stacked((nodes.times, None), sizes, -np.inf),
    )


def stacked(parts: Iterable[Array | None], sizes: Sequence[int], fill: float = np.nan) -> Array:
    """The parts end to end. One that is `None` becomes `fill`, or empty text."""
    parts = list(parts)
    like = next(part for part in parts if part is not None)
    blank = "" if like.dtype == object else fill
    return np.concatenate(
        [
            np.full((size, *like.shape[1:]), blank, like.dtype) if part is None else part
            for part, size in zip(parts, sizes, strict=True)
        ]
    )


def _union(tables: Sequence[NodeTable], kinds: Array) -> Table:
    sizes = [len(table.ids) for table in tables]
    held = [
        {column_key(c.name): (c, values) for c, values in zip(t.features.columns, t.features.values, strict=True)}
        for t in tables
    ]
    union = {KIND_COLUMN: (Column(name=KIND_COLUMN, kind="category", required=False), kinds)}
    for key in sorted(set().union(*held)):
        (owner, column, values), *rest = (
            (t.name, *own[key]) for t, own in zip(tables, held, strict=True) if key in own
        )
        if key == KIND_COLUMN:
            raise InputError(f"{owner} has a column {KIND_COLUMN!r}, the name for a node's kind. Rename it.")
        for name, other, theirs in rest:
            if (other.kind != column.kind and not (other.has_tokens and column.has_tokens)) or (
                theirs.shape[1:] != values.shape[1:]
            ):
                raise InputError(
                    f"Column {column.name!r} is a {column.kind} in {owner} but a different {other.kind} in {name}. "
                    f"Rename one, or give its kind with {option('columns')}."
                )
        column = column.model_copy(update={"required": column.required and key in held[0]})
        union[key] = column, stacked((own[key][1] if key in own else None for own in held), sizes)
    ordered = [union[key] for key in sorted(union)]
    return Table(sum(sizes), tuple(column for column, _ in ordered), tuple(values for _, values in ordered))

"""Every form in which Python code can give a graph."""

import warnings
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from amendflow.config import OWN_TEACHER, Config, resolve
from amendflow.data.catalog import load_dataset
from amendflow.data.cautions import cautions
from amendflow.data.hetero import from_hetero
from amendflow.data.labels import as_asked
from amendflow.data.nx import NETWORKX_OPTIONS, from_networkx
from amendflow.data.own_teacher import with_own_teacher
from amendflow.data.pyg import PYG_OPTIONS, from_pyg
from amendflow.data.source import Reading, TableOptions, is_own_teacher
from amendflow.data.stores import as_array
from amendflow.data.tables import from_tables
from amendflow.errors import InputError, option
from amendflow.graph.graph import Graph
from amendflow.observer import SILENT, Observer
from amendflow.tables.ends import ENDS
from amendflow.validation import validated


def read_input(
    data: Any, edges: Any, config: Config | None, keywords: Mapping[str, Any], observer: Observer = SILENT
) -> tuple[Graph, Reading, TableOptions, Config]:
    """The arguments of `distill` as a graph, how it was read, and the settings to train it with."""
    options = validated(TableOptions, {key: keywords[key] for key in TableOptions.model_fields if key in keywords})
    settings = {key: value for key, value in keywords.items() if key not in TableOptions.model_fields}
    teacher = settings.get("teacher")
    if is_own_teacher(teacher):
        settings["teacher"] = OWN_TEACHER
    layers = config.model_dump(exclude_unset=True) if config else {}, options.implied_settings(), settings
    # A bad setting is refused before a large graph is read.
    if resolve(*layers).split.lower() != "column" and options.split_column:
        raise InputError(f"Give {option('split')} or {option('split_column')}, not both.")
    graph, reading = read_graph(data, edges, options, observer)
    config = resolve(own_split(graph), *layers)
    if config.split.lower() not in ("random", "time"):
        for share in sorted({"val_share", "test_share"} & settings.keys()):
            raise InputError(f"{option(share)} has no effect on a given split. Add {option('split', 'random')}.")
    if is_own_teacher(teacher):
        graph, taught = with_own_teacher(graph, _teacher_outputs(teacher, data), options)
        reading |= taught
    found = cautions(graph, config)
    for caution in found.values():
        warnings.warn(caution, stacklevel=3)
    return graph, reading | found, options, config


def _teacher_outputs(teacher: Any, data: Any) -> Any:
    if not isinstance(teacher, torch.nn.Module):
        return as_array(teacher) if isinstance(teacher, torch.Tensor) else teacher
    if not any(package == "torch_geometric" for package, _ in _types(data)):
        raise InputError(
            "A module as the teacher needs the PyG Data that it runs on. With any other graph, give its logits, "
            "one row for each node, or a table of its predictions by id."
        )
    from amendflow.data.teacher_module import module_outputs

    return module_outputs(teacher, data)


def _types(data: Any) -> set[tuple[str, str]]:
    """By name, so that nobody waits for a library that they do not use to be imported."""
    return {(base.__module__.partition(".")[0], base.__name__) for base in type(data).__mro__}


def own_split(graph: Graph) -> dict[str, str]:
    """The split of a graph about which the user says nothing: by its masks, or else in time."""
    if graph.roles is not None and not graph.dataset:
        return {"split": "public"}
    return {"split": "time"} if graph.clock else {}


def read_graph(data: Any, edges: Any, options: TableOptions, observer: Observer = SILENT) -> tuple[Graph, Reading]:
    """The graph, and what each of its columns or attributes was taken to be."""
    types = _types(data)
    whole = isinstance(data, Graph) or any(package in ("networkx", "torch_geometric") for package, _ in types)
    if edges is not None:
        if whole:
            raise InputError(f"A {type(data).__name__} has its own edges; a second argument goes with a node table.")
        return from_tables("graph", _node_tables(data), _edge_table(edges), options)
    if ("networkx", "Graph") in types:
        options.allow_only(NETWORKX_OPTIONS, "an option for tables, with no effect on a networkx graph")
        return from_networkx(data, options)
    for name, read in (("Data", from_pyg), ("HeteroData", from_hetero)):
        if ("torch_geometric", name) in types:
            options.allow_only(PYG_OPTIONS, f"an option for tables, with no effect on a {name}")
            return read(data, options)
    if isinstance(data, Graph) or (isinstance(data, str) and not Path(data).suffix):
        options.allow_only(set(), "an option for tables, with no effect on a built-in graph")
        return as_asked(data if isinstance(data, Graph) else load_dataset(data, observer), options), {}
    if isinstance(data, str | PathLike | pd.DataFrame | list | tuple | Mapping):
        raise InputError("A node table needs an edge table: distill(nodes, edges).")
    raise InputError(
        "Expected a PyG Data or HeteroData, a networkx graph, a built-in graph's name, or a node table and an "
        f"edge table, not {type(data).__name__}."
    )


def _table(table: Any) -> Any:
    return Path(table) if isinstance(table, str | PathLike) else table


def _node_tables(nodes: Any) -> Any:
    if isinstance(nodes, Mapping):
        return {kind: _table(table) for kind, table in nodes.items()}
    return [_table(table) for table in nodes] if isinstance(nodes, list | tuple) else _table(nodes)


def _edge_table(edges: Any) -> Any:
    """Also a list of pairs or of dictionaries, or an `edge_index` of ids."""
    if isinstance(edges, list):
        return pd.DataFrame(edges)
    if isinstance(edges, pd.DataFrame) or not hasattr(edges, "shape") or len(edges.shape) != 2:
        return _table(edges)
    ends = as_array(edges)
    if ends.shape == (2, 2):
        raise InputError("Two edges as a 2 x 2 array could be its rows or its columns. Give them as a frame.")
    return pd.DataFrame(ends.T, columns=ENDS) if len(ends) == 2 else pd.DataFrame(ends)

"""Giving each node its role."""

import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from amendflow.arrays import Array, Nodes
from amendflow.config import NAMED_SPLITS, DataSettings
from amendflow.errors import InputError, option
from amendflow.graph.graph import Graph, Role, scramble
from amendflow.targets.classes import Classes

PARTS = {"train": Role.TRAIN, "valid": Role.VALID, "test": Role.TEST}


def assign_roles(graph: Graph, settings: DataSettings) -> Array:
    """Each node's `Role`. An unlabelled node with a held-out role is held out but not scored."""
    roles = _split(graph, settings)
    roles[(roles == Role.TRAIN) & ~graph.labelled] = Role.UNLABELLED
    _thin_labels(graph, roles, settings)
    for part, role in PARTS.items():
        if not graph.labelled[roles == role].any():
            raise InputError(
                f"The split leaves no labelled {part} node ({graph.labelled.sum()} nodes have a label). "
                "Label more nodes, or choose another split."
            )
    return roles


def roles_from_indices(parts: Mapping[str, Nodes], size: int, where: str) -> Array:
    """Roles from the node indices, or masks, under `train`, `valid` and `test`."""
    roles = np.zeros(size, np.uint8)
    for part, role in PARTS.items():
        if part not in parts:
            raise InputError(f"{where} has no {part!r} array; a split needs train, valid and test.")
        nodes = np.asarray(parts[part])
        # A mask may be of any type; as many indices as nodes would not all be 0 or 1.
        if nodes.shape == (size,) and nodes.dtype.kind in "biuf" and np.isin(nodes, (0, 1)).all():
            nodes = np.flatnonzero(nodes)
        if nodes.dtype.kind not in "iu" or nodes.ndim != 1 or ((nodes < 0) | (nodes >= size)).any():
            raise InputError(f"{where}: {part!r} must list node indices from 0 to {size - 1}.")
        if roles[nodes].any():
            raise InputError(f"{where}: node {nodes[roles[nodes] > 0][0]} is in {part!r} and in another part.")
        roles[nodes] = role
    return roles


def _split(graph: Graph, settings: DataSettings) -> Array:
    cuts = [1 - settings.val_share - settings.test_share, 1 - settings.test_share]
    labelled = graph.labelled
    match settings.split.lower():
        case "random":
            places = _uniform(graph, settings.seed, 0)
            # Each draw validates on the next fold of the nodes that are not test nodes. Thinned labels stay hidden.
            turn = 0 if settings.label_rate or settings.labels_per_class else settings.draw * settings.val_share
            roles = np.digitize(np.where(places < cuts[1], (places + turn) % cuts[1], places), cuts) + Role.TRAIN
            return np.where(labelled, roles, Role.UNLABELLED).astype(np.uint8)
        case "time":
            if graph.times is None:
                raise InputError(f"A split in time needs a time column: name it with {option('time_column')}.")
            # Nodes that have always been there come before every cut, and so are never held out.
            moments = _cuts_in_time(graph.times[labelled & np.isfinite(graph.times)], cuts)
            return (np.digitize(graph.times, moments, right=True) + Role.TRAIN).astype(np.uint8)
    own = with_split_file(graph, settings.split).roles
    if own is None:
        raise InputError(f"{graph.name} comes with no split of its own. Use random or an .npz file.")
    return own.copy()


def _cuts_in_time(times: Array, shares: list[float]) -> Array:
    """The last moments of training and of validation. Nodes of one moment stay together, and no part is left empty."""
    moments = np.unique(times)
    if len(moments) < 3:
        raise InputError(
            f"A split in time needs labelled nodes of three different times, and there are {len(moments)}. Give a "
            f"finer {option('time_column')}, or leave it out."
        )
    first, second = np.searchsorted(moments, np.quantile(times, np.round(shares, 12), method="inverted_cdf"))
    first = min(first, len(moments) - 3)
    return moments[[first, np.clip(second, first + 1, len(moments) - 2)]]


def with_split_file(graph: Graph, split: str) -> Graph:
    """If `split` is a file, the graph with that split as its own, so that its fingerprint covers the file."""
    if split.lower() in NAMED_SPLITS or graph.split_file == split:
        return graph
    try:
        with Path(split).open("rb") as file:
            parts = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"The split must be random, public or an .npz file; cannot read {split}: {error}") from error
    return replace(graph, roles=roles_from_indices(parts, graph.size, split), split_file=split)


def _thin_labels(graph: Graph, roles: Array, settings: DataSettings) -> None:
    if not (settings.label_rate or settings.labels_per_class):
        return
    train = np.flatnonzero(roles == Role.TRAIN)
    train = train[np.argsort(_uniform(graph, settings.seed, 1)[train])]
    if settings.label_rate:
        roles[train[max(2, round(settings.label_rate * graph.size)) :]] = Role.UNLABELLED
    elif not isinstance(graph.target, Classes):
        raise InputError(f"labels_per_class needs classes, and the labels are {graph.target.describe()}.")
    else:
        for label in range(len(graph.classes)):
            roles[train[graph.y[train] == label][settings.labels_per_class :]] = Role.UNLABELLED


def _uniform(graph: Graph, seed: int, purpose: int) -> Array:
    """A number in [0, 1) for each node that depends on nothing but its id, the seed and the purpose."""
    return (scramble(graph.keys, seed, purpose) >> np.uint64(11)) / 2**53

"""Predictions for tables of nodes."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp

from amendflow.arrays import Array, Floats, Frame, Matrix, Series
from amendflow.model.bundle import Bundle
from amendflow.tables.edges import ends, places
from amendflow.tables.parse import parse_matrix, parse_table
from amendflow.tables.sheet import Sheet, id_texts
from amendflow.targets.decision import decide

_BLOCK = 4096
"""Rows in one pass through the network, so that its activations stay in cache."""


def id_array(bundle: Bundle) -> pa.Array:
    return pa.array(bundle.node_ids(), pa.large_string())


class Neighborhoods:
    """Each node's context: from the given edges to known nodes, or else as it was in the training graph."""

    def __init__(self, bundle: Bundle, known: pa.Array, edges: Iterable[Sheet]) -> None:
        self._bundle, self._known = bundle, known
        names, neighbors = [pd.Series([], dtype="str")], [np.empty(0, np.int32)]
        for sheet in edges:
            source, target = ends(sheet)
            for node, other in ((source, target), (target, source)):
                found = places(other, known)
                kept = (found >= 0) & (node != other).to_numpy()
                names.append(node[kept])
                neighbors.append(found[kept])
        codes, distinct = pd.factorize(pd.concat(names))
        self._names = pd.Index(distinct, dtype=object)
        # The last row stays empty, for the nodes that no edge names. Booleans make repeats count once.
        self._adj = sp.csr_array(
            (np.ones(len(codes), bool), (codes.astype(np.int32), np.concatenate(neighbors))),
            shape=(len(distinct) + 1, len(known)),
        )

    def context(self, ids: Series) -> Floats:
        adj = self._adj[self._names.get_indexer(ids.astype(object)) if len(self._names) else np.full(len(ids), -1)]
        context = self._bundle.table.context(adj)
        if len(alone := np.flatnonzero(np.diff(adj.indptr) == 0)):
            own = places(ids.iloc[alone], self._known)
            context[alone[own >= 0]] = self._bundle.known_context[own[own >= 0]]
        return context


def classify(bundle: Bundle, x: Matrix, context: Floats) -> tuple[Array, Floats]:
    """Each encoded row's class index, and its probabilities."""
    logits = np.empty((len(context), len(bundle.classes)), np.float32)
    for start in range(0, len(context), _BLOCK):
        block = slice(start, start + _BLOCK)
        logits[block] = bundle.network.logits(x[block], context[block])
    return decide(logits, context, bundle.with_edges, bundle.without_edges)


def encode_sheet(bundle: Bundle, sheet: Sheet, neighborhoods: Neighborhoods) -> tuple[Matrix, Floats]:
    """The network's two inputs for each row."""
    context = neighborhoods.context(id_texts(sheet, sheet.column(bundle.id_column)))
    columns = bundle.encoder.layout.columns
    features = parse_matrix(sheet, bundle.encoder.width) if columns is None else parse_table(sheet, columns)
    return bundle.encoder.transform(features), context


def predict_sheet(bundle: Bundle, sheet: Sheet, neighborhoods: Neighborhoods, probabilities: bool) -> Frame:
    chosen, found = classify(bundle, *encode_sheet(bundle, sheet, neighborhoods))
    out = {
        bundle.id_column: sheet.column(bundle.id_column).array,
        "prediction": pd.Series(bundle.classes).array.take(chosen),
        "confidence": found[np.arange(len(chosen)), chosen],
    }
    if probabilities:
        out |= {f"probability_{label}": found[:, place] for place, label in enumerate(bundle.classes)}
    return pd.DataFrame(out, sheet.frame.index)


def read_frames(bundle: Bundle, known: pa.Array, nodes: Frame, edges: Frame | None) -> tuple[Sheet, Neighborhoods]:
    edge_tables = [] if edges is None or not len(edges) else [Sheet(edges, "The edge table")]
    return Sheet(nodes, "The node table"), Neighborhoods(bundle, known, edge_tables)

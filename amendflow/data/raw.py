"""Readers of the public data sets' raw formats. None of them can run code from a file."""

import codecs
import collections
import contextlib
import copyreg
import io
import pickle
import sys
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from amendflow.arrays import Array
from amendflow.graph.graph import Graph, Role, from_matrices
from amendflow.graph.splits import PARTS, roles_from_indices

PLANETOID_PARTS = ("x", "tx", "allx", "y", "ty", "ally", "graph", "test.index")
OGB_FILES = ("edge", "node-feat", "node-label", "num-node-list", "num-edge-list")


class _SparseState:
    """Receives a pickled SciPy matrix's fields, so that SciPy only sees them after they are checked."""

    def matrix(self) -> Any:
        fields = vars(self)
        shape = fields.get("_shape") or fields["shape"]
        if "indptr" not in fields:
            return sp.csr_array((fields["data"], fields.get("coords") or (fields["row"], fields["col"])), shape)
        layout = sp.csc_array if isinstance(self, _ColumnState) else sp.csr_array
        return _checked(layout((fields["data"], fields["indices"], fields["indptr"]), shape))


class _ColumnState(_SparseState):
    pass


class _DataUnpickler(pickle.Unpickler):
    """Builds arrays, sparse matrices and containers, and refuses every other class and function."""

    def find_class(self, module: str, name: str) -> Any:
        allowed: dict[str, dict[str, Any]] = {
            "numpy": {
                "ndarray": np.ndarray,
                "dtype": np.dtype,
                "_reconstruct": np.empty(0).__reduce__()[0],
                "_frombuffer": np.empty(1).__reduce_ex__(5)[0],
                "scalar": np.int8(0).__reduce__()[0],
            },
            "scipy": {"csr_matrix": _SparseState, "coo_matrix": _SparseState, "csc_matrix": _ColumnState},
            "collections": {"defaultdict": collections.defaultdict},
            "builtins": {"list": list, "object": object},
            "copyreg": {"_reconstructor": vars(copyreg)["_reconstructor"]},
            "_codecs": {"encode": codecs.encode},
        }
        package = {"__builtin__": "builtins", "copy_reg": "copyreg"}.get(module, module.partition(".")[0])
        if name not in allowed.get(package, {}):
            raise pickle.UnpicklingError(f"it refers to {module}.{name}, which is not plain data")
        return allowed[package][name]


def _unpickle(path: Path) -> Any:
    with path.open("rb") as file:
        value = _DataUnpickler(file, encoding="latin1").load()
    return value.matrix() if isinstance(value, _SparseState) else value


def _checked(matrix: Any) -> Any:
    matrix.check_format(full_check=True)
    return sp.csr_array(matrix)


def _standardized(x: Array) -> Array:
    spread = x.std(axis=0)
    return np.asarray((x - x.mean(axis=0)) / np.where(spread > 0, spread, 1))


def planetoid(name: str, folder: Path) -> Graph:
    """Cora, Citeseer and Pubmed, with the public split of Yang et al. (2016)."""
    part = {key: _unpickle(folder / f"raw/ind.{name}.{key}") for key in PLANETOID_PARTS[:-1]}
    test = np.loadtxt(folder / f"raw/ind.{name}.test.index", dtype=np.int64, ndmin=1)
    rows = np.concatenate([np.arange(part["allx"].shape[0]), test])
    size = int(rows.max()) + 1
    stacked = sp.vstack([part["allx"], part["tx"]]).tocoo()
    x = sp.csr_array((stacked.data, (rows[stacked.row], stacked.col)), shape=(size, stacked.shape[1]))
    # Citeseer has 15 nodes with neither features nor a label. They stay unlabelled.
    labels = np.full(size, -1)
    labels[rows] = np.vstack([part["ally"], part["ty"]]).argmax(axis=1)
    source, target = np.array([(node, other) for node, near in part["graph"].items() for other in near]).T
    roles = np.zeros(size, np.uint8)
    trained = len(part["y"])
    roles[:trained], roles[trained : trained + 500], roles[test] = Role.TRAIN, Role.VALID, Role.TEST
    return from_matrices(name, x, source, target, labels, roles)


def gnn_benchmark(name: str, folder: Path, file: str) -> Graph:
    """The `.npz` layout of Shchur et al. (2018), with features binarised as PyG does."""
    with np.load(folder / "raw" / file, allow_pickle=False) as npz:
        x, adj = (
            _checked(sp.csr_array((npz[f"{m}_data"], npz[f"{m}_indices"], npz[f"{m}_indptr"]), npz[f"{m}_shape"]))
            for m in ("attr", "adj")
        )
        source, target = adj.tocoo().coords
        return from_matrices(name, x > 0, source, target, npz["labels"])


def reddit(name: str, folder: Path) -> Graph:
    """Reddit as DGL and PyG distribute it, with its split in time."""
    source, target = sp.load_npz(folder / "raw/reddit_graph.npz").tocoo().coords
    with np.load(folder / "raw/reddit_data.npz", allow_pickle=False) as npz:
        roles = roles_from_indices(
            {part: npz["node_types"] == role for part, role in PARTS.items()}, len(npz["label"]), name
        )
        return from_matrices(name, npz["feature"], source, target, npz["label"], roles)


def aminer(name: str, folder: Path) -> Graph:
    """The AMiner citation graph of GRAND+, with standardised columns as in NAGphormer."""
    adj, x, labels = (_unpickle(folder / f"raw/aminer.{part}.pkl") for part in ("adj.sp", "features", "labels"))
    source, target = adj.tocoo().coords
    labels = np.where(labels.any(axis=1), labels.argmax(axis=1), -1)
    return from_matrices(name, _standardized(x), source, target, labels)


def import_ogb() -> None:
    """Import ogb without its version check, which goes to the network unless `outdated` is missing."""
    sys.modules.setdefault("outdated", None)  # type: ignore[arg-type]
    import ogb  # noqa: F401


def open_graph_benchmark(name: str, folder: Path, split: str) -> Graph:
    """An OGB node data set with its official split, through the part of `ogb` that never prompts."""
    import_ogb()
    from ogb.io.read_graph_raw import read_csv_graph_raw

    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        (graph,) = read_csv_graph_raw(str(folder / "raw"))
    labels = np.loadtxt(folder / "raw/node-label.csv.gz", ndmin=1)
    parts = {part: np.loadtxt(folder / f"split/{split}/{part}.csv.gz", np.int64, ndmin=1) for part in PARTS}
    source, target = graph["edge_index"]
    roles = roles_from_indices(parts, len(labels), name)
    return from_matrices(name, graph["node_feat"], source, target, labels, roles)


def ogb_accuracy(name: str, y: Array, predicted: Array) -> float:
    """The score by the benchmark's own evaluator."""
    import_ogb()
    from ogb.nodeproppred import Evaluator

    return float(Evaluator(name).eval({"y_true": y[:, None], "y_pred": predicted[:, None]})["acc"])

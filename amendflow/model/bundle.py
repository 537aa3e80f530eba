"""The model bundle: one versioned folder with all that prediction needs, and no pickle.

`docs/serving.md` describes the format. Every later release must still open it.
"""

import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import orjson
from pydantic import BaseModel
from safetensors import numpy as safetensors

from amendflow.arrays import Array, Label, group_of, under
from amendflow.model.card import Card
from amendflow.model.encoder import Encoder, Layout
from amendflow.model.fact_store import FactStore
from amendflow.model.folder import FILES, read_folder, write_folder
from amendflow.model.ids import IdIndex
from amendflow.model.links import Links
from amendflow.model.model import Model
from amendflow.model.network import Network
from amendflow.model.opinions import OpinionStore
from amendflow.model.store import NodeStore
from amendflow.tables.relations import Clock, EdgeLayout
from amendflow.targets import AnyTarget
from amendflow.targets.decision import Decision

_STORES: dict[str, type[NodeStore]] = {"opinions": OpinionStore, "facts": FactStore}
_DTYPES = {"F64": "<f8", "F32": "<f4", "I64": "<i8", "I32": "<i4", "I16": "<i2", "U32": "<u4", "U8": "u1", "BOOL": "?"}

WaitingEdge = tuple[str, str, int, tuple[float | None, ...], float | None]
"""An edge that was added before one of its ends: source, target, type code, weights and time."""


class _Model(BaseModel):
    target: AnyTarget
    id_column: str
    label_column: str = "label"
    layout: Layout
    edge_layout: EdgeLayout = EdgeLayout()
    clock: Clock | None = None
    latest: float | None = None
    neighbors: Literal["opinions", "facts"] = "opinions"
    store: dict[str, Any]
    with_edges: Decision
    without_edges: Decision
    first_rows: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class Bundle(Model):
    """A model with all that turns users' tables into its inputs."""

    encoder: Encoder
    id_column: str
    label_column: str
    ids: IdIndex
    card: Card
    first_rows: tuple[float, ...] = ()
    """Where ids are row numbers, the `row_marks` of the first nodes: they tell new rows numbered from 0 from those."""
    waiting: dict[str, list[WaitingEdge]] = field(default_factory=dict)
    """By the id that they wait for."""

    @property
    def classes(self) -> tuple[Label, ...]:
        """The classes, or the labels that a set may hold."""
        return self.target.classes

    @property
    def roles(self) -> Array:
        """Each node's `Role`."""
        return self.store.arrays["roles"][: self.store.size]

    def files(self) -> dict[str, bytes]:
        """The folder's content, by file name."""
        store, (values, constants) = self.store, self.store.constants()
        own = ("target", "id_column", "label_column", "with_edges", "without_edges", "first_rows")
        model = _Model.model_validate(
            {name: getattr(self, name) for name in own}
            | {"layout": self.encoder.layout, "edge_layout": store.layout, "clock": store.clock, "store": values}
            | {"latest": store.latest, "neighbors": next(k for k, kind in _STORES.items() if type(store) is kind)}
        )
        nodes = store.node_arrays() | under("edges", store.links.arrays(store.size)) | under("ids", self.ids.arrays())
        weights = self.network.arrays() | self.encoder.arrays() | under("store", constants)
        contents = (
            model.model_dump_json().encode(),
            *(safetensors.save({k: np.ascontiguousarray(v) for k, v in part.items()}) for part in (weights, nodes)),
            orjson.dumps({"waiting": self.waiting}),
            self.card.model_dump_json().encode(),
        )
        return dict(zip(FILES, contents, strict=True))

    def save(self, folder: Path, extra: dict[str, bytes] | None = None) -> list[str]:
        """Write the bundle and any `extra` files. Returns those left out, because the user has files of their names."""
        return write_folder(folder, self.files(), extra or {})

    @classmethod
    def load(cls, folder: Path) -> "Bundle":
        """The bundle in `folder`, of any format. Its nodes and edges are mapped, not read."""
        return read_folder(folder, cls._restore)

    @classmethod
    def _restore(cls, files: dict[str, Any]) -> "Bundle":
        weights, nodes = safetensors.load(bytes(files["weights.safetensors"])), _mapped(files["nodes.safetensors"])
        written, ids = orjson.loads(files["model.json"]), orjson.loads(files["ids.json"])
        size = len(nodes["roles"])
        if "target" not in written:
            written, nodes, ids = _from_format_2(written, nodes, ids)
        model = _Model.model_validate(written)
        store = _STORES[model.neighbors].restore(
            model.store,
            group_of(weights, "store"),
            links=Links(group_of(nodes, "edges")),
            size=size,
            arrays={name: values for name, values in nodes.items() if "." not in name},
            layout=model.edge_layout,
            clock=model.clock,
            latest=-np.inf if model.latest is None else model.latest,
        )
        waiting = {
            name: [(e[0], e[1], e[2], tuple(e[3]), e[4]) for e in edges] for name, edges in ids["waiting"].items()
        }
        return cls(
            Network.restore(weights), store, model.target, model.with_edges, model.without_edges,
            Encoder.restore(model.layout, weights), model.id_column, model.label_column,
            IdIndex(size, group_of(nodes, "ids")), Card.model_validate_json(bytes(files["card.json"])),
            model.first_rows, waiting,
        )  # fmt: skip


def _from_format_2(model: Any, nodes: dict[str, Array], ids: Any) -> tuple[Any, dict[str, Array], Any]:
    """Formats 1 and 2 have no edges, but each node's `context`. In format 1 nodes weigh 1, and nothing shrinks."""
    size = len(nodes["roles"])
    store = {"count_scale": model["count_scale"], "shrinkage": model.get("shrinkage", 0.0)}
    model |= {"target": {"task": "classification", "classes": model["classes"]}, "store": store}
    nodes = {"weights": np.ones(size, np.float32)} | nodes | under("ids", IdIndex.of(ids, size).arrays())
    return model, nodes | {"edges.starts": np.zeros(1, int), "edges.other": np.zeros(0, np.int32)}, {"waiting": {}}


def _mapped(file: memoryview) -> dict[str, Array]:
    """The arrays of a safetensors file as views of it; the library's own reader would copy them."""
    (length,) = struct.unpack_from("<Q", file)
    body = file[8 + length :]
    return {
        name: np.frombuffer(body[slice(*entry["data_offsets"])], _DTYPES[entry["dtype"]]).reshape(entry["shape"])
        for name, entry in orjson.loads(file[8 : 8 + length]).items()
    }

"""The model bundle: one versioned folder with all that prediction needs, and no pickle.

`docs/serving.md` describes the format. Every later release must still open it.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from pydantic import BaseModel
from safetensors import numpy as safetensors

from amendflow.arrays import Array, Floats, Label
from amendflow.model.context import NodeTable
from amendflow.model.encoder import Encoder, Layout
from amendflow.model.folder import FILES, read_folder, write_folder
from amendflow.model.network import Network
from amendflow.targets.decision import Decision


class _Model(BaseModel):
    classes: tuple[Label, ...]
    id_column: str
    layout: Layout
    count_scale: float
    shrinkage: float = 0.0
    with_edges: Decision
    without_edges: Decision


@dataclass(frozen=True, eq=False)
class Bundle:
    network: Network
    encoder: Encoder
    classes: tuple[Label, ...]
    with_edges: Decision
    without_edges: Decision
    id_column: str
    ids: list[str] | None
    """`None` where the ids are the row numbers."""
    table: NodeTable
    known_context: Floats
    """Each known node's context in the graph that the model was trained on."""
    roles: Array
    card: dict[str, Any]
    """Scores, curves and settings. Prediction does not read it."""

    def node_ids(self) -> list[str]:
        return self.ids or list(map(str, range(len(self.roles))))

    def files(self) -> dict[str, bytes]:
        """The folder's content, by file name."""
        model = _Model(
            layout=self.encoder.layout,
            count_scale=self.table.count_scale,
            shrinkage=self.table.shrinkage,
            **{name: getattr(self, name) for name in ("classes", "id_column", "with_edges", "without_edges")},
        )
        nodes = {"rows": self.table.rows, "weights": self.table.weights, "context": self.known_context}
        contents = (
            model.model_dump_json().encode(),
            safetensors.save(self.network.arrays() | self.encoder.arrays()),
            safetensors.save(nodes | {"roles": self.roles}),
            orjson.dumps(self.ids),
            orjson.dumps(self.card, option=orjson.OPT_SERIALIZE_NUMPY),
        )
        return dict(zip(FILES, contents, strict=True))

    def save(self, folder: Path, extra: dict[str, bytes] | None = None) -> None:
        """Write the bundle, and any `extra` files, into a new or empty folder or over an earlier bundle."""
        write_folder(folder, self.files(), extra or {})

    @classmethod
    def load(cls, folder: Path) -> "Bundle":
        return read_folder(folder, cls._restore)

    @classmethod
    def _restore(cls, files: dict[str, bytes]) -> "Bundle":
        model = _Model.model_validate_json(bytes(files["model.json"]))
        weights, nodes = (safetensors.load(bytes(files[f"{name}.safetensors"])) for name in ("weights", "nodes"))
        # In format 1 a context is a plain mean: every node weighs 1, and nothing shrinks.
        node_weights = nodes.get("weights", np.ones(len(nodes["roles"]), np.float32))
        return cls(
            network=Network.restore(weights),
            encoder=Encoder.restore(model.layout, weights),
            classes=model.classes,
            with_edges=model.with_edges,
            without_edges=model.without_edges,
            id_column=model.id_column,
            ids=orjson.loads(files["ids.json"]),
            table=NodeTable(nodes["rows"], node_weights, model.shrinkage, model.count_scale),
            known_context=nodes["context"],
            roles=nodes["roles"],
            card=orjson.loads(files["card.json"]),
        )

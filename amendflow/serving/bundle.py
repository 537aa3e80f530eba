"""The model bundle: one versioned folder with all that prediction needs, and no pickle.

`docs/serving.md` describes the format. Every later release must still open it.
"""

import hashlib
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from pydantic import BaseModel, ValidationError
from safetensors import numpy as safetensors

from amendflow.arrays import Array, Floats, Label
from amendflow.encoding.encoder import Encoder, Layout
from amendflow.errors import InputError
from amendflow.files import atomic
from amendflow.serving.context import NodeTable
from amendflow.serving.decision import Decision
from amendflow.serving.network import Network

FORMAT = 2
MANIFEST = "bundle.json"
ONNX_FILE = "model.onnx"
_FILES = ("model.json", "weights.safetensors", "nodes.safetensors", "ids.json", "card.json")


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
        files = dict(zip(_FILES, contents, strict=True))
        digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        return files | {MANIFEST: orjson.dumps({"format": FORMAT, "sha256": digests}, option=orjson.OPT_INDENT_2)}

    def save(self, folder: Path, extra: dict[str, bytes] | None = None) -> None:
        """Write the bundle, and any `extra` files, into a new or empty folder or over an earlier bundle."""
        files = self.files() | (extra or {})
        if not folder.exists():
            with atomic(folder) as scratch:
                scratch.mkdir()
                for name, content in files.items():
                    (scratch / name).write_bytes(content)
            return
        if not folder.is_dir() or (any(folder.iterdir()) and not (folder / MANIFEST).exists()):
            raise InputError(f"{folder} exists and is not a model folder. Choose a new or empty one.")
        # Nothing is replaced until all is written, so a full disk leaves the earlier bundle whole.
        with ExitStack() as stack:
            for name, content in files.items():
                stack.enter_context(atomic(folder / name)).write_bytes(content)
        if ONNX_FILE not in files:
            (folder / ONNX_FILE).unlink(missing_ok=True)

    @classmethod
    def load(cls, folder: Path) -> "Bundle":
        if not (folder / MANIFEST).is_file():
            raise InputError(f"{folder} is not a model folder: it has no {MANIFEST}.")
        try:
            manifest = orjson.loads((folder / MANIFEST).read_bytes())
            if manifest["format"] > FORMAT:
                raise InputError(
                    f"{folder} has bundle format {manifest['format']}, and this release reads up to {FORMAT}. "
                    "Upgrade amendflow."
                )
            files = {name: (folder / name).read_bytes() for name in _FILES}
            for name, content in files.items():
                if hashlib.sha256(content).hexdigest() != manifest["sha256"][name]:
                    raise OSError(f"{name} does not match its checksum")
            return cls._restore(files)
        except (OSError, KeyError, TypeError, orjson.JSONDecodeError, ValidationError) as error:
            raise InputError(f"The model in {folder} is damaged ({error}). Export it again.") from error

    @classmethod
    def _restore(cls, files: dict[str, bytes]) -> "Bundle":
        model = _Model.model_validate_json(files["model.json"])
        weights, nodes = (safetensors.load(files[f"{name}.safetensors"]) for name in ("weights", "nodes"))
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

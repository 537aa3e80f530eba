"""Prepared graphs and teacher outputs on disk, keyed by everything they depend on."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

import amendflow
from amendflow.arrays import Array
from amendflow.files import atomic
from amendflow.plugin_code import code_digests
from amendflow_flows.workspace import Workspace

LIMIT = 20 << 30
"""Bytes past which the entries used longest ago are dropped."""

_LIBRARIES = ("duckdb", "lightgbm", "numpy", "pandas", "scikit-learn", "scipy", "torch", "torch-geometric")
"""Those whose release can change a trained model."""

Stored = tuple[dict[str, Array], str]
"""Arrays, and JSON text."""


def content_key(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def code_version() -> str:
    """A hash of the library, what it computes with and all plug-ins, so that new code never meets old outputs."""
    return content_key(_library_version(), code_digests())


@cache
def _library_version() -> str:
    digest = hashlib.sha256(json.dumps([version(name) for name in _LIBRARIES]).encode())
    for path in sorted(Path(amendflow.__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def device_key(device: str) -> str:
    """What the setting `device` comes to on this machine, for a cache key: `cpu`, or the GPU's model."""
    import torch

    from amendflow.nn.machine import pick_device

    picked = pick_device(device)
    return torch.cuda.get_device_name(picked) if picked.type == "cuda" else picked.type


@dataclass(frozen=True)
class Entry:
    stage: str
    key: str
    size: int
    used: float
    path: Path


class Cache:
    def __init__(self, workspace: Workspace) -> None:
        self._folder = workspace.root / "cache"

    def read(self, stage: str, key: str) -> Stored | None:
        """`None` if the entry is absent or damaged."""
        path = self._path(stage, key)
        try:
            with safe_open(path, "numpy") as file:
                stored = {name: file.get_tensor(name) for name in file.keys()}, file.metadata()["json"]  # noqa: SIM118
            path.touch()
        except (OSError, SafetensorError):
            return None
        return stored

    def write(self, stage: str, key: str, stored: Stored) -> None:
        """A cache only saves time, so a full disk here does not stop the run."""
        arrays = {name: np.ascontiguousarray(array) for name, array in stored[0].items()}
        with suppress(OSError, SafetensorError), atomic(self._path(stage, key)) as scratch:
            save_file(arrays, scratch, {"json": stored[1]})
        kept = 0
        for entry in self.entries():
            kept += entry.size
            if kept > LIMIT and entry.key != key:
                entry.path.unlink(missing_ok=True)

    def entries(self) -> list[Entry]:
        """The most recently used first."""
        found = []
        for path in self._folder.glob("*.safetensors"):
            with suppress(FileNotFoundError):
                stage, _, key = path.stem.partition("-")
                status = path.stat()
                found.append(Entry(stage, key, status.st_size, status.st_mtime, path))
        return sorted(found, key=lambda entry: -entry.used)

    def clear(self) -> int:
        """Remove every entry, and what killed commands left half written. Returns the bytes freed."""
        freed = sum(entry.size for entry in self.entries())
        for path in self._folder.glob("*"):
            path.unlink(missing_ok=True)
        return freed

    def _path(self, stage: str, key: str) -> Path:
        return self._folder / f"{stage}-{key}.safetensors"

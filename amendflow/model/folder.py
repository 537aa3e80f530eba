"""A bundle's files on disk, under a manifest with their checksums."""

import hashlib
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TypeVar

import orjson
from pydantic import ValidationError

from amendflow.errors import InputError
from amendflow.files import atomic

T = TypeVar("T")

FORMAT = 2
MANIFEST = "bundle.json"
ONNX_FILE = "model.onnx"
FILES = ("model.json", "weights.safetensors", "nodes.safetensors", "ids.json", "card.json")


def write_folder(folder: Path, files: dict[str, bytes], extra: dict[str, bytes]) -> None:
    """Write a bundle's `files`, and any `extra` ones, into a new or empty folder or over an earlier bundle."""
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    files = files | {MANIFEST: orjson.dumps({"format": FORMAT, "sha256": digests}, option=orjson.OPT_INDENT_2)} | extra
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


def read_folder(folder: Path, restore: Callable[[dict[str, bytes]], T]) -> T:
    """What `restore` makes of the folder's files, once they are seen to be whole."""
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} is not a model folder: it has no {MANIFEST}.")
    try:
        manifest = orjson.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] > FORMAT:
            raise InputError(
                f"{folder} has bundle format {manifest['format']}, and this release reads up to {FORMAT}. "
                "Upgrade amendflow."
            )
        files = {name: (folder / name).read_bytes() for name in FILES}
        for name, content in files.items():
            if hashlib.sha256(content).hexdigest() != manifest["sha256"][name]:
                raise OSError(f"{name} does not match its checksum")
        return restore(files)
    except (OSError, KeyError, TypeError, orjson.JSONDecodeError, ValidationError) as error:
        raise InputError(f"The model in {folder} is damaged ({error}). Export it again.") from error

"""A bundle's files on disk, under a manifest with their checksums.

A model is replaced in place, so that mounts of the folder, its permissions and other files in it stay. The new files
are written to `.partial`, and one rename of that to `.incoming` makes them the model, because a reader looks there
first. They are then moved up, the manifest last. Whatever a kill interrupts, the next writer completes.
"""

import hashlib
import mmap
import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any, TypeVar

import orjson
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError

from amendflow.errors import InputError
from amendflow.files import flush_to_disk, locked, permissions_of

T = TypeVar("T")

FORMAT = 3
MANIFEST = "bundle.json"
ONNX_FILE = "model.onnx"
FILES = ("model.json", "weights.safetensors", "nodes.safetensors", "ids.json", "card.json")
_PARTIAL, _INCOMING = ".amendflow.partial", ".amendflow.incoming"


class _Manifest(BaseModel):
    format: int
    sha256: dict[str, str]
    extras: dict[str, str] | None = None
    """The checksums of the other files that we put there. Earlier releases kept none, and added only `ONNX_FILE`."""


def write_folder(
    folder: Path, files: Mapping[str, bytes], extra: Mapping[str, bytes], format: int = FORMAT
) -> list[str]:
    """Write a bundle's `files`, and any `extra` ones, into a new or empty folder or over an earlier bundle.

    Returns the names in `extra` that were left out, because the folder has a file of the user's under them.
    """
    if folder.exists() and not folder.is_dir():
        raise _not_a_model(folder)
    created = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        _settle(folder)
        if any(folder.iterdir()) and _manifest_in(folder) is None:
            raise _not_a_model(folder)
        ours = _our_extras(folder)
        theirs = [name for name in extra if name not in ours and os.path.lexists(folder / name)]
        extra = {name: content for name, content in extra.items() if name not in theirs}
        manifest = _Manifest(format=format, sha256=_checksums(files), extras=_checksums(extra))
        try:
            (folder / _PARTIAL).mkdir()
            for name, content in {**files, **extra, MANIFEST: manifest.model_dump_json(indent=2).encode()}.items():
                with permissions_of(folder / name, new := folder / _PARTIAL / name), new.open("wb") as file:
                    file.write(content)
                    flush_to_disk(file)
            (folder / _PARTIAL).rename(folder / _INCOMING)
        finally:
            _settle(folder)
            if created and not any(folder.iterdir()):
                folder.rmdir()
    return theirs


def read_folder(folder: Path, restore: Callable[[dict[str, Any]], T]) -> T:
    """What `restore` makes of the folder's files, once they are seen to be whole and of one model.

    Each file is a read-only `memoryview` of a memory map, which stays valid when the model is replaced.
    """
    return _read(folder, _map, lambda files, _: restore(files))


def copy_folder(folder: Path, target: Path) -> None:
    """Copy the bundle in `folder`. It is read without maps, which would crash us if a file were cut meanwhile."""
    files, format = _read(folder, lambda file: file.read(), lambda *found: found)
    write_folder(target, files, {}, format)


def fingerprint(folder: Path) -> str:
    """Twelve hex digits that tell the model in `folder` from any other. Only the manifest is read."""
    with _open_manifest(folder) as file:
        content = file.read()
    with suppress(ValidationError):  # To say what is wrong with it is for `read_folder`.
        content = orjson.dumps(_Manifest.model_validate_json(content).sha256, option=orjson.OPT_SORT_KEYS)
    return hashlib.sha256(content).hexdigest()[:12]


def written_at(folder: Path) -> float:
    """When the model in `folder` was put there, in seconds since 1970."""
    with _open_manifest(folder) as file:
        return os.fstat(file.fileno()).st_mtime


def _read(folder: Path, read: Callable[[IO[bytes]], Any], restore: Callable[[dict[str, Any], int], T]) -> T:
    try:
        manifest, files = _snapshot(folder, read)
        for name, content in files.items():
            if hashlib.sha256(content).hexdigest() != manifest.sha256[name]:
                raise OSError(f"{name} does not match its checksum")
        return restore(files, manifest.format)
    except PermissionError as error:
        raise InputError(f"The model in {folder} cannot be read ({error}).") from error
    except (OSError, KeyError, TypeError, orjson.JSONDecodeError, ValidationError, SafetensorError) as error:
        raise InputError(f"The model in {folder} is damaged ({error}). Export it again.") from error


def _snapshot(folder: Path, read: Callable[[IO[bytes]], Any]) -> tuple[_Manifest, dict[str, Any]]:
    """The files belong together if the manifest is the same file before and after they are opened."""
    while True:
        with ExitStack() as stack:
            before = stack.enter_context(_open_manifest(folder))
            manifest = orjson.loads(before.read())
            if manifest["format"] > FORMAT:
                raise InputError(
                    f"{folder} has bundle format {manifest['format']}, and this release reads up to {FORMAT}. "
                    "Upgrade amendflow."
                )
            files = {name: stack.enter_context(_open_newest(folder, name)) for name in FILES}
            after = stack.enter_context(_open_manifest(folder))
            if os.path.sameopenfile(before.fileno(), after.fileno()):
                return _Manifest.model_validate(manifest), {name: read(file) for name, file in files.items()}


def _open_manifest(folder: Path) -> IO[bytes]:
    try:
        return _open_newest(folder, MANIFEST)
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{folder} is not a model folder: it has no {MANIFEST}.") from None


def _open_newest(folder: Path, name: str) -> IO[bytes]:
    try:
        return (folder / _INCOMING / name).open("rb")
    except FileNotFoundError:
        return (folder / name).open("rb")


def _map(file: IO[bytes]) -> memoryview:
    empty = not os.fstat(file.fileno()).st_size
    return memoryview(b"" if empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def _settle(folder: Path) -> None:
    """Drop a model that was never written whole, and move one that was into place."""
    shutil.rmtree(folder / _PARTIAL, ignore_errors=True)
    incoming = folder / _INCOMING
    if new := _manifest_in(incoming):
        for name in _our_extras(folder) - set(new.extras or ()):
            (folder / name).unlink()
        for path in sorted(incoming.iterdir(), key=lambda path: path.name == MANIFEST):
            path.replace(folder / path.name)
    if incoming.exists():
        incoming.rmdir()


def _manifest_in(folder: Path) -> _Manifest | None:
    """`None` unless it has a manifest of ours: other tools write a bundle.json too."""
    with suppress(OSError, ValidationError):
        manifest = _Manifest.model_validate_json((folder / MANIFEST).read_bytes())
        if manifest.sha256.keys() >= set(FILES):
            return manifest
    return None


def _our_extras(folder: Path) -> set[str]:
    """The extra files that are still as we wrote them."""
    manifest = _manifest_in(folder)
    if manifest is None:
        return set()
    present = {path.name for path in folder.iterdir() if path.is_file()}
    if manifest.extras is None:
        return present & {ONNX_FILE}
    found = _checksums({name: (folder / name).read_bytes() for name in present & manifest.extras.keys()})
    return {name for name, checksum in found.items() if checksum == manifest.extras[name]}


def _checksums(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}


def _not_a_model(folder: Path) -> InputError:
    return InputError(f"{folder} exists and is not a model folder. Choose a new or empty one.")

"""Writing files so that nothing of the user's is lost, and a reader sees the old file or the whole new one."""

import hashlib
import os
import re
import shutil
import stat
import sys
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from amendflow.errors import InputError

_PAGE_MARKS = (b'<meta name="generator" content="amendflow">', b"<title>Can I ship ")
"""In the head of our pages. Reports of earlier releases have only the second."""
_HEAD = 4096
_LOCKS: set[tuple[int, Path]] = set()
"""The folders that this process has locked, each with the thread that did."""
_DESCRIPTOR = re.compile(r"/dev/std(out|err)|/(dev|proc/self)/fd/\d+")


def check_output(path: Path, kind: str, is_ours: Callable[[Path], bool], inputs: Iterable[Path | None] = ()) -> None:
    """Refuse to write `path` if it is one of `inputs`, lies in one, or holds something that `is_ours` disowns.

    `kind` names what may be replaced, such as "a report". An empty file, a pipe and a device lose nothing.
    """
    for given in inputs:
        if given is None or not given.exists():
            continue
        if given.is_file() and path.exists() and path.samefile(given):
            raise InputError(f"The output {path} is an input. Choose another name.")
        if given.is_dir() and path.resolve().is_relative_to(given.resolve()):
            raise InputError(f"The output {path} lies in the input {given}. Choose another place.")
    if path.is_dir():
        raise InputError(f"The output {path} is a folder. Name a file.")
    if is_stream(path) or not path.exists():
        return
    if path.stat().st_size and not is_ours(path):
        raise InputError(f"{path} exists and is not {kind} that amendflow wrote. Choose another name, or remove it.")
    if not os.access(path, os.W_OK):
        raise InputError(f"{path} is read-only. Choose another name.")


def is_our_page(path: Path) -> bool:
    """Whether the file is an HTML page that amendflow wrote."""
    with path.open("rb") as file:
        head = file.read(_HEAD)
    return head.startswith(b"<!doctype html>") and any(mark in head for mark in _PAGE_MARKS)


def is_stream(path: Path) -> bool:
    """Whether `path` is a pipe, a device or an open descriptor, which is written to and never replaced."""
    names = (path.absolute(), path.readlink()) if path.is_symlink() else (path.absolute(),)
    if any(_DESCRIPTOR.fullmatch(str(name)) for name in names):
        return True
    return path.exists() and not (path.is_file() or path.is_dir())


@contextmanager
def open_output(path: Path) -> Iterator[IO[bytes]]:
    """Yield a binary file whose content becomes that of `path` on success. A stream gets it as it is written.

    Until it is whole the file has no name, so that a killed command leaves nothing behind.
    """
    if is_stream(path):
        with path.open("ab") as stream:
            yield stream
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=path.parent) as unnamed:
        yield unnamed
        unnamed.seek(0)
        # Always the same name, so that what a kill leaves in this last moment goes with the next attempt.
        scratch = path.with_name(f".{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:12]}.partial")
        with locked(path.parent), _replacing(path, scratch), scratch.open("wb") as file:
            shutil.copyfileobj(unnamed, file)
            flush_to_disk(file)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`, and move the file or folder written there into place on success.

    A file that is replaced keeps its permissions. For a stream, the path itself is yielded.
    """
    if is_stream(path):
        yield path
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with _replacing(path, path.with_name(f".{uuid.uuid4().hex[:12]}.partial")) as scratch:
        yield scratch


@contextmanager
def _replacing(path: Path, scratch: Path) -> Iterator[Path]:
    try:
        scratch.unlink(missing_ok=True)
        with permissions_of(path, scratch):
            yield scratch
        scratch.replace(path)
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        scratch.unlink(missing_ok=True)


@contextmanager
def permissions_of(old: Path, new: Path) -> Iterator[None]:
    """If `old` is a file, keep `new` private while it is written, then give it the mode and owners of `old`."""
    status = old.stat() if old.is_file() else None
    if status:
        new.touch(0o600)
    yield
    if status:
        for owner in (-1, status.st_uid) if sys.platform != "win32" else ():
            with suppress(OSError):  # Only root may give a file away.
                os.chown(new, owner, status.st_gid)
        new.chmod(stat.S_IMODE(status.st_mode))


def flush_to_disk(file: IO[bytes]) -> None:
    """Return once what was written to `file` would outlast a power cut."""
    file.flush()
    os.fsync(file.fileno())


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep our other writers out of `folder`, where its file system has locks. It leaves no lock file.

    A thread may lock a folder that it has locked already.
    """
    lock = threading.get_ident(), folder.resolve()
    if sys.platform == "win32" or lock in _LOCKS:
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        _LOCKS.add(lock)
        yield
    finally:
        _LOCKS.discard(lock)
        os.close(descriptor)

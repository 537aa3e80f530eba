"""Fetching raw files. A file appears under its name only once it is whole."""

import shutil
import zipfile
from collections.abc import Sequence
from pathlib import Path

import httpx

from amendflow.files import atomic
from amendflow.observer import Observer

FAILURES = (httpx.HTTPError, zipfile.BadZipFile, KeyError, OSError)


def download(url: str, path: Path, observer: Observer) -> None:
    """Save `url` as `path`. A body shorter than announced raises."""
    timeout = httpx.Timeout(30, connect=5)
    with httpx.stream("GET", url, follow_redirects=True, timeout=timeout) as response:
        response.raise_for_status()
        total = int(response.headers.get("content-length", 0))
        with atomic(path) as scratch, scratch.open("wb") as file:
            for chunk in response.iter_bytes(1 << 20):
                file.write(chunk)
                observer.advance(f"download {path.name}", response.num_bytes_downloaded, total, {})


def download_archive(url: str, folder: Path, files: Sequence[str], observer: Observer) -> None:
    """Save the members of the zip at `url` that have the names of `files`, as those files."""
    archive = folder / "archive.zip"
    try:
        download(url, archive, observer)
        with zipfile.ZipFile(archive) as zipped:
            members = {Path(member).name: member for member in zipped.namelist()}
            for file in files:
                with (
                    zipped.open(members[Path(file).name]) as source,
                    atomic(folder / file) as scratch,
                    scratch.open("wb") as target,
                ):
                    shutil.copyfileobj(source, target)
    finally:
        if archive.exists():
            archive.unlink()

"""The benchmark's output folder: one run's files replace the last run's, and no others are touched."""

import re
from collections.abc import Collection, Iterable, Mapping
from hashlib import sha256
from pathlib import Path

from amendflow.errors import InputError, option
from amendflow.files import atomic
from amendflow_flows.benchmark.tables import TITLES

CHECKSUMS = ".amendflow-benchmark.sha256"
"""Lists what was written. A file that has been changed since is the user's."""


def check_folder(folder: Path, names: Collection[str]) -> set[str]:
    """Refuse a folder in which one of `names` is taken by the user's own file. Return the names of ours."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder as {option('output')}.")
    present = {path.name: path for path in folder.glob("*")}
    files = {name: path for name, path in present.items() if path.is_file() and not path.is_symlink()}
    if CHECKSUMS in files:
        listed = [line.partition("  ") for line in files[CHECKSUMS].read_text("utf-8", "replace").splitlines()]
        ours = {name for digest, _, name in listed if name in files and digest == _digest(files[name].read_bytes())}
    else:
        ours = _named_in_results(files) & files.keys()
    if taken := sorted(present.keys() & set(names) - ours):
        raise InputError(
            f"The benchmark would overwrite {', '.join(taken)} in {folder}, which it did not write or which changed "
            f"since. Move what is yours, or choose another {option('output')}."
        )
    return ours


def replace_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write `files`, and delete what an earlier benchmark wrote beside them."""
    earlier = check_folder(folder, files)
    # Until the end both runs' files are listed, so that a stop halfway leaves none that looks like the user's.
    _list(folder, [*((name, (folder / name).read_bytes()) for name in earlier), *files.items()])
    for name in earlier - files.keys():
        (folder / name).unlink()
    for name, content in files.items():
        with atomic(folder / name) as scratch:
            scratch.write_bytes(content)
    _list(folder, files.items())


def _named_in_results(files: Mapping[str, Path]) -> set[str]:
    """Version 0.2 kept no checksums, but its results.md shows every figure and table that it wrote."""
    text = files["results.md"].read_text("utf-8", "replace") if "results.md" in files else ""
    if not text.startswith("# AMEND, rerun\n\namendflow "):
        return set()
    tables = [f"{name}.{kind}" for name, title in TITLES.items() if f"## {title}\n" in text for kind in ("csv", "tex")]
    figures = re.findall(r"^!\[(?:Fig|Accuracy against latency).*\]\((.+\.png)\)$", text, re.MULTILINE)
    return {"results.md", "index.html", "cells.csv", *tables, *figures}


def _list(folder: Path, files: Iterable[tuple[str, bytes]]) -> None:
    with atomic(folder / CHECKSUMS) as scratch:
        scratch.write_text("".join(f"{_digest(content)}  {name}\n" for name, content in files), "utf-8")


def _digest(content: bytes) -> str:
    return sha256(content).hexdigest()

"""The code of plug-ins: running the user's files, and hashing whatever code a run may depend on."""

import hashlib
import linecache
import sys
import traceback
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from importlib.util import decode_source, find_spec
from os import PathLike
from pathlib import Path
from types import ModuleType

from amendflow.errors import InputError
from amendflow.registry import REGISTERED, declared

_Location = str | PathLike[str]
_PREFIX = "amendflow_plugin_"
"""Of the modules that files run as, so that a file called `json.py` hides nothing."""


@dataclass(frozen=True)
class PluginFile:
    """A file's content as it was read, which is all that a worker on another machine needs."""

    path: Path
    source: bytes = field(repr=False)

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.source).hexdigest()

    @property
    def module(self) -> str:
        return _PREFIX + self.path.stem


_in_use: tuple[PluginFile, ...] = ()


def files_in_use() -> tuple[PluginFile, ...]:
    """Those last given to `use_files`."""
    return _in_use


def read_files(paths: _Location | Iterable[_Location] | None) -> tuple[PluginFile, ...]:
    """The files as they are now. Nothing is run."""
    paths = [paths] if isinstance(paths, str | PathLike) else paths or ()
    files: dict[str, PluginFile] = {}
    for path in dict.fromkeys(Path(path).absolute() for path in paths):
        if not path.is_file():
            raise InputError(f"There is no plug-in file {path}.")
        file = PluginFile(path, path.read_bytes())
        if (other := files.setdefault(file.module, file)) is not file:
            raise InputError(f"The plug-ins {other.path} and {path} have the same file name. Rename one.")
    return tuple(files.values())


def use_files(files: tuple[PluginFile, ...]) -> None:
    """Run `files`, and forget what earlier ones registered: a worker outlives the jobs that it is sent."""
    global _in_use
    if files == _in_use:
        return
    _forget()
    try:
        for file in files:
            _run(file)
    except BaseException:
        _forget()
        raise
    _in_use = files


def registered_by(file: PluginFile) -> list[tuple[str, str]]:
    """The kind and name of each thing that a file in use adds."""
    return [key for key, found in REGISTERED.items() if found.module == file.module]


def code_digests() -> dict[str, str]:
    """A hash of each file in use, by its name, and of each package that declares or has registered a plug-in."""
    modules = {point.module for point in declared()} | {found.module for found in REGISTERED.values()}
    packages = {name.partition(".")[0] for name in modules if not name.startswith((_PREFIX, "__main__"))}
    return {file.path.name: file.digest for file in _in_use} | {name: package_digest(name) for name in sorted(packages)}


@cache
def package_digest(name: str) -> str:
    """Of every Python file of a top-level package or module, which is not imported for it."""
    digest, spec = hashlib.sha256(), find_spec(name)
    folders = (spec and spec.submodule_search_locations) or ()
    paths = [path for folder in folders for path in sorted(Path(folder).rglob("*.py"))]
    for path in paths or ([Path(spec.origin)] if spec and spec.origin else []):
        digest.update(path.read_bytes() if path.is_file() else b"")
    return digest.hexdigest()


def _forget() -> None:
    global _in_use
    _in_use = ()
    for key in [key for key, found in REGISTERED.items() if found.module.startswith(_PREFIX)]:
        del REGISTERED[key]


def _run(file: PluginFile) -> None:
    where = str(file.path)
    module = sys.modules[file.module] = ModuleType(file.module)
    module.__file__ = where
    try:
        code = compile(file.source, where, "exec", dont_inherit=True)
        # Tracebacks then show these lines, also on a machine that does not have the file.
        linecache.cache[where] = (len(file.source), None, decode_source(file.source).splitlines(True), where)
        exec(code, vars(module))
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == where]
        at = f" at line {lines[-1]}" if lines else ""
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(f"The plug-in {where} failed{at}. {cause}") from error
    if not registered_by(file):
        raise InputError(
            f"The plug-in {where} registers nothing. Mark a class or function with @plugins.method(NAME), "
            "@plugins.teacher(NAME) or @plugins.loss(NAME)."
        )

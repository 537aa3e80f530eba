"""The model that a server answers with, and how a new version takes its place.

The main process copies each version into a private folder, and the workers map that copy. So they share its
memory, and nothing that is done to the user's folder can harm the model in service.
"""

import shutil
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import orjson

from amendflow.files import atomic
from amendflow.model.folder import copy_folder, fingerprint, written_at
from amendflow.serving.additions import Additions
from amendflow.serving.answer import example_node
from amendflow.serving.journal import Journal
from amendflow.serving.metrics import FailureCount, PredictionCounts
from amendflow.serving.predictor import Predictor

_RETRY_SECONDS = 5.0
"""A version that failed is tried again after this long: its files may still have been on their way."""
_POINTER = "current"


class Origin(NamedTuple):
    """Which version a copy is of."""

    name: str
    made: float
    """When it was made, or any later time; in seconds since 1970."""


class ModelSource(Protocol):
    """Where versions of a model come from."""

    def latest(self) -> str:
        """The name of the version that should be served."""

    def copy_to(self, folder: Path) -> Origin:
        """Write that version into a new folder."""


@dataclass(frozen=True)
class FolderSource:
    """An exported folder. A version's name is the folder's and a checksum."""

    folder: Path

    def latest(self) -> str:
        """The name of the version in the folder."""
        return self._name(self.folder)

    def copy_to(self, folder: Path) -> Origin:
        """Copy that version."""
        copy_folder(self.folder, folder)
        return Origin(self._name(folder), written_at(self.folder))

    def _name(self, folder: Path) -> str:
        return f"{self.folder.absolute().name}@{fingerprint(folder)}"


class Version:
    """The model in `copy`, once it has answered and has all of the `journal`. Its predictions are counted beside it."""

    def __init__(self, origin: Origin, copy: Path, journal: Journal | None, say: Callable[[str], None]) -> None:
        self.name, self.predictor = origin.name, Predictor.load(copy)
        self.example = node = example_node(self.predictor)
        self.predictor.predict_one(node["features"], node_id=node["id"], edges=node["edges"])
        self.counts = PredictionCounts(copy.parent, self.name, self.predictor.classes)
        self.additions: Additions | None = None
        if journal:
            made = journal.made(fingerprint(copy), origin.made)
            self.additions = Additions(journal, self.predictor, made, lambda message: say(f"{self.name}: {message}"))
            self.additions.catch_up()


class Loader(Protocol):
    """How one process comes by its versions."""

    scratch: Path

    def latest(self) -> str:
        """The name of the version that should be served."""

    def load(self, journal: Journal | None, say: Callable[[str], None]) -> Version:
        """That version."""


class Publisher:
    """The main process's loader. It copies a version into `scratch`, and points the workers to it once it loads."""

    def __init__(self, source: ModelSource, scratch: Path) -> None:
        self._source, self.scratch = source, scratch
        self._copies: list[Path] = []

    def latest(self) -> str:
        """The name of the source's version."""
        return self._source.latest()

    def load(self, journal: Journal | None, say: Callable[[str], None]) -> Version:
        """Copy, load and publish that version."""
        copy = self.scratch / f"model-{uuid.uuid4().hex}"
        try:
            version = Version(origin := self._source.copy_to(copy), copy, journal, say)
            with atomic(self.scratch / _POINTER) as pointer:
                pointer.write_bytes(orjson.dumps([*origin, copy.name]))
        except BaseException:
            shutil.rmtree(copy, ignore_errors=True)
            raise
        self._copies.append(copy)
        if len(self._copies) > 2:  # A worker may be opening the one before this.
            shutil.rmtree(self._copies.pop(0), ignore_errors=True)
        return version


@dataclass
class Subscriber:
    """A worker's loader. It takes what the `Publisher` of the same `scratch` points to."""

    scratch: Path

    def latest(self) -> str:
        """The name of the published version."""
        return str(self._pointer()[0])

    def load(self, journal: Journal | None, say: Callable[[str], None]) -> Version:
        """That version."""
        name, made, copy = self._pointer()
        return Version(Origin(name, made), self.scratch / copy, journal, say)

    def _pointer(self) -> Any:
        return orjson.loads((self.scratch / _POINTER).read_bytes())


class LiveModel:
    """`current` is the version in service. A request reads it once, so that one version gives the whole answer."""

    def __init__(self, loader: Loader, say: Callable[[str], None], journal: Journal | None = None) -> None:
        self.scratch, self.current = loader.scratch, loader.load(journal, say)
        self._loader, self._say, self._journal = loader, say, journal
        self._failures = FailureCount(self.scratch)
        self._failure: tuple[str | None, str] | None = None
        self._retry_at = 0.0

    def level(self) -> Version:
        """`current`, with every addition that any process has acknowledged."""
        version = self.current
        if version.additions:
            version.additions.catch_up()
        return version

    def refresh(self) -> None:
        """Take the latest version into service. If that fails, say so once, and keep the present one."""
        name = None
        try:
            self.level()
            name = self._loader.latest()
            if self._failure and self._failure[0] == name and time.monotonic() < self._retry_at:
                return
            if name != self.current.name:
                self.current = self._loader.load(self._journal, self._say)
                self._say(f"Now serving {self.current.name}.")
            self._failure = None
        except Exception as error:  # Whatever is wrong with the new version, the old one must go on.
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            if self._failure != (name, str(error)):
                self._failure = (name, str(error))
                self._failures.record()
                self._say(f"Still serving {self.current.name}, as no newer version could be loaded: {error}")

    @contextmanager
    def following(self, seconds: float) -> Iterator[None]:
        """Refresh in the background, this often."""
        stop = threading.Event()

        def follow() -> None:
            while not stop.wait(seconds):
                self.refresh()

        (thread := threading.Thread(target=follow, daemon=True)).start()
        try:
            yield
        finally:
            stop.set()
            thread.join(seconds)

"""Which commands are using a workspace, and what the dead ones left unfinished.

A lease is a locked file. The system drops the lock when its holder dies, however that happens.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from amendflow_flows.workspace import Workspace


def is_held(path: Path) -> bool:
    try:
        # The short wait tells a holder from another process that is only looking, as this one is.
        with FileLock(path).acquire(timeout=0.02, poll_interval=0.01):
            return False
    except Timeout:
        return True


def any_held(folder: Path, pattern: str = "*.lease") -> bool:
    return any(is_held(path) for path in folder.glob(pattern))


class Lease:
    """Held while a command runs. Its notes say which runs to close should the command die."""

    def __init__(self, folder: Path, kind: str = "lease") -> None:
        self.path = folder / f"{uuid.uuid4().hex}.{kind}"
        self._lock = FileLock(self.path, thread_local=False)
        self._lock.acquire()

    def note(self, topic: str, word: str) -> None:
        with self.path.with_suffix(f".{topic}-notes").open("a") as file:
            print(word, file=file)

    def release(self) -> None:
        self._lock.release()
        self.path.unlink(missing_ok=True)


@contextmanager
def abandoned(workspace: Workspace, topic: str) -> Iterator[list[str]]:
    """What the commands that have ended noted under `topic`. It is forgotten if the block succeeds."""
    with workspace.lock("notes"):
        notes = workspace.folder("locks").glob(f"*.{topic}-notes")
        ended = [path for path in notes if not is_held(path.with_suffix(".lease"))]
        yield [word for path in ended for word in path.read_text().split()]
        for path in ended:
            path.unlink()
            path.with_suffix(".lease").unlink(missing_ok=True)

"""The folder that holds runs, models, studies, caches and Prefect's state."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from amendflow.errors import AmendError
from amendflow.files import atomic

FORMAT = 1
UI_PORTS = {"mlflow": 5000, "prefect": 4200}
"""Where `amend up` serves each UI, unless it is told otherwise or the port is busy."""


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def current(cls) -> "Workspace":
        """The one that `AMEND_HOME` names. It need not exist yet."""
        return cls(Path(os.environ.get("AMEND_HOME") or "mlruns").expanduser().resolve())

    def open(self) -> "Workspace":
        """Create it if need be, and check that this release may write to it."""
        try:
            (self.root / "locks").mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=self.root) as probe:
                probe.write(b"0")
            with self.lock("format"):
                marker = self.root / "format"
                found = marker.read_text().strip() if marker.exists() else ""
                if not found:
                    marker.write_text(f"{FORMAT}\n")
        except OSError as error:
            raise AmendError(
                f"Cannot write to the workspace {self.root}: {error.strerror}. "
                "Mend that, or set AMEND_HOME to another folder."
            ) from error
        if found not in ("", str(FORMAT)):
            raise AmendError(
                f"The workspace {self.root} has format {found}; this release reads {FORMAT}. Upgrade amendflow."
            )
        return self

    def folder(self, name: str) -> Path:
        (self.root / name).mkdir(parents=True, exist_ok=True)
        return self.root / name

    def lock(self, name: str) -> FileLock:
        """A lock between processes, which the system releases when its holder dies."""
        return FileLock(self.root / "locks" / f"{name}.lock")

    def ui(self, server: str) -> str:
        """Where links to the UI of `mlflow` or `prefect` lead: to where this workspace last served it."""
        path = self.root / "locks" / f"{server}.ui"
        return path.read_text() if path.exists() else f"http://127.0.0.1:{UI_PORTS[server]}"

    def remember_ui(self, server: str, address: str) -> None:
        """Have links lead to `address` from now on."""
        with atomic(self.root / "locks" / f"{server}.ui") as scratch:
            scratch.write_text(address)

    @property
    def database(self) -> Path:
        return self.root / "mlflow.db"

    @property
    def artifacts(self) -> Path:
        return self.root / "artifacts"

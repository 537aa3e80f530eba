"""An MLflow plug-in, by which MLflow finds the artifacts of a workspace that has moved.

MLflow stores absolute paths, and they are only mended by the next `amend` command. MLflow imports this in
every program, so it is a package apart from `amendflow_flows`, whose import changes the environment.
"""

from pathlib import Path
from urllib.parse import unquote

from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository
from mlflow.utils.file_utils import local_file_uri_to_path


def sqlite_file(uri: str) -> Path | None:
    """The file behind a `sqlite:///` address; `None` for any other address."""
    return Path(unquote(uri.removeprefix("sqlite:///"))).resolve() if uri.startswith("sqlite:///") else None


def artifact_folder(
    artifact_uri: str, tracking_uri: str | None = None, registry_uri: str | None = None
) -> LocalArtifactRepository:
    """MLflow's own reader of `file:` addresses, led to the open workspace if the folder has moved there."""
    import mlflow

    stored = Path(local_file_uri_to_path(artifact_uri))
    database = sqlite_file(tracking_uri or mlflow.get_tracking_uri())
    if database and (database.parent / "format").is_file() and not stored.exists():
        for start, part in enumerate(stored.parts[:-1]):
            moved = database.parent.joinpath(*stored.parts[start:])
            if part == "artifacts" and moved.exists():
                return LocalArtifactRepository(moved.as_uri(), tracking_uri, registry_uri)
    return LocalArtifactRepository(artifact_uri, tracking_uri, registry_uri)

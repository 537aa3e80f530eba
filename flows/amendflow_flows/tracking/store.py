"""Opening the tracking store: a team's server, or the workspace's SQLite file."""

import os
import sqlite3
from contextlib import closing, suppress
from urllib.parse import quote

from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.exceptions import MlflowException

from amendflow.errors import InputError
from amendflow.files import atomic
from amendflow_flows.cache import content_key
from amendflow_flows.runtime.leases import abandoned
from amendflow_flows.runtime.service import reach
from amendflow_flows.workspace import Workspace

# Without this tag the UI opens an experiment on its view for language models.
_EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}
_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


class Store:
    """Opening one also closes the runs of commands that were killed."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        given = os.environ.get("MLFLOW_TRACKING_URI")
        self.uri = given or f"sqlite:///{quote(str(workspace.database))}"
        self.embedded = not given
        self.served = self.uri.startswith(("http://", "https://"))
        if self.embedded:
            with workspace.lock("mlflow"):
                _create(workspace)
                _relocate(workspace)
        elif self.served:
            reach("The MLflow server", self.uri)
        self.client = MlflowClient(self.uri, self.uri)
        self.topic = "mlflow" if self.embedded else f"mlflow-{content_key(self.uri)}"
        """Under which a lease notes this store's runs."""
        with abandoned(workspace, self.topic) as run_ids:
            for run_id in run_ids:
                if (run := self.find_run(run_id)) and run.info.status == "RUNNING":
                    with suppress(MlflowException):
                        self.client.set_terminated(run_id, "KILLED")

    def experiment(self, name: str) -> str:
        """The id of the experiment, created if need be."""
        with self.workspace.lock("mlflow"):
            found = self.client.get_experiment_by_name(name)
            if found is None:
                location = None if self.served else self.workspace.artifacts.as_uri()
                return str(self.client.create_experiment(name, location, dict(_EXPERIMENT_TAGS)))
        if found.lifecycle_stage != "active":
            raise InputError(f"The experiment {name!r} was deleted in MLflow. Restore it, or choose another --name.")
        return str(found.experiment_id)

    def find_run(self, run_id: str) -> Run | None:
        try:
            return self.client.get_run(run_id)
        except MlflowException as error:
            if not is_absence(error):
                raise
            return None

    def runs(self, name: str | None, limit: int, where: str = "") -> list[Run]:
        """The newest first."""
        experiments = [e.experiment_id for e in self.client.search_experiments() if name in (None, e.name)]
        return list(self.client.search_runs(experiments, where, max_results=limit)) if experiments else []


def is_absence(error: MlflowException) -> bool:
    return error.error_code in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")


def _create(workspace: Workspace) -> None:
    """Under another name first: a schema that a kill leaves half made can never be opened."""
    if workspace.database.exists():
        return
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    with atomic(workspace.database) as scratch:
        SqlAlchemyStore(f"sqlite:///{quote(str(scratch))}", workspace.artifacts.as_uri()).engine.dispose()


def _relocate(workspace: Workspace) -> None:
    """MLflow stores absolute paths. The default experiment's shows where the workspace was last opened."""
    new = workspace.artifacts.as_uri()
    with closing(sqlite3.connect(workspace.database, timeout=60)) as database, database:
        (location,) = database.execute("SELECT artifact_location FROM experiments WHERE experiment_id = 0").fetchone()
        old = location.removesuffix("/0")
        for table, column in _PATH_COLUMNS if old != new else ():
            database.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE substr({column} || '/', 1, length(:old) + 1) = :old || '/'",
                {"old": old, "new": new},
            )

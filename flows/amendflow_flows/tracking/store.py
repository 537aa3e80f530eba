"""Opening the tracking store: a team's server, or the workspace's SQLite file."""

import os
import re
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from typing import TypeVar
from urllib.parse import quote

from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.exceptions import MlflowException
from mlflow.utils.uri import is_local_uri

from amendflow.errors import InputError
from amendflow.files import atomic
from amendflow_flows.cache import content_key
from amendflow_flows.runtime.leases import abandoned
from amendflow_flows.runtime.service import public_address, reach
from amendflow_flows.workspace import Workspace
from amendflow_mlflow import sqlite_file

T = TypeVar("T")

RUN_ID = re.compile(r"[0-9a-f]{6,32}")
"""A run's id, or enough of its start."""
_DATABASE_SERVERS = ("postgresql", "mysql", "mssql")
# Without this tag the UI opens an experiment on its view for language models.
_EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}
_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


class Store:
    """Opening one also closes the runs of commands that were killed."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        given = os.environ.get("MLFLOW_TRACKING_URI")
        self.uri = given or f"sqlite:///{quote(str(workspace.database))}"
        self.registry_uri = os.environ.get("MLFLOW_REGISTRY_URI") or self.uri
        self.embedded = not given or sqlite_file(given) == workspace.database
        self.served = self.uri.startswith(("http://", "https://"))
        if self.embedded:
            with workspace.lock("mlflow"):
                _create(workspace)
                _relocate(workspace)
        elif self.served:
            reach("The MLflow server", self.uri)
        if self.registry_uri != self.uri and self.registry_uri.startswith(("http://", "https://")):
            reach("The MLflow registry", self.registry_uri)
        self.client = MlflowClient(self.uri, self.registry_uri)
        self.topic = "mlflow" if self.embedded else f"mlflow-{content_key(self.uri)}"
        """Under which a lease notes this store's runs."""
        with abandoned(workspace, self.topic) as run_ids:
            for run_id in run_ids:
                if (run := self.find_run(run_id)) and run.info.status == "RUNNING":
                    with suppress(MlflowException):
                        self.client.set_terminated(run_id, "KILLED")

    @property
    def ui(self) -> str:
        """The address of MLflow's UI."""
        return public_address(self.uri) if self.served else self.workspace.ui("mlflow")

    def experiment(self, name: str) -> str:
        """The id of the experiment, created if need be."""
        with self.workspace.lock("mlflow"):
            found = self.client.get_experiment_by_name(name)
            if found is None:
                return str(self.client.create_experiment(name, self._artifact_root(), dict(_EXPERIMENT_TAGS)))
        if found.lifecycle_stage != "active":
            raise InputError(f"The experiment {name!r} was deleted in MLflow. Restore it, or choose another --name.")
        return str(found.experiment_id)

    def experiments(self) -> dict[str, str]:
        """The name of every active experiment, by its id."""
        page = self.client.search_experiments()
        found = list(page)
        while page.token:
            page = self.client.search_experiments(page_token=page.token)
            found += page
        return {experiment.experiment_id: experiment.name for experiment in found}

    def find_run(self, run_id: str) -> Run | None:
        """The run with exactly this id, if there is one."""
        return unless_absent(self.client.get_run, run_id)

    def named_run(self, start: str) -> Run:
        """The run whose id, or the start of it, the user gave."""
        if not RUN_ID.fullmatch(start):
            raise InputError(f"{start!r} is not a run id. `amend runs` lists them.")
        runs = [self.find_run(start)] if len(start) == 32 else self.runs(None, 2, f"attributes.run_id LIKE '{start}%'")
        if len(runs) > 1:
            raise InputError(f"More than one run's id starts with {start}. Give more of it.")
        if not runs or runs[0] is None:
            raise InputError(f"There is no run {start} in this workspace. `amend runs` lists them.")
        return runs[0]

    def runs(self, name: str | None, limit: int, where: str = "") -> list[Run]:
        """The newest first."""
        experiments = [key for key, found in self.experiments().items() if name in (None, found)]
        return list(self.client.search_runs(experiments, where, max_results=limit)) if experiments else []

    def _artifact_root(self) -> str | None:
        """Where a new experiment keeps its files; `None` leaves that to the server."""
        if not self.uri.startswith(_DATABASE_SERVERS):
            return self.workspace.artifacts.as_uri() if sqlite_file(self.uri) or is_local_uri(self.uri) else None
        if root := os.environ.get("MLFLOW_DEFAULT_ARTIFACT_ROOT"):
            return root
        raise InputError(
            "MLFLOW_TRACKING_URI is a database, which holds no files, and its other users could not read models on "
            "this disk. Set MLFLOW_DEFAULT_ARTIFACT_ROOT to a bucket or a shared folder, or use an MLflow server."
        )


def unless_absent(lookup: Callable[..., T], *keys: str) -> T | None:
    """What one of the client's lookups finds, or `None` where MLflow has no such thing."""
    try:
        return lookup(*keys)
    except MlflowException as error:
        if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            raise
        return None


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

"""Opening what a user calls MODEL. A folder needs neither MLflow nor a workspace."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from amendflow.errors import InputError
from amendflow.installed import require_whole_product
from amendflow.model.bundle import Bundle
from amendflow.model.folder import fingerprint

if TYPE_CHECKING:
    from amendflow.serving.live import ModelSource, Origin
    from amendflow_flows.tracking.store import Store


def has_store() -> bool:
    """Whether there is a tracking store to look in."""
    from amendflow_flows.workspace import Workspace

    return bool(os.environ.get("MLFLOW_TRACKING_URI")) or Workspace.current().database.exists()


def open_store() -> "Store":
    """The tracking store, which must exist: looking something up creates no workspace by accident."""
    from amendflow_flows.workspace import Workspace

    workspace = Workspace.current()
    if not has_store():
        raise InputError(f"There are no runs in {workspace.root}. Train one with `amend run`, or set AMEND_HOME.")
    from amendflow_flows.tracking.store import Store

    return Store(workspace.open())


def open_model(model: str) -> Bundle:
    """The bundle behind a folder, a run id or a registry URI."""
    return open_identified(model)[0]


def open_identified(model: str) -> tuple[Bundle, str]:
    """The bundle, and hex digits that tell it from other models: its run's id, or its folder's fingerprint."""
    if is_folder(model):
        return Bundle.load(Path(model)), fingerprint(Path(model))
    return _Registered(model).open()


def model_source(model: str) -> "ModelSource":
    """Where a server gets `model`, and its later versions if it is a folder or an alias."""
    from amendflow.serving.live import FolderSource

    return FolderSource(Path(model)) if is_folder(model) else _Registered(model)


def is_folder(model: str) -> bool:
    """Whether `model` names a folder, and not a run or a version in the registry."""
    return Path(model).exists() or not (model.startswith("models:/") or model.isalnum())


class _Registered:
    def __init__(self, model: str) -> None:
        require_whole_product(f"There is no folder {model}. To look it up as a run id or a registry URI")
        self._model, self._store = model, open_store()
        from amendflow_flows.tracking import registry

        self._registry = registry
        self._version = registry.find_version(self._store, model)

    def open(self) -> tuple[Bundle, str]:
        return self._registry.load_bundle(self._store, self._version), str(self._version.run_id)

    def latest(self) -> str:
        if "@" in self._model:
            self._version = self._registry.find_version(self._store, self._model)
        return self._name()

    def copy_to(self, folder: Path) -> "Origin":
        from amendflow.serving.live import Origin

        self.open()[0].save(folder)
        # A run reads its files as it starts.
        started = self._store.client.get_run(str(self._version.run_id)).info.start_time
        return Origin(self._name(), started / 1000)

    def _name(self) -> str:
        return f"models:/{self._version.name}/{self._version.version}"

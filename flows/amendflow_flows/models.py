"""Opening what a user calls MODEL. A folder needs neither MLflow nor a workspace."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from amendflow.errors import InputError
from amendflow.model.bundle import Bundle
from amendflow_flows.workspace import Workspace

if TYPE_CHECKING:
    from amendflow_flows.tracking.store import Store


def has_store() -> bool:
    return bool(os.environ.get("MLFLOW_TRACKING_URI")) or Workspace.current().database.exists()


def open_store() -> "Store":
    """The tracking store, which must exist: looking something up creates no workspace by accident."""
    workspace = Workspace.current()
    if not has_store():
        raise InputError(f"There are no runs in {workspace.root}. Train one with `amend run`, or set AMEND_HOME.")
    from amendflow_flows.tracking.store import Store

    return Store(workspace.open())


def open_model(model: str) -> Bundle:
    if Path(model).exists() or not (model.startswith("models:/") or model.isalnum()):
        return Bundle.load(Path(model))
    store = open_store()
    from amendflow_flows.tracking.registry import find_version, load_bundle

    return load_bundle(store, find_version(store, model))

"""Registering a run's model, and finding the model that a user names."""

import json
import re
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from mlflow.entities import LoggedModelOutput, Run
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from amendflow.errors import InputError
from amendflow.model.bundle import Bundle
from amendflow_flows.tracking.champion import champion, promote, roll_back
from amendflow_flows.tracking.pyfunc import BUNDLE
from amendflow_flows.tracking.store import RUN_ID, Store, unless_absent

__all__ = ["champion", "find_version", "load_bundle", "log_model", "promote", "register", "roll_back"]

_SCORED = "scored"
"""The artifact that holds a run's model from before its refit."""


def register(store: Store, name: str, run: Run, scores: Mapping[str, float]) -> ModelVersion:
    """Make the run's student a version of the model `name`, with its `scores` as tags and in its description."""
    tags = {title: f"{score:.4f}" for title, score in scores.items()}
    description = ", ".join(f"{title.replace('_', ' ')} {score}" for title, score in tags.items())
    with store.workspace.lock("mlflow"):
        try:
            store.client.create_registered_model(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        source = f"{run.info.artifact_uri}/student"
        return store.client.create_model_version(name, source, run.info.run_id, tags, description=description)


def log_model(store: Store, run: Run, version: ModelVersion, folder: Path) -> str:
    """List the model in `folder` in its experiment's Models tab, linked to its run and version. Returns its id."""
    client = store.client
    tags = {"mlflow.modelVersions": json.dumps([{"name": version.name, "version": version.version}])}
    model = client.create_logged_model(run.info.experiment_id, f"student-{version.version}", run.info.run_id, tags)
    client.log_model_artifacts(model.model_id, str(folder))
    client.finalize_logged_model(model.model_id, "READY")
    client.log_outputs(run.info.run_id, [LoggedModelOutput(model.model_id, 0)])
    return str(model.model_id)


def find_version(store: Store, model: str) -> ModelVersion:
    """The version behind a run id, the start of one, `models:/NAME@ALIAS` or `models:/NAME/VERSION`."""
    if uri := re.fullmatch(r"models:/([^/@]+)([/@])([\w-]+)", model):
        name, mark, which = uri.groups()
        lookup = store.client.get_model_version_by_alias if mark == "@" else store.client.get_model_version
        if version := unless_absent(lookup, name, which):
            return version
        raise InputError(f"The registry has no {model}. `amend promote RUN_ID` makes a champion.")
    if not RUN_ID.fullmatch(model):
        raise InputError(f"{model!r} is not a model folder, a run id or a URI such as models:/NAME@champion.")
    run = store.named_run(model)
    versions = store.client.search_model_versions(f"run_id = '{run.data.tags.get('best_run', run.info.run_id)}'")
    if not versions:
        raise InputError(f"The run {model} kept no model. `amend runs` shows which did.")
    return versions[0]


def load_bundle(store: Store, version: ModelVersion, *, as_scored: bool = False) -> Bundle:
    """The version's model; `as_scored` asks for the one from before a refit, which left labels unseen."""
    run = store.client.get_run(str(version.run_id))
    refitted = as_scored and _SCORED in {found.path for found in store.client.list_artifacts(run.info.run_id)}
    path = _SCORED if refitted else f"student/{BUNDLE}"
    with tempfile.TemporaryDirectory() as folder:
        bundle = Bundle.load(Path(store.client.download_artifacts(run.info.run_id, path, folder)))
    origin = {"registered": f"{version.name}, version {version.version}", "run": run.info.run_id}
    return replace(bundle, card=bundle.card.model_copy(update=origin))

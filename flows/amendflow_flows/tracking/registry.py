"""Registered models, the `champion` alias, and finding the model that a user names."""

import re
import tempfile
from pathlib import Path

from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from amendflow.errors import InputError
from amendflow.model.bundle import Bundle
from amendflow_flows.tracking.pyfunc import BUNDLE
from amendflow_flows.tracking.store import Store, is_absence

CHAMPION = "champion"
_EARLIER = "earlier_champions"
_REMEMBERED = 200


def register(store: Store, name: str, run: Run) -> ModelVersion:
    with store.workspace.lock("mlflow"):
        try:
            store.client.create_registered_model(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        return store.client.create_model_version(name, f"{run.info.artifact_uri}/student", run.info.run_id)


def champion(store: Store, name: str) -> ModelVersion | None:
    try:
        return store.client.get_model_version_by_alias(name, CHAMPION)
    except MlflowException as error:
        if not is_absence(error):
            raise
        return None


def find_version(store: Store, model: str) -> ModelVersion:
    """The version behind a run id, the start of one, `models:/NAME@ALIAS` or `models:/NAME/VERSION`."""
    if uri := re.fullmatch(r"models:/([^/@]+)([/@])([\w-]+)", model):
        name, mark, which = uri.groups()
        try:
            return (store.client.get_model_version_by_alias if mark == "@" else store.client.get_model_version)(
                name, which
            )
        except MlflowException as error:
            if not is_absence(error):
                raise
            raise InputError(f"The registry has no {model}. `amend promote RUN_ID` makes a champion.") from error
    if not re.fullmatch(r"[0-9a-f]{6,32}", model):
        raise InputError(f"{model!r} is not a model folder, a run id or a URI such as models:/NAME@champion.")
    run_ids = [model]
    if len(model) < 32:
        run_ids = [run.info.run_id for run in store.runs(None, 2, f"attributes.run_id LIKE '{model}%'")]
    if len(run_ids) > 1:
        raise InputError(f"More than one run's id starts with {model}. Give more of it.")
    run = store.find_run(run_ids[0]) if run_ids else None
    if run is None:
        raise InputError(f"There is no run {model} in this workspace. `amend runs` lists them.")
    versions = store.client.search_model_versions(f"run_id = '{run.data.tags.get('best_run', run.info.run_id)}'")
    if not versions:
        raise InputError(f"The run {model} kept no model. `amend runs` shows which did.")
    return versions[0]


def load_bundle(store: Store, version: ModelVersion, *, as_scored: bool = False) -> Bundle:
    """The version's model; `as_scored` asks for the one from before a refit, which left labels unseen."""
    run = store.client.get_run(str(version.run_id))
    path = "scored" if as_scored and run.data.params.get("refit") == "True" else f"student/{BUNDLE}"
    with tempfile.TemporaryDirectory() as folder:
        return Bundle.load(Path(store.client.download_artifacts(run.info.run_id, path, folder)))


def promote(store: Store, version: ModelVersion) -> None:
    with store.workspace.lock("champion"):
        current = champion(store, version.name)
        earlier = _earlier(store, version.name)
        if current and str(current.version) != str(version.version):
            earlier.append(str(current.version))
        _crown(store, version.name, str(version.version), earlier)


def roll_back(store: Store, name: str) -> ModelVersion:
    """Return the alias to the champion before this one."""
    with store.workspace.lock("champion"):
        earlier = _earlier(store, name) if champion(store, name) else []
        if not earlier:
            raise InputError(f"The model {name!r} has no earlier champion to roll back to.")
        _crown(store, name, earlier[-1], earlier[:-1])
    return store.client.get_model_version(name, earlier[-1])


def _earlier(store: Store, name: str) -> list[str]:
    return list(store.client.get_registered_model(name).tags.get(_EARLIER, "").split())


def _crown(store: Store, name: str, version: str, earlier: list[str]) -> None:
    store.client.set_registered_model_alias(name, CHAMPION, version)
    store.client.set_registered_model_tag(name, _EARLIER, " ".join(earlier[-_REMEMBERED:]))

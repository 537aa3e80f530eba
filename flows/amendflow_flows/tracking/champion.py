"""Moving the `champion` alias, and keeping in the registry why and when it moved."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from amendflow.errors import InputError
from amendflow_flows.cache import content_key
from amendflow_flows.tracking.store import Store, unless_absent

CHAMPION = "champion"
# MLflow takes 5,000 characters in a tag or a description on every kind of database.
_REMEMBERED = 190
_DESCRIPTION = 5000

Judge = Callable[[ModelVersion | None], tuple[bool, str]]
"""Given the champion: is the new version to replace it, and why?"""


def champion(store: Store, name: str) -> ModelVersion | None:
    """The version that has the alias now."""
    return unless_absent(store.client.get_model_version_by_alias, name, CHAMPION)


def promote(store: Store, version: ModelVersion) -> None:
    """Make a version the champion on the user's word, even one that was rolled back."""
    with store.workspace.lock("champion"):
        _Succession.read(store, version.name).promote(version, "by `amend promote`")


def consider(store: Store, version: ModelVersion, judge: Judge) -> str:
    """Promote a version that is something new and that passes `judge`. Returns what happened, and why."""
    with store.workspace.lock("champion"):
        while True:
            succession = _Succession.read(store, version.name)
            if _number(succession.current) == _number(version):
                return "not promoted: it is the champion already"
            objection = succession.objection(version)
            passed, reason = (False, objection) if objection else judge(succession.current)
            # The lock holds back this workspace alone, and others can share a team's registry.
            if _number(champion(store, version.name)) == _number(succession.current):
                break
        if passed:
            return succession.promote(version, reason)
        return _record(store, version, "not promoted", reason)


def roll_back(store: Store, name: str) -> ModelVersion:
    """Return the alias to the last champion before this one that still exists."""
    with store.workspace.lock("champion"):
        return _Succession.read(store, name).roll_back()


@dataclass
class _Succession:
    """A model's champions. The registered model's tags hold them, since MLflow keeps no history of an alias."""

    store: Store
    name: str
    current: ModelVersion | None
    earlier: list[str]
    """Version numbers, the oldest first."""
    displaced: str | None
    """The version from which someone took the alias in MLflow, since it last moved here."""
    rolled_back: list[str]
    """The recipes of the versions that were rolled back. They outlast those versions."""

    @classmethod
    def read(cls, store: Store, name: str) -> "_Succession":
        model = unless_absent(store.client.get_registered_model, name)
        if model is None:
            raise InputError(f"The registry has no model {name!r}. `amend runs` lists the names.")
        current, last = champion(store, name), model.tags.get("last_champion")
        displaced = last if last != _number(current) else None
        earlier = model.tags.get("earlier_champions", "").split() + ([displaced] if displaced else [])
        return cls(store, name, current, earlier, displaced, model.tags.get("rolled_back", "").split())

    def objection(self, version: ModelVersion) -> str | None:
        recipe, code = _origin(self.store, version)
        if recipe in self.rolled_back:
            return "a model of the same data and settings was rolled back; `amend promote` overrules that"
        if self.current is None:
            return None
        if _origin(self.store, self.current) == (recipe, code):
            return f"the data and settings are those of the champion, version {self.current.version}"
        displaced = self._version(self.displaced) if self.displaced else None
        if displaced and _origin(self.store, displaced)[0] == recipe:
            return f"the data and settings are those of version {displaced.version}, which lost the alias in MLflow"
        return None

    def promote(self, version: ModelVersion, reason: str) -> str:
        recipe, _ = _origin(self.store, version)
        self.rolled_back = [other for other in self.rolled_back if other != recipe]
        replaced = self.current if _number(self.current) != _number(version) else None
        self.earlier += [str(replaced.version)] if replaced else []
        self._move(version)
        if replaced:
            _record(self.store, replaced, "replaced", f"by version {version.version}")
        return _record(self.store, version, "promoted", reason)

    def roll_back(self) -> ModelVersion:
        while self.earlier:
            number = self.earlier.pop()
            if number != _number(self.current) and (version := self._version(number)):
                self.rolled_back += [_origin(self.store, self.current)[0]] if self.current else []
                self._move(version)
                if self.current:
                    _record(self.store, self.current, "rolled back", f"to version {number}")
                _record(self.store, version, "promoted", "again, by a rollback")
                return version
        raise InputError(f"The model {self.name!r} has no earlier champion to roll back to.")

    def _version(self, number: str) -> ModelVersion | None:
        return unless_absent(self.store.client.get_model_version, self.name, number)

    def _move(self, version: ModelVersion) -> None:
        client = self.store.client
        client.set_registered_model_alias(self.name, CHAMPION, str(version.version))
        client.set_registered_model_tag(self.name, "earlier_champions", " ".join(self.earlier[-_REMEMBERED:]))
        client.set_registered_model_tag(self.name, "last_champion", str(version.version))
        if self.rolled_back:
            client.set_registered_model_tag(self.name, "rolled_back", " ".join(self.rolled_back[-_REMEMBERED:]))
        else:
            client.delete_registered_model_tag(self.name, "rolled_back")


def _number(version: ModelVersion | None) -> str | None:
    return str(version.version) if version else None


def _origin(store: Store, version: ModelVersion) -> tuple[str, str | None]:
    """A version's recipe, which is a hash of its data and settings, and the code that trained it."""
    run = store.find_run(version.run_id) if version.run_id else None
    if run is None or "data.fingerprint" not in run.data.tags:
        return content_key(version.source), None
    return content_key(run.data.tags["data.fingerprint"], run.data.params), run.data.tags.get("version.code")


def _record(store: Store, version: ModelVersion, event: str, reason: str) -> str:
    """Tag a version and its run with the latest event, and add it to the history in the version's description."""
    client, name, number = store.client, version.name, str(version.version)
    summary, when = f"{event}: {reason}", f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC"
    client.set_model_version_tag(name, number, "promotion", summary)
    client.set_model_version_tag(name, number, "promotion_time", when)
    # A description is Markdown, and a reason can quote the user's columns and classes.
    text = re.sub(r"([\\<\[*])", r"\\\1", " ".join(summary.split()))
    lines = [*(client.get_model_version(name, number).description or "").splitlines(), f"- {when}, {text}"]
    while len(lines) > 2 and len("\n".join(lines)) > _DESCRIPTION:
        del lines[1]
    client.update_model_version(name, number, "\n".join(lines))
    # The run may have been deleted, which does not stop its model from serving.
    with suppress(MlflowException):
        client.set_tag(str(version.run_id), "promotion", summary)
    return summary

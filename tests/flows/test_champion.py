"""The champion's succession, on a real registry. The versions need no files."""

import itertools
from contextlib import suppress

import pytest
from filelock import Timeout

from amendflow.errors import InputError
from amendflow_flows.tracking.champion import champion, consider, promote, roll_back
from amendflow_flows.tracking.registry import register
from amendflow_flows.tracking.store import Store
from amendflow_flows.workspace import Workspace


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return Store(Workspace(tmp_path_factory.mktemp("registry")).open())


class Model:
    names = itertools.count()

    def __init__(self, store):
        self.store, self.client, self.name = store, store.client, f"model{next(self.names)}"

    def train(self, data, beta=0, code="old"):
        tags = {"data.fingerprint": data, "version.code": code}
        run = self.client.create_run(self.store.experiment(self.name), tags=tags)
        self.client.log_param(run.info.run_id, "beta", beta)
        return register(self.store, self.name, run, {"test_accuracy": 0.83})

    def rerun(self, *arguments, passes=True, **keywords):
        return consider(self.store, self.train(*arguments, **keywords), lambda _: (passes, "the judge said so"))

    def roll_back(self):
        return int(roll_back(self.store, self.name).version)

    @property
    def champion(self):
        return int(champion(self.store, self.name).version)


@pytest.fixture
def model(store):
    """Versions 1, 2 and 3, each the champion in its turn."""
    model = Model(store)
    assert [model.rerun(day) for day in ("mon", "tue", "wed")] == ["promoted: the judge said so"] * 3
    return model


def test_only_other_data_settings_or_code_make_a_new_champion(model):
    assert model.rerun("wed") == "not promoted: the data and settings are those of the champion, version 3"
    assert model.champion == 3
    assert model.rerun("wed", beta=1).startswith("promoted")
    assert model.rerun("wed", beta=1, code="new").startswith("promoted")
    assert [model.roll_back(), model.roll_back()] == [5, 3]


def test_what_was_rolled_back_returns_only_by_hand(model):
    third = champion(model.store, model.name)
    assert model.roll_back() == 2
    assert "rolled back" in consider(model.store, third, lambda _: (True, ""))
    model.client.delete_model_version(model.name, "3")
    assert "rolled back" in model.rerun("wed", code="new")
    assert model.champion == 2
    promote(model.store, model.train("wed"))
    assert model.rerun("thu").startswith("promoted") and model.rerun("wed").startswith("promoted")


@pytest.mark.parametrize(("deleted", "expected"), [("2", [1]), ("1", [2]), ("3", [2, 1])])
def test_rollback_passes_over_deleted_versions(model, deleted, expected):
    model.client.delete_model_version(model.name, deleted)
    assert [model.roll_back() for _ in expected] == expected
    with pytest.raises(InputError, match="no earlier champion"):
        model.roll_back()


def test_an_alias_moved_in_mlflow_is_part_of_the_history(model):
    model.train("thu")
    model.client.set_registered_model_alias(model.name, "champion", "4")
    assert "lost the alias in MLflow" in model.rerun("wed")
    assert [model.roll_back(), model.roll_back()] == [3, 2]


def test_the_champion_is_judged_under_the_lock_and_again_if_it_changed_meanwhile(model):
    met = []

    def judge(rival):
        with suppress(Timeout), model.store.workspace.lock("champion").acquire(timeout=0):
            pytest.fail("the lock is free")
        met.append(int(rival.version))
        model.client.set_registered_model_alias(model.name, "champion", "1")
        return len(met) == 1, "it beat version 3 alone"

    assert consider(model.store, model.train("thu"), judge).startswith("not promoted")
    assert (met, model.champion) == ([3, 1], 1)


def test_each_version_tells_its_score_and_its_history(model):
    model.rerun("thu", passes=False)
    promote(model.store, model.client.get_model_version(model.name, "4"))
    version = model.client.get_model_version(model.name, "4")
    assert version.tags["test_accuracy"] == "0.8300" and version.tags["promotion_time"].endswith("UTC")
    assert version.tags["promotion"] == model.client.get_run(version.run_id).data.tags["promotion"]
    assert version.tags["promotion"] == "promoted: by `amend promote`"
    assert model.client.get_model_version(model.name, "3").tags["promotion"] == "replaced: by version 4"
    model.roll_back()
    score, *history = model.client.get_model_version(model.name, "4").description.splitlines()
    assert score == "test accuracy 0.8300"
    events = ["not promoted: the judge said so", "promoted: by `amend promote`", "rolled back: to version 3"]
    assert [line.partition(" UTC, ")[2] for line in history] == events


def test_a_users_text_in_a_reason_is_no_markup(model):
    consider(model.store, model.train("thu"), lambda _: (False, "the classes changed (![a](b)\n<i>)"))
    assert model.client.get_model_version(model.name, "4").description.endswith(r"(!\[a](b) \<i>)")


def test_every_page_of_experiments_is_read(store, monkeypatch):
    made = {store.experiment(name): name for name in "abcde"}
    search = store.client.search_experiments
    monkeypatch.setattr(store.client, "search_experiments", lambda **page: search(max_results=2, **page))
    assert made.items() <= store.experiments().items()


def test_a_registry_apart_from_the_tracking_store(store, tmp_path, monkeypatch):
    (tmp_path / "registry.db").write_bytes(store.workspace.database.read_bytes())
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", f"sqlite:///{tmp_path / 'registry.db'}")
    apart = Model(Store(store.workspace))
    apart.rerun("mon")
    assert apart.champion == 1 and champion(store, apart.name) is None

import json
import re
import signal
from pathlib import Path

import pytest

from amendflow.config import TUNED, Config, read_settings
from tests.helpers import QUICK, SABOTEUR, Shell, answers, wait_for

STUDY = ["tune", *QUICK, "--trials", 6, "--set", "teacher_epochs=4"]


@pytest.fixture(scope="module")
def whole(tmp_path_factory, prefect_api):
    amend = Shell(tmp_path_factory.mktemp("tune"), PREFECT_API_URL=prefect_api).with_database()
    return amend, amend.json(*STUDY)


def trials(amend):
    return {run.info.run_name: run for run in amend.runs("trial") if run.info.status == "FINISHED"}


def test_trials_nest_under_the_study_and_never_see_test_nodes(whole):
    amend, printed = whole
    found = [run for _, run in sorted(trials(amend).items())]
    assert printed["trials"] == len(found) == 6
    assert {run.data.tags["mlflow.parentRunId"] for run in found} == {printed["study_run_id"]}
    assert not [name for run in found + amend.runs("draw") for name in run.data.metrics if name.startswith("test/")]
    assert [float(found[0].data.params[name]) for name in TUNED] == [getattr(Config(), name) for name in TUNED]
    assert [found[1].data.params[name] for name in ("beta", "gamma")] == ["10.0", "0.1"]
    assert len(amend.runs("draw")) == printed["draws"] * len(printed["finalists"]) > 0
    best = read_settings(Path(printed["config_file"]))
    assert printed["best_params"] == {name: best[name] for name in TUNED}
    assert printed["best_settings"].items() <= best.items()


def test_one_teacher_is_trained_for_each_k(whole):
    found = trials(whole[0]).values()
    trained = [run.data.params["hops"] for run in found if "teacher" not in run.data.tags["cached"]]
    assert sorted(trained) == sorted({run.data.params["hops"] for run in found})


def test_only_the_best_keeps_its_model_and_the_study_has_its_plots(whole):
    amend, printed = whole
    client = amend.mlflow()
    assert [version.run_id for version in client.search_model_versions()] == [printed["runs"][0]["run_id"]]
    names = {artifact.path for artifact in client.list_artifacts(printed["study_run_id"])}
    assert names == {"best.yaml", "history.png", "importance.png"}


def test_the_config_file_reproduces_the_best_and_a_finished_study_is_not_scored_again(whole):
    amend, printed = whole
    shown = amend(*STUDY).stdout
    assert len(amend.runs("best")) == len(amend.runs("study")) == 1
    assert all(words in shown for words in ("After 6 trials", "default", printed["config_file"]))
    (run,) = amend.json("run", *QUICK, "--config", printed["config_file"], "--name", "again")["runs"]
    assert run["student"] == printed["runs"][0]["student"]


def test_a_killed_study_resumes_to_the_same_trials(whole, amend):
    with amend.background(SABOTEUR, "pause", "distil", 5, *STUDY, program="python") as process:
        wait_for((amend.folder / "paused").exists)
        process.signal(signal.SIGKILL)
        process.wait()
    resumed = amend.json(*STUDY)
    assert (resumed["trials"], resumed["best_params"]) == (6, whole[1]["best_params"])
    assert sorted(run.info.status for run in amend.runs("trial")) == ["FINISHED"] * 6 + ["KILLED"]
    ours, theirs = ({name: run.data.metrics["objective"] for name, run in trials(a).items()} for a in (amend, whole[0]))
    assert ours == theirs


def test_a_trial_whose_loss_turns_nan_fails_and_the_study_goes_on_in_the_users_space(amend):
    (amend.folder / "space.yaml").write_text("hidden: [8, 12]")
    study = ["tune", *QUICK, "--trials", 3, "--hops", 2, "--space", "space.yaml", "--timeout", "1h"]
    done = amend(SABOTEUR, "nan", "distil", 2, *study, program="python")
    assert "Trial 1 failed" in done.stderr and "After 3 trials" in done.stdout and "the default stays" in done.stdout
    assert sorted(run.info.status for run in amend.runs("trial")) == ["FAILED"] + ["FINISHED"] * 3
    assert {run.data.params["hops"] for run in amend.runs("trial")} == {"2"}
    assert {"128"} < {run.data.params["hidden"] for run in amend.runs("trial")} <= {"128", "8", "12"}


def test_ui_opens_a_saved_view_whose_columns_the_runs_have(whole):
    amend, printed = whole
    with amend.background("ui", "--port", 0) as ui:
        assert answers(ui.address())
        experiment, key = re.search(r"experiments/(\d+)/runs\?.*viewStateShareKey=(\w+)", ui.said()).groups()
    client = amend.mlflow()
    view = json.loads(client.get_experiment(experiment).tags[f"mlflow.sharedViewState.{key}"])
    best, study = (client.get_run(run).data for run in (printed["runs"][0]["run_id"], printed["study_run_id"]))
    logged = {f"{kind}.`{name}`" for kind in ("metrics", "params") for name in getattr(best, kind)}
    assert set(view["selectedColumns"]) - logged == {"tags.`state`"}
    assert study.metrics["test/student/accuracy"] == best.metrics["test/student/accuracy"]
    assert not study.params.keys() & set(TUNED)

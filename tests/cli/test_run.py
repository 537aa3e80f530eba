import json
import subprocess
import sys

import pytest

import amendflow
from amendflow.config import Config
from amendflow.evaluation.names import MODELS
from tests.helpers import BRIEFLY, QUICK, Shell, call_prefect, wait_for


@pytest.fixture(scope="module")
def first(tmp_path_factory, prefect_api):
    amend = Shell(tmp_path_factory.mktemp("run"), PREFECT_API_URL=prefect_api).with_database()
    return amend, amend("run", *QUICK, "--beta", 1, "--seed", 4, "--seeds", 2, "--json", fresh=True)


def test_json_has_each_seeds_scores_and_they_are_those_of_the_library(first):
    runs = json.loads(first[1].stdout)["runs"]
    assert [run["seed"] for run in runs] == [4, 5]
    for run in runs:
        scores = amendflow.distill("demo:400", beta=1, seed=run["seed"]).scores
        assert {"teacher", "student", "student_no_edges"} <= scores.keys()
        assert {model: run[model] for model in MODELS if model in run} == scores
        assert all(run["seconds"][stage] > 0 for stage in ("prepare", "teacher", "student", "evaluate"))


def test_no_library_chatters(first):
    assert [line.split(":")[0] for line in first[1].stderr.splitlines()] == ["demo"]


def test_mlflow_has_the_whole_run_and_no_pickle(first):
    amend, done = first
    printed = json.loads(done.stdout)["runs"][0]
    client = amend.mlflow()
    run = client.get_run(printed["run_id"])
    assert run.info.status == "FINISHED"
    assert run.data.params.keys() == Config.model_fields.keys()
    assert {"data.fingerprint", "version.torch", "version.amendflow"} <= run.data.tags.keys()
    assert run.data.metrics["test/student/accuracy"] == printed["student"]["accuracy"]
    assert run.data.metrics["seconds/teacher"] == printed["seconds"]["teacher"]
    for name in ("loss/total", "loss/task", "loss/acka", "loss/pred", "loss/mix", "val/accuracy", "teacher/loss/total"):
        steps = sorted(point.step for point in client.get_metric_history(run.info.run_id, name))
        assert len(steps) > 3 and steps == list(range(1, len(steps) + 1))
    files = [path for path in (amend.home / "artifacts" / run.info.run_id).rglob("*") if path.is_file()]
    assert {"weights.safetensors", "MLmodel", "config.yaml"} <= {path.name for path in files}
    assert not [path for path in files if path.suffix in (".pkl", ".pt", ".pth", ".pyc")]


def test_the_models_tab_links_each_model_to_its_run_version_and_scores(first):
    amend, done = first
    printed, client = json.loads(done.stdout)["runs"][0], amend.mlflow()
    run = client.get_run(printed["run_id"])
    (model,) = [m for m in client.search_logged_models([run.info.experiment_id]) if m.source_run_id == run.info.run_id]
    assert [output.model_id for output in run.outputs.model_outputs] == [model.model_id]
    assert {metric.key: metric.value for metric in model.metrics}["test/student/accuracy"] == printed["student"][
        "accuracy"
    ]
    assert "MLmodel" in {file.path for file in client.list_logged_model_artifacts(model.model_id)}
    (named,) = json.loads(model.tags["mlflow.modelVersions"])
    version = client.get_model_version(**named)
    assert version.run_id == run.info.run_id
    assert version.tags["test_accuracy"] == f"{printed['student']['accuracy']:.4f}"


def test_the_ui_refuses_a_misspelt_name(first):
    assert "Did you mean 'demo-400'" in first[0]("ui", "--name", "demo-40", status=2).stderr


def test_a_run_records_enough_to_be_repeated(amend, tables):
    from amendflow_flows.tracking.replay import differences, recorded
    from amendflow_flows.tracking.store import Store
    from amendflow_flows.workspace import Workspace

    nodes, edges = (amend.folder / name for name in ("nodes.csv", "edges.csv"))
    tables[0].to_csv(nodes, index=False)
    tables[1].to_csv(edges, index=False)
    options = ["--drop", "last_ticket", "--time-column", "joined", *BRIEFLY, "--name", "mine"]
    run = amend.json("run", "--nodes", nodes.name, "--edges", edges.name, *options, "--seeds", 2)["runs"][1]
    store = Store(Workspace(amend.home))
    replay = recorded(store, run["run_id"][:8])
    assert (replay.name, replay.source.nodes, replay.source.edges) == ("mine", nodes, edges)
    graph, _ = replay.source.load()
    assert differences(store, replay.run_id, graph) == {}
    assert amendflow.distill(graph, **replay.settings(same_model=True)).scores["student"] == run["student"]
    (logged,) = store.client.get_run(run["run_id"]).inputs.dataset_inputs
    assert (logged.dataset.digest, json.loads(logged.dataset.source)["uri"]) == (graph.fingerprint, str(nodes))
    tables[1][:-50].to_csv(edges, index=False)
    assert "data has changed" in differences(store, replay.run_id, replay.source.load()[0])["data"]


def test_the_stages_are_prefect_tasks(first, prefect_api):
    amend, done = first
    run = amend.mlflow().get_run(json.loads(done.stdout)["runs"][0]["run_id"])
    which = {"flow_runs": {"id": {"any_": [run.data.tags["prefect.flow_run_id"]]}}}

    def names():
        found = call_prefect(prefect_api.removesuffix("/api"), "task_runs/filter", which)
        return {task["name"].partition(",")[0] for task in found if task["state_type"] == "COMPLETED"}

    wait_for(lambda: {"prepare", "teacher", "distil", "evaluate"} <= names())


def test_another_beta_trains_only_the_student_and_a_cut_cache_file_is_rebuilt(first):
    amend, _ = first
    (warm,) = amend.json("run", *QUICK, "--seed", 4)["runs"]
    assert warm["cached"] == ["prepare", "teacher"]
    for path in (amend.home / "cache").iterdir():
        path.write_bytes(path.read_bytes()[:-100])
    (rebuilt,) = amend.json("run", *QUICK, "--seed", 4)["runs"]
    assert rebuilt["cached"] == []
    assert rebuilt["student"] == warm["student"]

    assert {entry["stage"] for entry in amend.json("cache", "list")["entries"]} == {"prepared", "teacher"}
    amend("cache", "clear")
    assert amend.json("cache", "list") == {"entries": []}
    amend("export", warm["run_id"][:8], "--output", "model")
    assert rebuilt["run_id"] == amend.json("runs")["runs"][0]["run_id"]


def test_flags_beat_the_config_file_which_beats_the_preset(amend):
    (amend.folder / "mine.yaml").write_text("preset: paper\nbeta: 2\ngamma: 3\n")
    shown = amend("run", *QUICK, "--config", "mine.yaml", "--gamma", 4, "--set", "epochs=2", "--seeds", 2).stdout
    params = amend.runs()[0].data.params
    assert [params[name] for name in ("tau", "beta", "gamma", "epochs")] == ["0.5", "2.0", "4.0", "2"]
    assert all(words in shown for words in ("teacher", "student without edges", "±", "amend report "))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--set", "gama=1"], "Did you mean 'gamma'"),
        (["run", "--dataset", "Corra"], "Did you mean 'cora'"),
        (["run", "--teacher", "gnc"], "Did you mean 'gcn'"),
        (["run", "--nodes", "a.csv"], "go together"),
        (["run", "--nodes", "a.csv", "--edges", "b.csv"], "no file"),
        (["run", "--beta", "-1"], "beta"),
        (["tune", "--method", "glnn"], "no use for them"),
        (["serve", "abcdef12"], "no runs"),
        (["benchmark", "--part", "tabel"], "Did you mean 'table'"),
    ],
)
def test_a_mistake_gets_a_plain_message_and_leaves_nothing(tmp_path, arguments, message):
    assert message in Shell(tmp_path)(*arguments, status=2).stderr
    assert not list(tmp_path.iterdir())


def test_a_graph_that_cannot_be_downloaded_says_which_files_go_where(tmp_path):
    error = Shell(tmp_path)("run", "--dataset", "photo", status=1, AMEND_DATA_DIR=str(tmp_path / "data")).stderr
    assert "raw/amazon_electronics_photo.npz" in error and str(tmp_path / "data/Photo") in error


def test_help_imports_nothing_heavy():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "amendflow_cli", "--help"], capture_output=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
    assert done.returncode == 0 and "typer" in imported
    assert not imported & {"torch", "mlflow", "prefect", "optuna", "numpy", "pandas", "pydantic"}

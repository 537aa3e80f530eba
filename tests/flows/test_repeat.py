import json
from pathlib import Path

import mlflow.artifacts
import pytest

import amendflow
from amendflow.config import Config
from amendflow.data.source import Source
from amendflow.defaults import settle
from amendflow.errors import InputError
from amendflow.plugin_code import use_files
from amendflow_cli.options import build_job
from amendflow_cli.repeat import repeated_job
from amendflow_flows.job import Job
from amendflow_flows.tracking.replay import differences, record_job
from amendflow_flows.tracking.store import Store
from amendflow_flows.workspace import Workspace
from tests.helpers import BRIEFLY
from tests.plugin_example import EXAMPLE
from tests.prefect_logs import task_logs


def artifact(amend, run, path):
    uri = amend.mlflow().get_run(run["run_id"]).info.artifact_uri
    return mlflow.artifacts.download_artifacts(f"{uri}/{path}", dst_path=amend.folder / run["run_id"])


def test_a_repeat_gives_the_same_model_from_the_cached_teacher_and_says_what_changed(amend, tables):
    nodes, edges = tables
    nodes.rename(columns={"label": "y"}).assign(note=range(len(nodes))).to_csv(amend.folder / "n.csv", index=False)
    edges.to_csv(amend.folder / "e.csv", index=False)
    (amend.folder / "mine.py").write_text(EXAMPLE)
    options = ["--nodes", "n.csv", "--edges", "e.csv", "--label", "y", "--drop", "note", "--seed", 3]
    options += ["--plugin", "mine.py", "--method", "noisy", *BRIEFLY]
    (first,) = amend.json("run", *options)["runs"]
    repeat = ["run", "--from", first["run_id"][:8], "--plugin", "mine.py"]
    (again,) = amend.json(*repeat)["runs"]
    assert again["repeats"] == {"run_id": first["run_id"], "changed": []}
    assert (first["cached"], again["cached"]) == ([], ["prepare", "teacher"])
    models = [amendflow.Predictor.load(artifact(amend, run, "student/data/bundle")).bundle for run in (first, again)]
    assert models[0].card.config["neighbors"] == "facts" and models[0].card.test == models[1].card.test
    fresh, cached = (model.network.arrays() for model in models)
    assert all((fresh[name] == cached[name]).all() for name in fresh)

    logs = [task_logs(amend, amend.mlflow().get_run(run["run_id"])) for run in (first, again)]
    stages = [f"{stage}, seed 3" for stage in ("prepare", "teacher", "distil", "evaluate", "refit")]
    assert [logs[0][name].partition(":")[0] for name in stages] == ["Done"] * 5
    assert logs[1]["teacher, seed 3"] == logs[0]["teacher, seed 3"].replace("Done", "From the cache")
    assert logs[1]["load, n"].startswith("n: 600 nodes")

    assert amendflow.load_teacher(artifact(amend, first, "teacher")).scores == pytest.approx(first["teacher"])
    assert Path(artifact(amend, first, "plugins/mine.py")).read_text() == EXAMPLE

    edges[20:].to_csv(amend.folder / "e.csv", index=False)
    (amend.folder / "mine.py").write_text(EXAMPLE.replace("0.5", "0.4"))
    done = amend(*repeat, "--no-refit", "--json")
    (changed,) = json.loads(done.stdout)["runs"]
    assert changed["repeats"]["changed"] == ["data", "code"] and "refit" not in changed["seconds"]
    assert "The data has changed" in done.stderr and "plug-ins (mine.py) have changed" in done.stderr


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AMEND_HOME", str(tmp_path_factory.mktemp("repeat") / "mlruns"))
        yield Store(Workspace.current().open())
    use_files(())


@pytest.fixture
def files(tmp_path):
    for name in ("n.csv", "e.csv", "other.csv", "own.csv"):
        (tmp_path / name).touch()
    return {"nodes": tmp_path / "n.csv", "edges": tmp_path / "e.csv"}


def record(store, job, **settled):
    run_id = store.client.create_run(store.experiment("shop")).info.run_id
    record_job(store, run_id, job, job.config.replace(**settled))
    return run_id


def repeat(run_id, **options):
    return repeated_job(build_job, {"repeats": run_id, **options})


def test_every_table_option_comes_back(store, files, tmp_path):
    options = {"id": "key", "label": "y", "columns": {"a=b": "drop", "zip": "category"}, "time_column": "at"}
    options |= {"edge_weight": ("w", "v"), "directed": True, "score_after": "1d", "separator": ";", "positive": "1"}
    source = Source(**files, **options, task="classification", teacher=tmp_path / "own.csv")
    job = Job(source=source, settings={"teacher": "own", "split": "time"}, name="shop", seeds=4)
    again = repeat(record(store, job, seed=2))
    assert (again.source, again.config, again.name, again.seeds) == (source, job.config.replace(seed=2), "shop", 1)
    other = repeat(record(store, job), nodes=[tmp_path / "other.csv"], drop=["c"], teacher="gcn")
    changes = {"nodes": tmp_path / "other.csv", "columns": source.columns | {"c": "drop"}, "teacher": None}
    assert other.source == source.model_copy(update=changes)


def test_further_options_win_and_what_followed_from_the_old_ones_is_settled_again(store, files):
    job = Job(source=Source(**files), settings={"flag_share": 0.1, "hidden": 32}, name="shop")
    run_id = record(store, job, neighbors="facts", teacher="blend", gamma=3.5)
    assert repeat(run_id).config == job.config.replace(neighbors="facts", teacher="blend", gamma=3.5)
    assert repeat(run_id, min_precision=0.9, gamma=0.0).config.threshold_rules() == ["min_precision"]
    assert repeat(run_id, gamma=0.0, seed=0).config.gamma == 0
    assert repeat(run_id, preset="paper").config == Config(preset="paper", flag_share=0.1, hidden=32, gamma=3.5)
    assert repeat(run_id, method="glnn").config.neighbors == "auto"
    assert repeat(run_id, dataset="cora").source == Source(dataset="cora")


def test_code_that_a_record_names_is_not_run(store, tmp_path):
    (tmp_path / "p.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()\n{EXAMPLE}")
    job = Job(source=Source(), settings={"method": "noisy"}, name="shop", plugins=[tmp_path / "p.py"])
    with pytest.raises(InputError, match=r"used plug-ins.*p\.py"):
        repeat(record(store, job))
    assert not (tmp_path / "ran").exists()


def test_an_earlier_releases_run_is_repeated_on_the_files_that_are_given(store, files, graph):
    def old_run(data):
        tags = {"data.name": data, "data.fingerprint": "0" * 32, "version.amendflow": "0.3.0"}
        run_id = store.client.create_run(store.experiment("shop"), tags=tags).info.run_id
        store.client.log_text(run_id, "teacher: gt\nhops: 2\ndropout: 0.3\npreset: default\n", "config.yaml")
        return run_id

    with pytest.raises(InputError, match="Give them with --nodes and --edges"):
        repeat(old_run("customers"))
    job = repeat(old_run("customers"), nodes=[files["nodes"]], edges=files["edges"], label="y")
    assert (job.source.label, job.config.hops, settle(job.config, graph).teacher) == ("y", 2, "gt")
    assert repeat(old_run("cora")).source == Source(dataset="cora")
    assert differences(store, job.repeats, graph).keys() == {"code"}
    with pytest.raises(InputError, match="cannot be repeated"):
        repeat(store.client.create_run(store.experiment("shop")).info.run_id)

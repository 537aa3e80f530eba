"""What a run records of its job, data and plug-ins, and reading that back to repeat the run."""

import json
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from mlflow.entities import Dataset, DatasetInput, InputTag, Run

from amendflow.config import Config, resolve
from amendflow.data.catalog import DATASETS
from amendflow.data.source import Source
from amendflow.errors import InputError
from amendflow.graph.graph import Graph
from amendflow.plugin_code import code_digests, files_in_use
from amendflow.validation import validated
from amendflow_flows.cache import code_version
from amendflow_flows.job import Job
from amendflow_flows.tracking.store import Store

JOB_FILE, CONFIG_FILE, PLUGIN_FOLDER = "job.json", "config.yaml", "plugins"
_FOLLOWING = ("neighbors", "teacher", "ensemble", "refit", "compare_mlp", "compare_trees")
"""The settings that a run settles from its graph and its kind of model, unless the user gave them."""


@dataclass(frozen=True)
class Replay:
    """All that it takes to train a tracked run's model again."""

    run_id: str
    name: str
    source: Source | None
    """`None` for a run of an earlier release on the user's files, which it did not record."""
    asked: dict[str, Any]
    """The settings that the user gave."""
    config: dict[str, Any]
    """Every setting as the run had it, the seed and a trial's values included."""
    plugins: list[str] = field(default_factory=list)
    """Where its plug-in files were. They are named to the user, and never run."""

    def settings(self, same_model: bool) -> dict[str, Any]:
        """`asked`, and whatever today's defaults would make of it differently.

        For another kind of model or another graph, what the run settled by itself is left to be settled again.
        """
        today = resolve(self.asked).model_dump(mode="json")
        moved = {key: value for key, value in self.config.items() if key not in today or today[key] != value}
        return self.asked | {key: value for key, value in moved.items() if same_model or key not in _FOLLOWING}


def recorded(store: Store, run_id: str) -> Replay:
    """The record of the run with this id, or start of one. A study stands for its best setting."""
    run = store.named_run(run_id)
    run = store.named_run(run.data.tags["best_run"]) if "best_run" in run.data.tags else run
    run_id = run.info.run_id
    files = {artifact.path for artifact in store.client.list_artifacts(run_id)}
    if JOB_FILE in files:
        record = json.loads(_read(store, run_id, JOB_FILE))
        job = record["job"]
        source = validated(Source, job["source"])
        return Replay(run_id, job["name"], source, job["settings"], record["config"], job.get("plugins", []))
    if CONFIG_FILE not in files:
        raise InputError(
            f"The run {run_id[:8]} cannot be repeated, since it has no {JOB_FILE}. Benchmarks and unfinished studies "
            "have none; run their command again."
        )
    config, graph = yaml.safe_load(_read(store, run_id, CONFIG_FILE)), run.data.tags.get("data.name", "")
    built_in = Source(dataset=graph) if graph in DATASETS or graph.partition(":")[0] == "demo" else None
    name = store.client.get_experiment(run.info.experiment_id).name
    return Replay(run_id, name, built_in, {"preset": config.get("preset", "default")}, config)


def differences(store: Store, run_id: str, graph: Graph) -> dict[str, str]:
    """What has changed since that run, beside the options that the user gave: its `data` or its `code`."""
    run, short = store.named_run(run_id), run_id[:8]
    if JOB_FILE not in {artifact.path for artifact in store.client.list_artifacts(run_id)}:
        return {
            "code": f"Run {short} is from amendflow {_tag(run, 'version.amendflow')}, which recorded no files or table "
            "options. Its settings are repeated, but whether the data is the same cannot be told."
        }
    found = {}
    if (before := _tag(run, "data.fingerprint")) != graph.fingerprint:
        found["data"] = (
            f"The data has changed since run {short}, or is read in another way: its fingerprint was {before[:8]} "
            f"and is {graph.fingerprint[:8]}. So this is not the same model."
        )
    if _tag(run, "version.code") != code_version()[:16]:
        then, now = json.loads(run.data.tags.get("plugins", "{}")), _short_digests()
        changed = ", ".join(sorted(name for name in then.keys() | now.keys() if then.get(name) != now.get(name)))
        what = f"The plug-ins ({changed}) have" if changed else "amendflow or a library that it computes with has"
        found["code"] = f"{what} changed since run {short}, so the model may differ."
    return found


def record_job(store: Store, run_id: str, job: Job, config: Config) -> None:
    """Keep what the user asked for, and the settings that this one run had."""
    asked = job.model_dump(mode="json") | {"source": job.source.model_dump(mode="json", exclude_unset=True)}
    store.client.log_dict(run_id, {"job": asked, "config": config.model_dump(mode="json")}, JOB_FILE)
    if job.repeats:
        store.client.set_tag(run_id, "repeats", job.repeats)


def record_plugins(store: Store, run_id: str) -> None:
    """Tag the run with the hash of each plug-in, and keep a copy of each file."""
    if digests := _short_digests():
        store.client.set_tag(run_id, "plugins", json.dumps(digests))
    for file in files_in_use():
        with tempfile.TemporaryDirectory() as folder:
            (copy := Path(folder, file.path.name)).write_bytes(file.source)
            store.client.log_artifact(run_id, str(copy), PLUGIN_FOLDER)


def record_data(store: Store, run_id: str, graph: Graph, source: Source | None) -> None:
    """Log the graph as the run's input."""
    where: dict[str, Any] = {"tags": {"dataset": graph.dataset or graph.name}}
    if source and source.nodes:
        where = {"uri": ", ".join(map(str, source.node_files)), "edges": str(source.edges)}
    profile = json.dumps({"num_rows": graph.size, "edges": graph.adj.nnz // 2})
    kind = "local" if "uri" in where else "code"
    dataset = Dataset(graph.name, graph.fingerprint, kind, json.dumps(where), profile=profile)
    store.client.log_inputs(run_id, [DatasetInput(dataset, [InputTag("mlflow.data.context", "training")])])


def _short_digests() -> dict[str, str]:
    return {name: digest[:16] for name, digest in code_digests().items()}


def _tag(run: Run, name: str) -> str:
    return str(run.data.tags.get(name, "unknown"))


def _read(store: Store, run_id: str, name: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        return Path(store.client.download_artifacts(run_id, name, folder)).read_bytes()

"""What a run records of its job and data, and reading that back to repeat the run."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlflow.entities import Dataset, DatasetInput, InputTag

from amendflow.config import Config
from amendflow.data.source import Source
from amendflow.errors import InputError
from amendflow.graph.graph import Graph
from amendflow.plugin_code import code_digests, files_in_use
from amendflow.validation import validated
from amendflow_flows.job import Job
from amendflow_flows.tracking.store import Store

JOB_FILE = "job.json"
PLUGIN_FOLDER = "plugins"


@dataclass(frozen=True)
class Replay:
    """All that it takes to train a tracked run's model again."""

    run_id: str
    source: Source
    settings: dict[str, Any]
    """Every setting, the seed and a trial's values included, so that later defaults change nothing."""
    name: str
    fingerprint: str

    def data_change(self, graph: Graph) -> str | None:
        """What to tell the user if `graph`, as loaded for the repeat, is not what the run was trained on."""
        if graph.fingerprint == self.fingerprint:
            return None
        return (
            f"The data has changed since run {self.run_id[:8]} (its fingerprint was {self.fingerprint[:8]} "
            f"and is {graph.fingerprint[:8]}), so this is not the same model."
        )


def recorded(store: Store, run_id: str) -> Replay:
    """The record of the run with this id, or start of one. A study stands for its best setting."""
    run = store.named_run(run_id)
    run = store.named_run(run.data.tags["best_run"]) if "best_run" in run.data.tags else run
    run_id = run.info.run_id
    if JOB_FILE not in {artifact.path for artifact in store.client.list_artifacts(run_id)}:
        raise InputError(
            f"The run {run_id[:8]} has no {JOB_FILE}, so its files and table options are not known. "
            "Benchmarks, unfinished studies and the runs of earlier releases have none."
        )
    with tempfile.TemporaryDirectory() as folder:
        record = json.loads(Path(store.client.download_artifacts(run_id, JOB_FILE, folder)).read_bytes())
    job = record["job"]
    source = validated(Source, job["source"])
    return Replay(run_id, source, record["config"], job["name"], run.data.tags["data.fingerprint"])


def record_job(store: Store, run_id: str, job: Job, config: Config) -> None:
    """Keep what the user asked for, and the settings that this one run had."""
    asked = job.model_dump(mode="json") | {"source": job.source.model_dump(mode="json", exclude_unset=True)}
    store.client.log_dict(run_id, {"job": asked, "config": config.model_dump(mode="json")}, JOB_FILE)


def record_plugins(store: Store, run_id: str) -> None:
    """Tag the run with the hash of each plug-in, and keep a copy of each file."""
    if digests := code_digests():
        store.client.set_tag(run_id, "plugins", json.dumps({name: digest[:16] for name, digest in digests.items()}))
    for file in files_in_use():
        with tempfile.TemporaryDirectory() as folder:
            (copy := Path(folder, file.path.name)).write_bytes(file.source)
            store.client.log_artifact(run_id, str(copy), PLUGIN_FOLDER)


def record_data(store: Store, run_id: str, graph: Graph, source: Source | None) -> None:
    """Log the graph as the run's input."""
    where: dict[str, Any] = {"tags": {"dataset": graph.dataset or graph.name}}
    if source and source.nodes:
        where = {"uri": str(source.nodes), "edges": str(source.edges)}
    profile = json.dumps({"num_rows": graph.size, "edges": graph.adj.nnz // 2})
    kind = "local" if "uri" in where else "code"
    dataset = Dataset(graph.name, graph.fingerprint, kind, json.dumps(where), profile=profile)
    store.client.log_inputs(run_id, [DatasetInput(dataset, [InputTag("mlflow.data.context", "training")])])

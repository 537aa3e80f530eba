"""The options that `run`, `tune` and `schedule add` share."""

from pathlib import Path

import pytest

from amendflow.errors import InputError
from amendflow_cli.options import build_job
from amendflow_flows.job import Job


def test_a_job_keeps_its_files_and_edge_options_when_stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("accounts.parquet").mkdir()
    for name in ("devices.csv", "links.csv"):
        Path(name).touch()
    job = build_job(
        nodes=[Path("accounts.parquet"), Path("devices.csv")], edges=Path("links.csv"), edge_weight=["a", "b"],
        directed=True, time_column="joined", score_after="6h", refit=False,
    )  # fmt: skip
    stored = Job.model_validate_json(job.model_dump_json())
    assert stored.source.node_files == (tmp_path / "accounts.parquet", tmp_path / "devices.csv")
    assert (stored.source.edge_weight, stored.source.directed, stored.source.score_after) == (("a", "b"), True, "6h")
    assert stored.settings == {"split": "time", "refit": False}


def test_edge_options_are_refused_for_a_built_in_graph():
    with pytest.raises(InputError, match=r"directed.*only for your own files"):
        build_job(dataset="demo", directed=True)
    assert build_job(dataset="demo", positive="1").source.positive == "1"

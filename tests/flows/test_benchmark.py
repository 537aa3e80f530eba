import numpy as np
import pandas as pd
import pytest
from scipy import stats

from amendflow_flows.benchmark.plan import ROWS, Request
from amendflow_flows.benchmark.tables import difference


def test_every_table_and_figure_is_written_and_a_rerun_trains_nothing(amend):
    command = ["benchmark", "--dataset", "demo:400", "--models", "gt,glnn,amend", "--seeds", 2]
    command += ["--set", "epochs=2", "--set", "teacher_epochs=2"]
    first = amend.json(*command)
    assert first["trained"] == first["cells"] == len(amend.runs("cell"))
    folder = amend.folder / "benchmark"
    assert len(list(folder.glob("*.png"))) == 6 == (folder / "index.html").read_text().count("<img")
    assert {"results.md", "table1.tex", "new-nodes.csv", "ablation.csv"} <= {path.name for path in folder.iterdir()}

    cells = pd.read_csv(folder / "cells.csv").query("part == 'table' and model == 'amend'")
    logged = [100 * amend.mlflow().get_run(run).data.metrics["test/student/accuracy"] for run in cells.run_id]
    table = pd.read_csv(folder / "table1.csv", index_col="model")["demo:400"]
    assert table["AMEND (default)"] == f"{np.mean(logged):.1f} ± {np.std(logged, ddof=1):.1f}"
    assert "Δ AMEND (default) − GLNN" in table

    assert amend.json(*command, "--part", "table")["trained"] == 0


def test_intervals_are_those_of_a_paired_t_test():
    ours, theirs = [88.0, 90.5, 86.0, 89.0], [87.0, 90.0, 84.0, 88.8]
    low, high = stats.ttest_rel(ours, theirs).confidence_interval()
    assert difference(ours, theirs) == f"+0.9 [{low:+.1f}, {high:+.1f}]"


@pytest.mark.parametrize(
    ("dataset", "share"), [("ogbn-arxiv", 0.1), ("aminer", 0.1), ("reddit", 0.01), ("ogbn-products", 0.01)]
)
def test_fig_3_has_the_papers_splits(tmp_path, dataset, share):
    entries = [entry for entry in Request(output=tmp_path, parts=["label-rates"]).entries() if entry.dataset == dataset]
    assert {(config.val_share, config.test_share) for entry in entries for config in entry.configs} == {(share, share)}


def test_every_method_in_table_1_distils_the_same_kind_of_teacher(tmp_path):
    entries = Request(output=tmp_path, parts=["table"], datasets=["cora"]).entries()
    assert {entry.configs[0].teacher for entry in entries if ROWS[entry.model].scored == "student"} == {"gt"}

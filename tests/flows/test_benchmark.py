import numpy as np
import pandas as pd
import pytest
from scipy import stats

import amendflow
from amendflow.data.source import Source
from amendflow.defaults import settle
from amendflow.errors import InputError
from amendflow.plugin_code import read_files, use_files
from amendflow_flows.benchmark import figures
from amendflow_flows.benchmark.folder import CHECKSUMS, replace_files
from amendflow_flows.benchmark.output import planned_files, write_results
from amendflow_flows.benchmark.plan import Request
from amendflow_flows.benchmark.rows import ROWS
from amendflow_flows.benchmark.tables import difference
from tests.plugin_example import COMMANDS, EXAMPLE


def names_in(folder):
    return {path.name for path in folder.iterdir()} - {CHECKSUMS}


def scored(folder, parts, seeds, **more):
    """A request and its entries, with made-up accuracies near 100%."""
    request = Request(output=folder, datasets=["demo:400"], parts=parts, seeds=seeds, **more)
    entries, rng = request.entries(), np.random.default_rng(0)
    for entry in entries:
        for seed in range(seeds):
            score = {"accuracy": 0.8 if seed == 1 else rng.uniform(0.99, 1)}
            entry.results.append(
                {"run_id": "", "test": dict.fromkeys(("teacher", "student", "student_no_edges"), score)}
            )
    return request, entries


def test_every_table_and_figure_is_written_and_a_rerun_trains_nothing(amend):
    command = ["benchmark", "--dataset", "demo:400", "--models", "gt,glnn,amend"]
    command += ["--set", "epochs=2", "--set", "teacher_epochs=2"]
    first = amend.json(*command, "--seeds", 1)
    assert first["trained"] == first["cells"] == len(amend.runs("cell"))
    folder = amend.folder / "benchmark"
    assert len(list(folder.glob("*.png"))) == 6 == (folder / "index.html").read_text().count('class="panels"')
    request = Request(output=folder, datasets=["demo:400"], models=["gt", "glnn", "amend"], seeds=1)
    assert names_in(folder) == planned_files(request.entries())
    fig_6 = (folder / "index.html").read_text().partition("Fig. 6")[2].partition("<img")[0]
    assert "class 0" in fig_6
    assert {"results.md", "table1.tex", "new-nodes.csv", "ablation.csv"} <= {path.name for path in folder.iterdir()}

    command += ["--part", "table", "--seeds", 2]
    more = amend.json(*command)
    assert more["cells"] == 2 * more["trained"] > 0
    cells = pd.read_csv(folder / "cells.csv").query("part == 'table' and model == 'amend'")
    logged = [100 * amend.mlflow().get_run(run).data.metrics["test/student/accuracy"] for run in cells.run_id]
    table = pd.read_csv(folder / "table1.csv", index_col="model")["demo:400"]
    assert table["AMEND (default)"] == f"{np.mean(logged):.1f} ± {np.std(logged, ddof=1):.1f}"
    assert "Δ AMEND (default) − GLNN" in table

    (folder / "fig3-mine.png").write_text("mine")
    assert amend.json(*command)["trained"] == 0
    assert names_in(folder) == {"index.html", "results.md", "cells.csv", "table1.csv", "table1.tex", "fig3-mine.png"}


def test_every_model_is_scored_on_the_users_numbers_as_distill_scores_it(amend, tables):
    nodes, edges = tables
    amounts = np.random.default_rng(0).normal(size=len(nodes)) + 3 * pd.factorize(nodes.label)[0]
    nodes.assign(spend=amounts).to_parquet(amend.folder / "people.parquet")
    edges.to_parquet(amend.folder / "edges.parquet")
    (amend.folder / "mine.py").write_text(EXAMPLE)
    files, quick = (
        ["--nodes", "people.parquet", "--edges", "edges.parquet"],
        {"epochs": 2, "teacher_epochs": 2, "tree_rate": 0.5},
    )
    options = ["--label", "spend", "--drop", "label", "--plugin", "mine.py", "--set", "losses=sparse:5"]
    options += [f"--set={key}={value}" for key, value in quick.items()]
    printed = amend.json("benchmark", *files, *options, "--seeds", 1)
    scores = printed["scores"]["new-nodes"]
    assert printed["metric"] == "r2"
    assert scores.keys() == {*ROWS, "trees", "amend-teacher", "sign", "noisy", "amend+sparse"}
    tables = amend.folder / "people.parquet", amend.folder / "edges.parquet"
    alone = amendflow.distill(*tables, label="spend", columns={"label": "drop"}, refit=False, **quick).scores
    for row, model in {"amend": "student", "trees": "trees", "amend-teacher": "teacher"}.items():
        assert scores[row] == [pytest.approx(alone[model]["r2"])]
    assert scores["amend+sparse"] != scores["amend"]
    table = pd.read_csv(amend.folder / "benchmark/new-nodes.csv", index_col="model")
    assert table["R²"].is_monotonic_decreasing and table["R²"]["boosted trees"] == round(scores["trees"][0], 3)
    assert "accuracy" not in (amend.folder / "benchmark/results.md").read_text("utf-8")
    assert not amend.mlflow().search_model_versions()


def test_the_documented_plugins_rows_stand_beside_ours(tmp_path):
    (tmp_path / "mine.py").write_text(EXAMPLE)
    models = COMMANDS["benchmark"][COMMANDS["benchmark"].index("--models") + 1].split(",")
    use_files(read_files(tmp_path / "mine.py"))
    try:
        request, entries = scored(tmp_path / "out", ["new-nodes", "label-rates"], 2, models=models)
        request.output.mkdir()
        write_results(request, entries, [])
    finally:
        use_files(())
    table = pd.read_csv(tmp_path / "out/new-nodes.csv", index_col="model")
    assert {"GCN", "sign (your teacher)", "Δ noisy (your method) − AMEND (default)"} <= set(table.index)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"models": ["trees"]}, "only for your own files"),
        ({"models": ["amend+x"]}, "needs its weight"),
        ({"models": ["amned"]}, "Did you mean 'amend'"),
        ({"models": ["amend", "gcn"], "parts": ["ablation"]}, "None of those parts has the model gcn"),
        ({"settings": {"method": "glnn"}}, "choose with --models"),
        ({"source": Source(nodes="a.csv", edges="b.csv"), "parts": ["latency"]}, "for built-in graphs"),
        ({"source": Source(nodes="a.csv", edges="b.csv"), "datasets": ["cora"]}, "not both"),
    ],
)
def test_nothing_that_was_asked_for_is_left_out_in_silence(tmp_path, asked, message):
    with pytest.raises(ValueError, match=message):
        Request(output=tmp_path, **asked)


@pytest.mark.parametrize("name", ["index.html", "results.md", "table1.csv"])
def test_a_users_file_is_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"would overwrite {name}"):
        write_results(*scored(tmp_path, ["table"], 1), [])
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "mine"}


def test_a_file_that_the_user_changed_is_theirs(tmp_path):
    replace_files(tmp_path, {"a.tex": b"1", "b.tex": b"2"})
    (tmp_path / "a.tex").write_text("edited")
    with pytest.raises(InputError, match=r"a\.tex"):
        replace_files(tmp_path, {"a.tex": b"3"})
    replace_files(tmp_path, {"c.tex": b"4"})
    assert names_in(tmp_path) == {"a.tex", "c.tex"}


def test_a_folder_from_before_checksums_is_replaced_too(tmp_path):
    write_results(*scored(tmp_path, ["label-rates"], 1), [])
    (tmp_path / CHECKSUMS).unlink()
    text = (tmp_path / "results.md").read_text("utf-8")
    (tmp_path / "results.md").write_text(text.replace("The experiments", "amendflow 0.2.0; seeds 0 to 0"), "utf-8")
    (tmp_path / "latency.csv").write_text("mine")
    write_results(*scored(tmp_path, ["table"], 1), [])
    assert names_in(tmp_path) == {"index.html", "results.md", "cells.csv", "table1.csv", "table1.tex", "latency.csv"}


@pytest.mark.parametrize("seeds", [2, 5])
def test_bars_are_what_the_caption_says_and_stay_within_100(tmp_path, seeds):
    entries = [entry for entry in scored(tmp_path, ["label-rates"], seeds)[1] if entry.model == "amend"]
    picture = figures.label_rates(entries)
    (axes,) = picture.panels[0].axes
    scores = np.array([entry.scores() for entry in entries])
    if seeds == 2:
        caption, expected = "lowest to the highest", np.sort(scores)
    else:
        caption, expected = "95% intervals", np.transpose(stats.ttest_1samp(scores, 0, axis=1).confidence_interval())
        assert expected.max() > 100
    assert caption in picture.note
    np.testing.assert_allclose(np.array(axes.collections[0].get_segments())[..., 1], expected.clip(0, 100))
    assert axes.get_ylim()[1] == 100


def test_one_seeds_page_speaks_of_no_intervals_cites_the_paper_and_explains_its_terms(tmp_path):
    write_results(*scored(tmp_path, ["table", "new-nodes", "ablation"], 1), [])
    page = (tmp_path / "index.html").read_text("utf-8")
    assert not [word for word in ("interval", "±", "bars", "parentheses", "<dt>t-SNE") if word in page]
    assert all(words in page for words in ("IJCAI 2025", "<dt>ACKA</dt>", "<dt>AMEND (paper preset)</dt>"))


def test_with_two_seeds_every_part_that_averages_them_is_written(tmp_path):
    request, entries = scored(tmp_path, ["table", "new-nodes", "label-rates", "ablation", "sensitivity"], 2)
    write_results(request, entries, [])
    assert names_in(tmp_path) == planned_files(entries)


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


def test_every_method_in_table_1_distils_the_same_kind_of_teacher(tmp_path, graph):
    entries = Request(output=tmp_path, parts=["table"], datasets=["cora"]).entries()
    assert {settle(e.configs[0], graph).teacher for e in entries if ROWS[e.model].scored == "student"} == {"gt"}

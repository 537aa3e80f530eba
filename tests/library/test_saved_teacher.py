import numpy as np
import pandas as pd
import pytest

import amendflow
from amendflow.config import Config
from amendflow.data.source import Source
from amendflow.errors import InputError
from amendflow.graph.graph import Role
from amendflow.pipeline import Pipeline
from amendflow.plugin_code import read_files, use_files
from amendflow.saved_teacher import save_teacher
from amendflow.teachers.outputs import TeacherOutputs
from tests.plugin_example import EXAMPLE

QUICK = {"epochs": 1, "teacher_epochs": 3, "compare_mlp": False, "compare_trees": False, "refit": False}
QUICK |= {"tree_rate": 0.5}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Nodes with enough columns to be projected, and a label of each task."""
    folder, rng, size = tmp_path_factory.mktemp("graph"), np.random.default_rng(0), 300
    nodes = pd.DataFrame(rng.normal(size=(size, 140)).round(2)).add_prefix("x")
    signal = nodes.x0 + nodes.x1 + rng.normal(size=size)
    labels = {"kind": np.where(signal > 0, "a", "b"), "amount": signal}
    labels["tags"] = np.where(nodes.x0 > 0, "p|", "q|") + np.where(signal > 0, "r", "s")
    nodes = pd.concat([nodes, pd.DataFrame({"id": [f"n{i}" for i in range(size)], "own": signal.round(1)})], axis=1)
    for task, values in labels.items():
        nodes.drop(columns="own").assign(label=values).to_csv(folder / f"{task}.csv", index=False)
    nodes[["id", "own"]].rename(columns={"own": "prediction"}).to_csv(folder / "own.csv", index=False)
    ends = rng.choice(nodes.id, (900, 2))
    pd.DataFrame(ends, columns=["source", "target"]).to_csv(folder / "edges.csv", index=False)
    return folder


def trained(folder, source, **settings):
    """The pipeline, with its teacher saved as it comes out of the cache."""
    graph = source.load()[0]
    pipeline = Pipeline(graph, Config(**QUICK | settings))
    weights = TeacherOutputs.restore(*pipeline.teacher.stored()).weights
    save_teacher(folder, weights, pipeline.config, source, graph.fingerprint)
    return pipeline


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("kind", {"teacher": "gt"}),
        ("kind", {"teacher": "nagphormer", "preset": "paper", "positions": 8}),
        ("kind", {"teacher": "gat", "teacher_scope": True, "flag_share": 0.2}),
        ("kind", {"teacher": "gcn", "method": "vqgraph"}),
        ("kind", {"ensemble": "sage,gt", "variants": [{"hops": 1, "teacher_hidden": 8}]}),
        ("kind", {"teacher": "blend", "variants": [{"tree_leaves": 3, "teacher_hidden": 8}]}),
        ("kind", {"teacher": "trees", "neighbors": "opinions"}),
        ("amount", {"ensemble": "blend,gt,own"}),
        ("tags", {}),
    ],
)
def test_a_loaded_teacher_gives_its_logged_score(files, tmp_path, task, settings):
    own = files / "own.csv" if "own" in settings.get("ensemble", "") else None
    source = Source(nodes=files / f"{task}.csv", edges=files / "edges.csv", teacher=own)
    pipeline = trained(tmp_path / "teacher", source, **settings)
    loaded, data = amendflow.load_teacher(tmp_path / "teacher"), pipeline.data
    tested = data.held_out(Role.TEST)
    np.testing.assert_allclose(loaded.logits, pipeline.teacher.logits[data.arrival(Role.TEST)][tested], atol=1e-4)
    assert loaded.scores == pytest.approx(pipeline.scored.card.test["teacher"], abs=1e-4)
    assert list(loaded.predictions["id"]) == [f"n{node}" for node in tested]


def test_files_may_move_but_not_change(files, tmp_path):
    trained(tmp_path / "teacher", Source(nodes=files / "kind.csv", edges=files / "edges.csv"), teacher="gt")
    (moved := tmp_path / "links.csv").write_text((files / "edges.csv").read_text())
    assert amendflow.load_teacher(tmp_path / "teacher", edges=moved).scores
    moved.write_text(moved.read_text() + "n1,n2\nn3,n4\n")
    with pytest.raises(InputError, match="not the graph"):
        amendflow.load_teacher(tmp_path / "teacher", edges=moved)
    (tmp_path / "teacher/weights.safetensors").write_bytes(b"cut")
    with pytest.raises(InputError, match="damaged"):
        amendflow.load_teacher(tmp_path / "teacher")


def test_a_plugins_teacher_needs_its_own_code(tmp_path):
    (mine := tmp_path / "mine.py").write_text(EXAMPLE)
    use_files(read_files(mine))
    logged = trained(tmp_path / "teacher", Source(dataset="demo:300"), teacher="sign").scored.card.test["teacher"]
    assert amendflow.load_teacher(tmp_path / "teacher", plugin=mine).scores == pytest.approx(logged)
    mine.write_text(EXAMPLE.replace("self.layer", "self.other"))
    with pytest.raises(InputError, match="does not fit"):
        amendflow.load_teacher(tmp_path / "teacher", plugin=mine)
    with pytest.raises(InputError, match="Unknown teacher 'sign'"):
        amendflow.load_teacher(tmp_path / "teacher")

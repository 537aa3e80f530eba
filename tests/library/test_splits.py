from dataclasses import replace

import numpy as np
import pytest

from amendflow import InputError
from amendflow.config import Config
from amendflow.data.demo import demo_graph
from amendflow.graph.graph import Role
from amendflow.graph.splits import assign_roles


def test_random_split_is_about_60_20_20_and_differs_by_seed():
    graph = demo_graph(20_000)
    first, second = (assign_roles(graph, Config(seed=seed)) for seed in (0, 1))
    assert np.bincount(first)[1:] / graph.size == pytest.approx([0.6, 0.2, 0.2], abs=0.01)
    assert (first == second).mean() == pytest.approx(0.6**2 + 2 * 0.2**2, abs=0.015)


def test_a_node_keeps_its_role_when_rows_are_added_and_reordered(graph):
    order = np.random.default_rng(0).permutation(1000)
    larger = replace(demo_graph(1000), ids=[str(node) for node in order])
    assert np.array_equal(assign_roles(larger, Config())[np.argsort(order)][:800], assign_roles(graph, Config()))


def test_fewer_labels_leave_validation_and_test_alone(graph):
    full, few, rate = (
        assign_roles(graph, Config(**how)) for how in ({}, {"labels_per_class": 7}, {"label_rate": 0.05})
    )
    assert np.bincount(graph.y[few == Role.TRAIN]).tolist() == [7] * 5
    assert (rate == Role.TRAIN).sum() == 40
    assert np.array_equal(full[full > Role.TRAIN], few[full > Role.TRAIN])


def test_split_file(graph, tmp_path):
    np.savez(tmp_path / "split.npz", train=np.arange(100), valid=np.arange(100, 150), test=np.arange(800) >= 700)
    assert np.bincount(assign_roles(graph, Config(split=str(tmp_path / "split.npz")))).tolist() == [550, 100, 50, 100]


@pytest.mark.parametrize(
    ("test", "message"),
    [([1], "in another part"), ([800], "from 0 to 799"), ([-1], "from 0 to 799"), ([object()], "cannot read")],
)
def test_bad_split_files(graph, tmp_path, test, message):
    np.savez(tmp_path / "split.npz", train=np.arange(100), valid=[200], test=test)
    with pytest.raises(InputError, match=message):
        assign_roles(graph, Config(split=str(tmp_path / "split.npz")))


@pytest.mark.parametrize(
    ("counts", "parts"),
    [
        ([200] * 4, [400, 200, 200]),
        ([700, 50, 50], [700, 50, 50]),
        ([50, 50, 700], [50, 50, 700]),
        ([80] * 10, [480, 160, 160]),
    ],
)
def test_a_split_in_few_periods_leaves_no_part_empty(graph, counts, parts):
    times = np.repeat(np.arange(len(counts), dtype=float), counts)
    assert np.bincount(assign_roles(replace(graph, times=times), Config(split="time")))[1:].tolist() == parts
    with pytest.raises(InputError, match="three different times, and there are 2"):
        assign_roles(replace(graph, times=times.clip(0, 1)), Config(split="time"))

import json

import pytest

from amendflow.config import Config
from amendflow.data.source import Source
from amendflow.errors import InputError
from amendflow.validation import validated
from amendflow_cli.tune import as_study
from amendflow_flows.job import Job
from amendflow_flows.space import Range
from amendflow_flows.space_file import parse_space, read_space

JOB = Job(source=Source(), settings={"tau": 2}, name="demo")
YAML = """
lr: {low: 1e-3, high: 1e-1, log: true}
gamma: {low: 1, high: 4}
tree-leaves:
  low: 4
  high: 16
  step: 4
facts: [null, 32]
teacher: {choices: [GT, gcn]}
"""
SPACE = {
    "lr": Range(0.001, 0.1, log=True),
    "gamma": Range(1.0, 4.0),
    "tree_leaves": Range(4, 16, step=4),
    "facts": (None, 32),
    "teacher": ("gt", "gcn"),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_and_json_say_the_same(tmp_path, encoding):
    (tmp_path / "space.yaml").write_text(YAML, encoding)
    given = read_space(str(tmp_path / "space.yaml"))
    (tmp_path / "space.json").write_text(json.dumps(given, indent="\t"), encoding)
    for found in (given, read_space(str(tmp_path / "space.json")), read_space(json.dumps(given))):
        assert repr(parse_space(found, Config())) == repr(SPACE)


def test_a_job_stores_the_space_and_not_its_file(tmp_path):
    (file := tmp_path / "space.yaml").write_text(YAML)
    stored = as_study(JOB, 5, str(file), "1h30m").model_dump_json(exclude_defaults=True)
    file.unlink()
    job = validated(Job, json.loads(stored))
    assert (parse_space(job.space, job.config), job.timeout) == (SPACE, 5400)


@pytest.mark.parametrize(
    ("space", "words"),
    [
        ("missing.yaml", "Cannot read the search space missing.yaml"),
        ("{}", "must name each setting"),
        ("{lr: [1}", "Cannot read"),
        ("{lr: [1], lr: [2]}", "lr is given twice"),
        ("{hiden: [8]}", "Did you mean 'hidden'"),
        ("{seed: [1, 2]}", "same in every trial"),
        ("{val_share: [0.1, 0.2]}", "same in every trial"),
        ("{tau: [1, 2]}", "also set to one value"),
        ("{hidden: 64}", "Give choices"),
        ("{hidden: []}", "Give choices"),
        ("{hidden: [2, 64]}", "hidden=2"),
        ("{hidden: {low: 8.5, high: 64}}", "hidden=8.5"),
        ("{teacher: [gt, gnc]}", "Unknown teacher"),
        ("{lr: {min: 1, max: 2}}", "this has min, max"),
        ("{lr: {low: 2, high: 1}}", "must be below"),
        ("{lr: {low: 1, high: .inf}}", "finite"),
        ("{lr: {low: 1, high: 2, log: maybe}}", "true or false"),
        ("{lr: {low: 1, high: 2, log: true, step: 1}}", "not both"),
        ("{lr: {low: 1, high: 2, step: 0}}", "step must be"),
        ("{lr: {low: 1, high: 2, step: 0.3}}", "step must be"),
        ("{hops: {low: 1, high: 4, step: 1.5}}", "whole number"),
        ("{beta: {low: 0, high: 1, log: true}}", "above 0"),
        ("{mixup: {low: false, high: true}}", "Only numbers"),
    ],
)
def test_a_bad_space_is_refused_with_its_cause(space, words):
    with pytest.raises(InputError, match=words):
        as_study(JOB, 5, space, None)


@pytest.mark.parametrize(
    ("trials", "space", "timeout", "words"),
    [
        (5, None, "soon", "such as 90s"),
        (5, None, "0s", "more than 0"),
        (5, None, "nan", "more than 0"),
        (0, None, "10m", "for a study"),
        (0, "{hidden: [8]}", None, "for a study"),
    ],
)
def test_a_bad_budget_and_a_studys_options_without_one_are_refused(trials, space, timeout, words):
    with pytest.raises(InputError, match=words):
        as_study(JOB, trials, space, timeout)

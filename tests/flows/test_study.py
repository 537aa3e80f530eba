import pytest

from amendflow.config import Config
from amendflow_flows.outcome import Outcome, PrunedError
from amendflow_flows.study import WAVE, Pruner, Study


@pytest.fixture
def study(tmp_path):
    study = Study(tmp_path / "trials.journal", Config(), set())
    for number in range(WAVE):
        epochs = [("student", step, {"val/accuracy": 0.8 + number / 100}) for step in range(1, 11)]
        study.record(number, study.propose(number), "run", Outcome(epochs))
    return study


def train(pruner, score):
    for step in range(1, 11):
        try:
            pruner.advance("student", step, 10, {"val/accuracy": score})
        except PrunedError:
            return step
    return None


def test_a_trailing_student_is_pruned_halfway_and_a_leading_one_never(study):
    assert train(Pruner(study.earlier(WAVE), "accuracy"), 0.7) == 5
    assert train(Pruner(study.earlier(WAVE), "accuracy"), 0.9) is None


@pytest.mark.parametrize(("kept", "value"), [(1, 0.7), (3, 0.8), (None, 0.8)])
def test_a_trial_is_worth_its_kept_epoch_not_its_luckiest(study, kept, value):
    epochs = [("student", step, {"val/accuracy": score}) for step, score in enumerate([0.7, 0.9, 0.8], 1)]
    study.record(WAVE, study.propose(WAVE), "run", Outcome(epochs, kept=kept))
    assert study.trials[WAVE].value == value


def test_a_journal_cut_in_the_middle_of_a_line_keeps_its_finished_trials(study, tmp_path):
    with (tmp_path / "trials.journal").open("ab") as file:
        file.write(b'{"op_code":4,"worker_id":"cut sho')
    reopened = Study(tmp_path / "trials.journal", Config(), set())
    reopened.record(WAVE, reopened.propose(WAVE), "run", Outcome([("student", 1, {"val/accuracy": 0.5})]))
    assert Study(tmp_path / "trials.journal", Config(), set()).done == WAVE + 1

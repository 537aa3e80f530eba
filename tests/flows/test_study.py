from dataclasses import replace

import numpy as np
import pytest

import amendflow
from amendflow.config import TUNED, Config, read_settings
from amendflow.data.demo import demo_graph
from amendflow.data.example import fraud_tables
from amendflow.data.inputs import read_input
from amendflow.errors import InputError
from amendflow.graph.graph import Role
from amendflow.graph.splits import assign_roles
from amendflow.observer import SILENT
from amendflow_flows import search as search_module
from amendflow_flows.finals import LEAD_OF_AVERAGE, Finalist, Verdict
from amendflow_flows.local_study import tune
from amendflow_flows.outcome import Outcome, PrunedError
from amendflow_flows.search import Search, planned_space
from amendflow_flows.space import FACTS, NETWORK, PAPER, STUDENT, TREES, Range
from amendflow_flows.study import LOSS, WAVE, Pruner, Study
from amendflow_flows.study_plots import MEANINGS, draw_study
from amendflow_flows.tracking.recorder import write_config

GRAPH = demo_graph(300)
BRIEF = {"epochs": 2, "teacher_epochs": 2}


def scores(loss, accuracy=0.8):
    return {"val/log_loss": loss, "val/accuracy": accuracy}


def outcome(*losses, **more):
    return Outcome([("student", step, scores(loss)) for step, loss in enumerate(losses, 1)], **more)


@pytest.fixture
def study(tmp_path):
    study = Study(tmp_path / "trials.journal", Config(), PAPER)
    for number in range(WAVE):
        study.record(number, study.propose(number), outcome(*[0.5 - number / 100] * 10))
    return study


def train(pruner, loss, epochs):
    for step in range(1, epochs + 1):
        try:
            pruner.advance("student", step, epochs, scores(loss))
        except PrunedError:
            return step
    return None


@pytest.mark.parametrize("epochs", [4, 10, 46])
def test_a_trailing_student_is_pruned_halfway_and_a_leading_one_never(study, epochs):
    assert train(Pruner(study.earlier(WAVE), LOSS), 0.6, epochs) == epochs // 2
    assert train(Pruner(study.earlier(WAVE), LOSS), 0.4, epochs) is None


@pytest.mark.parametrize(("kept", "loss"), [(1, 0.7), (3, 0.6), (None, 0.6)])
def test_a_trial_is_worth_its_kept_epoch_not_its_luckiest(study, kept, loss):
    study.record(WAVE, study.propose(WAVE), outcome(0.7, 0.1, 0.6, kept=kept))
    assert study.trials[WAVE].value == -loss


@pytest.mark.parametrize(("metric", "best"), [("auto", 0), ("accuracy", 1)])
def test_trials_are_ranked_by_loss_unless_the_user_names_a_metric(metric, best):
    study = Study(None, Config(metric=metric), PAPER)
    for number, found in enumerate([scores(0.4, 0.8), scores(0.5, 0.9)]):
        study.record(number, study.propose(number), Outcome([("student", 1, found)]))
    assert study.ranking[0].user_attrs["number"] == best


def test_a_journal_cut_in_the_middle_of_a_line_keeps_its_finished_trials(study, tmp_path):
    with (tmp_path / "trials.journal").open("ab") as file:
        file.write(b'{"op_code":4,"worker_id":"cut sho')
    reopened = Study(tmp_path / "trials.journal", Config(), PAPER)
    reopened.record(WAVE, reopened.propose(WAVE), outcome(0.5))
    assert Study(tmp_path / "trials.journal", Config(), PAPER).done == WAVE + 1


@pytest.mark.parametrize(
    ("settings", "spaces"),
    [
        ({"preset": "paper"}, [PAPER]),
        ({}, [PAPER, STUDENT]),
        ({"teacher": "blend"}, [PAPER, STUDENT, FACTS, TREES, NETWORK]),
        ({"teacher": "trees"}, [PAPER, STUDENT, FACTS, TREES]),
        ({"teacher": "own", "neighbors": "facts"}, [PAPER, STUDENT, FACTS]),
    ],
)
def test_the_space_has_what_the_settled_config_reads_and_the_user_left_open(settings, spaces):
    graph = replace(GRAPH, teacher_logits=np.zeros((GRAPH.size, len(GRAPH.classes)), np.float32))
    names = {name for space in spaces for name in space}
    assert set(TUNED) <= planned_space(graph, Config(**settings), (), {}).keys() == names <= MEANINGS.keys()
    assert planned_space(graph, Config(**settings), {"gamma", "lr"}, {}).keys() == names - {"gamma", "lr"}


def test_an_own_space_keeps_the_papers_four_and_may_leave_out_the_default(tmp_path):
    own = {"hidden": [16, 24], "gamma": {"low": 2, "high": 3, "step": 0.25}, "ensemble": [["gt", "gcn"], []]}
    study = Study(tmp_path / "trials.journal", Config(), planned_space(GRAPH, Config(), (), own))
    assert study.space.keys() == {*TUNED, "hidden", "ensemble"}
    for number in range(3 * WAVE):
        study.record(number, study.propose(number), outcome(1 / (1 + number)))
    tried = [study.config.replace(**trial.user_attrs["changes"]) for trial in study.trials.values()]
    assert tried[0] == Config()
    assert {config.hidden for config in tried[1:]} == {16, 24}
    assert {config.ensemble for config in tried[1:]} == {("gt", "gcn"), ()}
    assert {config.gamma for config in tried[1:]} <= {2, 2.25, 2.5, 2.75, 3}
    draw_study(study, tmp_path)
    assert {path.name for path in tmp_path.glob("*.png")} == {"history.png", "importance.png"}


def test_another_method_is_tuned_in_an_own_space_alone():
    with pytest.raises(InputError, match="no use for them"):
        tune(GRAPH, method="mlp")
    tuned = tune(GRAPH, trials=3, method="mlp", space={"hidden": [8, 16]}, **BRIEF)
    assert list(tuned.study.space) == ["hidden"] and tuned.study.done == 3


def test_a_space_that_cannot_be_trained_on_the_graph_or_is_empty_is_refused():
    with pytest.raises(InputError, match="own teacher"):
        planned_space(GRAPH, Config(), (), {"teacher": ["gt", "own"]})
    with pytest.raises(InputError, match="nothing to tune"):
        planned_space(GRAPH, Config(preset="paper"), TUNED, {})


def test_draws_validate_once_on_each_node_that_is_not_a_test_node():
    roles = np.array([assign_roles(GRAPH, Config(draw=draw)) for draw in range(4)])
    tested = roles[0] == Role.TEST
    assert ((roles == Role.TEST) == tested).all()
    assert ((roles == Role.VALID).sum(axis=0) == ~tested).all()
    few = [assign_roles(GRAPH, Config(draw=draw, labels_per_class=5)) for draw in (0, 1)]
    assert np.array_equal(*few)


@pytest.mark.parametrize(
    ("losses", "accuracy", "needed", "wins"),
    [
        ([0.48, 0.57, 0.68], 0.8, 2, True),
        ([0.40, 0.62, 0.68], 0.8, 2, False),  # A greater lead, but mostly from one draw.
        ([0.44, 0.60, 0.68], 0.8, LEAD_OF_AVERAGE, True),
        ([0.44, 0.60, 0.68], 0.8, 2, False),
        ([0.50, 0.60, 0.70], 0.9, 2, False),
        ([0.48, 0.57, 0.68], 0.7, 2, False),
        ([0.10, None, 0.10], 0.8, 2, False),
        ([0.10], 0.8, 2, False),
    ],
)
def test_the_default_is_left_only_for_a_lead_beyond_noise(losses, accuracy, needed, wins):
    default = Finalist("default", {}, draws=[scores(loss) for loss in (0.5, 0.6, 0.7)[: len(losses)]])
    rival = Finalist("rival", {"hops": 1}, needed, [scores(loss, accuracy) if loss else {} for loss in losses])
    summary = Verdict([default, rival], LOSS, "accuracy").summary()
    assert (summary["improved"], summary["winner"]) == (wins, "rival" if wins else "default")


class Formula:
    """A trainer whose loss is a function of the config, and whose every attempt takes a minute by its own clock."""

    width = 1

    def __init__(self, loss):
        self.loss, self.attempts, self.said = loss, [], []
        self.say = self.said.append

    def train(self, attempts, done):
        for place, attempt in enumerate(attempts):
            self.attempts.append(attempt)
            loss, teacher = self.loss(attempt.config), scores(abs(attempt.config.hops - 4.8))
            done(place, outcome(loss, teacher_scores=teacher) if loss else outcome(failure="NaN"))

    def metric(self, config):
        return "accuracy"

    def monotonic(self):
        return 60 * len(self.attempts)


def concluded(trainer, trials=12, journal=None, timeout=None, space=PAPER | STUDENT, held=(), **settings):
    search = Search(Study(journal, Config(**settings), space), trainer, SILENT, timeout)
    search.run_trials(trials)
    return search.run_finals(GRAPH, held)


def test_a_trial_that_was_lucky_on_its_own_draw_loses_and_a_better_one_wins():
    lucky = concluded(Formula(lambda config: 1 + (config.gamma != 1) * (0.1 if config.draw else -0.1)))
    assert lucky.finalists[1].name.startswith("trial") and lucky.winner.changes == {}
    better = concluded(Formula(lambda config: 1 / config.hidden))
    assert better.winner.changes["hidden"] == 256


@pytest.mark.parametrize(("held", "effort"), [((), 2), (("effort",), 1)])
def test_the_best_teachers_are_averaged_for_a_student_that_trains_longer(held, effort):
    trainer = Formula(lambda config: 0.5 if config.variants else 1)
    best = Config().replace(**concluded(trainer, 20, space=PAPER, held=held).winner.changes)
    assert ([member.hops for member in best.members()], best.effort) == ([3, 5, 4, 6, 2], effort)


def test_the_average_builds_on_a_trial_only_if_that_beat_the_default():
    lucky = concluded(Formula(lambda config: 1 + (config.gamma != 1) * (0.1 if config.draw else -0.1)))
    assert lucky.finalists[-1].changes.keys() == {"variants", "effort"}
    assert concluded(Formula(lambda config: 1 / config.hidden)).finalists[-1].changes["hidden"] == 256


def test_variants_on_facts_name_nothing_that_they_share():
    space = PAPER | FACTS | TREES
    best = concluded(Formula(lambda config: 0.5 if config.variants else 1), space=space, teacher="trees").winner
    assert {name for variant in best.changes["variants"] for name in variant} == TREES.keys()


def test_the_papers_study_averages_nothing():
    verdict = concluded(Formula(lambda config: 1 / config.gamma), space=PAPER, preset="paper")
    assert verdict.winner.changes and all(one.changes.keys() <= set(TUNED) for one in verdict.finalists)


def test_a_default_that_diverges_loses():
    summary = concluded(Formula(lambda config: None if config.gamma == 1 else 1), 3).summary()
    assert summary["improved"] and summary["default_validation"] is None


def test_a_study_out_of_time_concludes_and_later_resumes_to_the_same_verdict(tmp_path, monkeypatch):
    def loss(config):
        return 1 / config.hidden + config.lr

    hurried, later, again = Formula(loss), Formula(loss), Formula(loss)
    monkeypatch.setattr(search_module, "time", hurried)
    verdict = concluded(hurried, journal=tmp_path / "journal", timeout=700)
    assert [attempt.kind for attempt in hurried.attempts].count("trial") == 5 and "after 5 of 12" in hurried.said[0]
    assert verdict.summary()["draws"] == 2
    whole = concluded(Formula(loss))
    assert concluded(later, journal=tmp_path / "journal") == whole == concluded(again, journal=tmp_path / "journal")
    assert later.attempts[0].name == "trial 05" and not again.attempts


def test_a_study_reads_no_test_label():
    tested = assign_roles(GRAPH, Config()) == Role.TEST
    spoilt = replace(GRAPH, y=np.where(tested, (GRAPH.y + 1) % len(GRAPH.classes), GRAPH.y))
    ours, theirs = (tune(graph, trials=3, **BRIEF).verdict for graph in (GRAPH, spoilt))
    assert len(ours.default.draws) == 3 and ours == theirs


@pytest.mark.parametrize("task", ["regression", "multilabel"])
def test_an_average_on_facts_repeats_from_its_file(task, tmp_path, monkeypatch):
    monkeypatch.setattr(search_module, "DRAWS", 1)
    nodes, edges = fraud_tables(200)
    nodes["label"] = nodes.pop("age") if task == "regression" else np.where(nodes.age > 40, "old|web", "web")
    space = {"tree_leaves": {"low": 2, "high": 4}}
    tuned = tune(nodes, edges, trials=2, space=space, task=task, batch_size=4096, hidden=8, beta=0, **BRIEF)
    assert tuned.study.space["tree_leaves"] == Range(2, 4)
    average = tuned.verdict.finalists[-1]
    write_config(tmp_path / "best.yaml", tuned.study.config.replace(**average.changes, draw=1))
    config = Config(**read_settings(tmp_path / "best.yaml"))
    graph = read_input(nodes, edges, None, {"task": task})[0]
    card = amendflow.distill(graph, config=config, refit=False, compare_mlp=False).predictor.bundle.card
    assert config.variants and average.draws[0] in card.curves["student"]

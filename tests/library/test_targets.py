import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics as oracle

from amendflow.config import DecisionSettings
from amendflow.evaluation.margins import paired_margin
from amendflow.targets import metrics
from amendflow.targets.calibration import best_temperature
from amendflow.targets.classes import Classes
from amendflow.targets.decision import Answers, Decision
from amendflow.targets.label_sets import LabelSets
from amendflow.targets.numbers import Numbers

TWO, THREE = Classes(classes=("a", "b"), positive=0), Classes(classes=("a", "b", "c"))
SETS, NUMBERS = LabelSets(classes=("a", "b", "c")), Numbers()


def f1(average):
    return lambda y, a, w: oracle.f1_score(y, a.predicted, average=average, sample_weight=w)


ORACLES = [
    (THREE, "accuracy", lambda y, a, w: oracle.accuracy_score(y, a.predicted, sample_weight=w)),
    (THREE, "macro_f1", f1("macro")),
    (TWO, "roc_auc", lambda y, a, w: oracle.roc_auc_score(y == 0, a.evidence[:, 0], sample_weight=w)),
    (
        TWO,
        "average_precision",
        lambda y, a, w: oracle.average_precision_score(y == 0, a.evidence[:, 0], sample_weight=w),
    ),
    (SETS, "average_precision", lambda y, a, w: oracle.average_precision_score(y, a.evidence, sample_weight=w)),
    (SETS, "micro_f1", f1("micro")),
    (SETS, "macro_f1", f1("macro")),
    (NUMBERS, "r2", lambda y, a, w: oracle.r2_score(y, a.predicted, sample_weight=w)),
    (NUMBERS, "mae", lambda y, a, w: oracle.mean_absolute_error(y, a.predicted, sample_weight=w)),
    (NUMBERS, "rmse", lambda y, a, w: oracle.root_mean_squared_error(y, a.predicted, sample_weight=w)),
]


def drawn(target, size, rng, rare=0.3):
    """Labels, and the answers of two models that see the same signal. They are rounded, so that some tie."""
    if target is NUMBERS:
        y = rng.standard_normal(size)
    elif target is SETS:
        y = (rng.random((size, 3)) < rare).astype(np.float32)
    else:
        y = np.where(rng.random(size) < rare, 0, rng.integers(1, target.width, size=size))
    seen = target.vectors(y) + 0.6 * rng.standard_normal((size, target.width))
    logits = [(seen + noise * rng.standard_normal(seen.shape)).round(1).astype(np.float32) for noise in (0.2, 0.5)]
    return y, *(target.answers(one, Decision(interval=(-1, 1))) for one in logits)


@pytest.mark.parametrize(("target", "metric", "theirs"), ORACLES)
def test_scores_equal_scikit_learns_with_and_without_weights(target, metric, theirs):
    rng = np.random.default_rng(0)
    for size in (40, 300):
        y, answers, _ = drawn(target, size, rng)
        weights = rng.poisson(size=(size, 3)).astype(np.float32)
        assert target.scores(y, answers)[metric] == pytest.approx(theirs(y, answers, None))
        expected = [theirs(y, answers, column) for column in weights.T]
        assert target.weighted_score(metric, y, answers, weights) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("target", "metric", "size", "rare"),
    [(TWO, "roc_auc", 3000, 0.02), *((target, metric, 500, 0.3) for target, metric, _ in ORACLES)],
)
def test_a_margin_is_the_spread_of_the_gap_over_fresh_nodes(target, metric, size, rare):
    rng = np.random.default_rng(0)
    samples = [drawn(target, size, rng, rare) for _ in range(150)]
    gaps = [target.score(metric, y, one) - target.score(metric, y, other) for y, one, other in samples]
    margins = [paired_margin(target, metric, *sample) for sample in samples[:8]]
    assert [margin.gap for margin in margins] == gaps[:8]
    assert np.mean([margin.error for margin in margins]) == pytest.approx(np.std(gaps), rel=0.2)


def test_a_margin_from_a_sample_of_many_nodes_is_that_of_all():
    y, one, other = drawn(THREE, 40_000, np.random.default_rng(0))
    exact = np.std((one.predicted == y).astype(int) - (other.predicted == y)) / np.sqrt(len(y))
    assert paired_margin(THREE.fitted(y, y), "accuracy", y, one, other).error == pytest.approx(exact, rel=0.15)


def test_no_gap_counts_where_the_metric_is_undefined():
    y, one, other = drawn(TWO, 50, np.random.default_rng(0), rare=0)
    margin = paired_margin(TWO, "roc_auc", y, one, other)
    assert not margin.ahead and not margin.behind


@given(st.integers(0, 10_000), st.integers(2, 6))
def test_scores_by_class_equal_scikit_learns(seed, classes):
    y, predicted = np.random.default_rng(seed).integers(classes, size=(2, 12))
    found = Classes(classes=range(classes)).details(y, Answers(predicted, np.eye(classes)[predicted]))
    assert found["confusion"]["counts"] == oracle.confusion_matrix(y, predicted, labels=range(classes)).tolist()
    theirs = oracle.precision_recall_fscore_support(y, predicted, labels=range(classes), zero_division=0)
    assert np.allclose(list(found["per_class"].values()), theirs)
    assert metrics.macro_f1(y, predicted) == pytest.approx(oracle.f1_score(y, predicted, average="macro"))


def test_scores_by_label_equal_scikit_learns():
    y, answers, _ = drawn(SETS, 100, np.random.default_rng(0))
    theirs = oracle.precision_recall_fscore_support(y, answers.predicted)
    ranked = oracle.average_precision_score(y, answers.evidence, average=None)
    assert np.allclose(list(SETS.details(y, answers)["per_class"].values()), [*theirs, ranked])


def test_the_curve_is_scikit_learns_and_the_top_is_counted_by_hand():
    rng = np.random.default_rng(0)
    y = (rng.random(2000) > 0.1).astype(int)
    answers = TWO.answers((TWO.vectors(y) + rng.standard_normal((2000, 2))).astype(np.float32), Decision())
    found, ranked = TWO.details(y, answers)["ranking"], y[np.argsort(-answers.evidence[:, 0])] == 0
    precision, recall, _ = oracle.precision_recall_curve(y == 0, answers.evidence[:, 0])
    assert set(zip(*found["curve"].values(), strict=True)) <= set(zip(recall, precision, strict=True))
    assert found["top"]["nodes"] == [2, 20, 100]
    assert found["top"]["precision"] == pytest.approx([ranked[:top].mean() for top in (2, 20, 100)])
    assert found["top"]["recall"] == pytest.approx([ranked[:top].sum() / ranked.sum() for top in (2, 20, 100)])


def test_the_order_of_rows_does_not_flatter_the_top():
    y = (np.arange(1000) >= 100).astype(int)
    assert TWO.details(y, TWO.constant(y))["ranking"]["top"]["precision"] == pytest.approx([0.1] * 3)


def test_no_constant_set_beats_the_constant_answer():
    y = (np.random.default_rng(0).random((200, 3)) < [0.6, 0.4, 0.05]).astype(np.float32)
    every = [np.tile(marks, (200, 1)) for marks in np.ndindex(2, 2, 2)]
    best = max(oracle.f1_score(y, predicted, average="micro") for predicted in every)
    assert SETS.score("micro_f1", y, SETS.constant(y)) == pytest.approx(best)


def test_calibration_error_of_a_worked_example():
    probabilities = np.array([[0.95, 0.05], [0.95, 0.05], [0.35, 0.65], [0.35, 0.65]])
    assert metrics.calibration_error(np.array([0, 1, 1, 1]), probabilities) == pytest.approx((0.45 + 0.35) / 2)


def test_calibration_recovers_a_known_temperature():
    rng = np.random.default_rng(0)
    logits = 2 * rng.standard_normal((20_000, 4))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    temperature, loss = best_temperature(3 * logits, y)
    assert temperature == pytest.approx(3, rel=0.03)
    assert loss == pytest.approx(oracle.log_loss(y, softmax(logits, axis=1)), rel=1e-3)


@pytest.mark.parametrize(
    "label",
    [
        lambda signal, rng: 5 + signal + rng.standard_normal(len(signal)),
        lambda signal, rng: 1e4 * np.exp(1.5 * signal + rng.standard_normal(len(signal))),
        lambda signal, rng: signal + rng.standard_cauchy(len(signal)),
        lambda signal, rng: np.exp(signal) * rng.pareto(1.2, len(signal)),
    ],
    ids=["normal", "prices", "cauchy", "pareto"],
)
def test_an_interval_covers_nine_new_nodes_in_ten(label):
    rng = np.random.default_rng(0)
    signal = rng.standard_normal(6000)
    y = label(signal, rng)
    target = NUMBERS.fitted(y[:2000], y[:2000])
    logits = np.polyval(np.polyfit(signal[:2000], target.vectors(y[:2000])[:, 0], 1), signal)[:, None]
    decision = target.calibrate(logits[2000:3000], y[2000:3000], DecisionSettings())
    low, high = target.answers(logits[3000:], decision).evidence.T
    assert 0.87 < np.mean((low <= y[3000:]) & (y[3000:] <= high)) < 0.93

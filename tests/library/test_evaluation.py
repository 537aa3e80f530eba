import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics as oracle

import amendflow
from amendflow.data.example import example_tables
from amendflow.data.source import TableOptions
from amendflow.data.tables import from_tables
from amendflow.evaluation.challenge import challenge
from amendflow.graph.graph import Role
from amendflow.report.model_report import write_report
from amendflow.targets import metrics
from amendflow.targets.calibration import best_temperature, calibrate


@given(st.integers(0, 10_000), st.integers(2, 6))
def test_scores_equal_scikit_learns(seed, classes):
    rng = np.random.default_rng(seed)
    y = np.append([0, 1], rng.integers(classes, size=20))
    probabilities = softmax(rng.integers(3, size=(22, classes)).astype(float), axis=1).round(6)
    predicted = probabilities.argmax(axis=1)
    ours = metrics.all_scores(y, predicted, probabilities, rare=1)
    assert ours["accuracy"] == pytest.approx(oracle.accuracy_score(y, predicted))
    assert ours["macro_f1"] == pytest.approx(oracle.f1_score(y, predicted, average="macro"))
    assert np.array_equal(
        metrics.confusion(y, predicted, classes), oracle.confusion_matrix(y, predicted, labels=range(classes))
    )
    theirs = oracle.precision_recall_fscore_support(y, predicted, labels=range(classes), zero_division=0)
    assert np.allclose(list(metrics.per_class(y, predicted, classes).values()), theirs)
    if classes == 2:
        assert ours["roc_auc"] == pytest.approx(oracle.roc_auc_score(y, probabilities[:, 1]))
        assert ours["average_precision"] == pytest.approx(oracle.average_precision_score(y, probabilities[:, 1]))


def test_calibration_error_of_a_worked_example():
    probabilities = np.array([[0.95, 0.05], [0.95, 0.05], [0.35, 0.65], [0.35, 0.65]])
    assert metrics.calibration_error(np.array([0, 1, 1, 1]), probabilities) == pytest.approx((0.45 + 0.35) / 2)


def test_calibration_recovers_a_known_temperature():
    rng = np.random.default_rng(0)
    logits = 2 * rng.standard_normal((20_000, 4))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    assert calibrate(3 * logits, y).temperature == pytest.approx(3, rel=0.03)
    assert best_temperature(3 * logits, y)[1] == pytest.approx(oracle.log_loss(y, softmax(logits, axis=1)), rel=1e-3)


def test_the_report_is_self_contained_and_keeps_text_as_text(tables, tmp_path):
    nodes = tables[0].assign(label=tables[0].label + "<script>$\\bad$")
    result = amendflow.distill(nodes, tables[1])
    write_report(result.predictor.bundle, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page
    assert "leaves&lt;script&gt;" in page
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}
    assert page.count("<img") == 4
    assert f"<td>plain MLP</td><td>{100 * result.scores['mlp']['accuracy']:.1f}</td>" in page


def test_the_report_trains_the_plain_mlp_that_a_built_in_graph_skipped(tmp_path):
    write_report(amendflow.distill("demo:500", seed=2).predictor.bundle, tmp_path / "report.html")
    floor = amendflow.distill("demo:500", seed=2, method="mlp").scores["student"]["accuracy"]
    assert f"<td>plain MLP</td><td>{100 * floor:.1f}</td>" in (tmp_path / "report.html").read_text()


class TestChallenge:
    nodes, edges = example_tables(2500)

    @classmethod
    def trained(cls, nodes, **settings):
        graph, _ = from_tables("test", nodes, cls.edges, TableOptions())
        return amendflow.distill(graph, compare_mlp=False, **settings).predictor.bundle, graph

    @pytest.fixture(scope="class")
    @classmethod
    def champion(cls):
        return cls.trained(cls.nodes)[0]

    def test_the_first_model_and_an_equal_one_are_promoted(self, champion):
        today = self.trained(self.nodes)
        assert challenge(None, *today).promote
        verdict = challenge(champion, *today)
        assert verdict.promote
        assert verdict.figures["champion"] == verdict.figures["challenger"]
        assert verdict.drift["notable"] == []

    def test_a_worse_model_is_not(self, champion):
        verdict = challenge(champion, *self.trained(self.nodes, method="mlp"))
        assert not verdict.promote
        assert verdict.figures["challenger"] < verdict.figures["champion"] - verdict.figures["tolerance"]

    def test_only_nodes_that_neither_trained_on_count(self, champion):
        bundle, graph = self.trained(self.nodes, seed=1)
        unseen = (bundle.roles == Role.VALID) & (champion.roles >= Role.VALID)
        assert challenge(champion, bundle, graph).figures["nodes"] == unseen.sum() < (bundle.roles == Role.VALID).sum()
        verdict = challenge(replace(champion, roles=np.full_like(champion.roles, Role.TRAIN)), bundle, graph)
        assert (verdict.promote, "only 0 validation nodes" in verdict.reason) == (False, True)

    def test_the_compared_nodes_rows_are_hidden(self, champion):
        bundle, graph = self.trained(self.nodes)
        rows = np.where((champion.roles == Role.VALID)[:, None], 1000, champion.table.rows).astype(np.float32)
        tampered = replace(champion, table=replace(champion.table, rows=rows))
        assert challenge(tampered, bundle, graph).figures == challenge(champion, bundle, graph).figures

    def test_changed_classes_or_columns_block_promotion(self, champion):
        for nodes, reason in (
            (self.nodes.replace({"label": {"stays": "remains"}}), "classes changed ('remains', 'stays')"),
            (self.nodes.drop(columns="plan"), "columns changed (plan: category)"),
        ):
            verdict = challenge(champion, *self.trained(nodes, epochs=1, teacher_epochs=1))
            assert (verdict.promote, reason in verdict.reason) == (False, True)

    def test_drift_names_what_moved(self, champion):
        labels = self.nodes.label.mask((self.nodes.label == "stays") & (self.nodes.index % 4 > 0))
        verdict = challenge(champion, *self.trained(self.nodes.assign(age=self.nodes.age + 15, label=labels)))
        assert verdict.drift["notable"] == ["age", "labels"]

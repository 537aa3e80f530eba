import html
import re
from base64 import b64decode
from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics as oracle

import amendflow
from amendflow.evaluation.details import details
from amendflow.evaluation.findings import against_blind, in_brief, judge, margin
from amendflow.model.bundle import Bundle
from amendflow.observer import SILENT
from amendflow.report.completion import completed_card
from amendflow.report.model_report import Later, write_report
from amendflow.targets.classes import Classes
from amendflow.targets.decision import Answers, Decision
from amendflow.targets.label_sets import LabelSets
from amendflow_cli import console
from amendflow_cli.train import show_scores
from amendflow_flows.job import Job
from tests.helpers import ROOT

QUICK = {"refit": False, "epochs": 4, "teacher_epochs": 4, "compare_mlp": False}


@pytest.fixture
def page_of(tmp_path):
    def write(bundle, **more):
        write_report(bundle, tmp_path / "report.html", **more)
        return (tmp_path / "report.html").read_text()

    return write


def verdict_of(page):
    (verdict,) = re.findall(r'class="verdict \w+"><b>(.*?)</b>', page)
    return verdict


def card_of(customers, target, metric, y, **answers):
    """A real card, with these answers for its test nodes."""
    card = customers.predictor.bundle.card
    test = {name: target.scores(y, given) for name, given in answers.items()}
    sizes = card.graph.model_copy(update={"test": len(y)})
    return card.model_copy(update=details(target, metric, y, answers) | {"test": test, "graph": sizes})


def right_on(share, y):
    predicted = np.where(np.arange(len(y)) < share * len(y), y, 1 - y)
    return Answers(predicted, np.where(np.eye(2)[predicted], share, 1 - share))


def test_the_page_is_self_contained_and_names_its_model_and_rivals(customers, page_of):
    bundle = customers.predictor.bundle
    card = bundle.card.model_copy(update={"name": "<script>", "registered": "churn, version 3", "run": "abc123"})
    target = bundle.target.model_copy(update={"classes": ("<script>$\\bad$", "解約", "c")})
    page = page_of(replace(bundle, card=card, target=target))
    assert "<script" not in page and "<td>&lt;script&gt;$\\bad$</td>" in page
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}
    assert "churn, version 3, from run abc123" in page and re.search(r"Trained on \d{4}-\d\d-\d\d by amendflow", page)
    assert verdict_of(page).startswith("Ship") and "refitted on all labels" in page
    for model, name in {"mlp": "plain MLP", "trees": "boosted trees", "student_new_neighbors": "newcomers"}.items():
        assert f"{name}</td><td>{100 * customers.scores[model]['accuracy']:.1f}</td>" in page
    drawn = "".join(b64decode(image).decode() for image in re.findall(r'svg\+xml;base64,([^"]+)', page))
    assert "解約" in drawn and next(iter(card.importances))[:20] in html.unescape(drawn)


def test_on_shuffled_labels_nothing_is_good(tables, page_of):
    nodes = tables[0].assign(label=np.random.default_rng(0).permutation(tables[0].label))
    bundle = amendflow.distill(nodes, tables[1], **QUICK).predictor.bundle
    page = page_of(bundle)
    assert verdict_of(page) == "Do not ship."
    assert "Good." not in page and "graph helps" not in page
    assert in_brief(bundle.card)["notes"][0].startswith("Do not ship.")


@pytest.mark.parametrize("metric", ["macro_f1", "average_precision"])
def test_guessing_is_not_shipped_where_it_beats_the_constant_answer(customers, metric):
    rng, passed = np.random.default_rng(0), []
    target = Classes(classes=range(3)) if metric == "macro_f1" else LabelSets(classes=range(40))
    for _ in range(10):
        y = rng.choice(3, 600, p=[0.7, 0.2, 0.1]) if metric == "macro_f1" else 1.0 * (rng.random((200, 40)) < 0.03)
        logits = rng.permutation(target.vectors(y)) + rng.normal(0, 0.1, (len(y), target.width))
        card = card_of(customers, target, metric, y, student=target.answers(logits, Decision()))
        passed.append((margin(card, "constant").ahead, against_blind(card)[0]))
    beats_constant, shipped = np.sum(passed, axis=0)
    assert beats_constant >= 5 and shipped <= 1


@pytest.mark.parametrize(
    ("trees", "mlp", "ship", "words"),
    [
        (0.8, 0.7, True, "The student beats boosted trees"),
        (0.901, 0.7, True, "may be chance"),
        (0.95, 0.7, None, "Boosted trees win, with 95.0% against the student's 90.0%"),
        (0.8, 0.95, None, "wins with 95.0%"),
        (0.8, 0.899, None, "has not been shown to help"),
    ],
)
def test_the_verdict_says_who_wins(customers, trees, mlp, ship, words):
    y, target = np.arange(1000) % 2, Classes(classes=("a", "b"))
    answers = {name: right_on(share, y) for name, share in {"student": 0.9, "trees": trees, "mlp": mlp}.items()}
    card = card_of(customers, target, "accuracy", y, **answers)
    verdict, findings = judge(card, target.classes)
    assert verdict.ship is ship and any(words in text for _, text in findings)


def test_a_teacher_that_saw_the_labels_leaves_nothing_good(graph):
    with pytest.warns(UserWarning, match="cannot be trusted"):
        card = amendflow.distill(graph, teacher=5 * np.eye(len(graph.classes))[graph.y], epochs=8).predictor.bundle.card
    verdict, findings = judge(card, graph.classes)
    assert verdict.ship is False and "cannot be trusted" in verdict.reason
    assert not any(good for good, _ in findings) and in_brief(card)["caution"] == verdict.reason


def test_the_plain_mlp_that_a_built_in_graph_skipped_is_trained_and_paired():
    late = completed_card(amendflow.distill("demo:500", seed=2).predictor.bundle, SILENT)
    early = amendflow.distill("demo:500", seed=2, compare_mlp=True).predictor.bundle.card
    assert (late.test["mlp"], margin(late, "mlp")) == (early.test["mlp"], margin(early, "mlp"))


@pytest.mark.parametrize("name", ["bundle-1", "bundle-2"])
def test_an_earlier_format_is_judged_against_the_constant_answer(name, page_of):
    bundle = Bundle.load(ROOT / "tests/fixtures" / name)
    assert f"best constant answer</td><td>{100 * 14 / 32:.1f}</td>" in page_of(bundle)
    cut = bundle.card.model_copy(update={"confusion": {"classes": [], "counts": []}})
    whole, by_recall = (margin(completed_card(one, SILENT), "constant") for one in (bundle, replace(bundle, card=cut)))
    assert whole.gap == by_recall.gap and whole.error == pytest.approx(by_recall.error, rel=0.2)


def test_numbers_are_shown_in_their_own_unit(tables, page_of, capsys, monkeypatch):
    noise = np.random.default_rng(0).normal(0, 2000, len(tables[0]))
    result = amendflow.distill(tables[0].assign(label=1000 * tables[0].age.astype(float) + noise), tables[1], **QUICK)
    page, mae = page_of(result.predictor.bundle), result.scores["student"]["mae"]
    assert f"<td>{mae:,.0f}</td>" in page and "Predicted against actual" in page and "90% interval holds" in page

    monkeypatch.setattr(console.out, "_width", 80)
    trees = result.scores["trees"] | {"r2": 0.9999}
    run = result.scores | in_brief(result.predictor.bundle.card) | {"seed": 0, "trees": trees}
    show_scores(Job.model_construct(settings={}), [run, run])
    printed = capsys.readouterr().out
    assert re.search(rf"\n +student +0\.\d+±0\.000 +{mae:,.0f}±0 ", printed)
    assert "student among newcomers" in printed and "Boosted trees win in R²" in printed


def test_label_sets_are_shown_by_label(tables, page_of):
    nodes = tables[0].assign(label=tables[0].label + np.where(tables[0].age.fillna(0) > 40, "|older", ""))
    page = page_of(amendflow.distill(nodes, tables[1], **QUICK).predictor.bundle)
    assert "The student by label" in page and "<td>older</td>" in page and "micro-F1" in page


@pytest.mark.parametrize(("right", "verdict"), [(0.95, "It works"), (0.5, "It works"), (0.0, "Do not rely")])
def test_later_nodes_get_a_verdict_of_their_own(customers, page_of, right, verdict):
    bundle, y = customers.predictor.bundle, np.arange(900) % 3
    predicted = np.where(np.arange(900) < right * 900, y, (y + 1) % 3)
    later = Later(y, Answers(predicted, np.eye(3)[predicted]), ["<b>age</b> has moved."], 7)
    page = page_of(bundle, later=later)
    assert verdict_of(page).startswith(verdict) and ("has fallen" in page) == (right < 0.9)
    assert f"now</td><td>{100 * oracle.accuracy_score(y, predicted):.1f}</td>" in page
    assert "&lt;b&gt;age" in page and "7 nodes are left out" in page

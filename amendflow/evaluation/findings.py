"""What a model's card says in plain words, and the one verdict that follows."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from amendflow.arrays import Label
from amendflow.evaluation.margins import Margin
from amendflow.evaluation.names import METRICS, is_share, shown
from amendflow.model.card import Card

FEW_NODES = 200
FEW_POSITIVES = 30
"""With fewer test nodes, or positives among them, scores move by several points from one split to the next."""
POORLY_CALIBRATED = 0.08
RARELY_FOUND = 0.3
COVERED = (0.85, 0.95)
"""The shares of test nodes that a 90% interval may hold."""
_NAMED_CLASSES = 5

Finding = tuple[bool | None, str]
"""Good news, a doubt, or (`None`) neither; and the text."""


class Verdict(NamedTuple):
    """`ship` is `None` if it depends on the doubts among the findings."""

    ship: bool | None
    answer: str
    reason: str


def judge(card: Card, classes: Sequence[Label]) -> tuple[Verdict, list[Finding]]:
    """Whether to ship the model, and what else to know, doubts first. Unless it has learnt, nothing is good."""
    found = [*_rivals(card), *_cold_starts(card), *about_answers(card, classes), *_circumstances(card)]
    return conclude(card, found, ("Ship it.", "Ship only if you accept what is marked Check.", "Do not ship."))


def conclude(card: Card, found: list[Finding], answers: tuple[str, str, str]) -> tuple[Verdict, list[Finding]]:
    """The verdict, in the words of `answers` for yes, perhaps and no; and the findings as they stand under it."""
    (learnt, floor), (yes, perhaps, no) = against_blind(card), answers
    if not learnt:
        verdict, found = Verdict(False, no, floor), [(False, card.caution), *found] if card.caution else found
    elif card.caution:
        verdict, found = Verdict(False, f"{no[:-1]} on these scores.", card.caution), [(None, floor), *found]
    elif any(good is False for good, _ in found):
        verdict = Verdict(None, perhaps, floor)
    else:
        verdict = Verdict(True, yes, floor)
    if verdict.ship is False:
        found = [(None if good else good, text) for good, text in found]
    return verdict, sorted(found, key=lambda finding: (False, True, None).index(finding[0]))


def in_brief(card: Card) -> dict[str, Any]:
    """What a command says beside the scores: the `metric`, the `threshold`, any `caution`, and `notes` for people."""
    learnt, floor = against_blind(card)
    notes = [None if learnt else f"Do not ship. {floor}", card.caution, _threshold_note(card), _refit_note(card)]
    threshold = {nodes: found.model_dump() for nodes, found in card.flagging.items()}
    return {
        "metric": card.judged_by,
        "threshold": threshold or None,
        "caution": card.caution,
        "notes": [*filter(None, notes)],
    }


def margin(card: Card, other: str) -> Margin:
    """The student's lead over another model, or over a blind answer, in the score that it is judged by."""
    gap = _score(card, "student") - _score(card, other)
    return Margin.of(gap, card.noise["student"], card.noise[other]) if other in card.noise else Margin(gap, math.inf)


def against_blind(card: Card) -> tuple[bool, str]:
    """Whether the student beats every answer that knows nothing of a node by more than chance, and a sentence."""
    constant = margin(card, "constant")
    opening = f"Its {METRICS[card.judged_by]} is {_said(card, 'student')}, "
    opening += f"against {_said(card, 'constant')} for giving every node the same answer"
    if not constant.ahead:
        return False, f"{opening}{_margin_note(card, constant)}. It has not been shown to do better than that."
    if not (shuffled := margin(card, "shuffled")).ahead:
        guess = f"{_said(card, 'shuffled')} for its own answers in random order{_margin_note(card, shuffled)}"
        return False, f"{opening} and {guess}. It has not been shown to do better than guessing."
    return True, f"{opening}{_margin_note(card, constant)}."


def _threshold_note(card: Card) -> str | None:
    if not card.flagging:
        return None
    effects = [
        f"On {nodes} nodes that flags {one.share:.1%}, with precision {one.precision:.1%} and recall {one.recall:.1%}."
        for nodes, one in card.flagging.items()
    ]
    one = card.flagging["test"]
    return " ".join([f"It answers {one.positive!r} from a probability of {one.threshold:.4g}.", *effects])


def _refit_note(card: Card) -> str | None:
    if not card.config.get("refit"):
        return None
    # The test nodes of the user's own split stay out, where the release could keep them out.
    whole = card.config["split"].lower() in ("random", "time") or not card.trained
    labels = "all labels" if whole else "all labels but the test nodes'"
    what = "The scores and the threshold" if card.flagging else "The scores"
    return f"The shipped model was refitted on {labels}. {what} are those of the model before that."


def _rivals(card: Card) -> Iterator[Finding]:
    if "trees" in card.test:
        lead = margin(card, "trees")
        if lead.gap < 0:
            yield False if lead.behind else None, f"Boosted trees win, with {_versus(card, 'trees')}.{_chance(lead)}"
        else:
            words = "beats" if lead.ahead else "cannot be told from"
            yield lead.ahead or None, f"The student {words} boosted trees, which score {_versus(card, 'trees')}."
    if "mlp" in card.test:
        lead, scores = margin(card, "mlp"), _versus(card, "mlp")
        if lead.ahead and against_blind(card)[0]:
            yield True, f"The graph helps: a plain MLP, which ignores it, scores {scores}."
        elif lead.gap < 0:
            yield False, f"A plain MLP, which ignores the graph, wins with {scores}.{_chance(lead)}"
        elif math.isfinite(lead.error):
            yield False, f"The graph has not been shown to help: a plain MLP scores {scores}."
        else:
            yield None, f"A plain MLP, which ignores the graph, scores {scores}."
    elif "teacher" in card.test:
        yield None, "No plain MLP was trained, so what the graph adds is unknown. Train with compare_mlp set to true."
    if "teacher" in card.test:
        behind = margin(card, "teacher").behind
        opening = "The student falls short of its teacher, which" if behind else "Its teacher"
        yield False if behind else None, f"{opening} scores {_versus(card, 'teacher')}."


def _cold_starts(card: Card) -> Iterator[Finding]:
    cases = {
        "student_new_neighbors": ("Among newcomers, where no neighbour's label is known,", "Keep adding new labels."),
        "student_no_edges": ("Without edges", "Send each node's neighbours."),
    }
    for model, (case, advice) in cases.items():
        if model in card.test:
            advice = f" {advice}" if margin(card, model).ahead else ""
            coverage = card.test[model].get("coverage", 1)
            narrow = f", and its interval holds only {coverage:.0%}" * (coverage < COVERED[0])
            yield None, f"{case} it scores {_said(card, model)}{narrow}.{advice}"


def about_answers(card: Card, classes: Sequence[Label]) -> Iterator[Finding]:
    """What the student's own answers show, with no other model beside it."""
    student = card.test["student"]
    if (error := student.get("calibration_error")) is not None:
        # Where one class has 97% of the nodes, 3 points are as much as all the others together.
        limit = min(POORLY_CALIBRATED, (1 - card.blind["constant"]["accuracy"]) / 2)
        yield error < limit, f"Its confidence is off by {100 * error:.1f} points on average."
    if (coverage := student.get("coverage")) is not None:
        yield COVERED[0] <= coverage <= COVERED[1], f"Its 90% interval holds {coverage:.1%} of the test nodes."
    if note := _threshold_note(card):
        yield None, note
        wanted, reached = card.config.get("min_precision") or 0, card.flagging["test"].precision
        if reached < wanted:
            yield False, f"Its precision on test nodes, {reached:.1%}, is under the {wanted:.1%} that you asked for."
    elif card.per_class:
        by_class = zip(classes, card.per_class["recall"], card.per_class["support"], strict=True)
        if missed := [repr(label) for label, recall, support in by_class if support and recall < RARELY_FOUND]:
            more = f" and {len(missed) - _NAMED_CLASSES} more" * (len(missed) > _NAMED_CLASSES)
            yield False, f"It finds under {RARELY_FOUND:.0%} of {', '.join(missed[:_NAMED_CLASSES])}{more}."
    if card.graph.test < FEW_NODES:
        yield False, f"There are only {card.graph.test} test nodes, so every figure here is rough."
    elif card.ranking and (positives := round(card.ranking["share"] * card.graph.test)) < FEW_POSITIVES:
        yield False, f"Only {positives} test nodes are {card.ranking['positive']!r}, so every figure here is rough."


def _circumstances(card: Card) -> Iterator[Finding]:
    if card.config["setting"] == "transductive":
        yield False, "Training saw the test nodes' columns and edges, so these scores say little about new nodes."
    if not card.trained:
        yield None, "The release that trained this model kept no margins against other models. Retrain to get them."
    if note := _refit_note(card):
        yield None, note


def _chance(lead: Margin) -> str:
    return "" if lead.behind else " The gap may be chance."


def _score(card: Card, model: str) -> float:
    return (card.test | card.blind)[model][card.judged_by]


def _said(card: Card, model: str) -> str:
    return shown(card.judged_by, _score(card, model)) + "%" * is_share(card.judged_by)


def _versus(card: Card, model: str) -> str:
    return (
        f"{_said(card, model)} against the student's {_said(card, 'student')}{_margin_note(card, margin(card, model))}"
    )


def _margin_note(card: Card, lead: Margin) -> str:
    return f" (margin ±{shown(card.judged_by, lead.width)})" if math.isfinite(lead.error) else ""

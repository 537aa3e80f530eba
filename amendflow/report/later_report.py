"""The page that answers: does this model still work?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from amendflow.arrays import Array
from amendflow.evaluation.details import details, flagging
from amendflow.evaluation.findings import Finding, about_answers, conclude
from amendflow.evaluation.margins import Margin
from amendflow.evaluation.names import BLIND, METRICS, shown
from amendflow.model.bundle import Bundle
from amendflow.model.card import Card
from amendflow.report.page import render
from amendflow.report.parts import closer_look, identity, score_table
from amendflow.targets.decision import Answers

_ANSWERS = ("It still works.", "It works, but see what is marked Check.", "Do not rely on it.")


@dataclass(frozen=True, eq=False)
class Later:
    """A model's answers for labelled nodes that came after its training.

    Attributes:
        y: Their labels.
        answers: The model's.
        drift: A sentence for each thing that has moved since training.
        left_out: How many of the given nodes were not scored, because the model was trained on them.
    """

    y: Array
    answers: Answers
    drift: Sequence[str] = ()
    left_out: int = 0


def later_page(bundle: Bundle, later: Later) -> str:
    """The scores on `later`, beside those that the model shipped with."""
    card = _card_of(bundle, later)
    found: list[Finding] = [*_change(bundle.card, card), *((False, text) for text in later.drift)]
    found += about_answers(card, bundle.classes)
    if later.left_out:
        found.append((None, f"{later.left_out:,} nodes are left out, because the model was trained on them."))
    verdict, found = conclude(card, found, _ANSWERS)
    rows = {"now": card.test["student"], "when it shipped": bundle.card.test["student"]}
    note = f"On {len(later.y):,} later nodes, and on the {bundle.card.graph.test:,} test nodes of its training."
    scores = score_table(card, rows | {f"{BLIND['constant']}, now": card.blind["constant"]}, note)
    parts = [scores, *closer_look(card, bundle.classes)]
    return render(f"Does {card.name} still work?", identity(card), parts, found, verdict)


def _card_of(bundle: Bundle, later: Later) -> Card:
    """The model's card with the later nodes as its test nodes. Its teacher has seen none of them."""
    card, target, y = bundle.card, bundle.target, later.y
    fields: dict[str, Any] = {"ranking": {}, "by_prediction": {}}
    fields |= details(target, card.metric, y, {"student": later.answers})
    fields["test"] = {"student": target.scores(y, later.answers)}
    fields["flagging"] = card.flagging | flagging(target, bundle.with_edges, test=(y, later.answers))
    return card.model_copy(update=fields | {"graph": card.graph.model_copy(update={"test": len(y)}), "caution": None})


def _change(then: Card, now: Card) -> list[Finding]:
    metric = now.judged_by
    if metric not in then.test["student"]:
        return []
    before, after = then.test["student"][metric], now.test["student"][metric]
    change = Margin.unpaired(after - before, now.noise["student"], then.noise.get("student", ()))
    moved = "has fallen" if change.behind else "has risen" if change.ahead else "cannot be told"
    text = f"Its {METRICS[metric]} {moved} from the {shown(metric, before)} that it shipped with"
    return [(False if change.behind else None, f"{text} (margin ±{shown(metric, change.width)}).")]

"""The parts of a page that look closely at one model's answers. Each is there if the card has what it needs."""

from collections.abc import Sequence
from datetime import UTC, datetime

from amendflow.arrays import Label
from amendflow.evaluation.names import METRICS, heading, shown
from amendflow.model.card import Card, Scores
from amendflow.report import figures
from amendflow.report.page import Part, Table

_UNFOLDED_CLASSES = 30
_BY_CLASS = {"average_precision": "average precision", "precision": "precision", "recall": "recall", "f1": "F1"}


def identity(card: Card) -> str:
    """Which model a page is about: its name and version in the registry, its run, and the dates."""
    model = (
        f"Model {card.registered}, from run {card.run}." if card.run else f"Model {card.name}, with no run on record."
    )
    trained = f"Trained{f' on {card.trained}' if card.trained else ''} by amendflow {card.version}"
    settings = ", ".join(f"{name} {card.config[name]}" for name in ("method", "preset", "seed"))
    return f"{model} {trained} ({settings}); reported on {datetime.now(UTC):%Y-%m-%d}."


def score_table(card: Card, scores: Scores, note: str) -> Table:
    """A row for each name in `scores`. The metric that the student is judged by comes first."""
    metrics = sorted((one for one in METRICS if one in card.test["student"]), key=lambda one: one != card.judged_by)
    rows = [[name, *(shown(one, row[one]) if one in row else "–" for one in metrics)] for name, row in scores.items()]
    unit = " Errors are in the label's own unit." * ("mae" in metrics)
    return Table("Scores", ["model", *map(heading, metrics)], rows, note + unit)


def closer_look(card: Card, classes: Sequence[Label]) -> list[Part]:
    """Tables and pictures of the student's answers, for whichever task the card is of."""
    parts: list[Part] = []
    if card.flagging:
        parts.append(_threshold(card))
    if card.ranking:
        parts += [figures.precision_recall(card), _top(card)]
    if card.by_prediction:
        parts.append(figures.predicted_against_actual(card))
    if card.per_class:
        parts.append(_by_class(card, classes))
    if card.confusion:
        parts += [figures.confusion(card, classes), figures.calibration(card)]
    return parts


def _threshold(card: Card) -> Table:
    test = card.flagging["test"]
    rows = [[nodes, *map(_percent, (one.share, one.precision, one.recall))] for nodes, one in card.flagging.items()]
    note = f"In percent. The answer is {test.positive!r} from a probability of {test.threshold:.4g}, "
    return Table("The threshold", ["nodes", "flagged", "precision", "recall"], rows, f"{note}set on validation nodes.")


def _top(card: Card) -> Table:
    top = zip(*(card.ranking["top"][key] for key in ("share", "nodes", "precision", "recall")), strict=True)
    rows = [[f"top {100 * share:g}%", f"{nodes:,}", *map(_percent, scores)] for share, nodes, *scores in top]
    note = f"In percent, if only the nodes that are likeliest to be {card.ranking['positive']!r} are flagged."
    return Table("At the top of the list", ["flagged", "nodes", "precision", "recall"], rows, note)


def _by_class(card: Card, classes: Sequence[Label]) -> Table:
    found, word = card.per_class, "class" if card.confusion else "label"
    scores = [key for key in _BY_CLASS if key in found]
    rows = [
        [name, f"{nodes:,.0f}", *(_percent(found[key][place]) if nodes else "–" for key in scores)]
        for place, (name, nodes) in enumerate(zip(classes, found["support"], strict=True))
    ]
    header = [word, "nodes", *map(_BY_CLASS.__getitem__, scores)]
    return Table(f"The student by {word}", header, rows, "Scores in percent.", folded=len(rows) > _UNFOLDED_CLASSES)


def _percent(share: float) -> str:
    return f"{100 * share:.1f}"

"""What a card lacks for its report, made good when the report is written."""

from typing import Any

import numpy as np

from amendflow.errors import AmendError
from amendflow.evaluation.details import evidence
from amendflow.model.bundle import Bundle
from amendflow.model.card import Card
from amendflow.observer import Observer
from amendflow.targets.base import Target
from amendflow.targets.decision import Answers


def completed_card(bundle: Bundle, observer: Observer) -> Card:
    """The bundle's card, with a floor of blind answers and, for a built-in graph, a plain MLP."""
    card = bundle.card if bundle.card.blind else _with_blind_answers(bundle.card, bundle.target)
    return _with_plain_mlp(card, observer)


def _with_blind_answers(card: Card, target: Target) -> Card:
    """Cards of formats 1 and 2 have none, but their counts give back each test node's class and prediction."""
    support = np.array(card.per_class["support"], int)
    if whole := len(card.confusion["classes"]) == target.width:
        y, predicted = np.divmod(
            np.repeat(np.arange(target.width**2), np.ravel(card.confusion["counts"])), target.width
        )
    else:
        # Only who was right is known, which is enough for accuracy.
        y = np.repeat(np.arange(target.width), support)
        right = np.arange(len(y)) - (support.cumsum() - support)[y] < np.rint(support * card.per_class["recall"])[y]
        predicted = np.where(right, y, (y + 1) % target.width)
    metric = "macro_f1" if whole and card.metric != "accuracy" else "accuracy"
    return card.model_copy(
        update=evidence(target, metric, y, {"student": Answers(predicted, target.vectors(predicted))})
    )


def _with_plain_mlp(card: Card, observer: Observer) -> Card:
    """Runs on built-in graphs skip the plain MLP to save time, since it can be trained on the same split now."""
    if "mlp" in card.test or "teacher" not in card.test or not card.dataset or not card.trained:
        return card
    from amendflow.api import distill
    from amendflow.data.catalog import load_dataset

    plain = {"method": "mlp", "teacher": "auto", "neighbors": "auto", "refit": False, "compare_trees": False}
    settings: dict[str, Any] = {**card.config, **plain, "device": "auto"}
    try:
        graph = load_dataset(card.dataset, observer)
        floor = distill(graph, observer=observer, **settings).predictor.bundle.card
    except AmendError:
        return card
    if (floor.graph, floor.blind["constant"]) != (card.graph, card.blind["constant"]):
        return card
    mlp = {field: getattr(card, field) | {"mlp": getattr(floor, field)["student"]} for field in ("test", "noise")}
    return card.model_copy(update=mlp)

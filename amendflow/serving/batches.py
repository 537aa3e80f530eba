"""Answers for nodes that are predicted together, with their reasons if asked."""

from collections.abc import Callable
from functools import cached_property
from numbers import Integral
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from amendflow.arrays import Array, Matrix
from amendflow.errors import InputError, option
from amendflow.model.bundle import Bundle
from amendflow.model.model import Outputs
from amendflow.reasons.explainer import Effects, Explainer
from amendflow.reasons.explanation import Explanation, Reason
from amendflow.reasons.wording import signed
from amendflow.serving.placing import Placed, check_edges_fit, id_of_row, place, with_waiting
from amendflow.serving.records import Given
from amendflow.tables.columns import Table
from amendflow.targets.decision import Prediction

MAX_REASONS = 1_000
"""Each is a column of the answer, so a mistyped number must not fill the memory."""


class Coverage(NamedTuple):
    """How much of what was given could be used."""

    edges: int
    edges_passed_over: int
    nodes_without_edges: int

    @classmethod
    def of(cls, placed: Placed, outputs: Outputs) -> "Coverage":
        """Of one batch."""
        alone = ~outputs.linked & (outputs.known_neighbors == 0)
        return cls(len(placed.passed_over), int(placed.passed_over.sum()), int(alone.sum()))


class Wanted(NamedTuple):
    """Which reasons to give."""

    reasons: int
    features: Table | Matrix
    """The nodes' features before encoding, which reasons quote."""
    label: int | None = None
    """The class or label to explain, if not the usual one."""


def check_reasons(count: Any, name: str = "explain", least: int = 0) -> None:
    """Refuse a number of reasons that is none."""
    if isinstance(count, bool) or not isinstance(count, Integral) or not least <= int(count) <= MAX_REASONS:
        raise InputError(f"{option(name, count)}: give a number of reasons, from {least} to {MAX_REASONS:,}.")


class Batches:
    """Whoever changes the bundle holds `lock`, so that a batch and its reasons see one state of it."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle, self.lock = bundle, Lock()

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self._bundle)

    def placed(self, given: Given, now: bool = False) -> tuple[Given, Placed]:
        """With the edges that waited for its nodes. The caller holds the lock."""
        given = with_waiting(self._bundle, given)
        return given, place(self._bundle, given, now)

    def outputs(self, given: Given, now: bool = False) -> tuple[Given, Placed, Outputs]:
        """The network's outputs. Where others may change the bundle, the caller holds the lock."""
        given, placed = self.placed(given, now)
        return given, placed, self._bundle.outputs(placed.batch)

    def _explain(self, given: Given, placed: Placed, wanted: Wanted, use: Callable[[Effects], None]) -> None:
        self._explainer.each_block(placed.batch, use, id_of_row(self._bundle, given, placed), wanted.label)

    def predictions(self, given: Given, wanted: Wanted | None = None, now: bool = False) -> list[Prediction]:
        """One for each node."""
        bundle, answers = self._bundle, []
        with self.lock:
            given, placed, outputs = self.outputs(given, now)
            check_edges_fit(given, placed)
            parts = outputs.logits, outputs.linked, outputs.known_neighbors, _unknown_neighbors(given, placed)
            for logits, linked, *counts in zip(*(part.tolist() for part in parts), strict=True):
                answers.append(bundle.target.prediction(logits, bundle.with_edges if linked else bundle.without_edges))
                answers[-1].known_neighbors, answers[-1].unknown_neighbors = counts
            if wanted and answers:
                self._explain(given, placed, wanted, lambda effects: self._attach(answers, effects, wanted))
        return answers

    def _attach(self, answers: list[Prediction], effects: Effects, wanted: Wanted) -> None:
        explainer = self._explainer
        top, values, texts = explainer.largest(effects, wanted.features, wanted.reasons)
        others = effects.values.astype(float)
        np.put_along_axis(others, top, 0, 1)
        parts = effects.chosen, effects.scores, effects.baselines, others.sum(axis=1), top, values, texts
        for answer, neighbors, chosen, score, baseline, rest, *largest in zip(
            answers[effects.rows],
            explainer.neighbors(effects, wanted.reasons),
            *(part.tolist() for part in parts),
            strict=True,
        ):
            reasons = (Reason(explainer.names[at], text, effect) for at, effect, text in zip(*largest, strict=True))
            answer.explanation = Explanation(
                answer,
                explainer.score.name(chosen),
                score,
                baseline,
                tuple(r for r in reasons if r.text),
                rest,
                neighbors,
            )

    def columns(
        self, given: Given, probabilities: bool, now: bool, wanted: Wanted | None = None
    ) -> tuple[dict[str, Array], Coverage]:
        """The columns of `amend predict`, after the id."""
        bundle, cells = self._bundle, np.full((len(given.nodes), wanted.reasons if wanted else 0), None, object)
        with self.lock:
            given, placed, outputs = self.outputs(given, now)
            columns = bundle.target.columns(bundle.answers(outputs), probabilities)
            if wanted and len(cells):
                self._explain(given, placed, wanted, lambda effects: self._fill(cells[effects.rows], effects, wanted))
        columns |= {f"reason_{rank}": column for rank, column in enumerate(cells.T, 1)}
        return columns, Coverage.of(placed, outputs)

    def _fill(self, cells: Array, effects: Effects, wanted: Wanted) -> None:
        _, values, texts = self._explainer.largest(effects, wanted.features, wanted.reasons)
        about, found = [f" for {label}" for label in self._explainer.score.labels] or [""], np.nonzero(values)
        parts = texts[found], values[found], effects.chosen[found[0]]
        cells[found] = [
            f"{text} ({signed(effect)}{about[chosen]})"
            for text, effect, chosen in zip(*(part.tolist() for part in parts), strict=True)
        ]


def _unknown_neighbors(given: Given, placed: Placed) -> Array:
    lost = given.edges[placed.passed_over]
    pairs = np.unique(np.sort(np.stack([lost.source, lost.target], axis=1)), axis=0)
    return np.bincount(pairs.ravel(), minlength=len(given.names))[given.nodes]

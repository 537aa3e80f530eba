"""The course of a study, from its first trial to its verdict. Whoever runs it says how settings are trained."""

import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, Protocol

from amendflow.config import Config
from amendflow.defaults import settle
from amendflow.errors import AmendError, InputError
from amendflow.graph.graph import Graph
from amendflow.observer import SILENT, Observer
from amendflow_flows.cache import content_key
from amendflow_flows.finals import DRAWS, MIN_DRAWS, Finalist, Verdict, averaged, best_trials
from amendflow_flows.outcome import Outcome
from amendflow_flows.space import Range, Space, space_for
from amendflow_flows.space_file import parse_space
from amendflow_flows.study import Pruner, Study

MAX_FAILURES = 12
"""A study gives up when this many trials in a row have failed."""
TRIALS_SHARE, THIRD_DRAW_SHARE = 0.4, 0.6
"""The shares of a time budget within which these start. The average and the winner's own run need the rest."""


@dataclass(frozen=True)
class Attempt:
    """A setting to train and validate: of the `kind` `trial`, or `draw` for one in the finals."""

    name: str
    kind: str
    config: Config
    pruner: Observer = SILENT


class Trainer(Protocol):
    @property
    def width(self) -> int:
        """How many attempts it trains at once."""

    def train(self, attempts: Sequence[Attempt], done: Callable[[int, Outcome], None]) -> None:
        """Tell `done` the place and the outcome of each. No test label may be read."""

    def metric(self, config: Config) -> str:
        """What the metric of `config` comes to on its validation nodes."""

    def say(self, message: str) -> None: ...


def planned_space(graph: Graph, config: Config, fixed: Collection[str], own: Mapping[str, Any]) -> Space:
    """The space of a study on `graph`. A choice that could not be trained there is refused before any trial."""
    space = space_for(settle(config, graph), fixed, parse_space(own, config, fixed))
    if not space:
        raise InputError("Every setting that a study searches is set, which leaves nothing to tune.")
    for name in own:
        values = space[name]
        for value in (values.low, values.high) if isinstance(values, Range) else values:
            settle(config.replace(**{name: value}), graph)
    return space


class Search:
    """One sitting of a study. What earlier sittings have trained is in `study`, and is not trained again.

    Args:
        study: The trials so far.
        trainer: Trains the rest.
        observer: Told of the stages `trials` and `finals`.
        timeout: The time budget in seconds, from now.
    """

    def __init__(self, study: Study, trainer: Trainer, observer: Observer, timeout: float | None = None) -> None:
        self._study, self._trainer, self._observer = study, trainer, observer
        self._start, self._timeout = time.monotonic(), timeout or math.inf
        self._metric = trainer.metric(study.config)
        self._failures: list[str] = []

    def _spent(self, share: float) -> bool:
        return time.monotonic() - self._start >= share * self._timeout

    def run_trials(self, wanted: int) -> None:
        """Until the study has `wanted` trials, or their share of the time is spent. One always finishes."""
        study = self._study
        self._observer.advance("trials", study.done, max(wanted, study.done), {})
        while numbers := study.next_wave(wanted):
            if study.ranking and self._spent(TRIALS_SHARE):
                self._trainer.say(f"The time for trials ran out after {study.done} of {wanted}.")
                return
            self._run_trials(numbers if self._timeout == math.inf else numbers[: self._trainer.width], wanted)
            if len(self._failures) >= MAX_FAILURES:
                raise AmendError(f"{len(self._failures)} trials in a row failed. {self._failures[-1]}")

    def _run_trials(self, numbers: list[int], wanted: int) -> None:
        study, shown = self._study, f"val/{self._metric}"
        proposals = [study.propose(number) for number in numbers]
        attempts = [
            Attempt(
                f"trial {n:02}", "trial", study.config.replace(**changes), Pruner(study.earlier(n), study.ranked_by)
            )
            for n, changes in zip(numbers, proposals, strict=True)
        ]

        def done(place: int, outcome: Outcome) -> None:
            study.record(numbers[place], proposals[place], outcome)
            self._failures = [*self._failures, outcome.failure] if outcome.failure else []
            if outcome.failure:
                self._trainer.say(f"Trial {numbers[place]} failed: {outcome.failure}")
            best = {shown: ranking[0].user_attrs["student"][shown]} if (ranking := study.ranking) else {}
            self._observer.advance("trials", study.done, wanted, best)

        self._trainer.train(attempts, done)

    def run_finals(self, graph: Graph, held: Collection[str]) -> Verdict:
        """Train the finalists on fresh draws, and judge them. The `held` settings are the user's to choose."""
        study, finalists = self._study, best_trials(self._study)
        verdict = Verdict(finalists, study.ranked_by, self._metric)
        contested = len(finalists) > 1 or averaged(study, verdict.default, graph, held)
        if not contested or not (draws := self._usable_draws()):
            # The trials' own scores are all there is. One draw proves no lead, so only a failed default loses.
            for finalist in finalists:
                trials = (trial.user_attrs for trial in study.ranking)
                finalist.draws = [next((one["student"] for one in trials if one["changes"] == finalist.changes), {})]
            return verdict
        self._run_draws(finalists, draws[:MIN_DRAWS])
        if self._spent(THIRD_DRAW_SHARE) and self._untrained(finalists, draws[MIN_DRAWS:]):
            draws = draws[:MIN_DRAWS]
        self._run_draws(finalists, draws)
        # On the best trial as such, the average would inherit whatever luck made that trial the best.
        if not (average := averaged(study, verdict.winner, graph, held)):
            return verdict
        self._run_draws([average], draws)
        return replace(verdict, finalists=[*finalists, average])

    def _usable_draws(self) -> list[Config]:
        """Where labels are very few, a draw's validation nodes may lack a class that the metric needs."""
        first, found = self._study.config, []
        for draw in range(first.draw + 1, first.draw + 1 + DRAWS):
            config = first.replace(draw=draw, metric=self._metric)
            try:
                self._trainer.metric(config)
            except InputError as error:
                self._trainer.say(f"The finals leave out draw {draw}: {error}")
            else:
                found.append(config)
        return found

    def _untrained(self, finalists: list[Finalist], draws: list[Config]) -> list[tuple[Finalist, Config]]:
        known = self._study.optuna.user_attrs
        return [(one, config) for config in draws for one in finalists if _key(one, config) not in known]

    def _run_draws(self, finalists: list[Finalist], draws: list[Config]) -> None:
        """Give each finalist its scores on these draws, from the journal where it has them."""
        journal, untrained, ended = self._study.optuna, self._untrained(finalists, draws), count(1)

        def done(place: int, outcome: Outcome) -> None:
            journal.set_user_attr(_key(*untrained[place]), {} if outcome.failure else outcome.student_scores())
            self._observer.advance("finals", next(ended), len(untrained), {})

        attempts = [Attempt(f"{one.name}, draw {c.draw}", "draw", c.replace(**one.changes)) for one, c in untrained]
        self._trainer.train(attempts, done)
        for finalist in finalists:
            finalist.draws = [journal.user_attrs[_key(finalist, config)] for config in draws]


def _key(finalist: Finalist, config: Config) -> str:
    return f"draw {config.draw} of {content_key(finalist.changes)}"

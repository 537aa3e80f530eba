"""A whole study from Python, with no server and no files."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from amendflow.config import Config
from amendflow.data.inputs import read_input
from amendflow.errors import DivergedError
from amendflow.graph.graph import Graph
from amendflow.observer import SILENT, Observer, Observers
from amendflow.pipeline import Pipeline, Stage
from amendflow_flows.cache import content_key
from amendflow_flows.finals import Verdict
from amendflow_flows.job import check_study
from amendflow_flows.outcome import History, Outcome, PrunedError
from amendflow_flows.search import Attempt, Search, planned_space
from amendflow_flows.study import Study

_KEPT = 8
"""How many results of stages stay in memory: a prepared graph, a teacher for each k, and one more."""


@dataclass(frozen=True)
class Tuned:
    """What `tune` returns: the winner's `config`, the finals' `verdict`, and the `study` with its trials."""

    config: Config
    verdict: Verdict
    study: Study


def tune(
    data: Any,
    edges: Any = None,
    *,
    trials: int = 20,
    space: Mapping[str, Any] | None = None,
    timeout: float | None = None,
    observer: Observer = SILENT,
    **settings: Any,
) -> Tuned:
    """Find the setting that `amend tune` would. It reads no test label: `amendflow.distill` trains and scores it.

    Args:
        data: As for `amendflow.distill`.
        edges: As for `amendflow.distill`.
        trials: How many settings to try.
        space: What a file for `--space` would hold.
        timeout: The time budget, in seconds.
        observer: Told of each trial, and of each training in the finals.
        **settings: As for `amendflow.distill`. These stay fixed.

    Example:
        >>> import amendflow
        >>> tuned = tune("demo:300", trials=3, hidden=32)
        >>> amendflow.distill("demo:300", config=tuned.config).config.hidden
        32
    """
    graph, _, _, config = read_input(data, edges, None, settings, observer)
    check_study(config, trials, space, timeout)
    study = Study(None, config, planned_space(graph, config, settings, space or {}))
    search = Search(study, LocalTrainer(graph), observer, timeout)
    search.run_trials(trials)
    verdict = search.run_finals(graph, {*settings, *(space or ())})
    return Tuned(config.replace(**verdict.winner.changes), verdict, study)


class LocalTrainer:
    """Trains one attempt after another in this process."""

    width = 1

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._kept: dict[str, Any] = {}

    def train(self, attempts: Sequence[Attempt], done: Callable[[int, Outcome], None]) -> None:
        for place, attempt in enumerate(attempts):
            history = History()
            pipeline = Pipeline(self._graph, attempt.config, Observers(history, attempt.pruner), self._perform)
            outcome = Outcome(history.epochs, pipeline.seconds)
            try:
                outcome.validate(pipeline)
            except PrunedError:
                outcome.pruned = True
            except DivergedError as error:
                outcome.failure = str(error)
            done(place, outcome)

    def metric(self, config: Config) -> str:
        return Pipeline(self._graph, config, SILENT, self._perform).data.metric(config.metric)

    def say(self, message: str) -> None:
        """Nothing is printed; the study has each trial's state."""

    def _perform(self, stage: Stage[Any]) -> Any:
        if stage.settings is None:
            return stage.run()
        key = content_key(stage.name, stage.settings)
        self._kept[key] = self._kept.pop(key) if key in self._kept else stage.run()
        if len(self._kept) > _KEPT:
            del self._kept[next(iter(self._kept))]
        return self._kept[key]

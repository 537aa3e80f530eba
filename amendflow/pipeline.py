"""The stages in order. `distill`, the refit and the flows all run them from here."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

import numpy as np

from amendflow.arrays import Array
from amendflow.config import Config, DataSettings, TeacherSettings
from amendflow.defaults import settle
from amendflow.evaluation.names import METRICS
from amendflow.evaluation.scoring import evaluate, pack
from amendflow.graph.graph import Graph, Role
from amendflow.model.bundle import Bundle
from amendflow.nn.machine import reproducible
from amendflow.observer import SILENT, Observer, Renamed
from amendflow.preparation.prepared import Prepared, encode, prepare
from amendflow.students import method_class
from amendflow.students.train import TrainedStudent, train_student
from amendflow.teachers import FACT_TEACHERS
from amendflow.teachers.ensemble import combine
from amendflow.teachers.outputs import Choices, TeacherOutputs
from amendflow.teachers.train import train_teacher

T = TypeVar("T")


@dataclass(frozen=True)
class Stage(Generic[T]):
    """One step, for whoever performs it."""

    name: str
    run: Callable[[], T]
    summary: Callable[[T], str]
    """One line about the result."""
    settings: dict[str, Any] | None = None
    """If the result can be kept: all that it depends on, beside the graph. It then has a method `stored`."""
    restore: Callable[[dict[str, Array], str], T] | None = None


def _directly(stage: Stage[T]) -> T:
    return stage.run()


class Pipeline:
    """One configuration on one graph. Each stage runs when its result is first asked for.

    Args:
        graph: What to train on.
        config: The settings; `self.config` has them settled for this graph.
        observer: Told of each epoch.
        perform: Runs a stage. The flows pass one that wraps it in a task and a cache.
    """

    def __init__(
        self,
        graph: Graph,
        config: Config,
        observer: Observer = SILENT,
        perform: Callable[[Stage[Any]], Any] = _directly,
    ) -> None:
        self.graph, self.config, self._observer, self._perform = graph, settle(config, graph), observer, perform
        self.seconds: dict[str, float] = {}
        self._earlier: Choices | None = None

    def _timed(self, stage: Stage[T]) -> T:
        start = time.perf_counter()
        try:
            result: T = self._perform(stage)
        finally:
            self.seconds[stage.name] = self.seconds.get(stage.name, 0) + time.perf_counter() - start
        return result

    @cached_property
    def data(self) -> Prepared:
        graph, config = self.graph, self.config
        restore = partial(Prepared.restore, graph, config)
        return self._timed(Stage("prepare", lambda: prepare(graph, config), _sizes, config.part(DataSettings), restore))

    @cached_property
    def teacher(self) -> TeacherOutputs:
        data, config = self.data, self.config
        if not method_class(config.method).needs_teacher:
            return self._timed(Stage("teacher", TeacherOutputs.none, lambda _: "this method has none"))
        if (
            not config.variants
            or config.neighbors == "facts"
            or FACT_TEACHERS.keys() & {config.teacher, *config.ensemble}
        ):
            return self._teach(config, self._observer)
        # Each variant is a stage of its own, so that one that a study has trained comes from the cache.
        observers = [
            self._observer,
            *(Renamed(self._observer, f"variant-{i + 1}") for i in range(len(config.variants))),
        ]
        configs = [config.replace(**member.model_dump()) for member in config.members()]
        return combine(list(map(self._teach, configs, observers)), data)

    def _teach(self, config: Config, observer: Observer) -> TeacherOutputs:
        run = partial(train_teacher, self.data, config, observer, self._earlier)
        settings = config.part(DataSettings) | config.part(TeacherSettings)
        return self._timed(Stage("teacher", run, self._teacher_summary, settings, TeacherOutputs.restore))

    @cached_property
    def student(self) -> TrainedStudent:
        run = partial(train_student, self.data, self.teacher, self.config, self._observer)
        return self._timed(Stage("student", run, lambda found: f"kept epoch {found.epoch} of {len(found.curve)}"))

    @cached_property
    def scored(self) -> Bundle:
        """The model that the scores are of."""
        run = partial(
            self._steadily, partial(evaluate, self.data, self.teacher, self.student, self.config, self._observer)
        )
        return self._timed(Stage("evaluate", run, _test_scores))

    @cached_property
    def shipped(self) -> Bundle:
        """`scored`, or its refit."""
        if not self.config.refit:
            return self.scored
        run = partial(self._refit, self.scored)
        return self._timed(Stage("refit", run, lambda found: f"on {(found.roles == Role.TRAIN).sum():,} labels"))

    def _refit(self, scored: Bundle) -> Bundle:
        """No node is left to validate on, so the calibration and the card's scores are those of `scored`."""
        roles = np.where(self.graph.labelled, Role.TRAIN, Role.UNLABELLED).astype(np.uint8)
        if self.config.split.lower() not in ("random", "time"):
            # The user set these nodes aside, and may yet score on them.
            roles[self.data.roles == Role.TEST] = Role.TEST
        again = Pipeline(self.graph, self.config, Renamed(self._observer, "refit"))
        again.data, again._earlier = encode(self.graph, roles, scored.target, inductive=False), self.teacher.choices
        return self._steadily(
            partial(pack, again.data, again.student, scored.with_edges, scored.without_edges, scored.card)
        )

    def _steadily(self, make: Callable[[], Bundle]) -> Bundle:
        """NumPy's sums depend on its number of threads, and a model must not."""
        with reproducible(self.config, 3, self.graph.size):
            return make()

    def _teacher_summary(self, teacher: TeacherOutputs) -> str:
        data, metric = self.data, self.data.metric(self.config.metric)
        score = data.validation_scores(teacher.logits[data.arrival(Role.VALID)][data.validation], metric)[metric]
        shares = teacher.choices.shares.items() if teacher.choices else ()
        return ", ".join(
            [f"validation {METRICS[metric]} {score:.4f}", *(f"{share:.0%} {kind}" for kind, share in shares)]
        )


def _sizes(data: Prepared) -> str:
    train, valid, test = (len(data.labelled(role)) for role in (Role.TRAIN, Role.VALID, Role.TEST))
    return f"{train:,} training, {valid:,} validation and {test:,} test nodes, with {data.encoder.width:,} inputs"


def _test_scores(bundle: Bundle) -> str:
    card = bundle.card
    scores = (f"{model} {found[card.metric]:.4f}" for model, found in card.test.items() if card.metric in found)
    return f"test {METRICS[card.metric]}: {', '.join(scores)}"

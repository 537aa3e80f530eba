"""The stages as Prefect tasks, and the cell that chains them for one configuration.

A cell touches nothing but its own workspace's cache, and returns all it made. So it runs the same in
this process and on a Dask worker that shares no disk with it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, Literal, TypeVar

from prefect import task
from prefect.cache_policies import NO_CACHE

from amendflow.config import Config, DataSettings, TeacherSettings
from amendflow.errors import DivergedError
from amendflow.evaluation.scoring import evaluate
from amendflow.graph.graph import Graph
from amendflow.model.bundle import Bundle
from amendflow.observer import Observer, Observers
from amendflow.pipeline import refit
from amendflow.preparation.prepared import Prepared, prepare
from amendflow.result import timed
from amendflow.students.train import TrainedStudent, train_student
from amendflow.teachers.outputs import TeacherOutputs
from amendflow.teachers.train import train_teacher
from amendflow_flows.cache import Cache, code_version, content_key
from amendflow_flows.outcome import History, Outcome, PrunedError
from amendflow_flows.workspace import Workspace

T = TypeVar("T")
stage = partial(task, cache_policy=NO_CACHE, persist_result=False)


class Handle(Generic[T]):
    """A stage's result under its cache key. Prefect walks through containers and dataclasses, but not this."""

    def __init__(self, value: T, key: str = "", cached: bool = False) -> None:
        self.value, self.key, self.cached = value, key, cached


@dataclass(frozen=True)
class Training:
    """One configuration on one graph."""

    graph: Graph
    config: Config
    goal: Literal["validate", "score", "model"] = "model"
    """How far to go: `validate` never reads a test label, and only `model` returns the weights."""
    pruner: Observer = field(default_factory=Observers)
    inspect: Callable[[Prepared, TeacherOutputs, TrainedStudent, Bundle], dict[str, Any]] | None = None
    """Takes further measurements while the trained models are at hand."""


def _cache() -> Cache:
    return Cache(Workspace.current())


@stage(name="prepare")
def prepare_task(graph: Handle[Graph], config: Config) -> Handle[Prepared]:
    key = content_key(code_version(), graph.key, config.part(DataSettings))
    if stored := _cache().read("prepared", key):
        return Handle(Prepared.restore(graph.value, config, *stored), key, cached=True)
    data = prepare(graph.value, config)
    _cache().write("prepared", key, data.stored())
    return Handle(data, key)


@stage(name="teacher")
def teacher_task(data: Handle[Prepared], config: Config, observer: Observer) -> Handle[TeacherOutputs]:
    key = content_key(data.key, config.part(TeacherSettings), config.method == "mlp")
    if stored := _cache().read("teacher", key):
        teacher_outputs = TeacherOutputs.restore(*stored)
        for epoch, metrics in enumerate(teacher_outputs.curve, 1):
            observer.advance("teacher", epoch, len(teacher_outputs.curve), metrics)
        return Handle(teacher_outputs, key, cached=True)
    teacher_outputs = train_teacher(data.value, config, observer)
    if teacher_outputs.exists:
        _cache().write("teacher", key, teacher_outputs.stored())
    return Handle(teacher_outputs, key)


@stage(name="distil")
def student_task(
    data: Handle[Prepared], teacher_outputs: Handle[TeacherOutputs], config: Config, observer: Observer
) -> Handle[TrainedStudent | None]:
    try:
        return Handle(train_student(data.value, teacher_outputs.value, config, observer))
    except PrunedError:
        return Handle(None)


@stage(name="evaluate")
def evaluate_task(
    data: Handle[Prepared],
    teacher_outputs: Handle[TeacherOutputs],
    student: Handle[TrainedStudent],
    config: Config,
    observer: Observer,
) -> Handle[Bundle]:
    return Handle(evaluate(data.value, teacher_outputs.value, student.value, config, observer))


@stage(name="refit")
def refit_task(graph: Handle[Graph], scored: Handle[Bundle], config: Config, observer: Observer) -> Handle[Bundle]:
    return Handle(refit(graph.value, scored.value, config, observer))


@stage(name="train")
def train_task(cell: Handle[Training], observer: Observer) -> Handle[Outcome]:
    history = History()
    outcome = Outcome(history.epochs)
    try:
        _train(cell.value, outcome, Observers(history, observer, cell.value.pruner))
    except DivergedError as error:
        outcome.failure = str(error)
    return Handle(outcome)


def _train(cell: Training, outcome: Outcome, observer: Observer) -> None:
    config, graph = cell.config, Handle(cell.graph, cell.graph.fingerprint)
    with timed(outcome.seconds, "prepare"):
        data = prepare_task(graph, config)
    outcome.metric = data.value.metric(config.metric)
    with timed(outcome.seconds, "teacher"):
        teacher_outputs = teacher_task(data, config, observer)
    outcome.cached = [name for name, handle in (("prepare", data), ("teacher", teacher_outputs)) if handle.cached]
    with timed(outcome.seconds, "student"):
        student = student_task(data, teacher_outputs, config, observer)
    outcome.pruned = student.value is None
    outcome.kept = student.value.epoch if student.value else None
    if cell.goal == "validate":
        return
    with timed(outcome.seconds, "evaluate"):
        scored = evaluate_task(data, teacher_outputs, student, config, observer)
    outcome.card = scored.value.card
    if cell.inspect:
        outcome.extras = cell.inspect(data.value, teacher_outputs.value, student.value, scored.value)
    if cell.goal == "model":
        outcome.teacher_weights = teacher_outputs.value.weights
        outcome.scored = outcome.bundle = scored.value
        if config.refit:
            with timed(outcome.seconds, "refit"):
                outcome.bundle = refit_task(graph, scored, config, observer).value

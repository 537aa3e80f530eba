"""The pipeline's stages as Prefect tasks with a cache, for one configuration.

A training touches nothing but its own workspace's cache, and returns all it made. So it runs the same in
this process and on a Dask worker that shares no disk with it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, Literal, TypeVar

from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE

from amendflow.chosen import chosen
from amendflow.config import Config
from amendflow.defaults import check_names, settle
from amendflow.errors import AmendError, DivergedError, InputError
from amendflow.graph.graph import Graph
from amendflow.observer import Observer, Observers
from amendflow.pipeline import Pipeline, Stage
from amendflow.plugin_code import PluginFile, code_digests, files_in_use, package_digest, use_files
from amendflow.registry import REGISTERED
from amendflow.teachers.outputs import TeacherOutputs
from amendflow_flows.cache import Cache, code_version, content_key, device_key
from amendflow_flows.outcome import History, Outcome, PrunedError
from amendflow_flows.workspace import Workspace

T = TypeVar("T")
stage = partial(task, cache_policy=NO_CACHE, persist_result=False)
_TASK_NAMES = {"student": "distil"}
_CACHE_NAMES = {"prepare": "prepared"}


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
    inspect: Callable[[Pipeline], dict[str, Any]] | None = None
    """Takes further measurements while the trained models are at hand."""
    name: str = ""
    """Tells its tasks from those of the flow's other trainings; by default, its seed does."""
    files: tuple[PluginFile, ...] = field(default_factory=files_in_use, init=False)
    """The plug-in files, for a worker to run."""
    code: dict[str, str] = field(default_factory=code_digests, init=False)
    """The plug-ins' hashes here, where the results are filed under them."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "config", settle(self.config, self.graph))
        object.__setattr__(self, "name", self.name or f"seed {self.config.seed}")


class CachedStages:
    """Performs each stage of one training as a task, unless the cache has its result."""

    def __init__(self, training: Training, observer: Observer) -> None:
        self._training, self._observer = training, observer
        self.cached: list[str] = []

    def __call__(self, step: Stage[T]) -> T:
        name = _TASK_NAMES.get(step.name, step.name)
        found: Handle[T | None] = stage(self._perform, name=name, task_run_name=f"{name}, {self._training.name}")(
            Handle(step)
        )
        if found.value is None:
            raise PrunedError
        return found.value

    def _perform(self, given: Handle[Stage[Any]]) -> Handle[Any]:
        step, cache = given.value, Cache(Workspace.current())
        entry = None
        if step.settings is not None:
            device = device_key(step.settings["device"]) if "device" in step.settings else None
            key = content_key(code_version(), self._training.graph.fingerprint, step.settings, device)
            entry = _CACHE_NAMES.get(step.name, step.name), key
        if entry and step.restore and (stored := cache.read(*entry)):
            result = step.restore(*stored)
            self.cached.append(step.name)
            for epoch, metrics in enumerate(result.curve if isinstance(result, TeacherOutputs) else (), 1):
                self._observer.advance("teacher", epoch, len(result.curve), metrics)
            get_run_logger().info("From the cache: %s", step.summary(result))
            return Handle(result)
        try:
            result = step.run()
        except PrunedError:
            get_run_logger().info("Pruned: it is behind earlier trials")
            return Handle(None)
        if entry:
            cache.write(*entry, result.stored())
        get_run_logger().info("Done: %s", step.summary(result))
        return Handle(result)


def pipeline_of(training: Training, observer: Observer) -> tuple[Pipeline, CachedStages]:
    """The training's pipeline, and what performs its stages."""
    stages = CachedStages(training, observer)
    return Pipeline(training.graph, training.config, observer, stages), stages


@stage(name="train", task_run_name="train, {cell.value.name}")
def train_task(cell: Handle[Training], observer: Observer) -> Handle[Outcome]:
    training, history = cell.value, History()
    _plug_in(training)
    pipeline, stages = pipeline_of(training, Observers(history, observer, training.pruner))
    outcome = Outcome(history.epochs, pipeline.seconds, stages.cached)
    try:
        _train(training, pipeline, outcome)
    except PrunedError:
        outcome.pruned = True
    except DivergedError as error:
        outcome.failure = str(error)
    return Handle(outcome)


def _plug_in(training: Training) -> None:
    """Give this process the training's plug-ins. Files come with it; packages must be installed here, and the same."""
    use_files(training.files)
    try:
        check_names(training.config)
    except InputError as error:
        raise AmendError(f"On a worker: {error} Install that package on every worker.") from error
    for registry, name in chosen(training.config):
        found = REGISTERED.get((registry.kind, name))
        package = found.module.partition(".")[0] if found else ""
        if package in training.code and package_digest(package) != training.code[package]:
            raise AmendError(
                f"A worker has other code for the {registry.kind} {name!r}. Install the same {package} on every "
                "worker, and restart them."
            )


def _train(training: Training, pipeline: Pipeline, outcome: Outcome) -> None:
    outcome.validate(pipeline)
    if training.goal == "validate":
        return
    outcome.card = pipeline.scored.card
    if training.inspect:
        outcome.extras = training.inspect(pipeline)
    if training.goal == "model":
        outcome.teacher_weights = pipeline.teacher.weights
        outcome.scored, outcome.bundle = pipeline.scored, pipeline.shipped

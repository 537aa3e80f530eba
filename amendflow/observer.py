"""The one protocol through which long work reports its progress."""

from collections.abc import Mapping
from typing import Protocol


class Observer(Protocol):
    def advance(self, stage: str, step: int, steps: int, metrics: Mapping[str, float]) -> None:
        """`stage` has finished `step` of `steps`. An exception raised here stops the work."""


class Observers:
    """Tells each of several observers."""

    def __init__(self, *observers: Observer) -> None:
        self._observers = observers

    def advance(self, stage: str, step: int, steps: int, metrics: Mapping[str, float]) -> None:
        for observer in self._observers:
            observer.advance(stage, step, steps, metrics)


SILENT = Observers()


class Renamed:
    """Passes progress on under a prefix, for a stage that runs a second time in one run."""

    def __init__(self, observer: Observer, prefix: str) -> None:
        self._observer, self._prefix = observer, prefix

    def advance(self, stage: str, step: int, steps: int, metrics: Mapping[str, float]) -> None:
        self._observer.advance(f"{self._prefix}/{stage}", step, steps, metrics)

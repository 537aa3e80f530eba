"""Keeping one loaded model level with a journal.

An addition is checked, then written, and only then made. Every process makes the same additions in the same order,
so all give the same answers.
"""

import time
from collections.abc import Callable
from dataclasses import asdict
from threading import RLock
from typing import Any

from amendflow.errors import InputError
from amendflow.serving.journal import Entry, Journal
from amendflow.serving.merging import held, without_outdated
from amendflow.serving.messages import Addition, NewNode, parse_body, read_message, read_nodes
from amendflow.serving.placing import Added, check_addition, place, with_waiting
from amendflow.serving.predictor import Predictor
from amendflow.serving.records import Given, RecordReader

_REPORTED = 10
"""Of the entries that a model cannot take, this many are named. The others are counted."""


class Additions:
    """The entries of `journal`, as added to `predictor`.

    Args:
        journal: Where additions are kept.
        predictor: A model as it was loaded.
        made: When that model was made. It cannot know what came later.
        say: Told of entries that the model cannot take.
    """

    def __init__(self, journal: Journal, predictor: Predictor, made: float, say: Callable[[str], None]) -> None:
        self._journal, self._predictor, self._made, self._say = journal, predictor, made, say
        self._reader, self._own_nodes = RecordReader(predictor.bundle), predictor.bundle.ids.size
        self._lock = RLock()
        self.applied = 0
        """The number of the last entry that was added or refused."""
        self.refused = 0
        self._problems: dict[int, str] = {}

    def behind(self) -> bool:
        """Whether any process has acknowledged an entry that this one has yet to add."""
        return self._journal.head() > self.applied

    def catch_up(self) -> None:
        """Add those entries. One that the model cannot take stays in the journal, for a later model."""
        if not self.behind():
            return
        with self._lock:
            for entry in self._journal.after(self.applied):
                try:
                    self._predictor.add_given(self._replayed(entry))
                except MemoryError:
                    raise
                except Exception as error:  # Whatever is wrong with one entry must not stop every later request.
                    self._refuse(entry.number, str(error))
                self.applied = entry.number

    def accept(self, body: bytes, key: str | None) -> dict[str, Any]:
        """Add a request to the journal and the model, or to neither. `key` is the caller's name for it, if any."""
        nodes, edges = _read(body)
        if not nodes and not edges:
            raise InputError("There is nothing to add. Give nodes, edges or both.")
        given, bundle = self._reader.read(nodes, edges, adding=True), self._predictor.bundle
        names = [given.names[node] for node in given.nodes.tolist()]
        with self._lock:
            self.catch_up()
            with self._journal.writing():
                self.catch_up()
                if self._journal.repeats(body, key, names, self._made):
                    return asdict(Added(0, 0, 0, 0, 0)) | {"repeated": True}
                self.check(given)
                before = {name: tuple(held(bundle, name)) for name in names}
                number = self._journal.append(body, key, before, max(time.time(), self._made))
            added = self._predictor.add_given(given)
            self.applied = number
        return asdict(added) | {"repeated": False}

    def check(self, given: Given | None = None) -> None:
        """Raise what adding `given` would, and change nothing. Without it: whether the model takes additions at all."""
        bundle = self._predictor.bundle
        given = with_waiting(bundle, given or self._reader.read([], [], adding=True))
        check_addition(bundle, given, place(bundle, given))

    def status(self) -> dict[str, Any]:
        """How many entries there are, how many the model could not take, and why for the first of those."""
        return {"entries": self.applied, "refused": self.refused, "problems": dict(self._problems)}

    def _replayed(self, entry: Entry) -> Given:
        nodes, edges = _read(entry.body)
        if entry.received < self._made:
            nodes = [without_outdated(self._predictor.bundle, self._own_nodes, node, entry.before) for node in nodes]
        return self._reader.read(nodes, edges, adding=True)

    def _refuse(self, number: int, problem: str) -> None:
        self.refused += 1
        if self.refused <= _REPORTED:
            self._problems[number] = problem
            self._say(f"Entry {number} of the journal is kept, but left out: {problem}")
        elif self.refused == _REPORTED + 1:
            self._say("More entries of the journal are left out. GET /model counts them.")


def _read(body: bytes) -> tuple[list[Any], list[Any]]:
    addition = read_message(Addition, parse_body(body))
    read_nodes(NewNode, addition.nodes)
    return addition.nodes, addition.edges or []

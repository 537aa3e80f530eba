"""An Optuna study that gives the same trials however it is interrupted or spread out.

Trials come in waves of `WAVE`. Each is proposed and pruned from the waves before its own, by a sampler
seeded with its number, and reaches the journal only when it has ended. So a killed trial leaves nothing
behind, and workers need no access to the journal.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import optuna
from filelock import FileLock
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from optuna.storages.journal._file import BaseJournalFileLock
from optuna.trial import FrozenTrial, TrialState, create_trial

from amendflow.config import TUNED, Config
from amendflow_flows.outcome import Outcome, PrunedError
from amendflow_flows.space import Dimension, Range, Space

WAVE = 4
LOSS = "log_loss"
_TICKS = 10
"""Students train for different numbers of epochs, so their curves are compared at each tenth of their length."""
_DIGITS = 3
"""Significant digits of a proposed value. More would only make `best.yaml` hard to read."""

optuna.logging.set_verbosity(optuna.logging.ERROR)


def merit(scores: Mapping[str, float], ranked_by: str) -> float:
    """The one of an epoch's validation scores that a study is `ranked_by`, turned so that more is better."""
    return scores[f"val/{ranked_by}"] * (-1 if ranked_by == LOSS else 1)


class _Lock(BaseJournalFileLock):
    """Optuna's own locks outlive a killed holder by half a minute; this one does not."""

    def __init__(self, path: Path) -> None:
        self._lock = FileLock(path.with_suffix(".lock"))

    def acquire(self) -> bool:
        return bool(self._lock.acquire())

    def release(self) -> None:
        self._lock.release()


class Pruner:
    """An observer that stops a student whose validation score trails the median of the earlier trials."""

    def __init__(self, earlier: list[FrozenTrial], ranked_by: str) -> None:
        self._earlier, self._ranked_by = earlier, ranked_by
        self._trial: optuna.Trial | None = None

    def advance(self, stage: str, step: int, steps: int, metrics: Mapping[str, float]) -> None:
        tick = _TICKS * step // steps if stage == "student" and step < steps else 0
        if not tick or tick == _TICKS * (step - 1) // steps:
            return
        if self._trial is None:
            # Under a one-cycle rate, early epochs say little about the last.
            pruner = optuna.pruners.MedianPruner(n_startup_trials=WAVE - 1, n_warmup_steps=_TICKS // 2)
            self._trial = _in_memory(self._earlier, pruner=pruner).ask()
        self._trial.report(merit(metrics, self._ranked_by), tick)
        if self._trial.should_prune():
            raise PrunedError


class Study:
    """The trials so far, and those to run next.

    A trial's `user_attrs` hold its `number`, its `changes` to `config`, and the validation scores of its `student`
    and its `teacher`.

    Args:
        journal: The file that keeps the study; `None` keeps it in memory.
        config: The settings of trial 0, the default.
        space: What the other trials change.

    Example:
        >>> Study(None, Config(), {"hops": (5,)}).propose(1)
        {'hops': 5}
    """

    def __init__(self, journal: Path | None, config: Config, space: Space) -> None:
        self.config, self.space = config, space
        # The loss hears from every node how sure the model was, where a metric moves only if an answer flips.
        self.ranked_by = LOSS if config.metric == "auto" else config.metric
        self._distributions = {name: _distribution(values) for name, values in space.items()}
        if journal and journal.exists():
            # A full disk can cut the last line short, and Optuna would append to that line.
            os.truncate(journal, journal.read_bytes().rfind(b"\n") + 1)
        storage = JournalStorage(JournalFileBackend(str(journal), lock_obj=_Lock(journal))) if journal else None
        self.optuna = optuna.create_study(
            study_name="trials", storage=storage, direction="maximize", load_if_exists=True
        )

    @property
    def trials(self) -> dict[int, FrozenTrial]:
        """By number, in order. Optuna's own numbers follow the order in which trials ended."""
        trials = {trial.user_attrs["number"]: trial for trial in self.optuna.get_trials(deepcopy=False)}
        return dict(sorted(trials.items()))

    @property
    def done(self) -> int:
        return sum(trial.state != TrialState.FAIL for trial in self.trials.values())

    @property
    def ranking(self) -> list[FrozenTrial]:
        """The finished trials, the best first. Ties go to the earliest, and so to the default."""
        complete = [trial for trial in self.trials.values() if trial.state == TrialState.COMPLETE]
        return sorted(complete, key=lambda trial: -trial.values[0])

    def next_wave(self, wanted: int) -> list[int]:
        """The numbers of the trials to run next, of at most `wanted` in all."""
        trials = self.trials
        first = next(number for number in range(len(trials) + 1) if number not in trials)
        numbers = [number for number in range(first, (first // WAVE + 1) * WAVE) if number not in trials]
        return numbers[: max(wanted - self.done, 0)]

    def earlier(self, number: int) -> list[FrozenTrial]:
        return [trial for other, trial in self.trials.items() if other < number // WAVE * WAVE]

    def propose(self, number: int) -> dict[str, Any]:
        """A trial's changes: none at first, then the other presets' β, γ, k and α, then what TPE suggests."""
        openers: list[dict[str, Any]] = [{}]
        for preset in ("paper", "default"):
            values = {name: getattr(Config(preset=preset), name) for name in TUNED if name in self.space}
            changed = self.config.replace(**values)
            if changed != self.config and self._params(changed).keys() == self.space.keys():
                openers.append(values)
        if number < len(openers):
            return openers[number]
        seed = (self.config.seed * 100_003 + number) % 2**32
        sampler = optuna.samplers.TPESampler(n_startup_trials=2 * WAVE, seed=seed)
        params = _in_memory(self.earlier(number), sampler=sampler).ask(self._distributions).params
        return {name: _rounded(value, self.space[name]) for name, value in params.items()}

    def record(self, number: int, changes: dict[str, Any], outcome: Outcome) -> None:
        state = TrialState.FAIL if outcome.failure else TrialState.PRUNED if outcome.pruned else TrialState.COMPLETE
        params, scores = self._params(self.config) | changes, outcome.student_scores()
        curve = [merit(epoch, self.ranked_by) for epoch in outcome.student_epochs()]
        ticks = range(1, _TICKS) if state == TrialState.COMPLETE else ()
        trial = create_trial(
            state=state,
            value=None if outcome.failure else merit(scores, self.ranked_by),
            params=params,
            distributions={name: self._distributions[name] for name in params},
            intermediate_values={tick: curve[(tick * len(curve) - 1) // _TICKS] for tick in ticks},
            user_attrs={"number": number, "changes": changes, "student": scores, "teacher": outcome.teacher_scores},
        )
        self.optuna.add_trial(trial)

    def within_space(self) -> optuna.Study:
        """The finished trials, but for a default that lies outside the space."""
        return _in_memory([trial for trial in self.ranking if trial.params.keys() == self.space.keys()])

    def _params(self, config: Config) -> dict[str, Any]:
        """Those of its values that lie in the space."""
        return {name: getattr(config, name) for name in self.space if _holds(self.space[name], getattr(config, name))}


def _distribution(values: Dimension) -> BaseDistribution:
    if not isinstance(values, Range):
        return CategoricalDistribution(values)
    if isinstance(values.low, int):
        return IntDistribution(values.low, int(values.high), log=values.log, step=int(values.step or 1))
    return FloatDistribution(values.low, values.high, log=values.log, step=values.step)


def _holds(values: Dimension, value: Any) -> bool:
    if not isinstance(values, Range):
        return value in values
    if value is None or not values.low <= value <= values.high:
        return False
    return not values.step or round((value - values.low) / values.step, 9).is_integer()


def _rounded(value: Any, values: Dimension) -> Any:
    short = float(f"{value:.{_DIGITS}g}") if isinstance(value, float) else value
    return short if _holds(values, short) else value


def _in_memory(trials: list[FrozenTrial], **options: Any) -> optuna.Study:
    study = optuna.create_study(direction="maximize", **options)
    study.add_trials(trials)
    return study

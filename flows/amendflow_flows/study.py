"""An Optuna study over β, γ, k and α that gives the same trials however it is interrupted or spread out.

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

from amendflow.config import PRESETS, TUNED, Config, resolve
from amendflow_flows.outcome import Outcome, PrunedError

WAVE = 4
SPACE: dict[str, BaseDistribution] = {
    "beta": CategoricalDistribution([0.0, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0]),
    "gamma": FloatDistribution(0.03, 10.0, log=True),
    "hops": IntDistribution(1, 6),
    "mixup_alpha": FloatDistribution(0.1, 4.0, log=True),
}

optuna.logging.set_verbosity(optuna.logging.ERROR)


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

    def __init__(self, earlier: list[FrozenTrial], metric: str) -> None:
        self._earlier, self._metric = earlier, f"val/{metric}"
        self._trial: optuna.Trial | None = None

    def advance(self, stage: str, step: int, steps: int, metrics: Mapping[str, float]) -> None:
        if stage != "student" or step == steps:
            return
        if self._trial is None:
            # Under a one-cycle rate, early epochs say little about the last.
            pruner = optuna.pruners.MedianPruner(n_startup_trials=WAVE - 1, n_warmup_steps=steps // 2)
            self._trial = _in_memory(self._earlier, pruner=pruner).ask()
        self._trial.report(metrics[self._metric], step)
        if self._trial.should_prune():
            raise PrunedError


class Study:
    """`fixed` names the tuned values that the user set; those keep the value that they have in `config`."""

    def __init__(self, journal: Path, config: Config, fixed: set[str]) -> None:
        self._config = config
        self.space = {name: values for name, values in SPACE.items() if name not in fixed}
        if journal.exists():
            # A full disk can cut the last line short, and Optuna would append to that line.
            os.truncate(journal, journal.read_bytes().rfind(b"\n") + 1)
        storage = JournalStorage(JournalFileBackend(str(journal), lock_obj=_Lock(journal)))
        self.optuna = optuna.create_study(
            study_name=journal.stem, storage=storage, direction="maximize", load_if_exists=True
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
    def best(self) -> FrozenTrial | None:
        """Ties go to the earliest, and so to the defaults."""
        complete = [trial for trial in self.trials.values() if trial.state == TrialState.COMPLETE]
        return max(complete, key=lambda trial: trial.value or 0.0, default=None)

    def next_wave(self, wanted: int) -> list[int]:
        """The numbers of the trials to run next, of at most `wanted` in all."""
        trials = self.trials
        first = next(number for number in range(len(trials) + 1) if number not in trials)
        numbers = [number for number in range(first, (first // WAVE + 1) * WAVE) if number not in trials]
        return numbers[: max(wanted - self.done, 0)]

    def earlier(self, number: int) -> list[FrozenTrial]:
        return [trial for other, trial in self.trials.items() if other < number // WAVE * WAVE]

    def propose(self, number: int) -> dict[str, Any]:
        """First the defaults, then the paper's values, then what TPE suggests."""
        openers = [self._values(self._config)]
        for other in (resolve(PRESETS["paper"]), Config()):
            openers += [self._values(other)] * (self._values(other) not in openers)
        if number < len(openers):
            return openers[number]
        seed = (self._config.seed * 100_003 + number) % 2**32
        sampler = optuna.samplers.TPESampler(n_startup_trials=2 * WAVE, seed=seed)
        return _in_memory(self.earlier(number), sampler=sampler).ask(self.space).params

    def record(self, number: int, params: dict[str, Any], run_id: str, outcome: Outcome) -> None:
        state = TrialState.FAIL if outcome.failure else TrialState.PRUNED if outcome.pruned else TrialState.COMPLETE
        trial = create_trial(
            state=state,
            value=None if outcome.failure else outcome.objective(),
            params=params,
            distributions=self.space,
            intermediate_values={i: e[f"val/{outcome.metric}"] for i, e in enumerate(outcome.student_epochs(), 1)},
            user_attrs={"number": number, "run_id": run_id},
        )
        self.optuna.add_trial(trial)

    def in_order(self) -> optuna.Study:
        return _in_memory(list(self.trials.values()))

    def _values(self, config: Config) -> dict[str, Any]:
        return {name: getattr(config, name) for name in TUNED if name in self.space}


def _in_memory(trials: list[FrozenTrial], **options: Any) -> optuna.Study:
    study = optuna.create_study(direction="maximize", **options)
    study.add_trials(trials)
    return study

"""The end of a study: its finalists, and whether any beats the default by more than noise.

The best of twenty trials is partly the luckiest. So finalists are trained again, on draws that took no part in
choosing them, and compared with the default draw by draw.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from statistics import mean, stdev
from typing import Any

from optuna.trial import TrialState

from amendflow.config import OWN_TEACHER, TeacherSettings
from amendflow.defaults import settle
from amendflow.graph.graph import Graph
from amendflow.methods import is_amend
from amendflow_flows.study import LOSS, Study, merit

DRAWS = 3
"""With the default shares, these and the trials' own draw validate on each node that is not a test node once."""
MIN_DRAWS = 2
"""Fewer say nothing about noise."""
TRIALS = 2
"""How many of the best trials reach the finals."""
TEACHERS = 5
"""How many teachers are averaged."""
LONGER = 2.0
"""A better teacher has more to teach, so the student of the average trains that many times as long."""
LEAD_OF_TRIAL, LEAD_OF_AVERAGE = 2.0, 1.0
"""The standard errors by which a finalist must lead. Averaging is expected to help, so it needs less proof."""
_SAME_IN_ALL = ("teacher", "ensemble", "codebook", "batch_size", "neighbors")
_CHOOSE_FACTS = ("facts", "hops")
"""Variants share their facts, which the first teacher chooses."""


@dataclass
class Finalist:
    """A setting, as its `changes` to the default, with its validation scores on each draw of the finals."""

    name: str
    changes: dict[str, Any]
    needed: float = LEAD_OF_TRIAL
    draws: list[dict[str, float]] = field(default_factory=list)
    """Empty for a draw on which its loss turned NaN."""

    def score(self, name: str) -> float | None:
        """Its mean validation score of that name."""
        return mean(draw[f"val/{name}"] for draw in self.draws) if self.draws and all(self.draws) else None

    def lead(self, default: "Finalist", name: str) -> tuple[float, float] | None:
        """By how much it is better than `default` in that score, and the standard error of this."""
        if len(self.draws) < MIN_DRAWS or not all(self.draws + default.draws):
            return None
        leads = [merit(ours, name) - merit(its, name) for ours, its in zip(self.draws, default.draws, strict=True)]
        return mean(leads), stdev(leads) / math.sqrt(len(leads))


@dataclass(frozen=True)
class Verdict:
    """The `finalists` of a study, of which the first is the default. `metric` is what its scores are shown in."""

    finalists: Sequence[Finalist]
    ranked_by: str
    metric: str

    @property
    def default(self) -> Finalist:
        return self.finalists[0]

    @property
    def winner(self) -> Finalist:
        """The best of those that beat the default; else the default."""
        beating = [finalist for finalist in self.finalists[1:] if self._beats_default(finalist)]
        return max(beating, key=lambda one: mean(merit(d, self.ranked_by) for d in one.draws), default=self.default)

    def _beats_default(self, finalist: Finalist) -> bool:
        if self.default.score(LOSS) is None:
            return finalist.score(LOSS) is not None
        lead, shown = (finalist.lead(self.default, name) for name in (self.ranked_by, self.metric))
        # A lower loss is of no use to one who reads the metric, if that is worse by more than its own noise.
        return lead is not None and shown is not None and lead[0] > finalist.needed * lead[1] and shown[0] >= -shown[1]

    def summary(self) -> dict[str, Any]:
        """For `--json`."""
        finalists = []
        for finalist in self.finalists:
            lead, error = finalist.lead(self.default, self.ranked_by) or (None, None)
            scores = {"validation": finalist.score(self.metric), "loss": finalist.score(LOSS)}
            finalists.append({"name": finalist.name, **scores, "lead": lead, "error": error})
        return {
            "improved": self.winner is not self.default,
            "winner": self.winner.name,
            "best_settings": self.winner.changes,
            "best_validation": self.winner.score(self.metric),
            "default_validation": self.default.score(self.metric),
            "ranked_by": self.ranked_by,
            "draws": len(self.default.draws),
            "finalists": finalists,
        }


def best_trials(study: Study) -> list[Finalist]:
    """The default, and the best trials that were ahead of it."""
    found = [Finalist("default", {})]
    for trial in study.ranking[:TRIALS]:
        changes = trial.user_attrs["changes"]
        if study.config.replace(**changes) == study.config:
            break
        if all(changes != other.changes for other in found):
            found.append(Finalist(f"trial {trial.user_attrs['number']}", changes))
    return found


def averaged(study: Study, base: Finalist, graph: Graph, held: Collection[str]) -> Finalist | None:
    """`base` with the best other teachers beside its own, if there are any. Those of pruned trials count too.

    The `held` settings are the user's to choose.
    """
    settled = settle(study.config.replace(**base.changes), graph)
    if (
        settled.preset == "paper"
        or not is_amend(settled.method)
        or settled.teacher == OWN_TEACHER
        or "variants" in held
    ):
        return None
    taught = [trial.user_attrs for trial in study.trials.values() if trial.state != TrialState.FAIL]
    taught.sort(key=lambda trial: -merit(trial["teacher"], study.ranked_by))
    shared = _CHOOSE_FACTS if settled.neighbors == "facts" else ()
    searched = [name for name in study.space if name in TeacherSettings.model_fields and name not in shared]
    first, *others = (
        study.config.replace(**changes).model_dump(mode="json", include=set(searched))
        for changes in (base.changes, *(trial["changes"] for trial in taught))
    )
    variants: list[dict[str, Any]] = []
    for other in others:
        differs = {name: value for name, value in other.items() if value != first[name]}
        if differs and differs not in variants and differs.keys().isdisjoint(_SAME_IN_ALL):
            variants.append(differs)
    if not variants:
        return None
    changes = base.changes | {"variants": variants[: TEACHERS - 1]}
    if "effort" not in held and not settled.epochs:
        changes["effort"] = LONGER * study.config.effort
    return Finalist(f"average of {len(changes['variants']) + 1} teachers", changes, LEAD_OF_AVERAGE)

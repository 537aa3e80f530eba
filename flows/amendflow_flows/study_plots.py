"""A study's history, and how much each tuned value mattered."""

from pathlib import Path

import numpy as np
from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances
from optuna.trial import TrialState

from amendflow.evaluation.names import METRICS
from amendflow_flows.study import Study

_SIZE = (6, 3.8)
_MEANINGS = {
    "beta": "weight of ACKA",
    "gamma": "weight of the teacher",
    "hops": "the teacher's reach",
    "mixup_alpha": "blending of nodes",
}


def draw_study(study: Study, metric: str, folder: Path) -> None:
    """Write `history.png` and, once two trials have finished, `importance.png`."""
    from amendflow.report.style import COLORS, figure

    history, axes = figure("Validation score of each trial", "trial", METRICS.get(metric, metric), _SIZE)
    for state, marker, color, name in (
        (TrialState.COMPLETE, "o", COLORS[0], "finished"),
        (TrialState.PRUNED, "x", "grey", "stopped early"),
    ):
        points = {number: trial.values[0] for number, trial in study.trials.items() if trial.state == state}
        if points:
            axes.plot(list(points), list(points.values()), marker, color=color, label=name)
        if state == TrialState.COMPLETE:
            complete = len(points)
            best = np.maximum.accumulate(np.array(list(points.values())))
            axes.step(list(points), best, where="post", color=COLORS[1], label="best so far")
    axes.locator_params(axis="x", integer=True)
    axes.legend()
    history.savefig(folder / "history.png")

    if complete > 1:
        shares = get_param_importances(study.in_order(), evaluator=PedAnovaImportanceEvaluator(target_quantile=0.3))
        importance, axes = figure(f"What mattered in {complete} finished trials", "share of importance (%)", "", _SIZE)
        names = [f"{name}\n({_MEANINGS[name]})" if name in _MEANINGS else name for name in shares]
        axes.barh(names, [100 * share for share in shares.values()], color=COLORS[0])
        axes.invert_yaxis()
        importance.savefig(folder / "importance.png")

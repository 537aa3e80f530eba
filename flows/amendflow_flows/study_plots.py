"""A study's history, and how much each tuned value mattered."""

from pathlib import Path

import numpy as np
from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances
from optuna.trial import TrialState

from amendflow_flows.study import Study


def draw_study(study: Study, metric: str, folder: Path) -> None:
    from amendflow.report.style import COLORS, figure

    history, axes = figure("Validation score of each trial", "trial", metric.replace("_", " "))
    for state, marker, color in ((TrialState.COMPLETE, "o", COLORS[0]), (TrialState.PRUNED, "x", "grey")):
        points = {number: trial.values[0] for number, trial in study.trials.items() if trial.state == state}
        if points:
            axes.plot(list(points), list(points.values()), marker, color=color, label=state.name.lower())
        if state == TrialState.COMPLETE:
            complete = len(points)
            best = np.maximum.accumulate(np.array(list(points.values())))
            axes.step(list(points), best, where="post", color=COLORS[1], label="best so far")
    axes.locator_params(axis="x", integer=True)
    axes.legend()
    history.savefig(folder / "history.png")

    if complete > 1:
        shares = get_param_importances(study.in_order(), evaluator=PedAnovaImportanceEvaluator(target_quantile=0.3))
        importance, axes = figure(f"Importance of each value, from {complete} complete trials", "share (PED-ANOVA)", "")
        axes.barh(list(shares)[::-1], list(shares.values())[::-1], color=COLORS[0])
        importance.savefig(folder / "importance.png")

"""A study's history, and how much each searched setting mattered."""

from pathlib import Path

import numpy as np
from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances
from optuna.trial import TrialState

from amendflow.evaluation.names import METRICS
from amendflow_flows.study import LOSS, Study

MEANINGS = {
    "beta": "weight of ACKA (β)",
    "gamma": "weight of the teacher (γ)",
    "hops": "the teacher's reach (k)",
    "mixup_alpha": "blending of nodes (α)",
    "hidden": "student's width",
    "layers": "student's depth",
    "lr": "student's learning rate",
    "effort": "student's training time",
    "dropout": "student's dropout",
    "weight_decay": "student's weight decay",
    "tau": "softness of the lessons",
    "facts": "facts about neighbours",
    "tree_rate": "trees' learning rate",
    "tree_leaves": "leaves of a tree",
    "tree_min_rows": "fewest rows in a leaf",
    "tree_columns": "share of facts for a tree",
    "teacher_dropout": "teacher's dropout",
    "teacher_weight_decay": "teacher's weight decay",
    "teacher_hidden": "teacher's width",
    "teacher_layers": "teacher's depth",
    "teacher_lr": "teacher's learning rate",
    "teacher_effort": "teacher's training time",
}
"""Settings in plain words. One that is not here goes by its name."""
_BAR, _MARGINS = 0.22, 1.1
"""Inches of height for each setting, and for the title and the axis."""


def draw_study(study: Study, folder: Path) -> None:
    """Write `history.png` and, once two finished trials differ, `importance.png`."""
    _draw_history(study, folder / "history.png")
    _draw_importance(study, folder / "importance.png")


def _draw_history(study: Study, path: Path) -> None:
    from amendflow.report.style import COLORS, figure

    sign, score = (-1, "loss (lower is better)") if study.ranked_by == LOSS else (1, METRICS[study.ranked_by])
    canvas, axes = figure("Each trial on validation nodes", "trial", score)
    finished, stopped = (
        {number: sign * trial.values[0] for number, trial in study.trials.items() if trial.state == state}
        for state in (TrialState.COMPLETE, TrialState.PRUNED)
    )
    best = sign * np.maximum.accumulate(sign * np.array(list(finished.values())))
    axes.step([*finished, max(study.trials)], [*best, best[-1]], where="post", color=COLORS[1], label="best so far")
    for points, marker, color, name in (
        ({number: value for number, value in finished.items() if number == 0}, "D", COLORS[2], "default"),
        ({number: value for number, value in finished.items() if number}, "o", COLORS[0], "finished"),
        (stopped, "x", COLORS[3], "stopped early"),
    ):
        if points:
            axes.plot(list(points), list(points.values()), marker, color=color, label=name)
    axes.locator_params(axis="x", integer=True)
    canvas.legend(loc="outside lower center", ncols=2, frameon=False)
    canvas.savefig(path)


def _draw_importance(study: Study, path: Path) -> None:
    from amendflow.report.style import COLORS, PANEL, figure

    finished = study.within_space()
    if len({repr(trial.params) for trial in finished.trials}) < 2:
        return
    shares = get_param_importances(finished, evaluator=PedAnovaImportanceEvaluator(target_quantile=0.3))
    canvas, axes = figure("", "importance (%)", "", (PANEL[0], _MARGINS + _BAR * max(len(shares), 4)))
    canvas.suptitle(f"What mattered in {len(finished.trials)} finished trials", fontsize=10.5)
    axes.barh(
        [MEANINGS.get(name, name) for name in shares], [100 * share for share in shares.values()], color=COLORS[0]
    )
    axes.set_ylim(len(shares) - 0.4, -0.6)
    canvas.savefig(path)

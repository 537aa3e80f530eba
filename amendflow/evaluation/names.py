"""What models and metrics are called in front of people, in the order in which they are shown."""

import math

MODELS = {
    "teacher": "teacher",
    "student": "student",
    "student_new_neighbors": "student among newcomers",
    "student_no_edges": "student without edges",
    "trees": "boosted trees",
    "mlp": "plain MLP",
}
BLIND = {"constant": "best constant answer", "shuffled": "student, shuffled"}
METRICS = {
    "accuracy": "accuracy",
    "macro_f1": "macro-F1",
    "micro_f1": "micro-F1",
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
    "calibration_error": "calibration error",
    "r2": "R²",
    "mae": "mean absolute error",
    "rmse": "root mean squared error",
    "coverage": "interval coverage",
}
_NOT_SHARES = ("r2", "mae", "rmse")
_DIGITS = 4
"""Of an error in the label's own unit."""


def is_share(metric: str) -> bool:
    """Whether the metric is shown in percent."""
    return metric not in _NOT_SHARES


def heading(metric: str) -> str:
    """The metric's name with its unit, for a column or an axis."""
    return METRICS[metric] + " (%)" * is_share(metric)


def shown(metric: str, value: float, like: float | None = None) -> str:
    """A score as people read it: a share in percent, R² as it is, an error in the label's own unit.

    Args:
        metric: A key of `METRICS`.
        value: A score, a gap or a spread.
        like: The score whose decimal places to take, if not `value` itself.

    Example:
        >>> shown("accuracy", 0.8124), shown("r2", 0.8124), shown("mae", 18250.4), shown("mae", 0.52, like=31.4)
        ('81.2', '0.812', '18,250', '0.52')
    """
    if is_share(metric):
        return f"{100 * value:z.1f}"
    if metric == "r2":
        return f"{value:z.3f}"
    size = abs(value if like is None else like)
    if not 1e-4 <= size < 1e10:
        return f"{value:z.3g}"
    return f"{value:z,.{max(_DIGITS - 1 - math.floor(math.log10(size)), 0)}f}"

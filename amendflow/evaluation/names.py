"""What models and metrics are called in front of people, in the order in which they are shown."""

MODELS = {
    "teacher": "teacher",
    "student": "student",
    "student_new_neighbors": "student among newcomers",
    "student_no_edges": "student without edges",
    "trees": "boosted trees",
    "mlp": "plain MLP",
}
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

"""What models and metrics are called in front of people, in the order in which they are shown."""

MODELS = {"teacher": "teacher", "student": "student", "student_no_edges": "student without edges", "mlp": "plain MLP"}
METRICS = {
    "accuracy": "accuracy",
    "macro_f1": "macro-F1",
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
    "calibration_error": "calibration error",
}

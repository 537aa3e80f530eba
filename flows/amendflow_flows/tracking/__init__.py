"""MLflow: the store, runs, and the model registry."""

"""MLflow's way into a bundle. This file is copied into every logged model."""

import sys
from pathlib import Path
from typing import Any


class Model:
    """Takes the node table's columns and, optionally, a column `neighbors` of lists of ids."""

    def __init__(self, path: str) -> None:
        # Last on the path: an installed amendflow is preferred to the copy that travels with the model.
        sys.path.append(str(Path(__file__).with_name("amendflow.zip")))
        from amendflow.serving.predictor import Predictor

        self._predictor = Predictor.load(path)

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        edges = None
        if "neighbors" in model_input:
            edges = model_input[[self._predictor.bundle.id_column, "neighbors"]].explode("neighbors").dropna()
        return self._predictor.predict(model_input, edges)


def _load_pyfunc(path: str) -> Model:
    return Model(path)

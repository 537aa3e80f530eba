"""MLflow's way into a bundle. This file is copied into every logged model.

Those copies run with later releases of the library, so it uses little but the `Predictor`.
"""

import ast
import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

OUTPUTS = ("prediction", "confidence", "low", "high")
"""Those of these that the model's task has follow the id."""


class Model:
    """Takes the node table's columns and, optionally, each row's `neighbors` and `edges`. Rows are independent."""

    def __init__(self, predictor: Any) -> None:
        self._predictor, bundle = predictor, predictor.bundle
        columns, clock = bundle.encoder.layout.columns, bundle.store.clock
        self.id_column, self._takes_vector = bundle.id_column, columns is None
        own = {"features": True} if columns is None else {column.name: column.required for column in columns}
        own = {self.id_column: True} | own | ({clock.column.name: False} if clock else {}) | own
        self._lists = [name for name in ("neighbors", "edges") if name not in own]
        self.inputs = own | dict.fromkeys(self._lists, False)
        """The input's columns, and whether each is required."""
        self.outputs = _outputs(predictor.predict_one(predictor.example()))
        """An example, which shows the output's columns and their types."""

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        """One row of output for each row of input."""
        from amendflow.errors import InputError

        rows = []
        for place, row in enumerate(model_input.astype(object).where(model_input.notna(), None).to_dict("records")):
            try:
                features = _listed(row, "features") if self._takes_vector else row
                lists = {name: _listed(row, name) for name in self._lists}
                rows.append(_outputs(self._predictor.predict_one(features, node_id=row[self.id_column], **lists)))
            except InputError as error:
                raise InputError(f"Row {place + 1}: {error}") from None
        answers = pd.DataFrame(rows, model_input.index, list(self.outputs))
        answers.insert(0, self.id_column, model_input[self.id_column].array)
        return answers


def _outputs(prediction: Any) -> dict[str, Any]:
    answer = prediction.as_dict()
    return {name: answer[name] for name in OUTPUTS if name in answer}


def _listed(row: dict[str, Any], column: str) -> list[Any] | None:
    """A cell that holds a list, as such or written out as JSON or by Python; `None` if it is empty."""
    from amendflow.errors import InputError

    value = row.get(column)
    for parse in (json.loads, ast.literal_eval):
        if isinstance(value, str):
            with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                value = parse(value.strip() or "null")
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if value is not None and not isinstance(value, list | tuple):
        raise InputError(f"{column} must be a list, not {str(value)[:80]!r}.")
    return None if value is None else list(value)


def _read_csv_as_text(id_column: str) -> None:
    """Have MLflow's scoring server, if this is one, pass on this model's CSV cells as they were written.

    It would guess each column's type from all rows, and so read "007" as 7 and "NA" as missing. A signature can
    stop the former only by declaring strings, and MLflow then refuses frames that hold numbers.
    """
    server: Any = sys.modules.get("mlflow.pyfunc.scoring_server")
    if server is None:
        return
    from mlflow.types.schema import AnyType

    guess = server.parse_csv_input

    def parse_csv_input(csv_input: Any, schema: Any = None) -> Any:
        if schema and schema.input_names()[0] == id_column and all(isinstance(c.type, AnyType) for c in schema.inputs):
            return pd.read_csv(csv_input, dtype=str, keep_default_na=False)
        return guess(csv_input, schema)

    server.parse_csv_input = parse_csv_input


def _load_pyfunc(path: str) -> Model:
    # Last on the path: an installed amendflow is preferred to the wheel that travels with the model.
    sys.path.extend(map(str, Path(__file__).parent.parent.glob("wheels/amendflow_serve-*.whl")))
    from amendflow.serving.predictor import Predictor

    model = Model(Predictor.load(path))
    _read_csv_as_text(model.id_column)
    return model

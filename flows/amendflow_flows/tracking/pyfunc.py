"""A bundle as an MLflow pyfunc model, without pickle."""

import hashlib
import tempfile
import warnings
from pathlib import Path

import mlflow.pyfunc
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema
from mlflow.types.schema import AnyType

from amendflow.model.bundle import Bundle
from amendflow.serving.predictor import Predictor
from amendflow.serving.wheel import model_wheel
from amendflow_flows.tracking import amendflow_loader

BUNDLE = "data/bundle"
"""Where the bundle lies in the model's folder."""
_WHEELS = "wheels"
_LOADER = Path(amendflow_loader.__file__)
_TYPES = {str: "string", int: "long", float: "double", bool: "boolean"}


def save_model(bundle: Bundle, folder: Path) -> None:
    """The wheel of amendflow-serve travels with the model, and its requirements install that."""
    wheel, loader = model_wheel(), _LOADER.read_bytes()
    # Python imports a name once, so models with different loaders could not otherwise share a process.
    module = f"{_LOADER.stem}_{hashlib.sha256(loader).hexdigest()[:8]}"
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch, warnings.catch_warnings():
        # An example would be one of the user's rows, and the signature is given.
        warnings.filterwarnings("ignore", ".*An input example was not provided")
        bundle.save(Path(scratch, "bundle"))
        (code := Path(scratch, f"{module}.py")).write_bytes(loader)
        mlflow.pyfunc.save_model(
            folder,
            loader_module=module,
            data_path=Path(scratch, "bundle"),
            code_paths=[str(code)],
            signature=_signature(bundle),
            pip_requirements=wheel.requirements(_WHEELS, ["mlflow", "pandas"]),
        )
    (folder / _WHEELS).mkdir()
    (folder / _WHEELS / wheel.name).write_bytes(wheel.content)


def _signature(bundle: Bundle) -> ModelSignature:
    # MLflow refuses an integer where a double or a string is declared, and an empty cell where a list is.
    # The predictor takes all of those, and checks the values itself.
    model = amendflow_loader.Model(Predictor(bundle))
    outputs = [ColSpec(_TYPES[type(value)], name) for name, value in model.outputs.items()]
    return ModelSignature(
        Schema([ColSpec(AnyType(), name, required=needed) for name, needed in model.inputs.items()]),
        Schema([ColSpec(AnyType(), model.id_column), *outputs]),
    )

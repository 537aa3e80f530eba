"""A bundle as an MLflow pyfunc model, without pickle."""

import tempfile
import zipfile
from functools import cache
from importlib.metadata import version
from io import BytesIO
from pathlib import Path

import mlflow.pyfunc
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema
from mlflow.types.schema import AnyType, Array

import amendflow
from amendflow.model.bundle import Bundle

BUNDLE = "data/bundle"
"""Where the bundle lies in the model's folder."""
_REQUIREMENTS = ("mlflow", "numpy", "orjson", "pandas", "pyarrow", "pydantic", "safetensors", "scipy", "duckdb")
_LOADER = Path(__file__).with_name("amendflow_loader.py")


def save_model(bundle: Bundle, folder: Path) -> None:
    """The library travels with the model, so an environment built from its requirements needs no more."""
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        bundle.save(Path(scratch, "bundle"))
        mlflow.pyfunc.save_model(
            folder,
            loader_module=_LOADER.stem,
            data_path=Path(scratch, "bundle"),
            code_paths=[str(_LOADER)],
            signature=_signature(bundle),
            pip_requirements=_requirements(),
        )
    (folder / "code/amendflow.zip").write_bytes(_library())


def _signature(bundle: Bundle) -> ModelSignature:
    # MLflow refuses an integer where a double or a string is declared, and a whole number where a column
    # of text is. The predictor takes all of those, and checks the values itself.
    columns = bundle.encoder.layout.columns
    features = [ColSpec(AnyType(), column.name) for column in columns or ()]
    if columns is None:
        features = [ColSpec(Array(AnyType()), "features")]
    node_id = ColSpec(AnyType(), bundle.id_column)
    label = {str: "string", int: "long", float: "double", bool: "boolean"}[type(bundle.classes[0])]
    return ModelSignature(
        Schema([node_id, *features, ColSpec(Array(AnyType()), "neighbors", required=False)]),
        Schema([node_id, ColSpec(label, "prediction"), ColSpec("float", "confidence")]),
    )


@cache
def _requirements() -> list[str]:
    return [f"{name}=={version(name)}" for name in _REQUIREMENTS]


@cache
def _library() -> bytes:
    root, buffer = Path(amendflow.__file__).parent, BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(root.rglob("*.py")):
            archive.write(path, path.relative_to(root.parent))
    return buffer.getvalue()

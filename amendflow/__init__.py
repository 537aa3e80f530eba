"""Distil a graph neural network into a tiny, fast MLP."""

from importlib import import_module
from typing import TYPE_CHECKING

from amendflow.errors import AmendError, InputError

if TYPE_CHECKING:
    from amendflow.api import distill
    from amendflow.config import Config
    from amendflow.serving.predictor import Prediction, Predictor
    from amendflow.stages.result import Result

__version__ = "0.2.0"
__all__ = ["AmendError", "Config", "InputError", "Prediction", "Predictor", "Result", "distill"]

# Resolved on first use, so that serving never pays for torch.
_HOMES = {
    "distill": "api",
    "Config": "config",
    "Prediction": "serving.predictor",
    "Predictor": "serving.predictor",
    "Result": "stages.result",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'amendflow' has no attribute {name!r}")
    return getattr(import_module(f"amendflow.{_HOMES[name]}"), name)

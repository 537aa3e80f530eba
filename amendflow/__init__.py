"""Distil a graph neural network into a tiny, fast MLP."""

from importlib import import_module
from typing import TYPE_CHECKING

from amendflow.errors import AmendError, InputError
from amendflow.installed import require_whole_product
from amendflow.version import __version__

if TYPE_CHECKING:
    from amendflow.api import distill
    from amendflow.config import Config
    from amendflow.reasons.explanation import Explanation
    from amendflow.result import Result
    from amendflow.saved_teacher import load_teacher
    from amendflow.serving.predictor import Predictor
    from amendflow.targets.decision import Prediction

__all__ = [
    "AmendError",
    "Config",
    "Explanation",
    "InputError",
    "Prediction",
    "Predictor",
    "Result",
    "__version__",
    "distill",
    "load_teacher",
]

# Resolved on first use, so that serving never pays for torch.
_HOMES = {
    "distill": "api",
    "load_teacher": "saved_teacher",
    "Config": "config",
    "Explanation": "reasons.explanation",
    "Prediction": "targets.decision",
    "Predictor": "serving.predictor",
    "Result": "result",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'amendflow' has no attribute {name!r}")
    if not _HOMES[name].startswith(("reasons.", "serving.", "targets.")):
        require_whole_product(f"amendflow.{name}")
    return getattr(import_module(f"amendflow.{_HOMES[name]}"), name)

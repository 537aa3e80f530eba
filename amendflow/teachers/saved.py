"""A trained teacher as named arrays, each part with a JSON note of what it is. `restored.py` reads them."""

import json
from typing import Any

import numpy as np
from torch import Tensor, nn

from amendflow.arrays import Array, under
from amendflow.config import TeacherSettings
from amendflow.model.facts import Recipe
from amendflow.preparation.examples import FactEncoding
from amendflow.teachers.outputs import encoding_arrays

Weights = dict[str, Array]


def note(kind: str, **values: Any) -> Weights:
    """Says what the arrays beside it are."""
    return {"about": np.frombuffer(json.dumps({"kind": kind, **values}).encode(), np.uint8)}


def note_in(weights: Weights) -> dict[str, Any]:
    """The inverse of `note`."""
    return dict(json.loads(weights["about"].tobytes()))


def tensors_of(model: nn.Module) -> dict[str, Tensor]:
    """Beside the `state_dict`, the constants that layers took from the data, such as means and axes."""
    found: dict[str, Tensor] = dict(model.named_parameters()) | dict(model.named_buffers())
    for path, layer in model.named_modules():
        constants = {name: value for name, value in vars(layer).items() if isinstance(value, Tensor)}
        found |= {f"{path}.{name}".lstrip("."): value for name, value in constants.items() if name[0] != "_"}
    return found


def saved_network(name: str, model: nn.Module, settings: TeacherSettings) -> Weights:
    """A graph network, or a network on facts."""
    arrays = {key: value.detach().cpu().numpy().copy(order="C") for key, value in tensors_of(model).items()}
    return arrays | note("network", name=name, settings=settings.model_dump(mode="json"))


def saved_blend(recipe: Recipe, encoding: FactEncoding, shares: dict[str, float], neighbors: str) -> Weights:
    """What a blend has beside its members."""
    values, arrays = recipe.constants()
    about = note("blend", recipe=values, shares=shares, neighbors=neighbors)
    return about | under("facts", arrays | encoding_arrays(encoding))

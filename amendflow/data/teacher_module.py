"""Running the user's trained module once, and leaving it as it was."""

import inspect
import random
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import nn
from torch_geometric.data import HeteroData

from amendflow.arrays import Array
from amendflow.data.stores import as_array
from amendflow.errors import InputError

_WHOLE_GRAPH = ("data", "graph", "batch", "g")
"""What `forward` calls its one argument when that is the `Data` itself."""
_EDGE_VALUES = ("edge_weight", "edge_attr", "edge_type")


def module_outputs(module: nn.Module, data: Any) -> Array:
    """What the module says of a `Data`'s nodes, or of the labelled kind in a `HeteroData`."""
    name = type(module).__name__
    tensors = list(chain(module.parameters(), module.buffers()))
    if any(map(nn.parameter.is_lazy, module.parameters())):
        raise InputError(f"The teacher {name} has parameters that were never initialised. Train it first.")
    device = tensors[0].device if tensors else torch.device("cpu")
    precision = next((tensor.dtype for tensor in tensors if tensor.is_floating_point()), None)

    def moved(value: Any) -> Any:
        if not isinstance(value, torch.Tensor | np.ndarray) or value.dtype == object:
            return value
        tensor = torch.as_tensor(value).detach()
        return tensor.to(device, precision if tensor.is_floating_point() else None, copy=True)

    positional, named = _arguments(module, copy(data).apply(moved))
    try:
        with _borrowed(module), _own_randomness(device), torch.no_grad():
            outputs = module(*positional, **named)
    except Exception as error:
        raise InputError(
            f"The teacher {name} failed on this graph{''.join(f' and its {extra}' for extra in named)} "
            f"({type(error).__name__}: {error}). If it is called otherwise, give its logits as the teacher."
        ) from error
    if isinstance(outputs, dict) and isinstance(data, HeteroData):
        outputs = outputs.get(next(kind for kind in data.node_types if "y" in data[kind]))
    if not isinstance(outputs, torch.Tensor):
        raise InputError(
            f"The teacher {name} returns a {type(outputs).__name__}, not one tensor. Give its logits as the teacher."
        )
    return as_array(outputs)


def _arguments(module: nn.Module, data: Any) -> tuple[list[Any], dict[str, Any]]:
    """Those that `forward` takes, of what the graph has."""

    def value(name: str) -> Any:
        if isinstance(data, HeteroData):
            return data.collect(name.removesuffix("_dict"), allow_empty=True) or None
        return data[name] if name in data else None

    if isinstance(module, torch.jit.ScriptModule):
        forward: Any = module.forward
        required = {part.name: not part.has_default_value() for part in forward.schema.arguments[1:]}
    else:
        parts = inspect.signature(module.forward).parameters.values()
        required = {part.name: part.default is part.empty for part in parts if part.kind is not part.VAR_KEYWORD}
        if any(part.kind is part.VAR_POSITIONAL for part in parts):
            return [value("x"), value("edge_index")], {}
    first, *rest = required or ["x"]
    if first in _WHOLE_GRAPH and not any(required[name] for name in rest):
        return [data], {}
    positional = [] if first.startswith("edge_index") else [value("x")]
    if not positional or (rest and (required[rest[0]] or rest[0].startswith(("edge_index", "adj")))):
        rest = rest[len(positional) :]
        positional.append(value("edge_index"))
    optional = [name for name in rest if name.removesuffix("_dict") in _EDGE_VALUES and value(name) is not None]
    return positional, {name: value(name) for name in rest if required[name] or name in optional}


@contextmanager
def _borrowed(module: nn.Module) -> Iterator[None]:
    """In eval mode, without what PyG cached of another graph, and on copies of all that a call may change."""
    before = [(part, dict(vars(part)), part.training) for part in module.modules()]
    try:
        for part, state, _ in before:
            vars(part).update({name: copy(held) for name, held in state.items() if type(held) in (list, dict, set)})
            vars(part).update({name: None for name in state if name.startswith("_cached_")})
            if isinstance(buffers := vars(part).get("_buffers"), dict):
                buffers.update({name: held.clone() for name, held in buffers.items() if held is not None})
        module.eval()
        yield
    finally:
        for part, state, training in before:
            vars(part).clear()
            vars(part).update(state)
            part.training = training


@contextmanager
def _own_randomness(device: torch.device) -> Iterator[None]:
    """A module that draws numbers even in eval mode leaves the caller's generators where they were."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)

"""The student's forward pass in NumPy."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from amendflow.arrays import Array, Floats, Matrix
from amendflow.targets.base import Target
from amendflow.targets.decision import Decision


@dataclass(frozen=True, eq=False)
class Network:
    """relu(x·features + context·context + bias), then the `layers` with a ReLU between them."""

    features: Floats
    context: Floats
    bias: Floats
    layers: tuple[tuple[Floats, Floats], ...]

    @cached_property
    def reads_features(self) -> bool:
        """A student on facts may take all its columns through its context."""
        return bool(self.features.any())

    def hidden(self, x: Matrix | None, context: Floats) -> Floats:
        """The first layer, before its ReLU. `x` may be left out where it is not read."""
        h: Floats = context @ self.context
        h += self.bias if x is None else x @ self.features + self.bias
        return h

    def logits(self, x: Matrix | None, context: Floats) -> Floats:
        """The outputs for many nodes."""
        return forward(self.hidden(x, context), self.layers)

    def opinion(self, x: Matrix, target: Target, decision: Decision) -> Floats:
        """The expected label vectors of nodes with a context of zeros."""
        starts = range(0, x.shape[0], 1 << 14)
        logits = np.concatenate(
            [forward(x[at : at + starts.step] @ self.features + self.bias, self.layers) for at in starts]
        )
        return target.mean(logits / np.float32(decision.temperature))

    @property
    def size(self) -> int:
        """The number of parameters."""
        return sum(array.size for array in self.arrays().values())

    def arrays(self) -> dict[str, Array]:
        arrays = {"features": self.features, "context": self.context, "bias": self.bias}
        for i, (weight, bias) in enumerate(self.layers):
            arrays |= {f"layer{i}.weight": weight, f"layer{i}.bias": bias}
        return arrays

    @classmethod
    def restore(cls, arrays: dict[str, Array]) -> "Network":
        count = sum(name.endswith(".weight") for name in arrays)
        layers = tuple((arrays[f"layer{i}.weight"], arrays[f"layer{i}.bias"]) for i in range(count))
        return cls(arrays["features"], arrays["context"], arrays["bias"], layers)


_ZERO = np.zeros((), np.float32)


def forward(h: Floats, layers: tuple[tuple[Floats, Floats], ...]) -> Floats:
    """The rest of the network, for one first-layer row or many."""
    for weight, bias in layers:
        h = np.maximum(h, _ZERO).dot(weight)
        h += bias
    return h

"""The student's forward pass in NumPy."""

from dataclasses import dataclass

import numpy as np

from amendflow.arrays import Array, Floats, Matrix


@dataclass(frozen=True, eq=False)
class Network:
    """relu(x·features + context·context + bias), then the `layers` with a ReLU between them."""

    features: Floats
    context: Floats
    bias: Floats
    layers: tuple[tuple[Floats, Floats], ...]

    def hidden(self, x: Matrix, context: Floats) -> Floats:
        """The first layer, before its ReLU."""
        h: Floats = x @ self.features + context @ self.context
        h += self.bias
        return h

    def logits(self, x: Matrix, context: Floats) -> Floats:
        return forward(self.hidden(x, context), self.layers)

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

"""The student: a plain MLP on a node's features and, optionally, its context."""

from torch import Tensor, nn

from amendflow.arrays import Csr
from amendflow.config import Config
from amendflow.model.network import Network
from amendflow.nn.layers import Dropout, FeatureLinear, RampLinear
from amendflow.nn.tensors import Picked


class Student(nn.Module):
    """Features and context are projected to the hidden width and added, as in the paper's X + X_pe."""

    def __init__(
        self,
        features: FeatureLinear,
        context: nn.Linear | RampLinear,
        out_channels: int,
        dropout: float,
        config: Config,
    ) -> None:
        super().__init__()
        self.features, self.context = features, context
        self.hidden = nn.ModuleList(nn.Linear(config.hidden, config.hidden) for _ in range(config.layers - 1))
        self.head = nn.Linear(config.hidden, out_channels)
        self.dropout = Dropout(dropout)

    def embed(self, projected: Tensor, context: Tensor | None) -> Tensor:
        """The last hidden layer, from the output of `features`; `None` stands for a node without edges."""
        h = (projected if context is None else projected + self.context(context)).relu()
        for layer in self.hidden:
            h = layer(self.dropout(h)).relu()
        return h

    def classify(self, z: Tensor) -> Tensor:
        logits: Tensor = self.head(self.dropout(z))
        return logits

    def forward(self, x: Tensor | Csr | Picked, context: Tensor | None) -> Tensor:
        return self.classify(self.embed(self.features(x), context))

    def network(self) -> Network:
        """The same function in NumPy."""
        matrix = self.features.matrix()
        offset = self.features.offset(matrix)
        if isinstance(self.context, RampLinear):
            of_context = self.context.matrix()
            offset = offset - self.context.mean @ of_context
        else:
            of_context = self.context.weight.T
        weights = [matrix, of_context, *(layer.weight.T for layer in [*self.hidden, self.head])]
        biases = [offset, *(layer.bias for layer in [*self.hidden, self.head])]
        first, context, *later = (weight.detach().cpu().numpy().copy(order="C") for weight in weights)
        bias, *later_biases = (value.detach().cpu().numpy().copy() for value in biases)
        return Network(first, context, bias, tuple(zip(later, later_biases, strict=True)))

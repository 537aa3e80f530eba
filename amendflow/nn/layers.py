"""Small layers that teachers and the student share."""

import random
from copy import copy
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from amendflow.arrays import Array, Csr, Floats
from amendflow.nn.batching import in_order
from amendflow.nn.tensors import Picked, Rows, product, take


class Dropout(nn.Module):
    """Dropout that cuts each mask from one long random strip: on a CPU, drawing masks outweighs the layer."""

    _SLACK = 1 << 14

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self._strip = torch.empty(0)
        self._offsets = random.Random(int(torch.randint(2**62, ())))

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.rate:
            return x
        if x.device.type != "cpu":
            return F.dropout(x, self.rate)
        if len(self._strip) < x.numel() + self._SLACK:
            self._strip = torch.rand(x.numel() + 2 * self._SLACK).ge_(self.rate).div_(1 - self.rate)
        start = self._offsets.randrange(len(self._strip) - x.numel())
        return x * self._strip[start : start + x.numel()].view(x.shape)


class FeatureLinear(nn.Module):
    """A linear layer on dense or sparse feature rows, with dropout on the features."""

    def __init__(self, rows: Rows, out_channels: int, dropout: float = 0.0) -> None:
        super().__init__()
        in_channels = rows.width
        self.mean = rows.mean
        self.weight = nn.Parameter(torch.randn(in_channels, out_channels) * 0.1)
        self.bias = nn.Parameter(torch.zeros(out_channels))
        self.dropout = Dropout(dropout)

    def forward(self, given: Tensor | Csr | Picked) -> Tensor:
        x = given.x if isinstance(given, Picked) else given
        if isinstance(x, Tensor):
            x = self.dropout(x) if x.shape[1] > 128 else x
        elif self.training and self.dropout.rate:
            x = copy(x)
            x.data = self.dropout(torch.from_numpy(x.data)).numpy()
        return product(x, self.weight) + self.offset(self.weight)

    def offset(self, weight: Tensor) -> Tensor:
        """The bias, with the centring of the features under `weight` folded in, so that sparse rows stay sparse."""
        return self.bias - self.mean @ weight

    def matrix(self) -> Tensor:
        """Without dropout, the layer is x·matrix + bias on centred features."""
        return self.weight


class AxisLinear(FeatureLinear):
    """A `FeatureLinear` with a second path through a few fixed `axes` of the features.

    Rare words cannot be learnt one by one from few labels, and the axes pool those that go together.
    Both paths add up to one matrix, so serving costs no more.
    """

    axes: Tensor

    def __init__(self, rows: Rows, axes: Tensor, out_channels: int, dropout: float) -> None:
        super().__init__(rows, out_channels, dropout)
        self.register_buffer("axes", axes.to(rows.device), persistent=False)
        self.centre = self.mean @ self.axes
        self.axis_weight = nn.Parameter(torch.zeros(axes.shape[1], out_channels))
        self.axis_dropout = Dropout(0.35)
        self._rows = rows

    @cached_property
    def _along(self) -> Tensor:
        """Every node on the axes. It is made on first use, when a loaded layer has its own axes."""
        with torch.autocast(self._rows.device.type, enabled=False):
            return torch.cat([self._project(self._rows[nodes]) for nodes in in_order(np.arange(self._rows.size))])

    def _project(self, x: Tensor | Csr) -> Tensor:
        return product(x, self.axes) - self.centre

    def forward(self, given: Tensor | Csr | Picked) -> Tensor:
        along = self.axis_dropout(take(self._along, given.nodes) if isinstance(given, Picked) else self._project(given))
        return torch.addmm(super().forward(given), along, self.axis_weight)

    def matrix(self) -> Tensor:
        return self.weight + self.axes @ self.axis_weight


class RampLinear(nn.Module):
    """A linear layer on the ramps of facts, given in 255 steps. Each fact also acts as a whole, by its normal score.

    That second path lets a few rows teach a fact's trend. Both add up to one matrix, so serving costs no more.
    """

    source: Tensor
    rise: Tensor
    gain: Tensor
    fixed: Tensor
    mean: Tensor

    def __init__(self, source: Array, rise: Floats, gain: Floats, fixed: Floats, mean: Floats) -> None:
        """The learnt weights are scaled by `gain` and added to `fixed`, both `[ramps, outputs]`."""
        super().__init__()
        constants = {"source": source, "rise": rise[:, None], "gain": gain, "fixed": fixed, "mean": mean}
        for name, values in constants.items():
            self.register_buffer(name, torch.tensor(values))
        bound = len(source) ** -0.5
        self.weight = nn.Parameter(torch.empty(gain.shape).uniform_(-bound, bound))
        self.trend = nn.Parameter(torch.empty(int(source.max()) + 1, gain.shape[1]).uniform_(-bound, bound))

    def matrix(self) -> Tensor:
        """The layer is (ramps − mean)·matrix."""
        learnt = torch.addcmul(self.weight, self.rise, self.trend.index_select(0, self.source))
        return torch.addcmul(self.fixed, learnt, self.gain)

    def forward(self, steps: Tensor) -> Tensor:
        matrix = self.matrix()
        return torch.addmm(self.mean @ matrix, steps.float(), matrix, beta=-1, alpha=1 / 255)


class TokenLinear(nn.Module):
    """One linear layer for all of a node's tokens. Averaging shrinks the later hops, so they are scaled back up."""

    gain: Tensor

    def __init__(self, tokens: int, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.register_buffer("gain", 1 + torch.arange(tokens).sqrt()[:, None], persistent=False)
        self.linear = nn.Sequential(Dropout(0.25), nn.Linear(in_channels, out_channels, bias=False))

    def forward(self, tokens: Tensor) -> Tensor:
        h: Tensor = self.linear(tokens) * self.gain
        return h


class Attention(nn.Module):
    """Self-attention over each node's own tokens, never across nodes: `[nodes, tokens, width]`."""

    def __init__(self, width: int, heads: int = 1) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)

    def forward(self, tokens: Tensor) -> Tensor:
        q, k, v = self.qkv(tokens).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        return F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)

"""First layers that teachers on facts share with students."""

import numpy as np
import torch

from amendflow.arrays import Array
from amendflow.nn.batching import sample
from amendflow.nn.layers import AxisLinear, FeatureLinear, RampLinear
from amendflow.nn.propagation import main_axes, scaled_axes
from amendflow.nn.tensors import Rows
from amendflow.preparation.examples import FactEncoding
from amendflow.preparation.prepared import Prepared

_AXES = 64
_SPARE_EVERY, _GATE = 8, 24.0
FEW_INPUTS = 64
"""Up to this many, the columns that matter fit among the facts."""


def column_layer(data: Prepared, rows: Rows, width: int, smoothed: bool = True) -> FeatureLinear:
    """Many features of one sort are pooled along axes and dropped often. A table's own columns suffer from both.

    The axes are `smoothed` over the edges, unless the model is to know none.
    """
    # The fewer the nodes, the sooner the features are learnt by heart, and the more of them are dropped.
    scarcity = min(2000 / rows.seen, 1.2) ** 0.5
    if rows.width <= 2 * _AXES or not data.encoder.uniform:
        return FeatureLinear(rows, width, 0.25 * scarcity)
    seen = data.views[0]
    axes = main_axes(data.x, seen.adj, seen.nodes, _AXES, 2 if smoothed else 0)
    return AxisLinear(rows, scaled_axes(data.x[sample(seen.nodes, 2000)], axes), width, 0.46 * scarcity)


def columns_beside_facts(data: Prepared, device: torch.device) -> Rows:
    """What a network on facts reads of its own node besides: whole wide rows such as text, or nothing."""
    x = data.x if data.encoder.width > FEW_INPUTS else np.empty((data.graph.size, 0), np.float32)
    return Rows(x, data.views[0].nodes, device)


def ramp_layer(encoding: FactEncoding, inputs: Array, width: int) -> RampLinear:
    """Centred on `inputs`, which come from `encoding`.

    Beside telling neighbours, a node's own columns are quiet and hardly learnt. So some units are spared for nodes
    without edges: they hear those columns alone, at full volume, and any edge switches them off.
    """
    mean = inputs[:: len(inputs) // 20_000 + 1].mean(axis=0, dtype=np.float32) / np.float32(255)
    spare = np.arange(width) % _SPARE_EVERY == 0
    gain = np.where(spare, encoding.own[:, None], encoding.gain[:, None]).astype(np.float32)
    fixed = np.zeros_like(gain)
    # The last ramp says whether the node has an edge.
    fixed[-1, spare], mean[-1] = -_GATE, 0
    return RampLinear(encoding.ramps.source, encoding.rise, gain, fixed, mean)

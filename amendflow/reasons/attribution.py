"""Sharing out the change in a ReLU network's output among its inputs, with nothing left over.

Each ReLU is replaced by the straight line between its values at the baseline and at the node: the rescale rule of
DeepLIFT (Shrikumar et al. 2017). With one hidden layer, that is the closed form of integrated gradients.
"""

import numpy as np

from amendflow.arrays import Floats

Layers = tuple[tuple[Floats, Floats], ...]


def first_layer_slopes(hidden: Floats, start: Floats, layers: Layers, output_slopes: Floats) -> Floats:
    """Times `hidden - start`, they sum to what `output_slopes` times the change in the outputs sums to.

    `hidden` and `start` are the first layer before its ReLU, for many nodes and for the baseline.
    """
    secants = []
    for weight, bias in layers:
        after, start_after, run = np.maximum(hidden, 0), np.maximum(start, 0), hidden - start
        secants.append(np.divide(after - start_after, run, out=(hidden > 0).astype(run.dtype), where=run != 0))
        hidden, start = after @ weight + bias, start_after @ weight + bias
    slopes = output_slopes.astype(hidden.dtype)
    for (weight, _), secant in zip(reversed(layers), reversed(secants), strict=True):
        slopes = (slopes @ weight.T) * secant
    return slopes

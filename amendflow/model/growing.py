"""Arrays that are mapped from a file until something is added to them."""

import numpy as np

from amendflow.arrays import Array


def with_room(array: Array, used: int, needed: int) -> Array:
    """`array` if it is writable and has `needed` rows; else a copy of its `used` rows with room to spare.

    The spare rows are zeros that take no memory until they are written.
    """
    if array.flags.writeable and len(array) >= needed:
        return array
    larger = np.zeros((2 * needed + 64, *array.shape[1:]), array.dtype)
    larger[:used] = array[:used]
    return larger

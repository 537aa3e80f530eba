"""Names for the array types that the library passes around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.floating[Any]]
Nodes: TypeAlias = NDArray[np.integer[Any]]
"""Row numbers of nodes."""
Csr: TypeAlias = Any
"""A `scipy.sparse.csr_array`; SciPy ships no types."""
Matrix: TypeAlias = Any
"""A float32 `[nodes, columns]` NumPy array or `Csr`."""
Frame: TypeAlias = Any
"""A `pandas.DataFrame`."""
Series: TypeAlias = Any
"""A `pandas.Series`."""
Label: TypeAlias = str | int | float | bool


def under(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    """`arrays` with `prefix` and a dot before each name, so that several groups fit in one file."""
    return {f"{prefix}.{name}": values for name, values in arrays.items()}


def group_of(arrays: dict[str, Array], prefix: str) -> dict[str, Array]:
    """The inverse of `under`."""
    return {name.partition(".")[2]: values for name, values in arrays.items() if name.startswith(f"{prefix}.")}

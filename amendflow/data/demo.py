"""A generated graph of any size on which edges really help."""

import numpy as np

from amendflow.graph.graph import Graph, from_matrices


def demo_graph(nodes: int = 3_000, *, degree: float = 10, features: int = 32, classes: int = 5, seed: int = 0) -> Graph:
    """Noisy class-dependent features, and edges of which about 70% stay inside a class.

    A node's own features leave its class in doubt; those of its neighbours mostly settle it.
    """
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=nodes)
    centres = rng.standard_normal((classes, features), np.float32)
    centres *= np.sqrt(np.log(classes) + 1) / np.linalg.norm(centres, axis=1, keepdims=True)
    x = rng.standard_normal((nodes, features), np.float32)
    x += centres[y]

    edges = round(nodes * degree / 2)
    # The power skews the degrees, as in real graphs.
    source = (rng.random(edges) ** 1.5 * nodes).astype(np.int32)
    target = rng.integers(nodes, size=edges, dtype=np.int32)
    inside = rng.random(edges, np.float32) < (0.7 * classes - 1) / (classes - 1)
    sizes = np.bincount(y, minlength=classes)
    wanted = y[source[inside]]
    place = (np.cumsum(sizes) - sizes)[wanted] + rng.integers(sizes[wanted])
    target[inside] = np.argsort(y, kind="stable")[place]
    return from_matrices("demo", x, source, target, y)

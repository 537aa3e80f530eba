"""Several teachers as one."""

from collections.abc import Sequence

import numpy as np

from amendflow.arrays import Floats, Nodes
from amendflow.nn.batching import sample
from amendflow.preparation.prepared import Prepared
from amendflow.teachers.outputs import TeacherOutputs
from amendflow.teachers.saved import note

AXES = 64
"""As wide as a default teacher's embedding, so that an ensemble's student costs no more to serve."""


def combine(members: Sequence[TeacherOutputs], data: Prepared) -> TeacherOutputs:
    """Logits are the members' mean. Embeddings are the main axes of all members'."""
    views = range(len(data.views))
    logits = [np.mean([member.logits[view] for member in members], axis=0) for view in views]

    def joined(view: int, nodes: Nodes | slice) -> Floats:
        return np.hstack([member.embeddings[view][nodes] for member in members], dtype=np.float32)

    widths = [member.embeddings[0].shape[1] for member in members]
    z, width = joined(0, sample(data.views[0].nodes)), max(widths)
    variances = np.array([part.mean() for part in np.split(z.var(axis=0), np.cumsum(widths)[:-1])])
    scale = np.repeat(1 / np.sqrt(variances + 1e-12), widths)
    axes = (scale[:, None] * np.linalg.eigh(np.atleast_2d(np.cov((z * scale).T)))[1][:, -min(width, AXES) :]).astype(
        np.float32
    )
    embeddings = [(joined(view, slice(None)) @ axes).astype(np.float16) for view in views]

    weights = {f"{i}.{name}": value for i, member in enumerate(members) for name, value in member.weights.items()}
    weights |= note("ensemble")
    curve = [epoch for member in members for epoch in member.curve]
    return TeacherOutputs(tuple(logits), members[0].walk_rows, tuple(embeddings), weights, curve)

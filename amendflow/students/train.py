"""Stage 3: train the student."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from amendflow.arrays import Csr, Floats, Nodes
from amendflow.config import Config
from amendflow.graph.graph import Role
from amendflow.model.context import NodeTable
from amendflow.nn.batching import EdgeFinder, in_order, sample, shuffled, with_neighbors
from amendflow.nn.fit import Curve, Losses, Schedule, batch_size_for, decay_for, epochs_for, fit, rate_for
from amendflow.nn.layers import AxisLinear, FeatureLinear
from amendflow.nn.machine import pick_device, reproducible
from amendflow.nn.propagation import main_axes, scaled_axes
from amendflow.nn.tensors import Rows, resident, spmm, take, to_device
from amendflow.observer import SILENT, Observer
from amendflow.preparation.prepared import Prepared
from amendflow.students import method_class
from amendflow.students.base import Batch, Method
from amendflow.students.student import Student
from amendflow.targets.calibration import best_temperature
from amendflow.targets.metrics import epoch_scores
from amendflow.teachers.outputs import TeacherOutputs

_CONTEXTS_AT_ONCE = 1 << 16
_AXES = 64
_MIN_LEAD = 0.01
"""An epoch that leads the last by less log loss than this was lucky, and its weights had not settled."""


class Contexts:
    """The student's context input, for nodes that a view has and for nodes that are new to it."""

    def __init__(self, data: Prepared, method: Method) -> None:
        self._data, self._method = data, method

    def table(self, view: int) -> NodeTable:
        return self._method.table(view)

    def of_known(self, view: int, table: NodeTable) -> Floats:
        return self._method.known_context(table, _from_neighbors(self._data.views[view].adj, table))

    def as_served(self, role: Role, nodes: Nodes) -> Floats:
        """The context of held-out nodes. If inductive, they are new, and those before them are known."""
        view = max(self._data.arrival(role) - 1, 0)
        table = self.table(view)
        if not self._data.inductive:
            return self.of_known(view, table)[nodes]
        return _from_neighbors(self._data.graph.adj[nodes], table)


def _from_neighbors(adj: Csr, table: NodeTable) -> Floats:
    context = np.empty((adj.shape[0], table.context_width), np.float32)
    for start in range(0, len(context), _CONTEXTS_AT_ONCE):
        part = slice(start, start + _CONTEXTS_AT_ONCE)
        context[part] = table.context(adj[part], lambda weights, rows: spmm(weights, torch.from_numpy(rows)).numpy())
    return context


@dataclass(frozen=True, eq=False)
class TrainedStudent:
    student: Student
    contexts: Contexts
    rows: Rows
    curve: Curve
    epoch: int
    """The number of the epoch whose weights were kept."""

    @torch.no_grad()
    def embed(self, nodes: Nodes, context: Floats | None) -> Tensor:
        """The student's embeddings; `context` has a row for each of `nodes`, or is `None` for no edges."""
        parts = []
        for places in in_order(np.arange(len(nodes))):
            given = None if context is None else to_device(context[places], self.rows.device)
            parts.append(self.student.embed(self.student.features(self.rows[nodes[places]]), given))
        return torch.cat(parts)

    @torch.no_grad()
    def logits(self, nodes: Nodes, context: Floats | None) -> Floats:
        return self.student.head(self.embed(nodes, context)).cpu().numpy()  # type: ignore[no-any-return]


def train_student(
    data: Prepared, teacher_outputs: TeacherOutputs, config: Config, observer: Observer = SILENT
) -> TrainedStudent:
    device = pick_device(config.device)
    with reproducible(config, 2, data.graph.size) as rng:
        method = method_class(config.method)(config, data, teacher_outputs, rng, device)
        seen = data.views[0]
        contexts = Contexts(data, method)
        table = contexts.table(0)
        context = resident(torch.from_numpy(contexts.of_known(0, table)), device) if table.rows.size else None
        rows = Rows(data.x, seen.nodes, device)
        student = Student(_first_layer(data, rows, method), table.context_width, len(data.graph.classes), config)
        if context is None:
            nn.init.zeros_(student.context.weight)
        distilled = TrainedStudent(student, contexts, rows, [], 0)

        y = to_device(data.train_y, device)
        edges = EdgeFinder(seen.adj, device) if method.needs_edges else None
        pool = seen.nodes if method.needs_teacher else data.train
        size = config.batch_size or batch_size_for(len(pool))
        epochs = config.epochs or epochs_for(len(pool), 17 * config.effort, 0.1)
        validation_context = contexts.as_served(Role.VALID, data.validation)
        metric = data.metric(config.metric)

        def losses(nodes: Nodes) -> Losses:
            given = None if context is None else take(context, nodes).to(device, non_blocking=True)
            return method.forward(
                student, Batch(nodes, rows[nodes], take(y, nodes), given, edges(nodes) if edges else None)
            )

        def validate() -> dict[str, float]:
            if not len(data.validation):
                return {}
            logits, truth = distilled.logits(data.validation, validation_context), data.graph.y[data.validation]
            return {"log_loss": best_temperature(logits, truth)[1]} | epoch_scores(logits, truth, metric)

        curve, epoch = fit(
            nn.ModuleList([student, method]).to(device),
            stage="student",
            schedule=Schedule(epochs, rate_for(len(pool), config.lr), decay_for(len(pool), config.weight_decay, 0.7)),
            batches=lambda: with_neighbors(pool, size, seen.adj, rng) if edges else shuffled(pool, size, rng),
            losses=losses,
            validate=validate,
            objective=lambda scores: -scores["log_loss"],
            observer=observer,
            margin=_MIN_LEAD,
        )
    return replace(distilled, curve=curve, epoch=epoch)


def _first_layer(data: Prepared, rows: Rows, method: Method) -> FeatureLinear:
    """Many features of one sort are pooled along axes and dropped often. A table's own columns suffer from both."""
    # The fewer the nodes, the sooner the features are learnt by heart, and the more of them are dropped.
    scarcity, width = min(2000 / rows.seen, 1.2) ** 0.5, method.config.hidden
    if rows.width <= 2 * _AXES or not data.encoder.uniform:
        return FeatureLinear(rows, width, 0.25 * scarcity)
    seen = data.views[0]
    # A method without a teacher knows no edges, so its axes do not either.
    axes = main_axes(data.x, seen.adj, seen.nodes, _AXES, 2 if method.needs_teacher else 0)
    return AxisLinear(rows, scaled_axes(data.x[sample(seen.nodes, 2000)], axes), width, 0.46 * scarcity)

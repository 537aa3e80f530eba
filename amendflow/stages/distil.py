"""Stage 3: train the student."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from amendflow.arrays import Floats, Nodes
from amendflow.config import Config
from amendflow.data.graph import Role
from amendflow.evaluation.metrics import watch
from amendflow.methods import method_class
from amendflow.methods.base import Batch, Method
from amendflow.models.student import Student
from amendflow.observer import SILENT, Observer
from amendflow.serving.context import NodeTable
from amendflow.stages.prepare import Prepared
from amendflow.stages.teaching import Teaching
from amendflow.training.batching import EdgeFinder, in_order, shuffled, with_neighbors
from amendflow.training.fit import Curve, Losses, Schedule, batch_size_for, decay_for, epochs_for, fit, rate_for
from amendflow.training.machine import pick_device, reproducible
from amendflow.training.tensors import Rows, resident, spmm, take, to_device

_CONTEXTS_AT_ONCE = 1 << 16


class Contexts:
    """The student's context input, for nodes that a view has and for nodes that are new to it."""

    def __init__(self, data: Prepared, method: Method) -> None:
        self._data, self._method = data, method

    def table(self, view: int) -> NodeTable:
        graph = self._data.views[view]
        rows = self._method.rows(view)
        rows[~graph.known] = 0
        return NodeTable(rows, len(graph.nodes) / max(graph.adj.nnz, 1) if self._method.counts_neighbors else 0.0)

    def of_known(self, view: int, table: NodeTable) -> Floats:
        adj = self._data.views[view].adj
        rows, context = torch.from_numpy(table.rows), np.empty((adj.shape[0], table.context_width), np.float32)
        for start in range(0, len(context), _CONTEXTS_AT_ONCE):
            part = adj[start : start + _CONTEXTS_AT_ONCE]
            context[start : start + _CONTEXTS_AT_ONCE] = table.context(spmm(part, rows).numpy(), np.diff(part.indptr))
        return self._method.known_context(table, context)

    def as_served(self, role: Role, nodes: Nodes) -> Floats:
        """The context of held-out nodes. If inductive, they are new, and those before them are known."""
        view = max(self._data.arrival(role) - 1, 0)
        table = self.table(view)
        if not self._data.inductive:
            return self.of_known(view, table)[nodes]
        adj = self._data.graph.adj[nodes]
        counts = adj @ self._data.views[view].known.astype(np.int32)
        return table.context(spmm(adj, torch.from_numpy(table.rows)).numpy(), counts)


@dataclass(frozen=True, eq=False)
class Distilled:
    student: Student
    contexts: Contexts
    rows: Rows
    curve: Curve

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


def distil(data: Prepared, teaching: Teaching, config: Config, observer: Observer = SILENT) -> Distilled:
    device = pick_device(config.device)
    with reproducible(config, 2, data.graph.size) as rng:
        method = method_class(config.method)(config, data, teaching, rng, device)
        seen = data.views[0]
        contexts = Contexts(data, method)
        table = contexts.table(0)
        context = resident(torch.from_numpy(contexts.of_known(0, table)), device) if table.rows.size else None
        rows = Rows(data.x, seen.nodes, device)
        student = Student(rows, table.context_width, len(data.graph.classes), config)
        if context is None:
            nn.init.zeros_(student.context.weight)
        distilled = Distilled(student, contexts, rows, [])

        y = to_device(data.train_y, device)
        edges = EdgeFinder(seen.adj, device) if method.needs_edges else None
        pool = seen.nodes if method.needs_teacher else data.train
        size = config.batch_size or batch_size_for(len(pool))
        epochs = config.epochs or epochs_for(len(pool), 17 * config.effort, 0.1)
        watched_context = contexts.as_served(Role.VALID, data.watched)
        metric = data.metric(config.metric)

        def losses(nodes: Nodes) -> Losses:
            given = None if context is None else take(context, nodes).to(device, non_blocking=True)
            return method.forward(
                student, Batch(nodes, rows[nodes], take(y, nodes), given, edges(nodes) if edges else None)
            )

        def validate() -> dict[str, float]:
            if not len(data.watched):
                return {}
            return watch(distilled.logits(data.watched, watched_context), data.graph.y[data.watched], metric)

        distilled.curve[:] = fit(
            nn.ModuleList([student, method]).to(device),
            stage="student",
            schedule=Schedule(epochs, rate_for(len(pool), config.lr), decay_for(len(pool), config.weight_decay, 0.7)),
            batches=lambda: with_neighbors(pool, size, seen.adj, rng) if edges else shuffled(pool, size, rng),
            losses=losses,
            validate=validate,
            metric=metric,
            observer=observer,
        )
    return distilled

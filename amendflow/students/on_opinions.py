"""A student whose context is the mean of its neighbours' rows, which its method makes of the teacher's outputs."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
from torch import nn

from amendflow.arrays import Csr, Floats, Nodes
from amendflow.graph.graph import Role
from amendflow.model.opinions import NodeTable, OpinionStore
from amendflow.model.store import label_time
from amendflow.nn.batching import in_order, sample
from amendflow.nn.fit import Schedule, decay_for, epochs_for, rate_for
from amendflow.nn.tensors import Rows, resident, spmm
from amendflow.students.base import Method
from amendflow.students.inputs import StudentInputs
from amendflow.students.student import Student
from amendflow.targets.decision import Decision
from amendflow.teachers.first_layers import column_layer

DROPOUT, WEIGHT_DECAY, EPOCHS = 0.3, 2.0, 17
_CONTEXTS_AT_ONCE = 1 << 16


class OnOpinions(StudentInputs):
    """A training row is a node."""

    def __init__(self, method: Method) -> None:
        self._method, self._data, config = method, method.data, method.config
        data, seen, table = method.data, method.data.views[0], method.table(0)
        self._last = 0, table
        self.nodes, self.y = np.arange(data.graph.size), data.train_y
        self.pool = seen.nodes if method.needs_teacher else data.train
        self.context = resident(torch.from_numpy(self._of_known(table)), method.device) if table.rows.size else None
        self.columns = Rows(data.x, seen.nodes, method.device)
        first = column_layer(data, self.columns, config.hidden, smoothed=method.needs_teacher)
        context = nn.Linear(table.context_width, config.hidden, bias=False)
        self.student = Student(
            first, context, data.target.width, DROPOUT if config.dropout is None else config.dropout, config
        )
        nn.init.normal_(context.weight, std=0.5)
        if self.context is None:
            nn.init.zeros_(context.weight)
        count, decay = len(self.pool), WEIGHT_DECAY if config.weight_decay is None else config.weight_decay
        epochs = config.epochs or epochs_for(count, EPOCHS * config.effort, 0.1)
        self.schedule = Schedule(epochs, rate_for(count, config.lr), decay_for(count, decay, 0.7))

    def _table(self, view: int) -> NodeTable:
        """Tables are large, so only the last one is kept."""
        if self._last[0] != view:
            self._last = view, self._method.table(view)
        return self._last[1]

    def _of_known(self, table: NodeTable, nodes: Nodes | None = None) -> Floats:
        if self._method.own_rows:
            return np.pad(table.rows if nodes is None else table.rows[nodes], ((0, 0), (0, 1)))
        return _from_neighbors(self._counted(0, nodes), table)

    def _counted(self, view: int, nodes: Nodes | None) -> Csr:
        """The neighbours whose rows `nodes`, or all nodes, take: as in `OpinionStore.neighborhoods`."""
        graph, adj = self._data.graph, self._data.views[view].adj
        if graph.clock and graph.times is not None and self._method.belief_gain:
            own, other = adj.tocoo().coords
            told = label_time(graph.clock, graph.times[other]) <= graph.times[own] + graph.clock.score_after
            adj = sp.csr_array((told[told], (own[told], other[told])), adj.shape)
        return adj if nodes is None else adj[nodes]

    def adjacency(self) -> Csr:
        return self._data.views[0].adj

    def held_out(self, role: Role) -> Floats:
        """If inductive, these nodes are new, and those before them are known."""
        data, nodes = self._data, self._data.held_out(role)
        table = self._table(max(data.arrival(role) - 1, 0))
        return _from_neighbors(self._counted(-1, nodes), table) if data.inductive else self._of_known(table, nodes)

    def store(self, role: Role | None, alone: Decision | None = None, strangers: bool = False) -> OpinionStore:
        data, method, graph = self._data, self._method, self._data.graph
        arrived = len(data.views) - 1 if role is None else data.arrival(role)
        taught = arrived if role is None else max(arrived - 1, 0)
        table = self._table(taught)
        store = OpinionStore.of(
            table,
            data.views[arrived].links,
            arrays={} if graph.times is None else {"times": graph.times.view()},
            layout=graph.edge_layout,
            clock=graph.clock,
            latest=-np.inf if graph.times is None else float(graph.times.max()),
            typical=self._typical(table) if method.belief_gain else None,
            belief_gain=method.belief_gain,
            own_rows=method.own_rows,
        )
        if alone is None or not (strangers or data.inductive):
            return store
        new = np.flatnonzero(data.views[arrived].known & (strangers | ~data.views[taught].known))
        rows, weights = table.rows.copy(), table.weights.copy()
        rows[new], weights[new] = store.newcomers(
            self._logits_alone[new], lambda logits: data.target.mean(logits / np.float32(alone.temperature))
        )
        if graph.bare is not None:
            weights[new[graph.bare[new]]] = 0
        store.arrays |= {"rows": rows, "weights": weights}
        return store

    @cached_property
    @torch.no_grad()
    def _logits_alone(self) -> Floats:
        """Of every node without its edges, from torch, whose sparse products are several times faster than SciPy's."""
        return torch.cat([self.student(self.columns.pick(nodes), None) for nodes in in_order(self.nodes)]).cpu().numpy()

    def _typical(self, table: NodeTable) -> Floats:
        """The rows that, weighted by a training node's label vector, come closest to its own."""
        nodes = sample(self._data.train, 20_000)
        labels = self._data.target.vectors(self._data.graph.y[nodes])
        gram = labels.T @ labels + 1e-3 * np.eye(labels.shape[1])
        return np.linalg.solve(gram, labels.T @ table.rows[nodes]).astype(np.float32)


def _from_neighbors(adj: Csr, table: NodeTable) -> Floats:
    context = np.empty((adj.shape[0], table.context_width), np.float32)
    for start in range(0, len(context), _CONTEXTS_AT_ONCE):
        part = slice(start, start + _CONTEXTS_AT_ONCE)
        context[part] = table.context(adj[part], lambda weights, rows: spmm(weights, torch.from_numpy(rows)).numpy())
    return context

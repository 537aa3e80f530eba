"""The neural teacher on neighbour facts: a graph network whose aggregations are computed beforehand."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from amendflow.arrays import Array, Floats, Nodes
from amendflow.config import TeacherSettings
from amendflow.nn.batching import in_order, shuffled
from amendflow.nn.fit import Curve, Losses, Schedule, batch_size_for, decay_for, epochs_for, fit
from amendflow.nn.layers import Dropout
from amendflow.nn.losses.tasks import losses_for
from amendflow.nn.machine import pick_device
from amendflow.nn.tensors import resident, take, to_device
from amendflow.observer import Observer
from amendflow.preparation.examples import Examples, FactEncoding
from amendflow.preparation.prepared import Prepared
from amendflow.teachers.first_layers import column_layer, columns_beside_facts, ramp_layer

MEMBERS = 3
"""That many networks lie side by side in one, each with a loss of its own, so that their mean is an ensemble's."""
EPOCHS, LAYERS = 16, 2
MIN_STEPS = 170
"""A few hundred rows get up to twice the epochs to reach this."""
MIN_LEAD = 0.06
"""Of an earlier epoch, in log loss. It has hardly learnt nodes without edges, which validation does not show."""
DECAY = 2.0
"""Times `teacher_weight_decay`: ramps are easier to learn by heart than hop tokens are."""


class FactNetwork(nn.Module):
    """Each member has `teacher_layers` hidden layers of `teacher_hidden` units."""

    def __init__(self, data: Prepared, encoding: FactEncoding, inputs: Array, settings: TeacherSettings) -> None:
        super().__init__()
        self._data, self._encoding, self._settings = data, encoding, settings
        self._rows, width = columns_beside_facts(data, pick_device(settings.device)), settings.teacher_hidden
        self.columns = column_layer(data, self._rows, MEMBERS * width)
        self.facts = ramp_layer(encoding, inputs, MEMBERS * width)
        widths = [width] * ((settings.teacher_layers or LAYERS) - 1) + [data.target.width]
        self.weights = nn.ParameterList(torch.randn(MEMBERS, width, out) * (3 * width) ** -0.5 for out in widths)
        self.biases = nn.ParameterList(torch.zeros(MEMBERS, 1, out) for out in widths)
        self.biases[-1].data += torch.from_numpy(data.target.usual_logits())
        self.dropout = Dropout(settings.teacher_dropout)
        self.to(self._rows.device)

    def forward(self, inputs: Tensor, nodes: Nodes) -> Tensor:
        """`[members, rows, outputs]`"""
        h: Tensor = self.columns(self._rows.pick(nodes)) + self.facts(inputs.to(self._rows.device, non_blocking=True))
        h = h.unflatten(1, (MEMBERS, -1)).transpose(0, 1)
        for weight, bias in zip(self.weights, self.biases, strict=True):
            h = torch.baddbmm(bias, self.dropout(h.relu()), weight)
        return h

    def mean(self, facts: Floats, nodes: Nodes) -> Floats:
        """The expected label vectors."""
        return self._mean(self._encoding.inputs(facts), nodes)

    @torch.no_grad()
    def _mean(self, inputs: Array, nodes: Nodes) -> Floats:
        parts = [self(torch.from_numpy(inputs[rows]), nodes[rows]) for rows in in_order(np.arange(len(nodes)), 1024)]
        return np.mean([self._data.target.mean(logits) for logits in torch.cat(parts, 1).cpu().numpy()], axis=0)  # type: ignore[no-any-return]

    def learn(
        self, examples: Examples, inputs: Array, valid: Floats | None, rng: np.random.Generator, observer: Observer
    ) -> Curve:
        """Train on `examples`, whose encoded facts are `inputs`. `valid` are the validation nodes' facts."""
        data, settings, device = self._data, self._settings, self._rows.device
        target, loss, rows = data.target, losses_for(data.target).labels, np.arange(len(inputs))
        y, steps = to_device(data.train_y[examples.nodes], device), resident(torch.from_numpy(inputs), device)
        valid_inputs = None if valid is None else self._encoding.inputs(valid)
        own = to_device(self._encoding.own, steps.device)
        nothing = to_device(self._encoding.inputs(examples.without_edges(examples.facts[:1])), steps.device) * ~own
        share = examples.alone_share

        def losses(batch: Nodes) -> Losses:
            given = take(steps, batch)
            given[: round(share * len(batch))].mul_(own).add_(nothing)
            logits = self(given, examples.nodes[batch])
            return {"total": loss(logits.flatten(0, 1), take(y, np.tile(batch, MEMBERS)))}

        def validate() -> dict[str, float]:
            if valid_inputs is None:
                return {}
            return data.validation_scores(target.logits(self._mean(valid_inputs, data.validation)), settings.metric)

        size = settings.batch_size or batch_size_for(len(rows))
        usual = epochs_for(len(rows), EPOCHS * settings.teacher_effort**0.5, 0.3)
        epochs = settings.teacher_epochs or max(usual, min(MIN_STEPS // math.ceil(len(rows) / size), 2 * usual))
        return fit(
            self,
            stage="teacher",
            schedule=Schedule(
                epochs, settings.teacher_lr, decay_for(len(rows), DECAY * settings.teacher_weight_decay, 0.5)
            ),
            batches=lambda: shuffled(rows, size, rng),
            losses=losses,
            validate=validate,
            objective=lambda scores: -scores["log_loss"],
            observer=observer,
            margin=MIN_LEAD,
        )[0]

"""Stage 2: pretrain the teacher, and record its outputs on each view of the graph."""

from dataclasses import replace
from operator import itemgetter

import numpy as np
import torch
from torch import Tensor, nn

from amendflow.arrays import Floats, Nodes
from amendflow.config import OWN_TEACHER, Config, TeacherSettings
from amendflow.graph.graph import Role
from amendflow.nn.batching import EdgeFinder, in_order
from amendflow.nn.fit import Curve, Losses, Schedule, decay_for, fit
from amendflow.nn.layers import Dropout
from amendflow.nn.losses.tasks import losses_for
from amendflow.nn.machine import check_memory, pick_device, reproducible
from amendflow.nn.tensors import take, to_device
from amendflow.observer import SILENT, Observer, Renamed
from amendflow.preparation.prepared import Prepared
from amendflow.targets.base import Target
from amendflow.teachers import FACT_TEACHERS, teacher_class
from amendflow.teachers.codebook import Codebook
from amendflow.teachers.ensemble import combine
from amendflow.teachers.inputs import Features, Inputs
from amendflow.teachers.memory import memory_needed
from amendflow.teachers.multi_scope import Scopes
from amendflow.teachers.outputs import Choices, TeacherOutputs, as_float16
from amendflow.teachers.saved import note, saved_network


class Classifier(nn.Module):
    """A teacher with its optional scope term and codebook, and its linear head."""

    def __init__(self, name: str, features: Features, target: Target) -> None:
        super().__init__()
        settings, width = features.settings, features.settings.teacher_hidden
        self.teacher = teacher_class(name)(features)
        self.scopes = Scopes(features) if settings.teacher_scope and name != "gt" else None
        self.codebook = Codebook(settings.codebook, width, features.narrow.shape[1] + 1) if settings.codebook else None
        self.head = nn.Sequential(Dropout(settings.teacher_dropout), nn.Linear(width, target.width))
        self._loss = losses_for(target).labels

    def losses(self, inputs: Inputs, nodes: Nodes, y: Tensor, edges: EdgeFinder | None) -> Losses:
        z = self.teacher(inputs, nodes)
        if self.scopes:
            z = z + self.scopes(inputs, nodes)
        if not (self.codebook and edges):
            return {"total": self._loss(self.head(z), y)}
        quantised = self.codebook(z)
        terms = {"task": self._loss(self.head(quantised), y)}
        terms |= self.codebook.losses(z, quantised, inputs.tokens(nodes)[:, 0], edges(nodes))
        return {"total": torch.stack(list(terms.values())).sum(), **terms}

    @torch.no_grad()
    def infer(self, inputs: Inputs) -> tuple[Floats, Floats]:
        """The embeddings and logits of `inputs.nodes`."""
        z = self.teacher.infer(inputs)
        if self.scopes:
            z += torch.cat([self.scopes(inputs, nodes) for nodes in in_order(inputs.nodes)])
        logits = torch.cat([self.head(self.codebook(part) if self.codebook else part) for part in z.split(1 << 16)])
        return z.cpu().numpy(), logits.cpu().numpy()


def _settings(config: TeacherSettings) -> TeacherSettings:
    """The teacher sees no setting that is missing from its cache key."""
    return TeacherSettings(**config.model_dump(include=set(TeacherSettings.model_fields)))


def features_of(data: Prepared, config: TeacherSettings, axes: Tensor | None = None) -> Features:
    """What a graph network reads of the nodes. One that is already trained brings its `axes`."""
    settings, seen, device = _settings(config), data.views[0], pick_device(config.device)
    return Features(data.x, data.graph.keys, seen.nodes, seen.adj, len(data.train), settings, device, axes)


def train_teacher(
    data: Prepared, config: Config, observer: Observer = SILENT, earlier: Choices | None = None
) -> TeacherOutputs:
    """The teacher or the ensemble of a settled `config`. A refit passes the `earlier` teacher's choices."""
    check_memory(memory_needed(data, config))
    names = config.ensemble or (config.teacher,)
    with reproducible(config, 1, data.graph.size) as rng:
        found = [
            _teach_one(name, data, config, rng, Renamed(observer, f"{place}-{name}") if config.ensemble else observer)
            for place, name in enumerate(names, 1)
            if name not in FACT_TEACHERS
        ]
        others = None if not found else combine(found, data) if config.ensemble else found[0]
        members = [member for name in names for member in FACT_TEACHERS.get(name, ())]
        if others and not members and config.neighbors != "facts":
            return others
        from amendflow.teachers.blend import blend  # LightGBM is slow to import.

        return blend(data, _settings(config), members, others, rng, observer, earlier)


def train_trees(data: Prepared, config: Config) -> tuple[Floats, ...]:
    """`TeacherOutputs.trees`, for comparison with a student whose teacher has none."""
    from amendflow.teachers.blend import Blend

    with reproducible(config, 1, data.graph.size) as rng:
        rival = Blend(data, _settings(config), rng, None)
        rival.add_trees(config)
        return rival.held_out_logits("trees")


def _teach_one(
    name: str, data: Prepared, config: Config, rng: np.random.Generator, observer: Observer
) -> TeacherOutputs:
    if name == OWN_TEACHER:
        assert data.graph.teacher_logits is not None
        given = (data.target.from_teacher(data.graph.teacher_logits),) * len(data.views)
        return replace(TeacherOutputs.of_logits(given), weights=note("own"))
    seen, features = data.views[0], features_of(data, config)
    inputs = Inputs(features, seen.adj, seen.nodes)
    model = Classifier(name, features, data.target).to(features.device)
    curve = _train(model, data, inputs, rng, observer)

    def spread(values: Floats, dtype: type) -> Floats:
        out: Floats = np.zeros((data.graph.size, values.shape[1]), dtype)
        out[inputs.nodes] = values
        return out

    logits, walk_rows, embeddings = [], [], []
    for view in data.views:
        if view is not seen:
            inputs = Inputs(features, view.adj, view.nodes)
        z, view_logits = model.infer(inputs)
        embeddings.append(spread(as_float16(z), np.float16))
        logits.append(spread(view_logits, np.float32))
        walk_rows.append(inputs.walk_rows.numpy() * view.known[:, None])
        del z, view_logits
    weights = saved_network(name, model, features.settings)
    # A teacher that never asked for the axes has none, and should not pay for them here.
    if (axes := vars(features).get("axes")) is not None:
        weights["projection"] = axes.numpy()
    return TeacherOutputs(tuple(logits), tuple(walk_rows), tuple(embeddings), weights, curve)


def _train(model: Classifier, data: Prepared, inputs: Inputs, rng: np.random.Generator, observer: Observer) -> Curve:
    features, teacher = inputs.features, model.teacher
    settings, device = features.settings, features.device
    y = to_device(data.train_y, device)
    edges = EdgeFinder(inputs.adj, device) if model.codebook else None
    validation = Inputs(features, data.views[data.arrival(Role.VALID)].adj, data.validation)
    metric = data.metric(settings.metric)
    epochs = settings.teacher_epochs or teacher.epochs(inputs, data.train)
    curve, _ = fit(
        model,
        stage="teacher",
        schedule=Schedule(epochs, settings.teacher_lr, decay_for(len(data.train), settings.teacher_weight_decay, 0.5)),
        batches=lambda: teacher.batches(inputs, data.train, rng),
        losses=lambda nodes: model.losses(inputs, nodes, take(y, nodes), edges),
        validate=lambda: (
            data.target.epoch_scores(model.infer(validation)[1], data.graph.y[data.validation], metric)
            if len(data.validation)
            else {}
        ),
        objective=itemgetter(metric),
        observer=observer,
    )
    return curve

"""Running a teacher again from what `saved.py` made of it."""

from itertools import count, takewhile

import numpy as np
import torch
from torch import nn

from amendflow.arrays import Floats, Nodes, group_of
from amendflow.config import TeacherSettings
from amendflow.errors import InputError
from amendflow.graph.graph import Role
from amendflow.model.facts import Recipe
from amendflow.nn.machine import reproducible
from amendflow.preparation.examples import FactEncoding, fact_store, labels_before
from amendflow.preparation.prepared import Prepared
from amendflow.teachers.fact_network import FactNetwork
from amendflow.teachers.inputs import Features, Inputs
from amendflow.teachers.outputs import restore_encoding
from amendflow.teachers.saved import Weights, note_in, tensors_of
from amendflow.teachers.train import Classifier, features_of


def held_out_logits(weights: Weights, data: Prepared, role: Role) -> Floats:
    """What the teacher says of the held-out nodes of `role`, on the graph as it is when they arrive."""
    about, nodes = note_in(weights), data.held_out(role)
    match about["kind"]:
        case "own":
            assert data.graph.teacher_logits is not None
            return data.target.from_teacher(data.graph.teacher_logits)[nodes]
        case "ensemble":
            return np.asarray(np.mean([held_out_logits(one, data, role) for one in _numbered(weights)], axis=0))
        case "blend":
            return _blended(weights, data, role)
    view, (model, features) = data.views[data.arrival(role)], graph_network(weights, data)
    with reproducible(features.settings, 1, data.graph.size):
        return model.infer(Inputs(features, view.adj, view.nodes))[1][np.searchsorted(view.nodes, nodes)]


def graph_network(weights: Weights, data: Prepared) -> tuple[Classifier, Features]:
    """One graph network on the CPU, and the features that it reads."""
    settings, axes = _settings(weights), weights.get("projection")
    features = features_of(data, settings, None if axes is None else torch.tensor(axes))
    with reproducible(settings, 1, data.graph.size):
        model = Classifier(note_in(weights)["name"], features, data.target)
    _fill(model, {name: values for name, values in weights.items() if name != "projection"})
    return model, features


def _blended(weights: Weights, data: Prepared, role: Role) -> Floats:
    about, arrays, nodes = note_in(weights), group_of(weights, "facts"), data.held_out(role)
    known = labels_before(data, role if about["neighbors"] == "facts" else Role.TRAIN)
    store = fact_store(data, Recipe.restore(about["recipe"], arrays), role, known)
    facts, encoding, means = store.neighborhoods(data.batch(nodes)).values, restore_encoding(arrays), []
    for name in about["shares"]:
        if name == "graph":
            means.append(data.target.mean(held_out_logits(group_of(weights, name), data, role)))
        else:
            means.append(_member(group_of(weights, name), data, encoding, facts, nodes))
    return data.target.logits(np.average(means, axis=0, weights=np.array([*about["shares"].values()], np.float32)))


def _member(weights: Weights, data: Prepared, encoding: FactEncoding, facts: Floats, nodes: Nodes) -> Floats:
    """The expected label vectors of a blend's trees, or of its network."""
    if "booster0" in weights:
        import lightgbm  # It is slow to import.

        from amendflow.teachers.trees import Trees

        texts = (weights[f"booster{place}"].tobytes().decode() for place in range(len(weights)))
        return Trees(data.target, [lightgbm.Booster(model_str=text) for text in texts]).mean(facts, nodes)
    with reproducible(settings := _settings(weights), 1, data.graph.size):
        network = FactNetwork(data, encoding, encoding.inputs(facts), settings)
        _fill(network, weights)
        return network.mean(facts, nodes)


def _numbered(weights: Weights) -> list[Weights]:
    return list(takewhile(bool, (group_of(weights, str(place)) for place in count())))


def _settings(weights: Weights) -> TeacherSettings:
    return TeacherSettings(**note_in(weights)["settings"] | {"device": "cpu"})


@torch.no_grad()
def _fill(model: nn.Module, weights: Weights) -> None:
    tensors = tensors_of(model.eval())
    for name in sorted(tensors.keys() | weights.keys() - {"about"}):
        if name not in tensors or name not in weights or tensors[name].numel() != weights[name].size:
            raise InputError(
                f"The teacher's {name} does not fit. Load it with the amendflow and the plug-ins that trained it."
            )
        tensors[name].copy_(torch.tensor(weights[name]).reshape(tensors[name].shape))

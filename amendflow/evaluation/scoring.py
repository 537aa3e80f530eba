"""Stage 4: calibrate on validation nodes, score on test nodes, and pack the bundle."""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from amendflow.arrays import Array, Floats
from amendflow.config import Config
from amendflow.data.cautions import own_teacher_caution
from amendflow.data.raw import ogb_accuracy
from amendflow.errors import InputError
from amendflow.evaluation.details import details, flagging
from amendflow.evaluation.drift import profile, sample_of
from amendflow.evaluation.names import MODELS
from amendflow.graph.graph import Role
from amendflow.model.bundle import Bundle
from amendflow.model.card import Card, Scores, Sizes
from amendflow.model.encoder import row_marks
from amendflow.model.ids import IdIndex
from amendflow.model.model import Model, Outputs
from amendflow.model.store import Withheld
from amendflow.observer import SILENT, Observer, Renamed
from amendflow.preparation.prepared import Prepared
from amendflow.reasons.overall import SAMPLE, importances
from amendflow.students.train import TrainedStudent, train_student
from amendflow.targets.decision import Answers, Decision
from amendflow.teachers.outputs import TeacherOutputs
from amendflow.teachers.train import train_trees
from amendflow.version import __version__

HELD_OUT = (Role.VALID, Role.TEST)
_MARKED_ROWS = 16
_IMPORTANCES = 12
_MIN_GROUP = 100
"""Fewer validation nodes give no steady temperature or interval."""
_MANY_ALONE = 0.1
"""The share of nodes without neighbours from which they, and not callers who send no edges, are the common case."""

ByRole = dict[Role, dict[str, Answers]]


def evaluate(
    data: Prepared,
    teacher_outputs: TeacherOutputs,
    trained: TrainedStudent,
    config: Config,
    observer: Observer = SILENT,
) -> Bundle:
    """Score every model as it would be served, and return the student with those scores on its card."""
    decisions, answers = _student_answers(data, trained, config)
    y = data.graph.y[data.validation]
    for name, logits in _rivals(data, teacher_outputs, config, observer).items():
        for role, found in rival_answers(data, logits, config).items():
            answers[role][name] = found
    valid, test = ({name: answers[role][name] for name in MODELS if name in answers[role]} for role in HELD_OUT)
    graph, metric, tested = data.graph, data.metric(config.metric), data.held_out(Role.TEST)
    test_y, degrees = graph.y[tested], np.diff(graph.adj.indptr)[tested]
    sizes = {role.name.lower(): len(data.labelled(role)) for role in (Role.TRAIN, *HELD_OUT)}
    card = Card(
        name=graph.name,
        dataset=graph.dataset,
        version=__version__,
        config=config.model_dump(mode="json"),
        graph=Sizes(
            nodes=graph.size, edges=graph.adj.nnz // 2, inputs=data.encoder.width, classes=len(graph.classes), **sizes
        ),
        metric=metric,
        validation=_scores(data, Role.VALID, valid),
        test=_scores(data, Role.TEST, test),
        curves={"teacher": teacher_outputs.curve, "student": trained.curve},
        trained=datetime.now(UTC).date().isoformat(),
        caution=own_teacher_caution(graph, config),
        flagging=flagging(data.target, decisions[0], validation=(y, valid["student"]), test=(test_y, test["student"])),
        **details(data.target, metric, test_y, test, degrees),
    )
    bundle = pack(data, trained, *decisions, card)
    return replace(bundle, card=bundle.card.model_copy(update={"importances": _importances(bundle, data)}))


def rival_answers(data: Prepared, logits: dict[Role, Floats], config: Config) -> dict[Role, Answers]:
    """The answers of a model other than the student, under its own calibration and threshold."""
    y = data.graph.y[data.validation]
    decision = data.target.calibrate(logits[Role.VALID], y, config)
    # A rival may well miss a precision that the student reaches.
    with suppress(InputError):
        decision = data.target.thresholded(decision, data.target.answers(logits[Role.VALID], decision), y, config)
    return {role: data.target.answers(logits[role], decision) for role in HELD_OUT}


def pack(data: Prepared, trained: TrainedStudent, with_edges: Decision, without_edges: Decision, card: Card) -> Bundle:
    """The student, with a store that has every node of the graph."""
    graph, network = data.graph, trained.inputs.network(data.encoder.width)
    store = trained.inputs.store(None)
    store.arrays["roles"] = data.roles.copy()
    return Bundle(
        network=network,
        store=replace(store, links=store.links.unshared()),
        target=data.target,
        with_edges=with_edges,
        without_edges=without_edges,
        encoder=data.encoder,
        id_column=graph.id_column,
        label_column=graph.label_column,
        ids=IdIndex.of(graph.ids, graph.size),
        card=card.model_copy(update={"profile": profile(data.x[sample_of(graph)], graph)}),
        first_rows=() if graph.ids else tuple(row_marks(data.x[:_MARKED_ROWS])),
    )


def _student_answers(
    data: Prepared, trained: TrainedStudent, config: Config
) -> tuple[tuple[Decision, Decision], ByRole]:
    """Its decisions with and without edges, and its answers, which come from the code that serves it."""
    target, y, network = data.target, data.graph.y[data.validation], trained.inputs.network(data.encoder.width)
    no_edges = {role: _without_edges(data, trained, role) for role in HELD_OUT}
    without = target.calibrate(no_edges[Role.VALID].logits, y, config)
    outputs = {role: {"student_no_edges": found} for role, found in no_edges.items()}
    for role in HELD_OUT:
        batch = data.batch(data.held_out(role))
        for name, strangers in (("student", False), ("student_new_neighbors", True)):
            model = Model(network, trained.inputs.store(role, without, strangers), target, without, without)
            outputs[role][name] = model.outputs(batch)
    served = outputs[Role.VALID]["student"]
    model = replace(model, with_edges=target.calibrate(served.logits, y, config))
    # Opinions were formed under `without`, so it has to stay.
    if config.neighbors == "facts":
        model = _calibrated_by_group(model, served, y, config)
    calibrated, both = model.answers(served), (model.with_edges, model.without_edges)
    with_edges, without = (target.thresholded(one, calibrated, y, config) for one in both)
    model = replace(model, with_edges=with_edges, without_edges=without)
    answers = {role: {name: model.answers(found) for name, found in outputs[role].items()} for role in HELD_OUT}
    return (with_edges, without), answers


def _calibrated_by_group(model: Model, served: Outputs, y: Array, config: Config) -> Model:
    """Where many nodes have no neighbours, they calibrate `without_edges`, and only the others `with_edges`.

    Having none says much about a node, so they are unlike nodes whose edges were withheld. Class weights and label
    thresholds aim at a score over all nodes, and stay shared.
    """
    groups = {"with_edges": served.linked, "without_edges": ~served.linked}
    if min(map(np.count_nonzero, groups.values())) < _MIN_GROUP or groups["without_edges"].mean() < _MANY_ALONE:
        return model
    shared = model.with_edges.model_dump(include={"weights", "threshold"})
    linked, alone = (model.target.calibrate(served.logits[rows], y[rows], config) for rows in groups.values())
    return replace(model, with_edges=linked.model_copy(update=shared), without_edges=alone.model_copy(update=shared))


def _without_edges(data: Prepared, trained: TrainedStudent, role: Role) -> Outputs:
    network, store = trained.inputs.network(data.encoder.width), trained.inputs.store(role)
    return Model(network, store, data.target, Decision(), Decision()).outputs(
        data.batch(data.held_out(role), Withheld.EDGES)
    )


def _rivals(
    data: Prepared, teacher: TeacherOutputs, config: Config, observer: Observer
) -> dict[str, dict[Role, Floats]]:
    """The logits of the models that the student is compared with."""
    by_view = {"teacher": teacher.logits} if teacher.exists else {}
    if teacher.trees or config.compare_trees:
        by_view["trees"] = teacher.trees or train_trees(data, config)
    found = {
        name: {role: logits[data.arrival(role)][data.held_out(role)] for role in HELD_OUT}
        for name, logits in by_view.items()
    }
    if teacher.exists and config.compare_mlp:
        floor = train_student(data, TeacherOutputs.none(), config.for_plain_mlp(), Renamed(observer, "mlp"))
        found["mlp"] = {role: _without_edges(data, floor, role).logits for role in HELD_OUT}
    return found


def _importances(bundle: Bundle, data: Prepared) -> dict[str, float]:
    """Nothing for a bare matrix, whose columns have no names for a reader."""
    if data.encoder.layout.columns is None:
        return {}
    nodes = data.held_out(Role.TEST)
    return dict(importances(bundle, data.batch(nodes[:: len(nodes) // SAMPLE + 1]))[:_IMPORTANCES])


def _scores(data: Prepared, role: Role, answers: dict[str, Answers]) -> Scores:
    y = data.graph.y[data.held_out(role)]
    scores = {name: data.target.scores(y, given) for name, given in answers.items()}
    if (dataset := data.graph.dataset or "").startswith("ogbn-"):
        for name, given in answers.items():
            scores[name]["accuracy"] = ogb_accuracy(dataset, y, given.predicted)
    return scores

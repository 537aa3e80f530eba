"""Stage 4: calibrate on validation nodes, score on test nodes, and pack the bundle."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from amendflow.arrays import Array, Floats, Nodes
from amendflow.config import Config
from amendflow.data.raw import ogb_accuracy
from amendflow.evaluation.drift import profile, sample_of
from amendflow.graph.graph import Role
from amendflow.model.bundle import Bundle
from amendflow.observer import SILENT, Observer, Renamed
from amendflow.preparation.prepared import Prepared
from amendflow.students.train import TrainedStudent, train_student
from amendflow.tables.columns import Table
from amendflow.targets import metrics
from amendflow.targets.calibration import calibrate
from amendflow.targets.decision import Decision, decide
from amendflow.teachers.outputs import TeacherOutputs
from amendflow.version import __version__

_DEGREE_BINS = {"0": 0, "1": 1, "2": 2, "3–4": 3, "5–9": 5, "10–29": 10, "30–99": 30, "100+": 100}
_CONFUSION_CLASSES = 30


@dataclass(frozen=True)
class _Answers:
    """One model's answers for some nodes."""

    chosen: Array
    probabilities: Floats


def evaluate(
    data: Prepared,
    teacher_outputs: TeacherOutputs,
    distilled: TrainedStudent,
    config: Config,
    observer: Observer = SILENT,
) -> Bundle:
    """Score every model as it would be served, and return the student with those scores on its card."""
    graph = data.graph
    held_out = {Role.VALID: data.validation, Role.TEST: data.labelled(Role.TEST)}
    context = {role: distilled.contexts.as_served(role, nodes) for role, nodes in held_out.items()}
    logits = {
        "student": {role: distilled.logits(nodes, context[role]) for role, nodes in held_out.items()},
        "student_no_edges": {role: distilled.logits(nodes, None) for role, nodes in held_out.items()},
    }
    if teacher_outputs.exists:
        logits = {
            "teacher": {role: teacher_outputs.logits[data.arrival(role)][nodes] for role, nodes in held_out.items()}
        } | logits
        if isinstance(graph.features, Table) if config.compare_mlp is None else config.compare_mlp:
            floor = train_student(data, TeacherOutputs.none(), config.replace(method="mlp"), Renamed(observer, "mlp"))
            logits["mlp"] = {role: floor.logits(nodes, None) for role, nodes in held_out.items()}

    prior = data.prior if data.imbalanced and config.decision == "auto" else None
    decisions = {name: calibrate(found[Role.VALID], graph.y[data.validation], prior) for name, found in logits.items()}

    def answers(name: str, role: Role) -> _Answers:
        alone = decisions["student_no_edges" if name == "student" else name]
        return _Answers(*decide(logits[name][role], context[role], decisions[name], alone))

    valid, test = ({name: answers(name, role) for name in logits} for role in held_out)
    card = _facts(data, config) | _details(data, held_out[Role.TEST], test)
    card |= {
        "validation": _scores(data, data.validation, valid),
        "test": _scores(data, held_out[Role.TEST], test),
        "curves": {"teacher": teacher_outputs.curve, "student": distilled.curve},
    }
    return pack(data, distilled, decisions["student"], decisions["student_no_edges"], card)


def pack(
    data: Prepared, distilled: TrainedStudent, with_edges: Decision, without_edges: Decision, card: dict[str, Any]
) -> Bundle:
    """The student, with a table that covers every node of the graph."""
    graph, whole = data.graph, len(data.views) - 1
    table = distilled.contexts.table(whole)
    return Bundle(
        network=distilled.student.network(),
        encoder=data.encoder,
        classes=graph.classes,
        with_edges=with_edges,
        without_edges=without_edges,
        id_column=graph.id_column,
        ids=graph.ids,
        table=table,
        known_context=distilled.contexts.of_known(whole, table),
        roles=data.roles,
        card=card | {"profile": profile(data.x[sample_of(graph)], graph)},
    )


def _scores(data: Prepared, nodes: Nodes, answers: dict[str, _Answers]) -> dict[str, dict[str, float]]:
    y, rare = data.graph.y[nodes], int(data.prior.argmin())
    scores = {name: metrics.all_scores(y, given.chosen, given.probabilities, rare) for name, given in answers.items()}
    if (dataset := data.graph.dataset or "").startswith("ogbn-"):
        for name, given in answers.items():
            scores[name]["accuracy"] = ogb_accuracy(dataset, y, given.chosen)
    return scores


def _facts(data: Prepared, config: Config) -> dict[str, Any]:
    graph = data.graph
    sizes = {
        "nodes": graph.size,
        "edges": graph.adj.nnz // 2,
        "inputs": data.encoder.width,
        "classes": len(graph.classes),
    }
    sizes |= {role.name.lower(): len(data.labelled(role)) for role in (Role.TRAIN, Role.VALID, Role.TEST)}
    return {
        "name": graph.name,
        "dataset": graph.dataset,
        "version": __version__,
        "config": config.model_dump(mode="json"),
        "graph": sizes,
        "metric": data.metric(config.metric),
    }


def _details(data: Prepared, nodes: Nodes, answers: dict[str, _Answers]) -> dict[str, Any]:
    """The student's results by class and by confidence, and every model's by degree."""
    y, classes, student = data.graph.y[nodes], len(data.graph.classes), answers["student"]
    bins = np.digitize(np.diff(data.graph.adj.indptr)[nodes], list(_DEGREE_BINS.values())) - 1
    used, bins, counts = np.unique(bins, return_inverse=True, return_counts=True)
    common = np.sort(np.argsort(-np.bincount(y, minlength=classes), kind="stable")[:_CONFUSION_CLASSES])
    return {
        "per_class": _lists(metrics.per_class(y, student.chosen, classes)),
        "confusion": _lists(
            {"classes": common, "counts": metrics.confusion(y, student.chosen, classes)[common][:, common]}
        ),
        "reliability": {name: _lists(metrics.reliability(y, given.probabilities)) for name, given in answers.items()},
        "by_degree": {
            "bins": np.array(list(_DEGREE_BINS))[used].tolist(),
            "nodes": counts.tolist(),
            "accuracy": _lists(
                {name: np.bincount(bins, given.chosen == y) / counts for name, given in answers.items()}
            ),
        },
    }


def _lists(arrays: dict[str, Array]) -> dict[str, Any]:
    return {name: array.tolist() for name, array in arrays.items()}

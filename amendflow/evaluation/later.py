"""Scoring a trained model on labelled nodes that came later."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from amendflow.arrays import Array, Frame, Nodes, Series
from amendflow.data.classes import unlabelled_rows
from amendflow.errors import InputError, option
from amendflow.evaluation.change import LABELS, Change, Drift
from amendflow.evaluation.drift import column_drift, label_drift, some_of
from amendflow.evaluation.edge_drift import batch_drift
from amendflow.evaluation.findings import FEW_NODES
from amendflow.graph.graph import Role
from amendflow.model.bundle import Bundle
from amendflow.model.model import Outputs
from amendflow.serving.batches import Batches, Coverage
from amendflow.serving.frames import NodeRows, read_edge_table, read_nodes, together
from amendflow.tables.cells import as_text
from amendflow.tables.files import header_with, read_whole
from amendflow.tables.format import FileFormat
from amendflow.tables.parse import parse_table
from amendflow.tables.sheet import Sheet, texts
from amendflow.targets.base import Target
from amendflow.targets.decision import Answers

_SHOWN = 5


class LaterOptions(FileFormat):
    """How later nodes are read and predicted."""

    now: bool = False
    """With a time column, let every node see all that is known and given."""
    label: str | None = None
    """The label column, if not the one that the model was trained on."""
    unlabelled: str | None = None
    """A label that stands for no label."""

    def check(self, bundle: Bundle) -> None:
        """Refuse what would have no effect on this model."""
        if self.now and not bundle.store.clock:
            raise InputError(f"{option('now', True)} has no effect: the model has no time column. Leave it out.")


@dataclass(frozen=True)
class Counts:
    """What became of the node table's rows. Each is counted once, under the first of these that fits."""

    rows: int
    trained_on: int
    unlabelled: int
    unknown_label: int
    scored: int


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A model's scores on later nodes, beside those that it shipped with."""

    metric: str
    """The one by which the model was chosen."""
    scores: dict[str, float]
    shipped: dict[str, float]
    constant: dict[str, float]
    """Those of the best constant answer for the same nodes."""
    drift: Drift
    counts: Counts
    coverage: Coverage
    """Of the whole edge table, and of the scored nodes."""
    unknown_labels: tuple[str, ...]
    """The commonest few of the labels that the model cannot give."""
    y: Array
    answers: Answers

    def notes(self) -> list[str]:
        """Sentences on all that was left out, and on what else limits the scores."""
        counts, coverage = self.counts, self.coverage
        unknown = ", ".join(map(repr, self.unknown_labels))
        sentences = (
            (counts.trained_on, "Left out {:,} nodes that the model trained on."),
            (counts.unlabelled, "Left out {:,} nodes that have no label."),
            (counts.unknown_label, "Left out {:,} nodes with a label that the model cannot give, such as {unknown}."),
            (coverage.edges_passed_over, "Passed over {:,} edges: an end is not a known node."),
            (coverage.nodes_without_edges, "{:,} of the scored nodes have no edges, so only their columns counted."),
            (counts.scored * (counts.scored < FEW_NODES), "Only {:,} nodes were scored, so the scores are rough."),
            (self.metric not in self.scores, "All scored nodes have one label, so a ranking cannot be scored."),
        )
        return [sentence.format(count, unknown=unknown) for count, sentence in sentences if count]

    def as_dict(self) -> dict[str, Any]:
        """What `amend evaluate --json` prints."""
        return {
            "scores": self.scores,
            "drift": self.drift.names,
            "drift_details": self.drift.details(),
            "metric": self.metric,
            "shipped": self.shipped,
            "constant": self.constant,
            "nodes": vars(self.counts),
            "unknown_labels": list(self.unknown_labels),
        } | self.coverage._asdict()


def evaluate_later(
    bundle: Bundle, nodes: Path | Frame, edges: Path | Frame | None = None, options: LaterOptions | None = None
) -> Evaluation:
    """Predict all of `nodes` as `amend predict` does, and score those whose labels the model has not learnt from.

    Args:
        bundle: The model.
        nodes: A node table with a label column, which reaches no prediction.
        edges: Edges among these nodes and the known ones.
        options: How to read and predict them.

    Example:
        >>> from amendflow import distill
        >>> from amendflow.data.example import example_tables
        >>> nodes, edges = example_tables(500)
        >>> model = distill(nodes.assign(label=nodes.label[:400]), edges).predictor.bundle
        >>> evaluate_later(model, nodes).counts.scored == int(nodes.label[400:].count())
        True
    """
    options = options or LaterOptions()
    options.check(bundle)
    if isinstance(nodes, Path):
        sheet = read_whole(nodes, header_with(bundle.id_column, nodes), options)
    else:
        sheet = Sheet(nodes, "The node table", decimal=options.decimal)
    cells = sheet.column(options.label or bundle.label_column, f"Name the column of labels with {option('label')}.")
    if not len(sheet):
        raise InputError(f"{sheet.name} is empty: it has no nodes to score.")
    y, unknown = _labels(bundle.target, cells, unlabelled_rows(sheet, cells, options.unlabelled))
    rows = read_nodes(bundle, sheet, options.now)
    given = together(bundle, rows, read_edge_table(bundle, edges, rows.ids, options))
    _, placed, outputs = Batches(bundle).outputs(given, options.now)

    known, trained = placed.batch.nodes < bundle.store.size, np.zeros(len(sheet), bool)
    # Validation labels chose the epoch and set the calibration.
    trained[known] = np.isin(bundle.roles[placed.batch.nodes[known]], (Role.TRAIN, Role.VALID))
    labelled, unknown = bundle.target.labelled(y), unknown & ~trained
    scored = np.flatnonzero(labelled & ~trained)
    unlabelled = ~(trained | labelled | unknown)
    counts = Counts(len(sheet), int(trained.sum()), int(unlabelled.sum()), int(unknown.sum()), len(scored))
    strange = tuple(text[:80] for text in texts(cells[unknown]).value_counts().index[:_SHOWN])
    if not len(scored):
        raise _nothing_to_score(sheet, counts, strange)

    outputs = Outputs(*(part[scored] for part in vars(outputs).values()))
    target, y, answers = bundle.target, y[scored], bundle.answers(outputs)
    drift = _column_drift(bundle, sheet, rows, some_of(scored))
    drift += batch_drift(bundle, placed.batch, scored) + label_drift(bundle, y)
    if strange:
        sentence = f"{counts.unknown_label:,} nodes have a label that is new, such as {strange[0]!r}"
        drift += Drift((Change(LABELS, sentence),))
    scores, constant = (target.scores(y, found) for found in (answers, target.constant(y)))
    card, coverage = bundle.card, Coverage.of(placed, outputs)
    return Evaluation(card.metric, scores, card.test["student"], constant, drift, counts, coverage, strange, y, answers)


def _labels(target: Target, cells: Series, none: Array) -> tuple[Array, Array]:
    """The labels, and a mark on the rows whose label the model cannot hold. Those have none."""
    values = [None if skipped else cell for cell, skipped in zip(cells.tolist(), none.tolist(), strict=True)]
    codes = pd.factorize(pd.Series(list(map(as_text, values)), dtype="str"))[0]
    distinct = [values[row] for row in np.unique(codes, return_index=True)[1].tolist()]
    y, unknown = _parse(target, distinct)
    return y[codes], unknown[codes]


def _parse(target: Target, cells: list[Any]) -> tuple[Array, Array]:
    """Halves the cells until each that `target` refuses stands alone."""
    try:
        return target.parse(cells), np.zeros(len(cells), bool)
    except InputError:
        if len(cells) == 1:
            return target.parse([None]), np.ones(1, bool)
    first, second = _parse(target, cells[: len(cells) // 2]), _parse(target, cells[len(cells) // 2 :])
    return np.concatenate([first[0], second[0]]), np.concatenate([first[1], second[1]])


def _column_drift(bundle: Bundle, sheet: Sheet, rows: NodeRows, nodes: Nodes) -> Drift:
    columns = bundle.encoder.layout.columns
    return column_drift(bundle, rows.x[nodes], parse_table(sheet, columns) if columns else rows.x, nodes, later=True)


def _nothing_to_score(sheet: Sheet, counts: Counts, strange: tuple[str, ...]) -> InputError:
    reasons = {
        "the model trained on {:,}": counts.trained_on,
        "{:,} have no label": counts.unlabelled,
        "{:,} have a label that the model does not know": counts.unknown_label,
    }
    found = ", and ".join(reason.format(count) for reason, count in reasons.items() if count)
    example = f", such as {strange[0]!r}" if strange else ""
    return InputError(
        f"{sheet.name} leaves nothing to score: of its {counts.rows:,} nodes, {found}{example}. "
        "Give nodes that were labelled after training."
    )

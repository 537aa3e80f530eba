"""The page that answers: can I ship this model?"""

import math
from pathlib import Path

import numpy as np

from amendflow.evaluation.findings import judge, margin
from amendflow.evaluation.names import BLIND, METRICS, MODELS, is_share, shown
from amendflow.evaluation.timing import typical_latencies
from amendflow.files import open_output
from amendflow.model.bundle import Bundle
from amendflow.model.card import Card
from amendflow.observer import SILENT, Observer
from amendflow.reasons.overall import score_name
from amendflow.report import figures
from amendflow.report.completion import completed_card
from amendflow.report.later_report import Later as Later
from amendflow.report.later_report import later_page
from amendflow.report.page import Part, Table, Terms, render
from amendflow.report.parts import closer_look, identity, score_table
from amendflow.serving.predictor import Predictor

_MEANINGS = {
    "teacher": "The slow model that the student learnt from.",
    "student": "The small MLP that ships.",
    "student_new_neighbors": "The student when the label of no neighbour is known.",
    "student_no_edges": "The student when it is told of no neighbours.",
    "trees": "LightGBM on a node's columns and on facts about its neighbours.",
    "mlp": "An MLP that was trained on the columns alone.",
    "constant": "The same answer for every node, chosen with the test labels in sight.",
    "shuffled": "The student's answers, given to the wrong nodes: what guessing scores.",
}


def write_report(bundle: Bundle, path: Path, observer: Observer = SILENT, *, later: Later | None = None) -> None:
    """Write one self-contained HTML page about a model.

    Args:
        bundle: The model, of any format.
        path: The file to write or replace.
        observer: Told of the training of a plain MLP, which a run on a built-in graph leaves until now.
        later: Makes the page about these nodes, in place of the test nodes.

    Example:
        >>> import tempfile
        >>> import amendflow
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     write_report(amendflow.distill("demo:500").predictor.bundle, Path(folder, "report.html"))
    """
    page = later_page(bundle, later) if later else _page(bundle, completed_card(bundle, observer))
    with open_output(path) as file:
        file.write(page.encode(errors="replace"))


def _page(bundle: Bundle, card: Card) -> str:
    verdict, findings = judge(card, bundle.classes)
    parts: list[Part | None] = [
        _scores(card),
        _leads(card),
        *closer_look(card, bundle.classes),
        figures.importances(card, score_name(bundle)) if card.importances else None,
        figures.by_degree(card) if card.by_degree.get("bins") else None,
        figures.curves(card),
        _costs(bundle),
        _terms(card),
        Table("Settings", ["setting", "value"], list(card.config.items()), folded=True),
    ]
    sizes = card.graph
    graph = f"{sizes.nodes:,} nodes, {sizes.edges:,} edges and {sizes.train:,} training labels"
    about = f"{identity(card)} It predicts {bundle.target.describe()}, from {graph}."
    return render(f"Can I ship {card.name}?", about, [*filter(None, parts)], findings, verdict)


def _scores(card: Card) -> Table:
    scores = card.test | {"constant": card.blind["constant"]}
    rows = {name: scores[model] for model, name in (MODELS | BLIND).items() if model in scores}
    new = "new to every model" if card.config["setting"] == "inductive" else "whose columns and edges training saw"
    return score_table(card, rows, f"On {card.graph.test:,} test nodes, {new}.")


def _leads(card: Card) -> Table:
    metric, rows = card.judged_by, []
    for model, name in (MODELS | BLIND).items():
        if model != "student" and model in card.noise and math.isfinite((lead := margin(card, model)).error):
            gap = f"{'+' * (lead.gap > 0)}{shown(metric, lead.gap)} ± {shown(metric, lead.width)}"
            rows.append([name, gap, "better" if lead.ahead else "worse" if lead.behind else "unclear"])
    note = (
        f"In {'points of ' * is_share(metric)}{METRICS[metric]}. A margin is half of a 95% interval from a paired "
        "bootstrap of the test nodes. It leaves out the luck of training, which more seeds would show."
    )
    return Table("The student's lead", ["over", "lead", "student is"], rows, note)


def _costs(bundle: Bundle) -> Table:
    seconds = typical_latencies(Predictor(bundle))
    rows = [
        ["one prediction, median", f"{1e6 * np.median(seconds):,.0f} µs"],
        ["one prediction, 99th percentile", f"{1e6 * np.quantile(seconds, 0.99):,.0f} µs"],
        ["parameters", f"{bundle.network.size:,}"],
        ["whole bundle", f"{sum(map(len, bundle.files().values())) / 1e6:,.2f} MB"],
    ]
    note = "Measured as this page was written: predict_one on a typical node."
    return Table("Latency and size", ["", ""], rows, note)


def _terms(card: Card) -> Terms:
    names = (MODELS | BLIND).items()
    return Terms("The models", {name: _MEANINGS[model] for model, name in names if model in card.test | card.blind})

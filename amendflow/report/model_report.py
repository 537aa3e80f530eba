"""The page that answers: can I ship this model?"""

from pathlib import Path
from typing import Any

import numpy as np

from amendflow.errors import AmendError
from amendflow.evaluation.names import METRICS, MODELS
from amendflow.evaluation.timing import typical_latencies
from amendflow.files import atomic
from amendflow.model.bundle import Bundle
from amendflow.observer import SILENT, Observer
from amendflow.report import figures
from amendflow.report.page import Picture, Table, render
from amendflow.serving.predictor import Predictor

FEW_NODES = 200
POORLY_CALIBRATED = 0.08
RARELY_FOUND = 0.3


def write_report(bundle: Bundle, path: Path, observer: Observer = SILENT) -> None:
    card = bundle.card | {"test": bundle.card["test"] | _missing_floor(bundle.card, observer)}
    config, sizes = card["config"], card["graph"]
    metrics = [metric for metric in METRICS if metric in card["test"]["student"]]
    scores = [
        [MODELS[model], *(f"{100 * card['test'][model][m]:.1f}" for m in metrics)]
        for model in MODELS
        if model in card["test"]
    ]
    by_class = card["per_class"]
    classes = [
        [
            name,
            *(f"{100 * by_class[key][i]:.1f}" for key in ("precision", "recall", "f1")),
            f"{by_class['support'][i]:,}",
        ]
        for i, name in enumerate(bundle.classes)
    ]
    seconds = typical_latencies(Predictor(bundle))
    costs = [
        ["one prediction, median", f"{1e6 * np.median(seconds):.0f} µs"],
        ["one prediction, 99th percentile", f"{1e6 * np.quantile(seconds, 0.99):.0f} µs"],
        ["parameters", f"{bundle.network.size:,}"],
        ["whole bundle", f"{sum(map(len, bundle.files().values())) / 1e6:.2f} MB"],
    ]
    new = "new to every model" if config["setting"] == "inductive" else "whose features and edges training saw"
    parts: list[Table | Picture] = [
        Table("Scores", ["%", *map(METRICS.__getitem__, metrics)], scores, f"On {sizes['test']:,} test nodes, {new}."),
        Picture("Accuracy by degree", figures.by_degree(card)),
        Table(
            "The student by class",
            ["class", "precision", "recall", "F1", "test nodes"],
            classes,
            folded=len(classes) > 30,
        ),
        Picture("Confusion matrix", figures.confusion(card, bundle.classes), "The student; 30 classes at most."),
        Picture("Calibration", figures.calibration(card), "A dot's area shows its number of test nodes."),
        Picture("Training", figures.curves(card)),
        Table("Latency and size", ["", ""], costs, "Measured just now on this machine: predict_one on a typical node."),
        Table("Settings", ["setting", "value"], list(config.items()), folded=True),
    ]
    subtitle = (
        f"{sizes['nodes']:,} nodes, {sizes['edges']:,} edges, {sizes['classes']} classes, {sizes['train']:,} training "
        f"labels. Method {config['method']}, preset {config['preset']}, seed {config['seed']}."
    )
    with atomic(path) as scratch:
        scratch.write_text(render(f"Can I ship {card['name']}?", subtitle, parts, _findings(bundle, card)), "utf-8")


def _missing_floor(card: dict[str, Any], observer: Observer) -> dict[str, Any]:
    """Runs on built-in graphs skip the plain MLP to save time, since it can be trained on the same split now."""
    if "mlp" in card["test"] or card["config"]["method"] == "mlp" or not card["dataset"]:
        return {}
    from amendflow.api import distill
    from amendflow.data.catalog import load_dataset

    try:
        graph = load_dataset(card["dataset"], observer)
        result = distill(
            graph, observer=observer, **card["config"] | {"method": "mlp", "refit": False, "device": "auto"}
        )
    except AmendError:
        return {}
    return {"mlp": result.scores["student"]} if result.predictor.bundle.card["graph"] == card["graph"] else {}


def _findings(bundle: Bundle, card: dict[str, Any]) -> list[tuple[bool, str]]:
    """Each says whether it is good news. A gap counts when it is past twice the score's standard error."""
    test, nodes = card["test"], card["graph"]["test"]
    metric = card["metric"] if card["metric"] in test["student"] else "accuracy"
    score = {model: 100 * scores[metric] for model, scores in test.items()}
    student, name = score["student"], METRICS[metric]
    noise = max(2 * np.sqrt(student * (100 - student) / nodes), 1)
    findings = []
    if "teacher" in score:
        text = f"The student's {name} is {student:.1f}, against {score['teacher']:.1f} for its teacher."
        findings.append((student > score["teacher"] - noise, f"{text} Gaps under about {noise:.1f} may be chance."))
    if "mlp" in score:
        helps = student > score["mlp"] + noise
        findings.append(
            (helps, f"A plain MLP scores {score['mlp']:.1f}, so the graph {'helps' if helps else 'adds little'}.")
        )
    elif "teacher" in score:
        findings.append((False, "No plain MLP was trained to compare with. Train with compare_mlp set to true."))
    if (alone := score["student_no_edges"]) < student - noise:
        findings.append((False, f"Without edges the student scores {alone:.1f}: send each node's neighbours."))
    error = test["student"]["calibration_error"]
    findings.append((error < POORLY_CALIBRATED, f"Its confidence is off by {100 * error:.1f} points on average."))
    by_class = zip(bundle.classes, card["per_class"]["recall"], card["per_class"]["support"], strict=True)
    if missed := [repr(label) for label, recall, support in by_class if support and recall < RARELY_FOUND]:
        findings.append((False, f"It finds under {RARELY_FOUND:.0%} of the nodes of: {', '.join(missed[:10])}."))
    for applies, text in (
        (nodes < FEW_NODES, f"There are only {nodes} test nodes, so every figure here is rough."),
        (
            card["config"]["setting"] == "transductive",
            "These scores say little about new nodes. Train inductively for that.",
        ),
        (card["config"]["refit"], "The shipped model was refitted on all labels after these scores were taken."),
    ):
        findings += [(False, text)] * applies
    return findings

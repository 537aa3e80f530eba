"""From the JSON of a request to that of its answer."""

from typing import Any

from amendflow.errors import InputError
from amendflow.serving.live import Version
from amendflow.serving.messages import Batch, Node, parse_body, read_message, read_nodes
from amendflow.serving.records import EdgeReader
from amendflow.targets.decision import Prediction


def answer_node(version: Version, body: bytes) -> dict[str, Any]:
    """For `POST /predict`."""
    node, predictor = read_message(Node, parse_body(body)), version.predictor
    if not node.explain:
        return _counted(
            version, predictor.predict_one(node.features, node.neighbors, node_id=node.id, edges=node.edges)
        )
    found = predictor.explain(node.features, node.neighbors, node_id=node.id, edges=node.edges, reasons=node.explain)
    return _counted(version, found.prediction)


def answer_batch(version: Version, body: bytes) -> dict[str, Any]:
    """For `POST /predict/batch`. A node's own `edges` join the batch's, and its own `explain` goes before that."""
    batch = read_message(Batch, parse_body(body))
    nodes, edges = read_nodes(Node, batch.nodes), batch.edges or []
    reader = EdgeReader(version.predictor.bundle.store.layout)
    for place, node in enumerate(nodes):
        if node.edges:
            try:
                list(map(reader.values, reader.rows(node.edges)))
            except InputError as error:
                raise InputError(f"nodes.{place}: {error}") from None
            if node.id is None:
                raise InputError(f"nodes.{place}: edges need the node's own id, to tell which end it is.")
            edges += node.edges
    records = [{"id": node.id, "features": node.features, "neighbors": node.neighbors} for node in nodes]
    wanted = [(batch.explain if node.explain is None else node.explain) or 0 for node in nodes]
    found = version.predictor.predict_many(records, edges, explain=max(wanted, default=0))
    answers = [_with_reasons(_counted(version, one), count) for one, count in zip(found, wanted, strict=True)]
    return {"predictions": answers, "model": version.name}


def _counted(version: Version, prediction: Prediction) -> dict[str, Any]:
    answer = prediction.as_dict()
    version.counts.record(answer, getattr(prediction, "labels", (prediction.label,)), prediction.unknown_neighbors)
    answer["model"] = version.name
    return answer


def _with_reasons(answer: dict[str, Any], count: int) -> dict[str, Any]:
    """With no more than `count`."""
    if not count:
        answer.pop("explanation", None)
        return answer
    told = answer["explanation"]
    told["rest"] += sum(reason["effect"] for reason in told["reasons"][count:])
    told["reasons"], told["neighbors"] = told["reasons"][:count], told["neighbors"][:count]
    return answer

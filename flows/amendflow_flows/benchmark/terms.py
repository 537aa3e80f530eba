"""The words on the benchmark's page, explained for a reader who has not read the paper."""

import re

from amendflow.report.page import Terms
from amendflow_flows.benchmark.rows import BESIDE_AMEND, ROWS

MEANINGS = {
    ROWS["amend-paper"].title: "Our own run of the method as the paper describes it. It is not the published figure.",
    ROWS["amend"].title: "Our own run of the method with amendflow's additions, as amend run trains it.",
    BESIDE_AMEND["amend-teacher"].title: "The model that AMEND (default) imitates. On tables it is usually a blend of "
    "boosted trees and a network, both on facts about each node's neighbours.",
    BESIDE_AMEND["trees"].title: "LightGBM on a node's own columns and on facts about its neighbours.",
    "teacher": "A graph model, which reads a node's neighbours. A student is a small MLP trained to imitate it.",
    "MLP": "A plain neural network on a node's own features, with no teacher and no edges.",
    "GCN": "Graph convolutional network: a graph model that averages over neighbours.",
    "GAT": "Graph attention network: a graph model that learns how much each neighbour counts.",
    "SAGE": "GraphSAGE: a graph model that weighs a node and the mean of its neighbours separately.",
    "NAGphormer": "A graph model: a transformer over a node's features, averaged at each number of hops.",
    "GT": "The paper's graph transformer, which teaches the published students unless another is named.",
    "GLNN": "A student that imitates the teacher's answers from a node's own features.",
    "NOSMOG": "A student that also reads a node's position in the graph, and is trained to withstand noise.",
    "VQGraph": "A student that also imitates the code that the teacher gives to each node's neighbourhood.",
    "transductive": "Training sees the test nodes' features and edges, but not their labels.",
    "new nodes": "Test nodes that training never saw, nor their edges. Also called inductive.",
    "no edges": "The same student, asked about a node without being told its neighbours.",
    "seed": "One repetition, with its own random draws. Models are compared under the same seeds.",
    "Δ": "The first model's accuracy minus the second's, in points.",
    "ACKA": "The paper's loss that aligns the student's embeddings with the teacher's, along the graph's edges.",
    "RAD": "NOSMOG's loss that makes the student match the teacher's similarities between nodes.",
    "mixup": "The student also imitates the teacher on blends of two nodes.",
    "positions": "Further inputs that say where in the graph a node lies.",
    "context": "Further inputs that sum up what is known about a node's neighbours.",
    "t-SNE": "A flat map of embeddings, on which similar nodes lie close together. Its axes have no meaning.",
    "silhouette": "From −1 to 1, and higher where classes are tighter and further apart. Measured before t-SNE.",
}


def terms_in(text: str) -> Terms:
    """The terms that `text` uses."""
    used = [term for term in MEANINGS if re.search(rf"(?<!\w){re.escape(term)}s?(?!\w)", text, re.IGNORECASE)]
    return Terms("Terms", {term: MEANINGS[term] for term in used})

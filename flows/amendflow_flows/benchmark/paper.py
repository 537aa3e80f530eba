"""The paper, and the mean accuracies (%) in its Table 1."""

CITATION = (
    "Hong, Lin, Ma, Li and Lu, “Aggregation Mechanism Based Graph Heterogeneous Networks Distillation”, IJCAI 2025"
)
GRAPHS = ("cora", "citeseer", "pubmed", "computers", "photo", "corafull", "cs", "physics")

_ROWS = {
    "mlp": (77.96, 65.30, 71.82, 75.74, 78.46, 55.72, 73.68, 77.29),
    "gcn": (90.19, 77.86, 86.56, 89.93, 94.05, 61.76, 92.92, 96.18),
    "gat": (90.56, 78.46, 87.01, 90.82, 94.64, 64.47, 93.61, 96.17),
    "sage": (90.78, 78.61, 88.31, 90.04, 94.77, 67.24, 93.87, 96.58),
    "nagphormer": (91.01, 78.31, 89.83, 91.35, 95.68, 70.51, 95.75, 96.68),
    "glnn": (90.37, 76.37, 86.74, 90.22, 93.79, 68.75, 95.55, 96.61),
    "nosmog": (90.49, 76.58, 88.23, 90.40, 94.97, 69.28, 95.56, 96.45),
    "vqgraph": (90.19, 76.30, 88.13, 91.17, 93.07, 69.33, 95.66, 96.88),
    "amend-paper": (91.30, 78.92, 90.54, 92.44, 96.01, 71.02, 96.31, 97.22),
}

TABLE_1 = {(model, graph): score for model, row in _ROWS.items() for graph, score in zip(GRAPHS, row, strict=True)}

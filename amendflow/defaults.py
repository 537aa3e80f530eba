"""The settings whose defaults depend on the graph."""

from amendflow.chosen import chosen
from amendflow.config import OWN_TEACHER, Config
from amendflow.errors import InputError, option
from amendflow.graph.graph import Graph
from amendflow.methods import is_amend
from amendflow.tables.columns import Table
from amendflow.targets.base import MAX_TOLD
from amendflow.targets.classes import Classes
from amendflow.teachers import FACT_TEACHERS

MANY_CLASSES = 200
"""Each class needs trees of its own, so with more a comparison with trees would outlast the training."""
WIDE = 256
"""More numbers than this in a row are taken for a bag of words or an embedding."""


def check_names(config: Config) -> None:
    """Refuse a method, a teacher or a loss that does not exist, before any graph is read."""
    for registry, name in chosen(config):
        registry.check(name)


def settle(config: Config, graph: Graph) -> Config:
    """`config` with nothing left to `auto` but the metric and the device. Settling twice changes nothing."""
    check_names(config)
    graph.target.check(config.metric, config)
    teachers = set(config.ensemble or (config.teacher,))
    if OWN_TEACHER in teachers and graph.teacher_logits is None:
        raise InputError(f"Give your own teacher itself, or its predictions, as {option('teacher')}.")
    if config.codebook and teachers & {OWN_TEACHER, *FACT_TEACHERS}:
        raise InputError("A codebook, which vqgraph needs, is part of a graph network. Choose one as the teacher.")
    as_published = not is_amend(config.method) or not config.context
    if config.neighbors == "facts" and as_published:
        raise InputError("Only a student with a context reads facts: not a baseline, nor with context=false.")
    neighbors = config.neighbors
    if neighbors == "auto":
        neighbors = "facts" if not as_published and _suits_facts(graph, teachers) else "opinions"
    usual = "blend" if neighbors == "facts" and not config.codebook else "gt"
    tables = isinstance(graph.features, Table)
    left_open = {name: tables for name in ("refit", "compare_mlp", "compare_trees") if getattr(config, name) is None}
    if config.compare_trees is None and graph.target.width > MANY_CLASSES:
        left_open["compare_trees"] = False
    return config.replace(
        neighbors=neighbors,
        teacher=usual if config.teacher == "auto" else config.teacher,
        ensemble=[usual if name == "auto" else name for name in config.ensemble],
        **left_open,
    )


def _suits_facts(graph: Graph, teachers: set[str]) -> bool:
    """Opinions do better only for classes on plain edges, where nodes are documents or the classes are many."""
    if (
        graph.clock
        or not graph.edge_layout.plain
        or not isinstance(graph.target, Classes)
        or teachers & {*FACT_TEACHERS}
    ):
        return True
    if teachers != {"auto"} or not isinstance(graph.features, Table) or graph.target.width > MAX_TOLD:
        return False
    columns = graph.features.columns
    documents = bool(columns) and all(column.kind == "text" for column in columns)
    return not documents and sum(column.size for column in columns if not column.has_tokens) <= WIDE

"""Ways to train a student. A new method is one file here and one line in `METHODS`."""

from typing import TYPE_CHECKING

from amendflow.registry import Registry

if TYPE_CHECKING:
    from amendflow.students.base import Method

METHODS = {
    "amend": "amendflow.students.amend:Amend",
    "glnn": "amendflow.students.glnn:Glnn",
    "nosmog": "amendflow.students.nosmog:Nosmog",
    "vqgraph": "amendflow.students.vqgraph:VqGraph",
    "mlp": "amendflow.students.mlp:Mlp",
}
BASELINES = ("glnn", "nosmog", "vqgraph", "mlp")
"""These stay as they were published."""
METHOD_REGISTRY = Registry("method", METHODS, "amendflow.students.base:Method")
LOSS_REGISTRY = Registry("loss", {})


def method_class(name: str) -> "type[Method]":
    found: type[Method] = METHOD_REGISTRY.load(name)
    return found


def is_amend(name: str) -> bool:
    """Whether the method is AMEND or a subclass of it. Those read neighbour facts, and can be tuned."""
    if name in METHODS:
        return name == "amend"
    return issubclass(method_class(name), method_class("amend"))

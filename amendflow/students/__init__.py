"""Ways to train a student. A new method is one file here and one line in `METHODS`."""

from typing import TYPE_CHECKING

from amendflow.registry import look_up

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


def method_class(name: str) -> "type[Method]":
    found: type[Method] = look_up("method", name, METHODS)
    return found

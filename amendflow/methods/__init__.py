"""Ways to train a student. A new method is one file here and one line in `METHODS`."""

from typing import TYPE_CHECKING

from amendflow.registry import look_up

if TYPE_CHECKING:
    from amendflow.methods.base import Method

METHODS = {
    "amend": "amendflow.methods.amend:Amend",
    "glnn": "amendflow.methods.glnn:Glnn",
    "nosmog": "amendflow.methods.nosmog:Nosmog",
    "vqgraph": "amendflow.methods.vqgraph:VqGraph",
    "mlp": "amendflow.methods.mlp:Mlp",
}


def method_class(name: str) -> "type[Method]":
    found: type[Method] = look_up("method", name, METHODS)
    return found

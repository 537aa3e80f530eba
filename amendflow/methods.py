"""The ways to train a student, by name. A new one of ours is a file in `students/` and a line in `METHODS`."""

from amendflow.registry import Registry

METHODS = {
    "amend": "amendflow.students.amend:Amend",
    "glnn": "amendflow.students.glnn:Glnn",
    "nosmog": "amendflow.students.nosmog:Nosmog",
    "vqgraph": "amendflow.students.vqgraph:VqGraph",
    "mlp": "amendflow.students.mlp:Mlp",
}
METHOD_REGISTRY = Registry("method", METHODS, "amendflow.students.base:Method")
LOSS_REGISTRY = Registry("loss", {})


def is_amend(name: str) -> bool:
    """Whether the method is AMEND or a subclass of it. Only those read neighbour facts, and can be tuned."""
    if name in METHODS:
        return name == "amend"
    return issubclass(METHOD_REGISTRY.load(name), METHOD_REGISTRY.load("amend"))

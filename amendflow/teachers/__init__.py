"""Teachers. A new graph network is one file here and one line in `TEACHERS`."""

from typing import TYPE_CHECKING

from amendflow.config import OWN_TEACHER
from amendflow.registry import Registry

if TYPE_CHECKING:
    from amendflow.teachers.base import Teacher

TEACHERS = {
    "gt": "amendflow.teachers.multi_scope:MultiScope",
    "nagphormer": "amendflow.teachers.nagphormer:NAGphormer",
    "gcn": "amendflow.teachers.message_passing:GCN",
    "gat": "amendflow.teachers.message_passing:GAT",
    "sage": "amendflow.teachers.message_passing:SAGE",
}
FACT_TEACHERS = {"trees": ("trees",), "blend": ("trees", "network")}
"""The teachers that read neighbour facts, with their members."""
TEACHER_REGISTRY = Registry(
    "teacher", TEACHERS, "amendflow.teachers.base:Teacher", ("auto", *FACT_TEACHERS, OWN_TEACHER)
)


def teacher_class(name: str) -> "type[Teacher]":
    found: type[Teacher] = TEACHER_REGISTRY.load(name)
    return found

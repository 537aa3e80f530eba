"""Teachers and the student. A new teacher is one file here and one line in `TEACHERS`."""

from typing import TYPE_CHECKING

from amendflow.registry import look_up

if TYPE_CHECKING:
    from amendflow.models.teacher import Teacher

TEACHERS = {
    "gt": "amendflow.models.multi_scope:MultiScope",
    "nagphormer": "amendflow.models.nagphormer:NAGphormer",
    "gcn": "amendflow.models.message_passing:GCN",
    "gat": "amendflow.models.message_passing:GAT",
    "sage": "amendflow.models.message_passing:SAGE",
}


def teacher_class(name: str) -> "type[Teacher]":
    found: type[Teacher] = look_up("teacher", name, TEACHERS)
    return found

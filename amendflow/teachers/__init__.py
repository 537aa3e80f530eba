"""Teachers and the student. A new teacher is one file here and one line in `TEACHERS`."""

from typing import TYPE_CHECKING

from amendflow.registry import look_up

if TYPE_CHECKING:
    from amendflow.teachers.base import Teacher

TEACHERS = {
    "gt": "amendflow.teachers.multi_scope:MultiScope",
    "nagphormer": "amendflow.teachers.nagphormer:NAGphormer",
    "gcn": "amendflow.teachers.message_passing:GCN",
    "gat": "amendflow.teachers.message_passing:GAT",
    "sage": "amendflow.teachers.message_passing:SAGE",
}


def teacher_class(name: str) -> "type[Teacher]":
    found: type[Teacher] = look_up("teacher", name, TEACHERS)
    return found

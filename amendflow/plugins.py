"""All that your own method, teacher or loss needs. `docs/extending.md` has a whole example."""

import sys
from collections.abc import Callable
from typing import TypeVar

from amendflow.errors import InputError
from amendflow.methods import LOSS_REGISTRY, METHOD_REGISTRY
from amendflow.nn.fit import Losses
from amendflow.nn.layers import FeatureLinear
from amendflow.registry import Registry
from amendflow.students.amend import Amend
from amendflow.students.base import Batch, Method
from amendflow.students.objective import Step
from amendflow.students.student import Student
from amendflow.teachers import TEACHER_REGISTRY
from amendflow.teachers.base import Teacher
from amendflow.teachers.inputs import Features, Inputs

__all__ = [
    "Amend", "Batch", "FeatureLinear", "Features", "Inputs", "Losses", "Method", "Step", "Student", "Teacher",
    "loss", "method", "teacher",
]  # fmt: skip

T = TypeVar("T")


def method(name: str) -> Callable[[T], T]:
    """Register a subclass of `Method`, or of `Amend`, which can then be tuned as well.

    Args:
        name: What the setting `method` calls it.

    Example:
        >>> import amendflow
        >>> @method("soft-labels")
        ... class SoftLabels(Method):
        ...     def forward(self, student, batch):
        ...         return {"total": self.loss.mimic(self.teacher_logits(batch), student(batch.x, None))}
        >>> amendflow.distill("demo:300", method="soft-labels").config.method
        'soft-labels'
    """
    return _registering(METHOD_REGISTRY, name)


def teacher(name: str) -> Callable[[T], T]:
    """Register a subclass of `Teacher`.

    Args:
        name: What the settings `teacher` and `ensemble` call it.

    Example:
        >>> import amendflow
        >>> @teacher("own-columns")
        ... class OwnColumns(Teacher):
        ...     def __init__(self, features):
        ...         super().__init__(features)
        ...         self.layer = FeatureLinear(features.rows, self.settings.teacher_hidden)
        ...
        ...     def forward(self, inputs, nodes):
        ...         return self.layer(inputs.features.rows[nodes]).relu()
        >>> amendflow.distill("demo:300", teacher="own-columns").config.teacher
        'own-columns'
    """
    return _registering(TEACHER_REGISTRY, name)


def loss(name: str) -> Callable[[T], T]:
    """Register a function from a `Step` to one number, as a further term of the student's loss.

    Args:
        name: What the setting `losses` calls it, where it is given its weight.

    Example:
        >>> import amendflow
        >>> @loss("small-logits")
        ... def small_logits(step):
        ...     return step.logits.square().mean()
        >>> amendflow.distill("demo:300", losses={"small-logits": 0.01}).config.losses
        {'small-logits': 0.01}
    """
    return _registering(LOSS_REGISTRY, name)


def _registering(registry: Registry, name: str) -> Callable[[T], T]:
    if not isinstance(name, str):
        raise InputError(f'Give the {registry.kind} a name: @plugins.{registry.kind}("NAME").')
    # The caller's module, not the value's: a file may register a class that it has imported.
    module = sys._getframe(2).f_globals.get("__name__", "__main__")

    def register(value: T) -> T:
        registry.register(name, value, module)
        return value

    return register

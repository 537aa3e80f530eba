"""What a student minimises: its method's loss, plus the terms that the setting `losses` adds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from amendflow.errors import InputError
from amendflow.methods import LOSS_REGISTRY
from amendflow.nn.fit import Losses
from amendflow.students.base import Batch, Method
from amendflow.students.student import Student


@dataclass(frozen=True)
class Step:
    """What a loss is given: one training batch. Each tensor has a row for each node, and is computed on first use."""

    method: Method
    student: Student
    batch: Batch

    @cached_property
    def embeddings(self) -> Tensor:
        """The student's last hidden layer."""
        return self.student.embed(self.student.features(self.batch.x), self.batch.context)

    @cached_property
    def logits(self) -> Tensor:
        """The student's outputs."""
        return self.student.classify(self.embeddings)

    @cached_property
    def teacher_logits(self) -> Tensor:
        return self.method.teacher_logits(self.batch)

    @cached_property
    def teacher_embeddings(self) -> Tensor:
        return self.method.teacher_embeddings(self.batch)


class Objective:
    """The named terms of one student's loss."""

    def __init__(self, method: Method, student: Student) -> None:
        self._method, self._student = method, student
        self._further: dict[str, Callable[[Step], Tensor]] = {
            name: LOSS_REGISTRY.load(name) for name, weight in method.config.losses.items() if weight
        }

    def __call__(self, batch: Batch) -> Losses:
        config, terms = self._method.config, self._method.forward(self._student, batch)
        if not (isinstance(terms, dict) and "total" in terms and all(map(_is_number, terms.values()))):
            raise InputError(
                f"The method {config.method!r} must return a dictionary of tensors that each hold one number, with "
                "the one to minimise under 'total'."
            )
        step = Step(self._method, self._student, batch)
        for name, loss in self._further.items():
            if name in terms:
                raise InputError(f"The method {config.method!r} has a term {name!r} already. Rename the loss.")
            if not (_is_number(term := loss(step)) and term.requires_grad):
                raise InputError(
                    f"The loss {name!r} must return one number, such as a .mean(), as a tensor that depends on the "
                    "student."
                )
            terms = terms | {"total": terms["total"] + config.losses[name] * term, name: term}
        return terms


def _is_number(value: object) -> bool:
    return isinstance(value, Tensor) and not value.ndim

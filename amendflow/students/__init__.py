"""Ways to train a student."""

from typing import TYPE_CHECKING

from amendflow.methods import METHOD_REGISTRY
from amendflow.methods import METHODS as METHODS

if TYPE_CHECKING:
    from amendflow.students.base import Method


def method_class(name: str) -> "type[Method]":
    """One of ours, or a plug-in's."""
    found: type[Method] = METHOD_REGISTRY.load(name)
    return found

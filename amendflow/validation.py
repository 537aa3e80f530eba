"""Building a settings model from a user's values."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from amendflow.errors import InputError, unknown

Model = TypeVar("Model", bound=BaseModel)


def validated(model: type[Model], settings: Mapping[str, Any]) -> Model:
    """An instance of `model`, or an `InputError` that names the bad setting."""
    for key in settings.keys() - model.model_fields.keys():
        raise unknown("setting", key, model.model_fields)
    try:
        return model.model_validate(settings)
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ").rstrip(".")
        where = f"Bad setting {first['loc'][0]}={first['input']!r}: " if first["loc"] else ""
        raise InputError(f"{where}{problem}.") from None

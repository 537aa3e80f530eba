"""Tables of classes that are imported on use: a typo is caught before torch loads, and PyG loads only if needed."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from amendflow.errors import unknown


def look_up(what: str, name: str, table: Mapping[str, str]) -> Any:
    if name not in table:
        raise unknown(what, name, table)
    return resolve_name(table[name])

"""Options for reading text files."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, field_validator

_SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "space": " "}
"""For the separators that are awkward to type in a shell."""


class FileFormat(BaseModel):
    """What a text file cannot always say about itself."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    encoding: str = "utf-8"
    """Any text codec that Python knows."""
    decimal: Literal[".", ","] | None = None
    separator: str | None = None
    """The character between fields; by default, the one that the file shows."""

    @field_validator("encoding")
    @classmethod
    def _known_codec(cls, name: str) -> str:
        try:
            "a".encode(name)
        except LookupError:
            raise ValueError("Python knows no such text encoding; common ones are cp1252 and utf-16") from None
        return name

    @field_validator("separator")
    @classmethod
    def _one_character(cls, given: str | None) -> str | None:
        mark = given and _SEPARATOR_NAMES.get(given.lower(), given)
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise ValueError("give one ASCII character other than a quote or a line end, or the word tab or space")
        return mark

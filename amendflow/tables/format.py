"""Options for reading text files."""

from typing import Literal

from pydantic import BaseModel, ConfigDict


class FileFormat(BaseModel):
    """What a text file cannot always say about itself."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    encoding: Literal["utf-8", "utf-16", "latin-1"] = "utf-8"
    decimal: Literal[".", ","] | None = None

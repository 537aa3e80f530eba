"""What the user asked for, as a small value that a flow takes and a schedule stores."""

import math
import re
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from amendflow.config import NAMED_SPLITS, Config, resolve
from amendflow.data.source import Source
from amendflow.defaults import check_names
from amendflow.errors import InputError, option
from amendflow.methods import is_amend
from amendflow.plugin_code import read_files, use_files
from amendflow.validation import validated
from amendflow_flows.space_file import parse_space


class Cluster(BaseModel):
    """Where seeds, trials and benchmark cells run; by default, one after another in this process."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    workers: int = Field(1, ge=1, le=256)
    address: str | None = None

    @property
    def serial(self) -> bool:
        return self.workers == 1 and not self.address


class Job(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    source: Source
    settings: dict[str, Any]
    """Only what the user set, so that a stored job follows the defaults of the release that runs it."""
    name: str
    seeds: int = Field(1, ge=1, le=1000)
    trials: int = Field(0, ge=0, le=10_000)
    """0 for a plain run."""
    space: dict[str, Any] = {}
    """The user's own search space, as its file had it."""
    timeout: float | None = None
    """A study's time budget, in seconds."""
    cluster: Cluster = Cluster()
    plugins: tuple[Path, ...] = ()
    """Python files. `anchored` runs them; reading a stored job does not."""
    repeats: str | None = None
    """The run that `--from` named."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        check_name(self.name)
        config = self.configs()[-1]
        return self if self.plugins else self._with_known_models(config)

    def _with_known_models(self, config: Config) -> Self:
        check_names(config)
        if self.trials:
            check_study(config, self.trials, self.space, self.timeout)
            parse_space(self.space, config, self.settings)
        elif self.space or self.timeout is not None:
            raise InputError(f"{option('space' if self.space else 'timeout')} is for a study: add {option('trials')}.")
        return self

    def with_trials(self, trials: int, space: dict[str, Any] | None = None, timeout: float | None = None) -> "Job":
        return validated(Job, dict(self) | {"trials": trials, "space": space or {}, "timeout": timeout}).anchored()

    def anchored(self) -> "Job":
        """The same job with absolute paths, once its files are seen to exist and its plug-ins have been run."""
        settings, split = dict(self.settings), self.config.split
        if split.lower() not in NAMED_SPLITS:
            if not Path(split).is_file():
                raise InputError(f"The split must be random, public or an .npz file, and there is no file {split}.")
            settings["split"] = str(Path(split).absolute())
        files: dict[str, Any] = {}
        if self.source.edges:
            nodes = tuple(map(existing_table, self.source.node_files))
            files = {"nodes": nodes if len(nodes) > 1 else nodes[0], "edges": existing_table(self.source.edges)}
        use_files(read_files(self.plugins))
        anchors = {"settings": settings, "plugins": tuple(path.absolute() for path in self.plugins)}
        job = self.model_copy(update=anchors | {"source": self.source.model_copy(update=files)})
        return job._with_known_models(job.config)

    @property
    def config(self) -> Config:
        return resolve(self.settings)

    def configs(self, **changes: Any) -> list[Config]:
        """One for each seed."""
        first = self.config
        return [first.replace(seed=first.seed + offset, **changes) for offset in range(self.seeds)]


def existing_table(path: Path) -> Path:
    """Its absolute path. A table may also be a folder of Parquet files."""
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"There is no file {path.absolute()}.")
    return path.absolute()


def check_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w .-]{0,99}", name):
        raise InputError(f"The name {name!r} must be at most 100 letters, digits, spaces, dots, dashes or underscores.")


def check_study(config: Config, trials: int, space: object, timeout: float | None) -> None:
    """Refuse a study that could not search anything."""
    if not space and not is_amend(config.method):
        raise InputError(
            f"A study tunes AMEND's β, γ, k and α; the method {config.method} has no use for them. "
            f"Say what to search with {option('space')}."
        )
    if trials < 1:
        raise InputError(f"{option('trials')} must be 1 or more.")
    if timeout is not None and not 0 < timeout < math.inf:
        raise InputError(f"{option('timeout')} must be more than 0 seconds.")

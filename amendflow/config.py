"""Typed, frozen, validated settings, and the presets."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from amendflow.errors import InputError, unknown
from amendflow.validation import validated

Share = Annotated[float, Field(ge=0, lt=1)]
Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=1)]
Width = Annotated[int, Field(ge=4, le=4096)]


def _names(value: Any) -> Any:
    """A list may also be written as one text with commas."""
    return re.findall(r"[\w-]+", value or "") if isinstance(value, str | None) else value


class DataSettings(BaseModel):
    """Everything that a prepared graph depends on."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True)

    seed: int = Field(0, ge=0, lt=2**32)
    setting: Literal["inductive", "transductive"] = "inductive"
    split: str = "random"
    val_share: float = Field(0.2, gt=0, lt=1)
    test_share: float = Field(0.2, gt=0, lt=1)
    label_rate: Annotated[float, Field(gt=0, le=1)] | None = None
    labels_per_class: Count | None = None


class TeacherSettings(DataSettings):
    """Everything that a teacher's outputs depend on."""

    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: Count | None = None
    metric: Literal["auto", "accuracy", "macro_f1", "roc_auc"] = "auto"
    teacher: str = "gt"
    ensemble: Annotated[tuple[str, ...], BeforeValidator(_names)] = ()
    hops: int = Field(3, ge=1, le=16)
    positions: int = Field(0, ge=0, le=512)
    token_width: Width = 128
    codebook: int = Field(0, ge=0, le=65536)
    teacher_hidden: Width = 64
    teacher_layers: Annotated[int, Field(ge=1, le=16)] | None = None
    teacher_dropout: Share = 0.3
    teacher_lr: Positive = 0.015
    teacher_weight_decay: Weight = 1.5
    teacher_epochs: Count | None = None
    teacher_effort: Positive = 1.0
    teacher_skip: bool = True
    teacher_norm: bool = True
    teacher_scope: bool = False
    batch_size: Annotated[int, Field(ge=8)] | None = None


class Config(TeacherSettings):
    """All settings of one run; `docs/configuration.md` describes each. Build one with `resolve`."""

    preset: str = "default"
    method: str = "amend"
    beta: Weight = 0.0
    gamma: Weight = 1.0
    mixup_alpha: Positive = 0.3
    tau: Positive = 1.0
    standardize: bool = False
    mixup: bool = True
    alignment: Literal["acka", "rad"] = "acka"
    context: bool = True
    hidden: Width = 128
    layers: int = Field(1, ge=1, le=8)
    dropout: Share = 0.3
    lr: Positive = 0.01
    weight_decay: Weight = 2.0
    epochs: Count | None = None
    effort: Positive = 1.0
    decision: Literal["auto", "likeliest"] = "auto"
    compare_mlp: bool | None = None
    refit: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.label_rate and self.labels_per_class:
            raise ValueError("Give label_rate or labels_per_class, not both")
        if self.val_share + self.test_share >= 1:
            raise ValueError("val_share and test_share leave no nodes to train on")
        if self.method == "vqgraph" and (not self.codebook or self.ensemble):
            raise ValueError("vqgraph needs one teacher with a codebook: codebook above 0, and no ensemble")
        return self

    def part(self, settings: type[DataSettings]) -> dict[str, Any]:
        """The values of the fields that `settings` declares."""
        return self.model_dump(mode="json", include=set(settings.model_fields))

    def replace(self, **changes: Any) -> "Config":
        """A validated copy with `changes`."""
        return validated(Config, self.model_dump() | changes)


NAMED_SPLITS = ("random", "public", "column", "time")
"""Any other split is the path of a file."""
TUNED = ("beta", "gamma", "hops", "mixup_alpha")

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {
        "setting": "transductive",
        "beta": 10.0,
        "gamma": 0.1,
        "tau": 0.5,
        "standardize": True,
        "context": False,
        # The paper leaves these open; they were chosen on validation nodes.
        "mixup_alpha": 1.0,
        "positions": 256,
        "effort": 2.0,
        "lr": 0.02,
        "weight_decay": 0.7,
    },
    "best": {
        "ensemble": ("gt",) * 4,
        "hops": 4,
        "token_width": 256,
        "teacher_hidden": 128,
        "teacher_dropout": 0.4,
        "teacher_effort": 4.0,
        "tau": 2.0,
        "gamma": 8.0,
        "effort": 2.0,
    },
}

MODEL_DEFAULTS: dict[str, dict[str, Any]] = {
    "glnn": {"effort": 2.0},
    "nosmog": {"effort": 2.0},
    "vqgraph": {"effort": 2.0, "codebook": 256},
    "nagphormer": {"hops": 6},
}
"""Where a method or a teacher does better on validation nodes with other settings than the rest."""


def resolve(*layers: Mapping[str, Any]) -> Config:
    """The preset's settings under `layers`, of which later ones win."""
    given = {key: value for layer in layers for key, value in layer.items()}
    for key in ("preset", "method", "teacher", "setting", "device"):
        if key in given:
            given[key] = str(given[key]).lower()
    preset = given.get("preset", "default")
    if preset not in PRESETS:
        raise unknown("preset", preset, PRESETS)
    method, teacher = (MODEL_DEFAULTS.get(given.get(key, ""), {}) for key in ("method", "teacher"))
    # A teacher that the user names takes the place of a preset's ensemble.
    alone = {"ensemble": ()} if "teacher" in given or "codebook" in method else {}
    return validated(Config, PRESETS[preset] | alone | method | teacher | given)


def read_settings(path: Path) -> dict[str, Any]:
    """The settings in a YAML or JSON file."""
    try:
        settings = yaml.safe_load(path.read_bytes()) or {}
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read the config file {path}: {error}") from error
    if not isinstance(settings, dict):
        raise InputError(f"{path} must hold 'key: value' lines.")
    return {str(key): value for key, value in settings.items()}

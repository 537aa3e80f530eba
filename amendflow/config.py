"""Typed, frozen, validated settings, and the presets."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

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


def _weights(value: Any) -> Any:
    """Weights by name may also be written as one text: `a:0.1,b`. A name alone has the weight 1."""
    if not isinstance(value, str | None):
        return value
    pairs = (part.strip().partition(":") for part in (value or "").split(",") if part.strip())
    return {name.strip().lower(): weight if mark else 1 for name, mark, weight in pairs}


class Settings(BaseModel):
    """A group of settings that one stage reads. `docs/configuration.md` describes each setting."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True)


class DataSettings(Settings):
    """What splitting and encoding a graph depends on."""

    seed: int = Field(0, ge=0, lt=2**32)
    draw: int = Field(0, ge=0, lt=2**16)
    """Another draw has other first weights and, in a random split, other validation nodes. Test nodes stay."""
    setting: Literal["inductive", "transductive"] = "inductive"
    split: str = "random"
    val_share: float = Field(0.2, gt=0, lt=1)
    test_share: float = Field(0.2, gt=0, lt=1)
    label_rate: Annotated[float, Field(gt=0, le=1)] | None = None
    labels_per_class: Count | None = None


class TrainingSettings(Settings):
    """What teachers and students both read."""

    seed: int = Field(0, ge=0, lt=2**32)
    draw: int = Field(0, ge=0, lt=2**16)
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: Count | None = None
    batch_size: Annotated[int, Field(ge=8)] | None = None
    metric: Literal["auto", "accuracy", "macro_f1", "roc_auc", "average_precision", "micro_f1", "r2"] = "auto"
    neighbors: Literal["auto", "opinions", "facts"] = "auto"


class TeacherSettings(TrainingSettings):
    """What a teacher's outputs depend on, beside the prepared graph."""

    teacher: str = "auto"
    ensemble: Annotated[tuple[str, ...], BeforeValidator(_names)] = ()
    variants: tuple[dict[str, Any], ...] = ()
    """Further teachers to average with this one, each given as the settings in which it differs."""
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
    facts: Annotated[int, Field(ge=1, le=512)] | None = None
    tree_rate: Annotated[float, Field(gt=0, le=1)] = 0.08
    tree_leaves: int = Field(10, ge=2, le=1024)
    tree_min_rows: Count = 20
    tree_columns: Annotated[float, Field(gt=0, le=1)] = 0.3

    def members(self) -> "list[TeacherSettings]":
        """The settings of this teacher alone, then those of each of its `variants`."""
        alone = self.model_dump(include=set(TeacherSettings.model_fields)) | {"variants": ()}
        return [validated(TeacherSettings, alone | changes) for changes in ({}, *self.variants)]


class StudentSettings(TrainingSettings):
    """What a student depends on, beside its teacher's outputs."""

    method: str = "amend"
    beta: Weight = 0.0
    gamma: Weight = 1.0
    mixup_alpha: Positive = 0.3
    tau: Positive = 1.0
    standardize: bool = False
    mixup: bool = True
    alignment: Literal["acka", "rad"] = "acka"
    losses: Annotated[dict[str, Weight], BeforeValidator(_weights)] = {}
    """Further terms of the student's loss, from plug-ins, with their weights."""
    context: bool = True
    hidden: Width = 128
    layers: int = Field(1, ge=1, le=8)
    dropout: Share | None = None
    lr: Positive = 0.01
    weight_decay: Weight | None = None
    epochs: Count | None = None
    effort: Positive = 1.0


class DecisionSettings(Settings):
    """How probabilities become a label."""

    decision: Literal["auto", "likeliest"] = "auto"
    min_precision: Annotated[float, Field(gt=0, le=1)] | None = None
    flag_share: Annotated[float, Field(gt=0, lt=1)] | None = None

    def threshold_rules(self) -> list[str]:
        """The names of the settings that ask for a threshold."""
        return [name for name in ("min_precision", "flag_share") if getattr(self, name)]


class Config(DecisionSettings, StudentSettings, TeacherSettings, DataSettings):
    """All settings of one run, under flat keys.

    Args:
        **settings: Any keys of `docs/configuration.md`. Those left out come from the preset.

    Example:
        >>> Config(preset="paper").replace(seed=1).beta
        10.0
    """

    preset: str = "default"
    compare_mlp: bool | None = None
    compare_trees: bool | None = None
    refit: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_preset(cls, settings: Any) -> Any:
        given = dict(settings)
        for key in {"preset", "method", "teacher", "setting", "device"} & given.keys():
            given[key] = str(given[key]).lower()
        preset = given.get("preset", "default")
        if preset not in PRESETS:
            raise unknown("preset", preset, PRESETS)
        method, teacher = (MODEL_DEFAULTS.get(given.get(key, ""), {}) for key in ("method", "teacher"))
        # A teacher that the user names takes the place of a preset's ensemble.
        alone = {"ensemble": ()} if given.get("teacher", "auto") != "auto" or "codebook" in method else {}
        return PRESETS[preset] | alone | method | teacher | given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.label_rate and self.labels_per_class:
            raise ValueError("Give label_rate or labels_per_class, not both")
        if len(self.threshold_rules()) + (self.decision == "likeliest") > 1:
            raise ValueError("Give only one of min_precision, flag_share and decision=likeliest")
        if self.val_share + self.test_share >= 1:
            raise ValueError("val_share and test_share leave no nodes to train on")
        if fixed := sorted({key for changes in self.variants for key in changes} & _SHARED_BY_VARIANTS):
            raise ValueError(f"variants cannot differ in {', '.join(fixed)}")
        if self.variants:
            self.members()
        if self.method == "vqgraph" and (not self.codebook or self.ensemble or self.variants):
            raise ValueError("vqgraph needs one teacher with a codebook: codebook above 0, and no ensemble")
        return self

    def for_plain_mlp(self) -> "Config":
        """The settings of the MLP that a student is compared with."""
        return self.replace(method="mlp", neighbors="opinions", losses={})

    def part(self, settings: type[Settings]) -> dict[str, Any]:
        """The values of the fields that `settings` declares."""
        return self.model_dump(mode="json", include=set(settings.model_fields))

    def replace(self, **changes: Any) -> "Config":
        """A validated copy.

        Args:
            **changes: Settings. Another preset replaces the values that the old one gave.

        Example:
            >>> Config(seed=1).replace(preset="paper").seed
            1
        """
        settings = self.model_dump()
        if "preset" in changes:
            usual = Config(preset=self.preset).model_dump()
            settings = {key: value for key, value in settings.items() if value != usual[key]}
        return validated(Config, settings | changes)


_SHARED_BY_VARIANTS = {"teacher", "ensemble", "variants", "codebook", *TrainingSettings.model_fields}
OWN_TEACHER = "own"
"""The setting `teacher` when the graph brings the outputs of the user's own."""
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
        "refit": False,
        # The paper leaves these open; they were chosen on validation nodes.
        "mixup_alpha": 1.0,
        "positions": 256,
        "effort": 2.0,
        "lr": 0.02,
        "weight_decay": 0.7,
    },
    "best": {
        "ensemble": ("auto",) * 4,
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
    return validated(Config, {key: value for layer in layers for key, value in layer.items()})


def read_settings(path: Path) -> dict[str, Any]:
    """The settings in a YAML or JSON file."""
    import yaml  # The serving package has none.

    try:
        settings = yaml.safe_load(path.read_bytes()) or {}
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read the config file {path}: {error}") from error
    if not isinstance(settings, dict):
        raise InputError(f"{path} must hold 'key: value' lines.")
    return {str(key): value for key, value in settings.items()}

"""Which models are trained for each table and figure."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from amendflow.config import Config, resolve
from amendflow.data.source import Source
from amendflow.defaults import check_names
from amendflow.errors import InputError, unknown
from amendflow_flows.benchmark import paper
from amendflow_flows.benchmark.rows import BESIDE_AMEND, ROWS, WITH_LOSS, plugin_models, row_of
from amendflow_flows.job import Cluster

AMENDS = {"amend-paper": "transductive", "amend": "inductive"}
"""The setting in which each is ablated and swept: the one that it was made for."""

LARGE = {"ogbn-arxiv": 0.1, "aminer": 0.1, "reddit": 0.01, "ogbn-products": 0.01}
"""Each large graph's share of validation nodes, and of test nodes, in Fig. 3."""
PARTS = {
    "table": paper.GRAPHS,
    "new-nodes": paper.GRAPHS,
    "label-rates": tuple(LARGE),
    "ablation": ("cora", "citeseer", "pubmed", "photo"),
    "sensitivity": ("cora", "citeseer", "pubmed"),
    "embeddings": ("pubmed",),
    "latency": ("cora",),
}
"""Each part's default graphs."""
_OWN_PARTS = ("new-nodes", "table")
"""Those that hold for any task. The first is the default."""
_NOT_SET = {
    "method": "choose with --models",
    "setting": "the part table is transductive, and new-nodes is inductive",
    "seed": "give --seed",
    "refit": "it scores models, and ships none",
    "compare_mlp": "the MLP is a row of its own",
    "compare_trees": "the trees are a row of their own",
}

_RATE_MODELS = ("sage", "nagphormer", "glnn", "nosmog", "amend-paper", "amend")
_SWEEPS = {"beta": (0.0, 0.1, 1.0, 10.0, 100.0), "gamma": (0.01, 0.1, 1.0, 10.0)}
_PAIRS = {
    "GCN → GLNN": ("glnn", {"teacher": "gcn"}),
    "GAT → GLNN": ("glnn", {"teacher": "gat"}),
    "SAGE → GLNN": ("glnn", {"teacher": "sage"}),
    "GT → GLNN": ("glnn", {}),
    "SAGE → NOSMOG": ("nosmog", {"teacher": "sage"}),
    "GT → VQGraph": ("vqgraph", {}),
    "GT → AMEND (paper preset)": ("amend-paper", {}),
    "GT → AMEND (default)": ("amend", {}),
}


@dataclass(frozen=True)
class Entry:
    """One number, or one panel, of one part: a model under a variant, over seeds."""

    part: str
    dataset: str
    model: str
    variant: Any
    configs: list[Config]
    probe: str | None = None
    """The name of a function in `amendflow.probes`."""
    results: list[dict[str, Any]] = field(default_factory=list)
    """One for each config, once it is known."""

    def scores(self, scored: str | None = None) -> list[float]:
        """Test accuracy (%), by seed."""
        return [100 * value for value in self.values("accuracy", scored)]

    def values(self, metric: str, scored: str | None = None) -> list[float]:
        """That test score, by seed."""
        return [result["test"][scored or row_of(self.model).scored][metric] for result in self.results]


class Request(BaseModel):
    """What the user asked for. Plug-in files must be in use by now."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    datasets: list[str] = []
    source: Source | None = None
    """The user's own files, in place of `datasets`."""
    models: list[str] = []
    parts: list[str] = []
    seed: int = 0
    seeds: int = Field(10, ge=1, le=1000)
    settings: dict[str, Any] = {}
    output: Path
    cluster: Cluster = Cluster()

    @model_validator(mode="after")
    def _known(self) -> Self:
        from amendflow.data.catalog import check_dataset

        for name in self.datasets:
            check_dataset(name)
        if self.source and self.datasets:
            raise InputError("Give --dataset, or --nodes and --edges, not both.")
        for name in self.parts:
            if name not in PARTS:
                raise unknown("part", name, PARTS)
            if self.source and name not in _OWN_PARTS:
                raise InputError(f"The part {name} is for built-in graphs. Yours has {' and '.join(_OWN_PARTS)}.")
        for name in self.settings.keys() & _NOT_SET.keys():
            if getattr(resolve(self.settings), name) is not False:
                raise InputError(f"A benchmark takes no setting {name}: {_NOT_SET[name]}.")
        entries = self.entries()
        for name in self.models:
            if name not in {entry.model for entry in entries}:
                raise InputError(self._why_absent(name))
        for entry in entries:
            check_names(entry.configs[0])
        return self

    def _why_absent(self, model: str) -> str:
        if model.startswith(WITH_LOSS) and model not in self._rows():
            return f"The model {model} needs its weight: --set losses={model.removeprefix(WITH_LOSS)}:WEIGHT."
        if model in BESIDE_AMEND:
            return f"The model {model} is only for your own files, given with --nodes and --edges."
        return f"None of those parts has the model {model}."

    def _rows(self) -> list[str]:
        beside = BESIDE_AMEND if self.source else ()
        return [*ROWS, *beside, *plugin_models(self.models, resolve(self.settings).losses)]

    def _config(self, model: str, *changes: dict[str, Any]) -> Config:
        """A plug-in's loss goes to its own row alone, so that every other model stays what its title says."""
        losses = {name: weight for name, weight in resolve(self.settings).losses.items() if model == WITH_LOSS + name}
        row = row_of(model)
        rivals = {"compare_mlp": False, "compare_trees": bool(self.source) and not row.settings, "refit": False}
        return resolve(self.settings, row.settings, rivals | {"losses": losses, "seed": self.seed}, *changes)

    def entries(self) -> list[Entry]:
        """Every number that was asked for, with no results yet."""
        return [
            entry
            for part in PARTS
            if part in (self.parts or (_OWN_PARTS[:1] if self.source else PARTS))
            for dataset in ([self.source.name] if self.source else self.datasets or PARTS[part])
            for entry in self._entries(part, dataset)
            if not self.models or entry.model in self.models
        ]

    def _entries(self, part: str, dataset: str) -> Iterator[Entry]:
        def entry(
            model: str, variant: Any, setting: str, changes: dict[str, Any] | None = None, probe: str | None = None
        ) -> Entry:
            config = self._config(model, {"setting": setting}, changes or {})
            seeds = range(self.seed, self.seed + (1 if probe else self.seeds))
            return Entry(part, dataset, model, variant, [config.replace(seed=seed) for seed in seeds], probe)

        rows = self._rows()
        added = [model for model in rows if model not in ROWS]
        match part:
            case "table" | "new-nodes":
                yield from (entry(model, None, "transductive" if part == "table" else "inductive") for model in rows)
            case "label-rates":
                shares = dict.fromkeys(("val_share", "test_share"), LARGE.get(dataset, 0.2))
                for rate in (0.001, 0.005, 0.01, 0.03, 0.06) if dataset in LARGE else (0.01, 0.03, 0.1, 0.3):
                    yield from (
                        entry(model, rate, "transductive", shares | {"label_rate": rate})
                        for model in (*_RATE_MODELS, *added)
                    )
            case "ablation":
                for model, setting in AMENDS.items():
                    for name, changes in _ablations(entry(model, None, setting).configs[0]).items():
                        yield entry(model, name, setting, changes)
            case "sensitivity":
                for model, setting in AMENDS.items():
                    for name, values in _SWEEPS.items():
                        yield from (entry(model, (name, value), setting, {name: value}) for value in values)
            case "embeddings":
                for title, (model, changes) in _PAIRS.items():
                    yield entry(model, title, "transductive", changes, "embeddings")
            case "latency":
                for model in rows:
                    yield from (entry(model, None, "inductive"), entry(model, None, "inductive", probe="latency"))


def _ablations(config: Config) -> dict[str, dict[str, Any]]:
    """Each part is taken out of a preset that has it, and put into one that has not."""
    written = resolve({"preset": "paper"})
    beta = config.beta or written.beta

    def toggled(part: str, field: str, on: Any) -> dict[str, dict[str, Any]]:
        present = getattr(config, field)
        return {f"{'without' if present else 'with'} {part}": {field: type(on)() if present else on}}

    return {
        "as it is": {},
        **toggled("ACKA", "beta", beta),
        "ACKA → RAD" if config.beta else "with RAD": {"alignment": "rad", "beta": beta},
        **toggled("mixup", "mixup", True),
        **toggled("positions", "positions", written.positions),
        **toggled("context", "context", True),
    }

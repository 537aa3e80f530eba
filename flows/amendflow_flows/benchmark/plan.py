"""Which models are trained for each table and figure."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from amendflow.config import Config, resolve
from amendflow.errors import InputError, unknown
from amendflow.students import METHODS
from amendflow.teachers import TEACHERS
from amendflow_flows.benchmark import paper
from amendflow_flows.job import Cluster


@dataclass(frozen=True)
class Row:
    """A model of the tables: the settings of its run, and which of that run's scores is its own."""

    title: str
    settings: dict[str, Any]
    scored: str = "student"


_TITLES = {"gt": "GT", "nagphormer": "NAGphormer", "vqgraph": "VQGraph"}
ROWS = {
    "mlp": Row("MLP", {"method": "mlp"}),
    **{
        name: Row(_TITLES.get(name, name.upper()), {"teacher": name, "method": "glnn"}, "teacher")
        for name in sorted(TEACHERS, key=lambda name: name in _TITLES)
    },
    **{
        name: Row(_TITLES.get(name, name.upper()), {"method": name}) for name in METHODS if name not in ("amend", "mlp")
    },
    "amend-paper": Row("AMEND (paper preset)", {"preset": "paper"}),
    "amend": Row("AMEND (default)", {}),
}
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
        return [100 * result["test"][scored or ROWS[self.model].scored]["accuracy"] for result in self.results]


class Request(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    datasets: list[str] = []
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
        for what, names, known in (("model", self.models, ROWS), ("part", self.parts, PARTS)):
            for name in set(names) - known.keys():
                raise unknown(what, name, known)
        if not self.entries():
            raise InputError("None of those parts has any of those models.")
        return self

    def entries(self) -> list[Entry]:
        return [
            entry
            for part in PARTS
            if part in (self.parts or PARTS)
            for dataset in self.datasets or PARTS[part]
            for entry in self._entries(part, dataset)
            if entry.model in (self.models or ROWS)
        ]

    def _entries(self, part: str, dataset: str) -> Iterator[Entry]:
        def entry(
            model: str, variant: Any, setting: str, changes: dict[str, Any] | None = None, probe: str | None = None
        ) -> Entry:
            config = resolve(
                self.settings, ROWS[model].settings, {"setting": setting, "seed": self.seed}, changes or {}
            )
            seeds = range(self.seed, self.seed + (1 if probe else self.seeds))
            return Entry(part, dataset, model, variant, [config.replace(seed=seed) for seed in seeds], probe)

        match part:
            case "table" | "new-nodes":
                yield from (entry(model, None, "transductive" if part == "table" else "inductive") for model in ROWS)
            case "label-rates":
                shares = dict.fromkeys(("val_share", "test_share"), LARGE.get(dataset, 0.2))
                for rate in (0.001, 0.005, 0.01, 0.03, 0.06) if dataset in LARGE else (0.01, 0.03, 0.1, 0.3):
                    yield from (
                        entry(model, rate, "transductive", shares | {"label_rate": rate}) for model in _RATE_MODELS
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
                for model in ROWS:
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

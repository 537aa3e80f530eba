"""The options that `run`, `tune` and `schedule add` share, declared once."""

import inspect
from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from amendflow.errors import InputError, option
from amendflow_cli.repeat import repeated_job

if TYPE_CHECKING:
    from amendflow_flows.job import Job


def _in(panel: str) -> Callable[..., Any]:
    def declare(text: str, *names: str, **more: Any) -> Any:
        return typer.Option(*names, help=text, rich_help_panel=panel, show_default=False, **more)

    return declare


_graph, _table, _edge, _train, _scale = map(_in, ("Graph", "Your own files", "Edges and time", "Training", "Scale"))

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object, and nothing else, on standard output.")]
Encoding = Annotated[str | None, _table("Of text files, such as cp1252 or utf-16. Default: utf-8.", metavar="CODEC")]
Separator = Annotated[str | None, _table("Between the fields of text files, if it is misjudged.", metavar="CHAR")]
Decimal = Annotated[str | None, _table("The decimal mark, . or , where a file leaves it open.")]
Sets = Annotated[list[str] | None, _train("Any other setting; may be repeated.", "--set", metavar="KEY=VALUE")]
Plugins = Annotated[
    list[Path] | None, _train("A Python file with your own method, teacher or loss; may be repeated.", metavar="FILE")
]
Device = Annotated[str | None, _scale("auto (default), cpu or cuda.")]
Workers = Annotated[int, _scale("Run this many at once, in local Dask processes.", min=1)]
Address = Annotated[str | None, _scale("Run on this Dask scheduler.", "--cluster", metavar="ADDRESS")]


def build_job(
    dataset: Annotated[str | None, _graph("A built-in graph; see `amend datasets`. Default: demo.")] = None,
    nodes: Annotated[
        list[Path] | None,
        _graph("Your node table: CSV, Parquet, Excel or JSON Lines. Repeat it for each kind of node."),
    ] = None,
    edges: Annotated[Path | None, _graph("Your edge table: two columns of node ids, and any others.")] = None,
    name: Annotated[str | None, _graph("The name of the experiment and of the registered model.")] = None,
    split: Annotated[str | None, _graph("random (default), public, or an .npz with train, valid, test.")] = None,
    setting: Annotated[str | None, _graph("inductive (default: test nodes are new) or transductive.")] = None,
    label_rate: Annotated[float | None, _graph("Train on the labels of this share of all nodes.")] = None,
    labels_per_class: Annotated[int | None, _graph("Train on this many labels of each class.")] = None,
    id_column: Annotated[str | None, _table("The id column. Default: id.", "--id", metavar="COLUMN")] = None,
    label: Annotated[str | None, _table("The label column. Default: label.", metavar="COLUMN")] = None,
    column: Annotated[
        list[str] | None, _table("Read as number, boolean, date, category or text.", metavar="NAME=KIND")
    ] = None,
    drop: Annotated[list[str] | None, _table("Leave a column out; may be repeated.", metavar="COLUMN")] = None,
    split_column: Annotated[str | None, _table("Split by this column: train, valid, test.", metavar="COLUMN")] = None,
    unlabelled: Annotated[str | None, _table("A label that means no label, such as NA.")] = None,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: Decimal = None,
    edge_source: Annotated[str | None, _edge("The node that an edge starts at.", metavar="COLUMN")] = None,
    edge_target: Annotated[str | None, _edge("The node that an edge ends at.", metavar="COLUMN")] = None,
    edge_type: Annotated[
        str | None, _edge("An edge's kind. Default: a column of categories.", metavar="COLUMN")
    ] = None,
    edge_time: Annotated[
        str | None, _edge("When an edge appeared. Default: a column of dates.", metavar="COLUMN")
    ] = None,
    edge_weight: Annotated[
        list[str] | None, _edge("A number on an edge; may be repeated. Default: all numbers.", metavar="COLUMN")
    ] = None,
    directed: Annotated[bool, _edge("Incoming and outgoing edges differ.", "--directed")] = False,
    add_missing_nodes: Annotated[
        bool, _edge("An id that only the edges have is a node without columns.", "--add-missing-nodes")
    ] = False,
    time_column: Annotated[
        str | None, _edge("When each node appeared: train on the oldest, test on the newest.", metavar="COLUMN")
    ] = None,
    score_after: Annotated[
        str | None, _edge("How long after that a node is scored, such as 1d or 6h. Default: 0.", metavar="DURATION")
    ] = None,
    label_delay: Annotated[
        str | None, _edge("How long after that its label is known. Default: 0.", metavar="DURATION")
    ] = None,
    task: Annotated[str | None, _train("auto (default), classification, regression or multilabel.")] = None,
    positive: Annotated[
        str | None, _train("The class of interest among two. Default: the rarer.", metavar="LABEL")
    ] = None,
    min_precision: Annotated[float | None, _train("Flag as many positives as this precision allows.")] = None,
    flag_share: Annotated[float | None, _train("Flag this share of the nodes as positive.")] = None,
    method: Annotated[str | None, _train("amend (default), glnn, nosmog, vqgraph or mlp.")] = None,
    teacher: Annotated[
        str | None,
        _train("gt, trees, blend, nagphormer, gcn, gat or sage; or a file of your own model's predictions by id."),
    ] = None,
    preset: Annotated[str | None, _train("default, paper (as written) or best (slower).")] = None,
    beta: Annotated[float | None, _train("β, the weight of ACKA.")] = None,
    gamma: Annotated[float | None, _train("γ, the weight of the teacher's logits.")] = None,
    hops: Annotated[int | None, _train("k, the teacher's hops.")] = None,
    mixup_alpha: Annotated[float | None, _train("α of mixup's Beta(α, α).")] = None,
    seed: Annotated[int | None, _train("The first seed. Default: 0.")] = None,
    seeds: Annotated[int, _train("How many seeds. Default: 1.", min=1)] = 1,
    refit: Annotated[
        bool | None, _train("After scoring, train the shipped model on all labels.", "--refit/--no-refit")
    ] = None,
    config: Annotated[Path | None, _train("A YAML file of settings. Flags win over it.")] = None,
    sets: Sets = None,
    plugin: Plugins = None,
    repeats: Annotated[
        str | None, _train("Repeat this tracked run. Further options win over it.", "--from", metavar="RUN_ID")
    ] = None,
    device: Device = None,
    workers: Workers = 1,
    cluster: Address = None,
    *,
    under: Callable[[dict[str, Any]], dict[str, Any]] | None = None,
) -> "Job":
    from amendflow.config import OWN_TEACHER, read_settings
    from amendflow.data.source import Source, is_own_teacher
    from amendflow.validation import validated
    from amendflow_flows.job import Job

    kinds = dict(_pair(text, "--column NAME=KIND") for text in column or ()) | dict.fromkeys(drop or (), "drop")
    table = given(
        id=id_column, label=label, columns=kinds or None, split_column=split_column, time_column=time_column,
        unlabelled=unlabelled, encoding=encoding and encoding.lower(), separator=separator, decimal=decimal,
        edge_source=edge_source, edge_target=edge_target, edge_type=edge_type, edge_time=edge_time,
        edge_weight=edge_weight or None, directed=directed or None, add_missing_nodes=add_missing_nodes or None,
        score_after=score_after, label_delay=label_delay,
    )  # fmt: skip
    if table and not (nodes or edges):
        raise InputError(f"{', '.join(map(option, table))}: only for your own files, given with --nodes and --edges.")
    files = nodes[0] if nodes and len(nodes) == 1 else nodes or None
    source = validated(Source, given(dataset=dataset, nodes=files, edges=edges, task=task, positive=positive) | table)
    if split and source.implied_settings():
        raise InputError("Give only one of --split, --split-column and --time-column.")
    flags = given(
        split=split, setting=setting, label_rate=label_rate, labels_per_class=labels_per_class, method=method,
        teacher=teacher, preset=preset, beta=beta, gamma=gamma, hops=hops, mixup_alpha=mixup_alpha, seed=seed,
        refit=refit, min_precision=min_precision, flag_share=flag_share, device=device,
    )  # fmt: skip
    settings = (read_settings(config) if config else {}) | source.implied_settings() | parse_sets(sets) | flags
    settings = (under(settings) if under else {}) | settings
    if is_own_teacher(settings.get("teacher")):
        if not (predictions := Path(str(settings["teacher"])).absolute()).exists():
            raise InputError(f"There is no file {predictions} of a teacher's predictions.")
        source, settings["teacher"] = source.model_copy(update={"teacher": predictions}), OWN_TEACHER
    elif str(settings.get("teacher")).lower() == OWN_TEACHER:
        raise InputError("Name the file of your own teacher's predictions: --teacher FILE.")
    job = {"source": source, "settings": settings, "name": name or source.name, "seeds": seeds}
    job |= {"plugins": plugin or (), "repeats": repeats}
    return validated(Job, job | {"cluster": {"workers": workers, "address": cluster}}).anchored()


Command = Callable[..., None]


def takes_options(names: Iterable[str]) -> Callable[[Command], Command]:
    """Give a command these options of `build_job`, in place of its parameter `job`."""
    shared = {name: inspect.signature(build_job).parameters[name] for name in names}

    def decorate(command: Command) -> Command:
        own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "job"]

        @wraps(command)
        def wrapper(**options: Any) -> None:
            chosen = {name: options.pop(name) for name in shared}
            command(repeated_job(build_job, chosen) if chosen.get("repeats") else build_job(**chosen), **options)

        parameters = [*own, *shared.values()]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return wrapper

    return decorate


takes_job = takes_options(name for name in inspect.signature(build_job).parameters if name != "under")


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def parse_sets(sets: list[str] | None) -> dict[str, Any]:
    """Values stay text for the configuration to parse, but for `none`."""
    settings: dict[str, Any] = {}
    for key, value in (_pair(text, "--set KEY=VALUE") for text in sets or ()):
        settings[key.replace("-", "_")] = None if value.lower() in ("none", "null") else value
    return settings


def _pair(text: str, form: str) -> tuple[str, str]:
    key, mark, value = text.rpartition("=")
    if not mark:
        raise InputError(f"Expected {form}, not {text!r}.")
    return key.strip(), value.strip()

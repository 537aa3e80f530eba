"""What HTTP requests and answers hold. A request is refused at its first error."""

from functools import cache
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, StrictInt, StrictStr, ValidationError
from pydantic_core import from_json

from amendflow.errors import InputError
from amendflow.serving.batches import MAX_REASONS

MAX_BATCH = 10_000
MAX_BRACKETS = 1_000_000
"""Of lists and objects in a body. An empty one is two bytes long, and takes sixty once it is parsed."""
MAX_NEIGHBORS = 1_000_000
"""In one request. Each takes two bytes there, and two hundred as an edge."""

_Id = StrictStr | StrictInt
_Neighbors = Annotated[
    Annotated[list[_Id], Field(fail_fast=True, max_length=MAX_NEIGHBORS)] | None,
    Field(description="Ids. Each is an edge from this node whose other columns are missing."),
]
_Edges = Annotated[list[Any] | None, Field(description="Rows of the edge table, as objects. They name nodes by id.")]
_Explain = Annotated[
    Annotated[StrictInt, Field(ge=0, le=MAX_REASONS)] | None, Field(description="How many reasons to give.")
]
_FEATURES = "Column names with raw values, or a row of the training matrix."


class Message(BaseModel):
    """An object in a request."""

    model_config = ConfigDict(extra="forbid")


class Node(Message):
    """One node to predict."""

    features: Any = Field(description=_FEATURES)
    id: _Id | None = Field(None, description="A known node has its known edges as well as the given ones.")
    neighbors: _Neighbors = None
    edges: _Edges = None
    explain: _Explain = None


class Batch(Message):
    """Nodes to predict together. Those with ids may be each other's neighbours."""

    nodes: list[Any] = Field(max_length=MAX_BATCH)
    edges: _Edges = None
    explain: _Explain = None


class NewNode(Message):
    """One node to add. A known node may come with its id and label alone."""

    id: _Id
    features: Any = Field(None, description=_FEATURES)
    label: Any = Field(None, description="As in the training table.")
    neighbors: _Neighbors = None


class Addition(Message):
    """Nodes and edges to add, all or none."""

    nodes: list[Any] = Field([], max_length=MAX_BATCH)
    edges: _Edges = None


class Answer(BaseModel):
    """One node's prediction."""

    prediction: str | int | float | bool = Field(description="A class, a number, or labels joined by `|`.")
    confidence: float | None = Field(None, description="Of a class: its calibrated probability.")
    probabilities: dict[str, float] | None = Field(None, description="Of each class, or each label of a set.")
    low: float | None = Field(None, description="With `high`, a number's 90% interval.")
    high: float | None = None
    known_neighbors: int = Field(description="How many neighbours counted.")
    explanation: dict[str, Any] | None = Field(None, description="With `explain`: the reasons, and their baseline.")
    model: str = Field(description="The version that answered.")


class Answers(BaseModel):
    """The predictions of a batch, in its order and all by one version."""

    predictions: list[Answer]
    model: str


class Receipt(BaseModel):
    """What an addition did. It is on disk."""

    nodes: int = Field(description="New nodes.")
    updated: int = Field(description="Nodes that the model knew already.")
    labels: int
    edges: int = Field(description="New edges.")
    waiting: int = Field(description="Edges that name an unknown node. They count once it is added.")
    repeated: bool = Field(description="Whether the request was accepted before, so that nothing was done.")
    model: str


class Problem(BaseModel):
    """Why a request was refused."""

    detail: str = Field(examples=["features.age: 'old' is not a number."])


M = TypeVar("M", bound=Message)


def parse_body(body: bytes | bytearray) -> Any:
    """The JSON value of a request."""
    if len(body) > MAX_BRACKETS and body.count(b"[") + body.count(b"{") > MAX_BRACKETS:
        raise InputError(f"body: more than {MAX_BRACKETS:,} lists and objects. Send smaller batches.")
    try:
        return from_json(body)
    except ValueError as error:
        raise InputError(f"body: not valid JSON: {error}") from None


def read_message(kind: type[M], given: Any) -> M:
    """`given` as a `kind`. Its keys are checked before pydantic, which would build an error for every unknown one."""
    keys = _keys(kind)
    if type(given) is not dict:
        raise InputError(f"Expected an object with the keys: {', '.join(sorted(keys))}.")
    if not given.keys() <= keys:
        unknown = next(key for key in given if key not in keys)
        raise InputError(f"{unknown[:80]}: unknown key. The keys are: {', '.join(sorted(keys))}.")
    try:
        message: M = kind.__pydantic_validator__.validate_python(given)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        raise InputError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    return message


def read_nodes(kind: type[M], given: list[Any]) -> list[M]:
    """The `nodes` of a request."""
    nodes, neighbors = [], 0
    for place, node in enumerate(given):
        try:
            nodes.append(read_message(kind, node))
        except InputError as error:
            raise InputError(f"nodes.{place}: {error}") from None
        if (neighbors := neighbors + len(node.get("neighbors") or ())) > MAX_NEIGHBORS:
            raise InputError(f"nodes: more than {MAX_NEIGHBORS:,} neighbors. Send smaller batches.")
    return nodes


@cache
def _keys(kind: type[Message]) -> frozenset[str]:
    return frozenset(kind.model_fields)

"""What HTTP requests and answers hold. A request is refused at its first error."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StrictInt, StrictStr, ValidationError
from pydantic_core import from_json

from amendflow.errors import InputError
from amendflow.serving.answer import answer_for
from amendflow.serving.predictor import Predictor

MAX_BATCH = 10_000
MAX_BRACKETS = 1_000_000
"""Of lists and objects in a body. An empty one is two bytes long, and takes sixty once it is parsed."""


class Node(BaseModel):
    """One node to predict."""

    model_config = ConfigDict(extra="forbid")

    features: Any = Field(description="Column names with raw values, or a row of the training matrix.")
    neighbors: Annotated[list[StrictStr | StrictInt], Field(fail_fast=True)] | None = Field(
        None, description="Ids; unknown ones are passed over."
    )
    id: StrictStr | StrictInt | None = Field(None, description="A known node needs no neighbours.")


class Answer(BaseModel):
    """One node's prediction."""

    prediction: str | int | float | bool | list[str]
    confidence: float | None = Field(None, description="The calibrated probability of the predicted class.")
    probabilities: dict[str, float] | None = None
    known_neighbors: int = Field(description="How many of the given neighbours the model knows.")
    model: str = Field(description="The version that answered.")


class Answers(BaseModel):
    """The predictions of a batch, in its order and all by one version."""

    predictions: list[Answer]
    model: str


class Problem(BaseModel):
    """Why a request was refused."""

    detail: str = Field(examples=["features.age: 'old' is not a number."])


_NODE_KEYS = frozenset(Node.model_fields)
_validate_node = Node.__pydantic_validator__.validate_python


def parse_body(body: bytes | bytearray) -> Any:
    """The JSON value of a request."""
    if len(body) > MAX_BRACKETS and body.count(b"[") + body.count(b"{") > MAX_BRACKETS:
        raise InputError(f"body: more than {MAX_BRACKETS:,} lists and objects. Send smaller batches.")
    try:
        return from_json(body)
    except ValueError as error:
        raise InputError(f"body: not valid JSON: {error}") from None


def answer_node(predictor: Predictor, given: Any) -> tuple[dict[str, Any], int]:
    """The answer for one node of a request, and how many of its neighbours are unknown."""
    _check_keys(given, _NODE_KEYS)
    try:
        node = _validate_node(given)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        raise InputError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    return answer_for(predictor, node.features, node.neighbors, node.id)


def answer_batch(predictor: Predictor, given: Any) -> list[tuple[dict[str, Any], int]]:
    """`answer_node` for each node of a batch."""
    _check_keys(given, frozenset({"nodes"}))
    nodes = given.get("nodes")
    if not isinstance(nodes, list) or len(nodes) > MAX_BATCH:
        raise InputError(f"nodes: expected a list of at most {MAX_BATCH:,} nodes.")
    answers = []
    for place, node in enumerate(nodes):
        try:
            answers.append(answer_node(predictor, node))
        except InputError as error:
            raise InputError(f"nodes.{place}: {error}") from None
    return answers


def _check_keys(given: Any, keys: frozenset[str]) -> None:
    """Before pydantic, which would build an error for every unknown key."""
    if type(given) is not dict:
        raise InputError(f"Expected an object with the keys: {', '.join(sorted(keys))}.")
    if not given.keys() <= keys:
        unknown = next(key for key in given if key not in keys)
        raise InputError(f"{unknown[:80]}: unknown key. The keys are: {', '.join(sorted(keys))}.")

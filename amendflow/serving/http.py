"""The HTTP interface."""

import socket
from collections.abc import Callable, Coroutine
from typing import Any

import orjson
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, Field, StrictInt, StrictStr, ValidationError

from amendflow.errors import AmendError, InputError
from amendflow.serving.predictor import Predictor
from amendflow.version import __version__

MAX_BODY = 32 << 20
MAX_BATCH = 10_000
_INLINE_BODY = 64 << 10
"""A smaller request is answered on the event loop: handing it to a thread would take longer than the answer."""


class Node(BaseModel):
    """One node to classify."""

    model_config = ConfigDict(extra="forbid")

    features: Any = Field(description="Column names with raw values, or a row of the training matrix.")
    neighbors: list[StrictStr | StrictInt] | None = Field(None, description="Ids; unknown ones are passed over.")
    id: StrictStr | StrictInt | None = Field(None, description="A known node needs no neighbours.")


class Batch(BaseModel):
    model_config = ConfigDict(extra="forbid")

    nodes: list[Node] = Field(max_length=MAX_BATCH)


class Answer(BaseModel):
    prediction: str | int | float | bool
    confidence: float
    probabilities: dict[str, float]


class Answers(BaseModel):
    predictions: list[Answer]


Endpoint = Callable[[Request], Coroutine[Any, Any, Response]]


class _DirectRoute(APIRoute):
    """Hands the request straight to the endpoint: resolving FastAPI's dependencies takes longer than a prediction."""

    def get_route_handler(self) -> Endpoint:
        return self.endpoint


def create_app(predictor: Predictor) -> FastAPI:
    app = FastAPI(title="amendflow", version=__version__, redoc_url=None)
    example = {"features": predictor.example(), "neighbors": []}
    predictor.predict_one(example["features"], ["warm-up"])

    def answer(node: Node) -> dict[str, Any]:
        found = predictor.predict_one(node.features, node.neighbors, node_id=node.id)
        probabilities = found.probabilities
        return {"prediction": found.label, "confidence": probabilities[found.label], "probabilities": probabilities}

    def answer_batch(batch: Batch) -> dict[str, Any]:
        answers = []
        for place, node in enumerate(batch.nodes):
            try:
                answers.append(answer(node))
            except InputError as error:
                raise InputError(f"nodes.{place}: {error}") from None
        return {"predictions": answers}

    node_schema = Node.model_json_schema()
    batch_schema = {"type": "object", "properties": {"nodes": {"type": "array", "items": node_schema}}}
    for path, summary, endpoint, schema, shown, reply in (
        ("/predict", "Classify one node", _endpoint(Node, answer), node_schema, example, Answer),
        (
            "/predict/batch",
            "Classify many nodes",
            _endpoint(Batch, answer_batch),
            batch_schema,
            {"nodes": [example]},
            Answers,
        ),
    ):
        body = {"required": True, "content": {"application/json": {"schema": schema, "example": shown}}}
        app.router.add_api_route(
            path,
            endpoint,
            methods=["POST"],
            summary=summary,
            response_model=reply,
            openapi_extra={"requestBody": body},
            route_class_override=_DirectRoute,
        )

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/model")
    async def model() -> dict[str, Any]:
        """The classes, and the columns that `features` must have."""
        encoder = predictor.bundle.encoder
        columns = encoder.layout.columns
        features = encoder.width if columns is None else {column.name: column.kind for column in columns}
        return {"classes": predictor.classes, "features": features}

    return app


def _endpoint(shape: type[BaseModel], handle: Callable[[Any], dict[str, Any]]) -> Endpoint:
    def respond(body: bytearray) -> Response:
        try:
            return _json(200, handle(shape.model_validate_json(body)))
        except ValidationError as error:
            first = error.errors()[0]
            return _json(422, {"detail": f"{'.'.join(map(str, first['loc'])) or 'body'}: {first['msg']}"})
        except InputError as error:
            return _json(422, {"detail": str(error)})

    async def endpoint(request: Request) -> Response:
        # FastAPI's own limit would answer without saying what the limit is.
        body, announced = bytearray(), int(request.headers.get("content-length", 0))
        if announced <= MAX_BODY:
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY:
                    break
        if max(announced, len(body)) > MAX_BODY:
            return _json(413, {"detail": f"body: the limit is {MAX_BODY >> 20} MiB. Use amend predict for more."})
        return respond(body) if len(body) < _INLINE_BODY else await run_in_threadpool(respond, body)

    return endpoint


def _json(status: int, content: dict[str, Any]) -> Response:
    return Response(orjson.dumps(content, option=orjson.OPT_NON_STR_KEYS), status, media_type="application/json")


def serve_app(app: FastAPI, host: str, port: int, announce: Callable[[str], None]) -> None:
    """Serve until interrupted. `announce` is told the address once the port is ours."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise AmendError(f"Cannot listen on {host}:{port} ({error.strerror}). Choose another --port.") from error
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        config = uvicorn.Config(app, log_level="warning", access_log=False, timeout_graceful_shutdown=3)
        uvicorn.Server(config).run([listener])

"""The HTTP routes."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import Any

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from amendflow.errors import INTERFACE, InputError
from amendflow.serving.answer import describe
from amendflow.serving.live import LiveModel, Version
from amendflow.serving.messages import (
    MAX_BATCH,
    Answer,
    Answers,
    Node,
    Problem,
    answer_batch,
    answer_node,
    parse_body,
)
from amendflow.serving.metrics import RequestCounts, exposition
from amendflow.version import __version__

MAX_BODY = 32 << 20
_INLINE_BODY = 16 << 10
"""A smaller request is answered on the event loop: handing it to a thread would take longer than the answer."""
_LARGE_REQUESTS = 2
"""At most this many larger ones are parsed at once, which bounds the memory that they take."""
_LONGEST_DETAIL = 1000
_REFUSALS: dict[int | str, dict[str, Any]] = {
    413: {"model": Problem, "description": f"The body is over {MAX_BODY >> 20} MiB."},
    422: {"model": Problem, "description": "Bad input. `detail` names the first field at fault."},
}

Endpoint = Callable[[Request], Coroutine[Any, Any, Response]]
Handler = Callable[[Version, Any], dict[str, Any]]


class _Shortcut:
    """Hands a request straight to its endpoint: FastAPI's routing and dependencies take longer than a prediction."""

    def __init__(self, app: ASGIApp, endpoints: dict[str, Endpoint]) -> None:
        self._app, self._endpoints = app, endpoints

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        endpoint = scope.get("method") == "POST" and self._endpoints.get(scope["path"])
        respond = await endpoint(Request(scope, receive)) if endpoint else self._app
        await respond(scope, receive, send)


def create_app(live: LiveModel) -> FastAPI:
    """The application that answers with whichever version is `live`."""
    # Swagger would otherwise send the page's address to its validator, for a badge.
    app = FastAPIOffline(
        title="amendflow", version=__version__, redoc_url=None, swagger_ui_parameters={"validatorUrl": None}
    )
    threads = ThreadPoolExecutor(_LARGE_REQUESTS)
    endpoints: dict[str, Endpoint] = {}
    for path, summary, handle, reply in (
        ("/predict", "Predict one node", _predict, Answer),
        ("/predict/batch", "Predict many nodes", _predict_batch, Answers),
    ):
        endpoints[path] = _endpoint(live, handle, RequestCounts(live.scratch, path), threads)
        app.post(path, summary=summary, response_model=reply, responses=_REFUSALS)(endpoints[path])
    app.add_middleware(_Shortcut, endpoints=endpoints)

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return RedirectResponse("docs")

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/model")
    async def model() -> dict[str, Any]:
        """The version in service, its classes, and the columns that `features` must have."""
        version = live.current
        return {"model": version.name} | describe(version.predictor)

    @app.get("/metrics", response_class=Response)
    def metrics() -> Response:
        """Prometheus text, summed over the workers."""
        return Response(exposition(live.scratch, live.current.name), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.exception_handler(Exception)
    async def fault(_request: Request, _error: Exception) -> Response:
        return _json(500, {"detail": "The server failed. Its log says why."})

    routes = app.openapi()
    app.openapi = lambda: _with_bodies(routes, live.current.example)  # type: ignore[method-assign]
    return app


def _predict(version: Version, given: Any) -> dict[str, Any]:
    return _counted(version, *answer_node(version.predictor, given))


def _predict_batch(version: Version, given: Any) -> dict[str, Any]:
    answers = [_counted(version, *found) for found in answer_batch(version.predictor, given)]
    return {"predictions": answers, "model": version.name}


def _counted(version: Version, answer: dict[str, Any], unknown_neighbors: int) -> dict[str, Any]:
    version.counts.record(answer, unknown_neighbors)
    answer["model"] = version.name
    return answer


def _with_bodies(openapi: dict[str, Any], example: dict[str, Any]) -> dict[str, Any]:
    """FastAPI cannot describe bodies that it does not parse, and the example changes with the model."""
    node = Node.model_json_schema()
    nodes = {"type": "array", "items": node, "maxItems": MAX_BATCH}
    batch = {"type": "object", "properties": {"nodes": nodes}, "required": ["nodes"]}
    for path, schema, shown in (("/predict", node, example), ("/predict/batch", batch, {"nodes": [example]})):
        content = {"application/json": {"schema": schema, "example": shown}}
        openapi["paths"][path]["post"]["requestBody"] = {"required": True, "content": content}
    return openapi


def _endpoint(live: LiveModel, handle: Handler, counts: RequestCounts, threads: ThreadPoolExecutor) -> Endpoint:
    def respond(body: bytearray) -> Response:
        INTERFACE.set("http")
        try:
            return _json(200, handle(live.current, parse_body(body)))
        except InputError as error:
            return _json(422, {"detail": str(error)[:_LONGEST_DETAIL]})

    async def endpoint(request: Request) -> Response:
        start = perf_counter()
        try:
            # FastAPI's own limit would answer without saying what the limit is.
            body, announced = bytearray(), int(request.headers.get("content-length", 0))
            if announced <= MAX_BODY:
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > MAX_BODY:
                        break
            if max(announced, len(body)) > MAX_BODY:
                reply = _json(413, {"detail": f"body: the limit is {MAX_BODY >> 20} MiB. Use amend predict for more."})
            elif len(body) < _INLINE_BODY:
                reply = respond(body)
            else:
                reply = await asyncio.wrap_future(threads.submit(respond, body))
        except ClientDisconnect:
            return Response(status_code=400)
        except Exception:
            counts.record(500, perf_counter() - start)
            raise
        counts.record(reply.status_code, perf_counter() - start)
        return reply

    return endpoint


def _json(status: int, content: dict[str, Any]) -> Response:
    return Response(orjson.dumps(content, option=orjson.OPT_NON_STR_KEYS), status, media_type="application/json")

"""The HTTP routes."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import partial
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
from amendflow.serving.access import refusal
from amendflow.serving.answer import describe
from amendflow.serving.answering import answer_batch, answer_node
from amendflow.serving.journal import JournalError
from amendflow.serving.live import LiveModel, Version
from amendflow.serving.messages import Answer, Answers, Problem, Receipt
from amendflow.serving.metrics import RequestCounts, exposition
from amendflow.serving.openapi import with_requests
from amendflow.version import __version__

MAX_BODY = 32 << 20
_INLINE_BODY = 16 << 10
"""One node in a smaller request is answered on the event loop: handing it to a thread would take longer."""
_THREADS = 2
"""For each kind of work. Few requests are parsed at once, which bounds the memory that they take."""
_LONGEST_DETAIL = 1000
_REFUSALS = {
    413: f"The body is over {MAX_BODY >> 20} MiB.",
    422: "Bad input. `detail` names the first field at fault.",
}
_ADDING_REFUSALS = _REFUSALS | {
    401: "The token is missing or wrong.",
    403: "Without a token: the request came from another site's page, or not to a loopback address.",
    415: "The body is not declared as JSON.",
    503: "The journal could not be written. Nothing was added.",
}

Endpoint = Callable[[Request], Coroutine[Any, Any, Response]]
Handler = Callable[[Version, bytes], dict[str, Any]]


class _Shortcut:
    """Hands a request straight to its endpoint: FastAPI's routing and dependencies take longer than a prediction."""

    def __init__(self, app: ASGIApp, endpoints: dict[str, Endpoint]) -> None:
        self._app, self._endpoints = app, endpoints

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        endpoint = scope.get("method") == "POST" and self._endpoints.get(scope["path"])
        respond = await endpoint(Request(scope, receive)) if endpoint else self._app
        await respond(scope, receive, send)


class _Posts:
    """Decides where each request is worked on, so that the event loop never waits for the model's locks."""

    def __init__(self, live: LiveModel, token: bytes | None) -> None:
        self._live, self._token = live, token
        self._singles, self._batches, self._additions = map(ThreadPoolExecutor, (_THREADS, _THREADS, 1))
        self._long_jobs = 0

    async def predict(self, request: Request) -> Response:
        if (body := await _body(request)) is None:
            return _too_large()
        if len(body) >= _INLINE_BODY or b'"explain"' in body:
            return await self._long_job(self._batches, answer_node, body)
        version = self._live.current
        if self._long_jobs or (version.additions and version.additions.behind()):
            return await asyncio.wrap_future(self._singles.submit(self._level_reply, answer_node, body))
        return _reply(answer_node, version, body)

    async def predict_batch(self, request: Request) -> Response:
        body = await _body(request)
        return _too_large() if body is None else await self._long_job(self._batches, answer_batch, body)

    async def add(self, request: Request) -> Response:
        if refused := refusal(request.headers, self._token):
            return _problem(*refused)
        body, add = await _body(request), partial(_add, request.headers.get("idempotency-key") or None)
        return _too_large() if body is None else await self._long_job(self._additions, add, body)

    async def _long_job(self, threads: ThreadPoolExecutor, handle: Handler, body: bytes) -> Response:
        self._long_jobs += 1
        try:
            return await asyncio.wrap_future(threads.submit(self._level_reply, handle, body))
        finally:
            self._long_jobs -= 1

    def _level_reply(self, handle: Handler, body: bytes) -> Response:
        return _reply(handle, self._live.level(), body)


def create_app(live: LiveModel, token: bytes | None = None) -> FastAPI:
    """The application that answers with whichever version is `live`. With a journal, `token` guards additions."""
    # Swagger would otherwise send the page's address to its validator, for a badge.
    app = FastAPIOffline(
        title="amendflow", version=__version__, redoc_url=None, swagger_ui_parameters={"validatorUrl": None}
    )
    posts, endpoints = _Posts(live, token), {}
    routes: list[tuple[str, str, Endpoint, type, dict[int, str]]] = [
        ("/predict", "Predict one node", posts.predict, Answer, _REFUSALS),
        ("/predict/batch", "Predict nodes together", posts.predict_batch, Answers, _REFUSALS),
    ]
    if live.current.additions:
        routes.append(("/nodes", "Add nodes, edges and labels", posts.add, Receipt, _ADDING_REFUSALS))
    for path, summary, answer, reply, refusals in routes:
        endpoints[path] = _counting(answer, RequestCounts(live.scratch, path, {200, 500, 503, *refusals}))
        responses: Any = {status: {"model": Problem, "description": why} for status, why in sorted(refusals.items())}
        app.post(path, summary=summary, response_model=reply, responses=responses)(endpoints[path])
    app.add_middleware(_Shortcut, endpoints=endpoints)

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return RedirectResponse("docs")

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/model")
    def model() -> dict[str, Any]:
        """The version in service, its task, the columns that nodes and edges have, and the state of the journal."""
        version = live.level()
        journal = {"journal": version.additions.status()} if version.additions else {}
        return {"model": version.name} | describe(version.predictor) | journal

    @app.get("/metrics", response_class=Response)
    def metrics() -> Response:
        """Prometheus text, summed over the workers."""
        version = live.level()
        text = exposition(live.scratch, version.name, version.additions.status() if version.additions else None)
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.exception_handler(Exception)
    async def fault(_request: Request, _error: Exception) -> Response:
        return _problem(500, "The server failed. Its log says why.")

    openapi = app.openapi()
    app.openapi = lambda: with_requests(openapi, live.current.example, bool(token))  # type: ignore[method-assign]
    return app


def _add(key: str | None, version: Version, body: bytes) -> dict[str, Any]:
    assert version.additions
    return version.additions.accept(body, key) | {"model": version.name}


def _counting(answer: Endpoint, counts: RequestCounts) -> Endpoint:
    async def endpoint(request: Request) -> Response:
        start = perf_counter()
        try:
            reply = await answer(request)
        except ClientDisconnect:
            return Response(status_code=400)
        except JournalError as error:
            reply = _problem(503, f"The journal failed: {error.__cause__}.")
        except Exception:
            counts.record(500, perf_counter() - start)
            raise
        counts.record(reply.status_code, perf_counter() - start)
        return reply

    return endpoint


async def _body(request: Request) -> bytes | None:
    """`None` if it is too large. FastAPI's own limit would answer without saying what the limit is."""
    if int(dict(request.scope["headers"]).get(b"content-length", 0)) > MAX_BODY:
        return None
    body, more = bytearray(), True
    while more:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        body += message.get("body", b"")
        more = message.get("more_body", False)
        if len(body) > MAX_BODY:
            return None
    return bytes(body)


def _reply(handle: Handler, version: Version, body: bytes) -> Response:
    INTERFACE.set("http")
    try:
        return _json(200, handle(version, body))
    except InputError as error:
        return _problem(422, str(error)[:_LONGEST_DETAIL])


def _too_large() -> Response:
    return _problem(413, f"body: the limit is {MAX_BODY >> 20} MiB. Use amend predict or amend update for more.")


def _problem(status: int, detail: str) -> Response:
    reply = _json(status, {"detail": detail})
    if status == 401:
        reply.headers["www-authenticate"] = "Bearer"
    return reply


def _json(status: int, content: dict[str, Any]) -> Response:
    return Response(orjson.dumps(content, option=orjson.OPT_NON_STR_KEYS), status, media_type="application/json")

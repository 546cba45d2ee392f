"""How a request becomes a call, and its result a response; and the guards on the way."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterable
from importlib import resources
from pathlib import Path
from typing import Any

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from pydantic import ValidationError
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

import beliefnet
from beliefnet.core import progress
from beliefnet.core.errors import BeliefnetError, TooLarge
from beliefnet.server.jobs import noting
from beliefnet.server.requests import Body

MOST_BODY_BYTES = 4_000_000
MOST_BODY_SECONDS = 10.0

_AT_ONCE = 4  # requests being worked on in threads, each with its own memory budget
_PAGE = Path(str(resources.files(__package__))) / "page"
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}
_REFUSED = (BeliefnetError, ValidationError, TimeoutError, ClientDisconnect)
_REFUSALS: dict[int | str, dict[str, Any]] = {
    408: {"description": "The body was too slow to arrive"},
    412: {"description": "`If-Match` names a revision that is no longer the model's"},
    413: {"description": "Past a limit on size or cost; `detail` says which"},
    422: {"description": "A mistake, or impossible evidence; `detail` gives the reason"},
}

Endpoint = Callable[[Request], Awaitable[Response]]
Owner = Callable[[Request], Any]
"""Finds the object that is to answer a request."""


class ModelChanged(BeliefnetError):
    """The client is asking about another model than the one that is here now."""


def _shortcut(app: ASGIApp, endpoints: dict[str, Endpoint]) -> ASGIApp:
    """Hands these posts straight to their endpoints. FastAPI's layers cost more than a query."""

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "").removeprefix(scope.get("root_path", ""))
        if scope.get("method") == "POST" and path in endpoints:
            respond: ASGIApp = await endpoints[path](Request(scope, receive))
        else:
            respond = app
        await respond(scope, receive, send)

    return dispatch


class Routes:
    """An application that answers these `hosts` alone.

    A function that is added as a route lends it its name and its description.
    """

    def __init__(self, hosts: Iterable[str]) -> None:
        # FastAPI's own documentation pages load their scripts from the network.
        app = FastAPI(
            title="beliefnet", version=beliefnet.__version__, docs_url=None, redoc_url=None
        )
        self._posts: dict[str, Endpoint] = {}
        app.add_middleware(_shortcut, self._posts)  # the innermost, since it is added first
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=list(hosts), www_redirect=False)
        for error in _REFUSED:
            app.add_exception_handler(error, _refuse)
        self.app = app
        self._turns = asyncio.Semaphore(_AT_ONCE)

    def serve_page(self, home: str) -> None:
        """Add the page's files, with `home` at the root. They go last: routes are tried in turn."""
        served = {"/": _PAGE / home, "/docs": _PAGE / "docs.html"}
        for path in *_PAGE.rglob("*.js"), *_PAGE.rglob("*.css"):
            served[f"/{path.relative_to(_PAGE).as_posix()}"] = path
        for route, path in served.items():
            self.app.add_route(route, _file(path), include_in_schema=False)

    def get(self, owner: Owner, answer: Callable[[Any], Any]) -> None:
        async def endpoint(request: Request) -> Response:
            return await self.in_a_thread(request, answer, owner(request))

        name = answer.__name__
        self.app.add_api_route(f"/api/{name}", endpoint, name=name, description=answer.__doc__)

    def post(
        self,
        owner: Owner,
        answer: Callable[[Any, Any], Any],
        kind: type[Body],
        is_quick: Callable[[Any, Any], bool] | None = None,
    ) -> None:
        async def endpoint(request: Request) -> Response:
            try:
                body = kind.model_validate_json(await _read(request))
                subject = owner(request)
                if is_quick and is_quick(subject, body):
                    return _json(answer(subject, body))
                return await self.in_a_thread(request, answer, subject, body)
            except _REFUSED as error:
                return await _refuse(request, error)
            except asyncio.CancelledError:
                return _json({"detail": "the server is stopping"}, 503)

        # The body is read by hand, so that its size is limited before it is parsed.
        content = {"application/json": {"schema": _inlined(kind.model_json_schema())}}
        path = f"/api/{answer.__name__}"
        self._posts[path] = endpoint
        self.app.add_api_route(
            path,
            endpoint,
            methods=["POST"],
            name=answer.__name__,
            description=answer.__doc__,
            responses=_REFUSALS,
            openapi_extra={"requestBody": {"required": True, "content": content}},
        )

    async def in_a_thread(
        self, request: Request, answer: Callable[..., Any], *arguments: Any
    ) -> Response:
        """Wait for a turn, and work. If the client leaves, stop at the next step of progress."""

        def watch(*_: object) -> None:
            if departure.done():
                raise ClientDisconnect

        def work() -> Response:
            progress.watcher.set(watch)  # for this call alone: its thread has a copy of the context
            with noting() as notes:
                result = answer(*arguments)
            if isinstance(result, Response):
                return result
            return _json(result | {"warnings": list(dict.fromkeys(notes))} if notes else result)

        async with self._turns:
            if await request.is_disconnected():
                raise ClientDisconnect
            departure = asyncio.create_task(_departure(request))
            try:
                return await run_in_threadpool(work)
            finally:
                departure.cancel()


async def _departure(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


def _inlined(schema: dict[str, Any]) -> dict[str, Any]:
    """References inside a route's schema would be read from the top of the OpenAPI document."""
    definitions = schema.pop("$defs", {})

    def resolve(part: dict[str, Any]) -> dict[str, Any]:
        return definitions[part["$ref"].rpartition("/")[2]] if "$ref" in part else part

    return json.loads(json.dumps(schema), object_hook=resolve)


def _file(path: Path) -> Callable[[Request], Any]:
    content, media_type = path.read_bytes(), _MEDIA_TYPES[path.suffix]
    return lambda request: Response(content, media_type=media_type, headers=_PAGE_HEADERS)


async def _read(request: Request) -> bytes:
    body = bytearray()
    async with asyncio.timeout(MOST_BODY_SECONDS):
        async for piece in request.stream():
            body += piece
            if len(body) > MOST_BODY_BYTES:
                raise TooLarge(f"the request is past the limit of {MOST_BODY_BYTES:,} bytes")
    return bytes(body)


def to_json(document: object) -> bytes:
    """Labels that are not text, as keys, are spelled as JSON spells them."""
    try:
        return orjson.dumps(document, option=orjson.OPT_NON_STR_KEYS)
    except orjson.JSONEncodeError:  # a label that is a whole number of more than 64 bits
        return json.dumps(document).encode()


def _json(document: Any, status: int = 200) -> Response:
    return Response(to_json(document), status, media_type="application/json")


async def _refuse(request: Request, error: Exception) -> Response:
    status, reason = 413 if isinstance(error, TooLarge) else 422, str(error)
    if isinstance(error, ModelChanged):
        status = 412
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        reason = f"{'.'.join(map(str, first['loc'][:2])) or 'the request'}: {first['msg']}"
    if isinstance(error, TimeoutError):
        status, reason = 408, f"the body did not arrive within {MOST_BODY_SECONDS:g} s"
    response = _json({"detail": reason[:2000], "error": type(error).__name__}, status)
    if status == 408:
        response.headers["Connection"] = "close"
    return response

"""Routes, and the guards in front of them. No request names a file."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from importlib import resources
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.routing import APIRoute
from pydantic import ValidationError
from starlette.requests import ClientDisconnect

import beliefnet
from beliefnet.core import checks
from beliefnet.core.errors import BeliefnetError, TooLarge
from beliefnet.core.text import parse_size
from beliefnet.network.network import Network
from beliefnet.server import requests
from beliefnet.server.service import Service, to_json

LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
MOST_BODY_BYTES = 4_000_000
MOST_BODY_SECONDS = 10.0

_AT_ONCE = 4  # requests being worked on in threads, each with its own memory budget
_SCRIPTS = ("workbench", "board", "panel", "docs", "common")
_FILES = {
    "/": ("workbench.html", "text/html"),
    "/docs": ("docs.html", "text/html"),
    "/style.css": ("style.css", "text/css"),
    **{f"/{name}.js": (f"{name}.js", "text/javascript") for name in _SCRIPTS},
}
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}
_REFUSALS: dict[int | str, dict[str, Any]] = {
    408: {"description": "The body was too slow to arrive"},
    413: {"description": "Past a limit on size or cost; `detail` says which"},
    422: {"description": "A mistake, or impossible evidence; `detail` gives the reason"},
}


class _BareRoute(APIRoute):
    """Hands the request straight to the endpoint. FastAPI's arguments cost more than a query."""

    def get_route_handler(self) -> Callable[[Request], Any]:
        return self.endpoint


@checks.public
def create_app(
    net: Network, hosts: Iterable[str] = LOOPBACK, memory: float | str = "250MB"
) -> FastAPI:
    """An ASGI application for this network, which answers only requests addressed to `hosts`."""
    service = Service(net, parse_size(memory))
    turns = asyncio.Semaphore(_AT_ONCE)
    # FastAPI's own documentation pages load their scripts from the network.
    app = FastAPI(title="beliefnet", version=beliefnet.__version__, docs_url=None, redoc_url=None)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=list(hosts), www_redirect=False)
    for error in BeliefnetError, ValidationError, TimeoutError, ClientDisconnect:
        app.add_exception_handler(error, _refuse)

    def post(answer: Callable[[Any], Any], kind: type[requests.Body]) -> None:
        async def endpoint(request: Request) -> Response:
            try:
                body = kind.model_validate_json(await _read(request))
                if service.is_quick(body):
                    return _json(answer(body))
                return await _in_a_thread(turns, request, answer, body)
            except asyncio.CancelledError:
                return _json({"detail": "the server is stopping"}, 503)

        # The body is read by hand, so that its size is limited before it is parsed.
        content = {"application/json": {"schema": kind.model_json_schema()}}
        app.router.add_api_route(
            f"/api/{answer.__name__}",
            endpoint,
            methods=["POST"],
            route_class_override=_BareRoute,
            name=answer.__name__,
            description=answer.__doc__,
            responses=_REFUSALS,
            openapi_extra={"requestBody": {"required": True, "content": content}},
        )

    post(service.query, requests.Query)
    post(service.predict, requests.Predict)
    post(service.recommend, requests.Recommend)
    post(service.questions, requests.Questions)
    post(service.explain, requests.Explain)

    @app.get("/api/model", description=service.model.__doc__)
    async def model(request: Request) -> Response:
        return await _in_a_thread(turns, request, service.model)

    @app.get("/api/table", description=service.table.__doc__, responses=_REFUSALS)
    async def table(request: Request, variable: str) -> Response:
        return await _in_a_thread(turns, request, service.table, variable)

    @app.get("/api/layout", description=service.layout.__doc__)
    async def layout(request: Request) -> Response:
        return await _in_a_thread(turns, request, service.layout)

    for route, (name, media_type) in _FILES.items():
        app.add_route(route, _page(name, media_type), include_in_schema=False)
    return app


async def _in_a_thread(
    turns: asyncio.Semaphore, request: Request, answer: Callable[..., Any], *arguments: Any
) -> Response:
    """Wait for a turn, and work for as long as the client stays.

    Long work is a generator, which yields None wherever it may be dropped, and then its document.
    """

    def work() -> Iterator[Response | None]:
        found = answer(*arguments)
        for document in found if isinstance(found, Iterator) else [found]:
            yield None if document is None else _json(document)

    pieces = work()
    async with turns:
        while not await request.is_disconnected():
            response = await run_in_threadpool(pieces.__next__)
            if response is not None:
                return response
    raise ClientDisconnect


def _page(name: str, media_type: str) -> Callable[[Request], Any]:
    content = resources.files(__package__).joinpath("page", name).read_bytes()
    return lambda request: Response(content, media_type=media_type, headers=_PAGE_HEADERS)


async def _read(request: Request) -> bytes:
    body = bytearray()
    async with asyncio.timeout(MOST_BODY_SECONDS):
        async for piece in request.stream():
            body += piece
            if len(body) > MOST_BODY_BYTES:
                raise TooLarge(f"the request is past the limit of {MOST_BODY_BYTES:,} bytes")
    return bytes(body)


def _json(document: Any, status: int = 200) -> Response:
    return Response(to_json(document), status, media_type="application/json")


async def _refuse(request: Request, error: Exception) -> Response:
    status, reason = 413 if isinstance(error, TooLarge) else 422, str(error)
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        reason = f"{'.'.join(map(str, first['loc'][:2])) or 'the request'}: {first['msg']}"
    if isinstance(error, TimeoutError):
        status, reason = 408, f"the body did not arrive within {MOST_BODY_SECONDS:g} s"
    response = _json({"detail": reason[:2000], "error": type(error).__name__}, status)
    if status == 408:
        response.headers["Connection"] = "close"
    return response

"""The routes that change a session, behind the token of its launch."""

import re
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

from fastapi import Request, Response
from fastapi.responses import JSONResponse, RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from beliefnet.core import files, text
from beliefnet.core.errors import BeliefnetError, TooLarge
from beliefnet.data.source import Source
from beliefnet.server import changes, downloads
from beliefnet.server.app import LOOPBACK, add_reading, check_revision
from beliefnet.server.requests import Body
from beliefnet.server.routing import Routes
from beliefnet.server.session import Session


def create_workbench(session: Session, token: str, folder: Path, ticket: str = "") -> ASGIApp:
    """Every path begins with the token; or, once, with the `ticket`, which leads there.

    Uploads are kept in `folder`, under names of our own, for as long as Undo can reach them.
    """
    opened: set[Path] = set()
    routes = Routes(LOOPBACK)
    add_reading(routes, lambda: session.step.viewer)

    def checked(request: Request) -> Session:
        check_revision(request, session.step.viewer)
        return session

    routes.get(checked, Session.state)
    routes.get(checked, downloads.example)
    routes.post(checked, Session.prepare, changes.Prepare)
    routes.post(checked, Session.learn, changes.Learn)
    routes.post(checked, Session.edit, changes.Edit)
    routes.post(checked, Session.travel, changes.Travel)
    for change in Session.cancel, Session.tidy, Session.clear:
        routes.post(checked, change, Body)
    routes.post(checked, downloads.download, changes.Download)

    @routes.app.post("/api/open", description="The body is a table or a model, as in its file.")
    async def upload(request: Request, name: str) -> Response:
        async with _received(request, name, folder, session.upload_limit) as path:
            response = await routes.in_a_thread(request, session.open, Source(path), name)
        opened.add(path)
        for unused in opened - session.paths:
            opened.remove(unused)
            unused.unlink()
        return response

    @routes.app.post("/api/answers", description="The body is a table, which gains predictions.")
    async def answers(
        request: Request,
        name: str,
        target: str | None = None,
        extension: Literal[".csv", ".xlsx", ".parquet"] = ".csv",
    ) -> Response:
        table = checked(request).step.table
        async with _received(request, name, folder, session.upload_limit) as path:
            source = _like(table.source, path) if table else Source(path)
            arguments = session, source, target, extension
            response = await routes.in_a_thread(request, downloads.predicted, *arguments)
        path.unlink()
        return response

    routes.serve_page("workbench.html")
    return _behind(token, ticket, routes.app)


def _like(learned_from: Source, path: Path) -> Source:
    """Cells mean what they meant in the table that was learned from. Its layout may differ."""
    return replace(learned_from, data=path, header=None, separator=None, encoding=None, sheet=None)


@asynccontextmanager
async def _received(request: Request, name: str, folder: Path, most: float) -> AsyncIterator[Path]:
    """The body as a file, which is deleted if the block fails.

    Only the format is taken from `name`, which also stands in messages.
    """
    extension = files.extension(name) if re.fullmatch(r"\.\w{1,8}", files.extension(name)) else ""
    packed = ".gz" if files.is_gzipped(name) else ""
    path = folder / f"{secrets.token_hex(8)}{extension}{packed}"
    try:
        with files.writing("the upload"), path.open("wb") as file:
            async for piece in request.stream():
                if file.tell() + len(piece) > most:
                    raise TooLarge(f"{name} is past the limit of {text.size(most)} for an upload")
                file.write(piece)
        yield path
    except BaseException as error:  # also when the client leaves half way
        path.unlink(missing_ok=True)
        if isinstance(error, BeliefnetError):
            raise type(error)(str(error).replace(str(path), name)) from None
        raise


def _behind(token: str, ticket: str, app: ASGIApp) -> ASGIApp:
    """In the path, the token reaches every relative address. A cookie would go to other ports."""
    refusal = JSONResponse({"detail": "open the whole address that the workbench printed"}, 403)

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        nonlocal ticket
        if scope["type"] != "http":
            return
        offered = scope["path"].removeprefix("/").partition("/")[0].encode()
        if secrets.compare_digest(offered, token.encode()):
            await app({**scope, "root_path": f"/{token}"}, receive, send)
        elif ticket and secrets.compare_digest(offered, ticket.encode()):
            ticket = ""
            await RedirectResponse(f"/{token}/")(scope, receive, send)
        else:
            await refusal(scope, receive, send)

    return guarded

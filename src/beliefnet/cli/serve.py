"""`beliefnet serve`: a JSON API and a workbench in the browser."""

import socket
from typing import Annotated

from typer import Option

from beliefnet.cli.common import ModelPath, load_as, note
from beliefnet.core.errors import BeliefnetError, require


def serve(
    model: ModelPath,
    port: Annotated[int, Option(min=0, max=65_535, help="0 takes any free port.")] = 8000,
    host: Annotated[str, Option(help="The address to listen on. There is no login.")] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, Option(help="Another name by which clients may address the server.")
    ] = None,
    memory: Annotated[str, Option(help="The budget for exact inference in one request.")] = "250MB",
) -> None:
    """Serve a network: a workbench for people, and a JSON API for programs."""
    uvicorn = require("uvicorn", "serve")
    from beliefnet.network.network import Network
    from beliefnet.server.app import LOOPBACK, create_app

    name, family = (f"[{host}]", socket.AF_INET6) if ":" in host else (host, socket.AF_INET)
    app = create_app(load_as(model, Network), [*LOOPBACK, name, *(allow_host or [])], memory)
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise BeliefnetError(f"cannot listen on {name}:{port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    port = listener.getsockname()[1]
    note(f"Serving on http://{name}:{port}/ (the API is at /docs). Ctrl-C stops.")
    config = uvicorn.Config(app, log_level="warning", proxy_headers=False)
    config.timeout_graceful_shutdown = 1  # second, for the requests under way at Ctrl-C
    uvicorn.Server(config).run([listener])

"""`beliefnet serve`: a JSON API, and a viewer in the browser."""

from typing import Annotated, Any

from typer import Option

from beliefnet.cli.common import ModelPath, load_as, note
from beliefnet.core.errors import require


def serve(
    model: ModelPath,
    port: Annotated[int, Option(min=0, max=65_535, help="0 takes any free port.")] = 8000,
    host: Annotated[str, Option(help="The address to listen on. There is no login.")] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, Option(help="Another name by which clients may address the server.")
    ] = None,
    memory: Annotated[str, Option(help="The budget for exact inference in one request.")] = "250MB",
) -> None:
    """Serve a model, read-only: a viewer for people, and a JSON API for programs."""
    uvicorn = require("uvicorn", "serve")
    from beliefnet.decisions.diagram import InfluenceDiagram
    from beliefnet.network.network import Network
    from beliefnet.server.app import LOOPBACK, create_app
    from beliefnet.server.listening import bracketed, listen, settings

    loaded: Any = load_as(model, Network, InfluenceDiagram)
    app = create_app(loaded, [*LOOPBACK, bracketed(host), *(allow_host or [])], memory)
    listener, address = listen(host, port)
    note(f"Serving on {address} (the API is at /docs). Ctrl-C stops.")
    uvicorn.Server(settings(app)).run([listener])

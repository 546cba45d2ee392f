"""Running an application on a socket."""

import socket

import uvicorn
from starlette.types import ASGIApp

from beliefnet.core.errors import BeliefnetError


def bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def listen(host: str, port: int) -> tuple[socket.socket, str]:
    """The socket, and its address for a browser."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        place = f"{bracketed(host)}:{port}"
        raise BeliefnetError(f"cannot listen on {place}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener, f"http://{bracketed(host)}:{listener.getsockname()[1]}/"


def settings(app: ASGIApp) -> uvicorn.Config:
    """Ctrl-C gives the requests under way one second."""
    return uvicorn.Config(
        app, log_level="warning", proxy_headers=False, lifespan="off", timeout_graceful_shutdown=1
    )

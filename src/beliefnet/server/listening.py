"""Running an application on a socket."""

import signal
import socket
import sys
from collections.abc import Callable
from types import FrameType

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


class CarefulServer(uvicorn.Server):
    """At a terminal, the first Ctrl-C only warns, if there is work to lose."""

    def __init__(self, app: ASGIApp, is_unsaved: Callable[[], bool]) -> None:
        super().__init__(settings(app))
        self._is_unsaved, self._warns = is_unsaved, sys.stdin.isatty()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if sig == signal.SIGINT and self._warns and self._is_unsaved():
            self._warns = False
            print("\nThe model is not downloaded. Ctrl-C again loses it.", file=sys.stderr)
        else:
            super().handle_exit(sig, frame)

import threading

import pytest
import uvicorn

import beliefnet as bn
from beliefnet.server import create_app
from beliefnet.server.listening import listen, settings

MARKUP = "<img src=x onerror=alert(1)>"


class Running:
    """A real server on loopback."""

    def __init__(self, app, port=0):
        listener, self.address = listen("127.0.0.1", port)
        self.port = listener.getsockname()[1]
        self._server = uvicorn.Server(settings(app))
        self._thread = threading.Thread(target=self._server.run, args=([listener],))
        self._thread.start()

    def stop(self):
        self._server.should_exit = True
        self._thread.join()


@pytest.fixture
def run():
    """Starts servers, which stop with the test."""
    servers = []
    yield lambda *arguments: servers.append(Running(*arguments)) or servers[-1]
    for server in servers:
        server.stop()


@pytest.fixture(scope="module")
def net():
    odd = bn.Table("<b>odd</b>", [MARKUP, 2.0], [[0.5, 0.5], [0, 1]], ["Earthquake"])
    return bn.examples.burglary().replace(odd)


@pytest.fixture(scope="module")
def url(net):
    server = Running(create_app(net))
    yield server.address.removesuffix("/")
    server.stop()

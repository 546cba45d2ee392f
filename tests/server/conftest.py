import shutil
import socket
import threading

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

import beliefnet as bn
from beliefnet.server import create_app

MARKUP = "<img src=x onerror=alert(1)>"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]


@pytest.fixture(scope="module")
def net():
    odd = bn.Table("<b>odd</b>", [MARKUP, 2.0], [[0.5, 0.5], [0, 1]], ["Earthquake"])
    return bn.examples.burglary().replace(odd)


@pytest.fixture(scope="module")
def url(net):
    """A real server on loopback, for the `net` of the module."""
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(create_app(net), log_level="warning"))
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    server.should_exit = True
    thread.join()


@pytest.fixture
def page(url):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        trouble = []
        page.on("dialog", lambda dialog: trouble.append(dialog.message))
        page.on("pageerror", trouble.append)
        page.on("request", lambda r: r.url.startswith(url) or trouble.append(r.url))
        page.goto(url)
        yield page
        assert trouble == []

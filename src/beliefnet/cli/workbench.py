"""`beliefnet workbench`: from a table to a shared answer, in the browser."""

import secrets
import signal
import sys
import threading
import webbrowser
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Argument, Option

from beliefnet.cli.common import note
from beliefnet.cli.reading import Reader, reads_tables
from beliefnet.core import files
from beliefnet.core.errors import BeliefnetError, require
from beliefnet.core.text import parse_size


@reads_tables
def workbench(
    source: Reader,
    path: Annotated[
        Path | None, Argument(metavar="[DATA or MODEL]", help="A table or a model to start with.")
    ] = None,
    port: Annotated[int, Option(min=0, max=65_535, help="By default, any free port.")] = 0,
    browser: Annotated[bool, Option(help="Whether to open the page.")] = True,
    upload_limit: Annotated[str, Option(metavar="SIZE", help="For each file.")] = "200MB",
) -> None:
    """Learn, edit and question a model in the browser, with no code."""
    require("uvicorn", "serve")
    from beliefnet.server.listening import CarefulServer, listen
    from beliefnet.server.session import Session
    from beliefnet.server.workbench import create_workbench

    session = Session(parse_size(upload_limit))
    if path is not None:
        if not any(place.exists() for place in files.expand(path)):
            raise BeliefnetError(f"there is no table or model at {path}")
        session.open(source(path), path.name)
    listener, address = listen("127.0.0.1", port)
    token, ticket = secrets.token_urlsafe(24), secrets.token_urlsafe(24) if browser else ""
    note(f"The workbench is at {address}{token}/ for you alone. Ctrl-C stops.")
    if browser:
        # Other users can read a command line, so the browser gets an address that works once.
        # It has a thread because a browser in the terminal does not return.
        threading.Thread(target=webbrowser.open, args=(address + ticket,), daemon=True).start()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # to delete the uploads
    with TemporaryDirectory(prefix="beliefnet-") as folder:
        app = create_workbench(session, token, Path(folder), ticket)
        try:
            CarefulServer(app, lambda: session.unsaved).run([listener])
        finally:
            session.cancel()

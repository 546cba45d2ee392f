"""Progress of long work, on standard error.

Bars appear on a terminal or in a notebook once a task has lasted a second. The command line
also gets a plain line every few seconds when standard error is a file or a pipe.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_BAR_AFTER = 1.0  # seconds
_LINE_EVERY = 5.0

talkative = False  # set by the command line
_bars: Any = None

watcher: ContextVar[Callable[[str, float, float | None], None] | None] = ContextVar(
    "watcher", default=None
)
"""Is told each task's description, amount done and total. It may raise, to stop the work."""


def _interactive() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def _wanted() -> bool:
    return (talkative or _interactive()) and os.environ.get("BELIEFNET_PROGRESS") != "0"


def say(message: str) -> None:
    """Tell a person who is watching what is going on."""
    if _wanted():
        print(message, file=sys.stderr)


def _add_bar(description: str, total: float | None) -> Any:
    global _bars
    if _bars is None:
        from rich import console, progress

        _bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[status]}", markup=False),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
    _bars.start()
    return _bars.add_task(description, total=total, status="")


@contextmanager
def task(description: str, total: float | None = None) -> Iterator[Callable[..., None]]:
    """Yield `advance(amount=1, status="")`, which is cheap enough to call on every iteration."""
    shown = threading.current_thread() is threading.main_thread() and _wanted()
    due = time.monotonic() + (_BAR_AFTER if shown and _interactive() else _LINE_EVERY)
    done, bar = 0.0, None
    watch = watcher.get()
    if watch:
        watch(description, done, total)

    def advance(amount: float = 1, status: str = "") -> None:
        nonlocal done, bar, due
        done += amount
        if watch:
            watch(description, done, total)
        if not shown or time.monotonic() < due:
            return
        if _interactive():
            bar = _add_bar(description, total) if bar is None else bar
            _bars.update(bar, completed=done, status=status)
        elif done != total:
            out_of = f" of {total:,.0f}" if total else ""
            say(f"{description}: {done:,.0f}{out_of} {status}".rstrip())
            due = time.monotonic() + _LINE_EVERY

    try:
        yield advance
    finally:
        if bar is not None:
            _bars.remove_task(bar)
            if not _bars.tasks:
                _bars.stop()

"""A forked process inherits Polars' pool without its threads, and would wait for them for ever."""

import multiprocessing
import os
import re
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import polars as pl

from beliefnet.core.errors import BeliefnetError

_IMPORTED_BY = os.getpid()
_THREADS = Path("/proc/self/task")  # Linux only, which is where forking is the default
_PATIENCE = 1.0  # seconds for a new thread to take its name


def refuse_broken_fork() -> None:
    if not _polars_works(os.getpid()):
        raise BeliefnetError(
            "this process was forked after its parent had used Polars, which would hang here; "
            'start it with multiprocessing.get_context("spawn")'
        )


@cache
def _polars_works(process: int) -> bool:
    by_fork = multiprocessing.get_start_method(allow_none=True) == "fork"
    forked = process != _IMPORTED_BY or (by_fork and multiprocessing.parent_process() is not None)
    if not forked or not _THREADS.exists():
        return True
    pl.thread_pool_size()  # starts the pool, unless the parent did
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        with suppress(OSError):  # a thread may end while it is looked at
            if any(re.match(r"polars-\d", name.read_text()) for name in _THREADS.glob("*/comm")):
                return True
        time.sleep(0.01)
    return False

"""One pool of threads. Results come back in order, so the thread count never changes them."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import chain, islice
from typing import TypeVar

from beliefnet.core.errors import BeliefnetError

T = TypeVar("T")
R = TypeVar("R")

_PREFIX = "beliefnet"
_serial = ContextVar("serial", default=False)


@contextmanager
def serial() -> Iterator[None]:
    """Keep this thread's work in this thread, where something else is sharing out the cores."""
    token = _serial.set(True)
    try:
        yield
    finally:
        _serial.reset(token)


def count() -> int:
    """The number of threads: `BELIEFNET_THREADS`, or else the cores this process may use."""
    if _serial.get():
        return 1
    chosen = os.environ.get("BELIEFNET_THREADS")
    if chosen:
        if not chosen.strip().isdecimal():
            raise BeliefnetError(f"BELIEFNET_THREADS must be a whole number, not {chosen!r}")
        return max(1, int(chosen))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(workers: int, process: int) -> ThreadPoolExecutor:
    # Keyed by process, because a forked child inherits the pool but none of its threads.
    return ThreadPoolExecutor(workers, thread_name_prefix=_PREFIX)


def in_order(
    function: Callable[[T], R], items: Iterable[T], most: int | None = None
) -> Iterator[R]:
    """`map` on the pool, with a few items in hand at a time: no more than `most`, if it is given.

    Nested calls run in their own thread.
    """
    items = iter(items)
    first = list(islice(items, 1 if most == 1 else 2))
    workers = count() if len(first) > 1 else 1
    items = chain(iter(first), items)
    del first  # the items may be large chunks
    if workers == 1 or threading.current_thread().name.startswith(_PREFIX):
        yield from map(function, items)
        return
    pool = _pool(workers, os.getpid())
    in_hand = min(2 * workers + 1, most or math.inf)
    running: deque[Future[R]] = deque()
    try:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) >= in_hand:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()


def slices(length: int, step: int) -> list[slice]:
    """Cut `range(length)` into pieces of `step`, whatever the number of threads."""
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]

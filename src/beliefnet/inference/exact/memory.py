"""Workspaces, and the sharing of one budget among threads."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from beliefnet.core import threads
from beliefnet.core.arrays import aligned_zeros
from beliefnet.core.types import Floats

_MOST_KEPT = 1 << 26  # bytes that a thread holds on to between calls
_KEPT_SHARE = 1 / 16  # of the budget, for the main thread; and as much for all the others
_MOST_THREADS = 14  # that share it; less would not hold a fused query under the default budget
TRIFLE = 1 << 18  # bytes, too few to count

_thread = threading.local()


def unreserved(budget: float, sharers: int = _MOST_THREADS) -> float:
    """The bytes that each of so many threads may hold without reserving them."""
    return max(TRIFLE, _KEPT_SHARE * budget / min(sharers, _MOST_THREADS))


def workspace(space: int, budget: float) -> Floats:
    """Room for this many floats, starting on a cache line. It is the calling thread's own."""
    work = getattr(_thread, "work", None)
    if work is None or len(work) < space:
        sharers = 1 if threading.current_thread() is threading.main_thread() else threads.count()
        most = int(min(_MOST_KEPT, unreserved(budget, sharers)) / 8)
        work = aligned_zeros([max(space, min(2 * space, most))])
        if space <= most:
            _thread.work = work
    return work


class _Ledger:
    """The bytes that running plans have taken."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._taken = 0
        self._freed = threading.Condition()

    @contextmanager
    def reserved(self, needed: float, budget: float) -> Iterator[None]:
        """Wait until these bytes, which must be within the budget, fit beside the others."""
        with self._freed:
            self._freed.wait_for(lambda: self._taken + needed <= budget)
            self._taken += int(needed)
        try:
            yield
        finally:
            with self._freed:
                self._taken -= int(needed)
                self._freed.notify_all()


ledger = _Ledger()
if hasattr(os, "register_at_fork"):  # a child has none of the threads that would give memory back
    os.register_at_fork(after_in_child=ledger.reset)

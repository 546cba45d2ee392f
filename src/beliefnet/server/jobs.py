"""Work that tells the page, and not the terminal, how it is going."""

import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from beliefnet.core import progress
from beliefnet.core.errors import BeliefnetError, note_sink
from beliefnet.core.types import Document


@contextmanager
def noting() -> Iterator[list[str]]:
    """Collects what would be warnings."""
    notes: list[str] = []
    before = note_sink.set(notes.append)
    try:
        yield notes
    finally:
        note_sink.reset(before)


class _Cancelled(BaseException):
    """Unwinds the work. Like Ctrl-C, it is not for learners to catch."""


class Job:
    """Work on a thread. Once cancelled it is over for its watcher, and ends at its next step."""

    def __init__(self, work: Callable[["Job"], None], explain: Callable[[Exception], str]) -> None:
        self.running, self.stage = True, "Learning"
        self._began = time.monotonic()
        self._status: Document = {"doing": "starting"}
        self._thread = threading.Thread(target=self._run, args=(work, explain), daemon=True)
        self._thread.start()

    def status(self) -> Document:
        seconds = time.monotonic() - self._began
        return {"running": self.running, "stage": self.stage, "seconds": seconds} | self._status

    def cancel(self) -> None:
        self.running = False

    def _run(self, work: Callable[["Job"], None], explain: Callable[[Exception], str]) -> None:
        progress.watcher.set(self._watch)
        try:
            with suppress(_Cancelled), noting():  # a model's report has the notes that matter
                work(self)
        except Exception as error:
            if not isinstance(error, BeliefnetError):
                traceback.print_exc()
            self._status = {"error": explain(error) or type(error).__name__}
        self.running = False

    def _watch(self, description: str, done: float, total: float | None) -> None:
        if not self.running:
            raise _Cancelled
        self._status = {"doing": description, "done": done, "total": total}

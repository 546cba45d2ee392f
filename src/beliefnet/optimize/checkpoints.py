"""Saving the state of long fits, and taking it up again."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import numpy as np

from beliefnet.core import checks, files, progress
from beliefnet.core.errors import FormatError
from beliefnet.core.types import Document, FilePath, Floats
from beliefnet.optimize.run import Run

_FORMAT = "beliefnet-checkpoint-1"
_LEAST_WAIT = 20  # times as long as a write took, so that saving costs at most 5%


class Checkpoint:
    """The runs of every fit within one `checkpoint` block, in the order that they began."""

    def __init__(self, path: FilePath, every: float) -> None:
        self.path, self.every = path, every
        self.fits = _read(path) if Path(path).exists() else []
        self.begun = 0
        self.due = 0.0  # so a path that cannot be written fails after the first pass

    def resume(self, signature: Floats, runs: list[Run]) -> list[Run]:
        """The saved runs of the next fit; or, if it never began, these fresh ones."""
        if self.begun == len(self.fits):
            self.fits.append({"signature": signature, "runs": runs})
        elif self.begun == 0:
            progress.say(f"resuming from {self.path}")
        saved = self.fits[self.begun]
        same = saved["signature"].shape == signature.shape and np.allclose(
            saved["signature"], signature, rtol=1e-9, atol=0, equal_nan=True
        )
        if not same:
            raise FormatError(
                f"{self.path} is the checkpoint of another job: the model, data or options "
                "differ. Delete it, or name another file"
            )
        self.begun += 1
        return saved["runs"]

    def write_if_due(self) -> None:
        began = time.monotonic()
        if began >= self.due:
            self.write()
            self.due = began + max(self.every, _LEAST_WAIT * (time.monotonic() - began))

    def write(self) -> None:
        text = json.dumps(
            {"format": _FORMAT, "fits": self.fits},
            default=lambda item: item.to_dict() if isinstance(item, Run) else item.tolist(),
        )
        files.write_text(self.path, text)


def _read(path: FilePath) -> list[Document]:
    content = files.read_bytes(path)
    try:
        document = json.loads(content)
        if document["format"] != _FORMAT:
            raise ValueError
        for fit in document["fits"]:
            fit["signature"] = np.array(fit["signature"], float)
            fit["runs"] = [Run.from_dict(run) for run in fit["runs"]]
    except (ValueError, LookupError, TypeError) as error:
        raise FormatError(f"{path} exists and is not a checkpoint; name another file") from error
    return document["fits"]


current: ContextVar[Checkpoint | None] = ContextVar("checkpoint", default=None)


@contextmanager
@checks.public
def checkpoint(path: FilePath | None, every: float = 10.0) -> Iterator[None]:
    """Save the progress of the fits in this block to `path`, and resume from it if it exists.

    It serves EM and gradient ascent on every kind of model. The file is written about `every`
    seconds and when the block ends, by Ctrl-C or otherwise. A file from a job with another
    model, other data or another seed is refused. With no path, nothing is saved.
    """
    if path is None:
        yield
        return
    state = Checkpoint(path, every if every == np.inf else checks.number(every, "every"))
    token = current.set(state)
    try:
        yield
    finally:
        current.reset(token)
        if state.begun:
            state.write()

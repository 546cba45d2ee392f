"""Chunks of a table that need not fit in memory: read as they are needed, then kept on disk."""

import mmap
import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import IO, Any, TypeVar

import numpy as np

from beliefnet.core import progress, threads
from beliefnet.core.errors import BeliefnetError
from beliefnet.data.chunks.dask import Unread
from beliefnet.data.chunks.dataset import Chunks
from beliefnet.data.chunks.open_table import BatchReader, OpenTable
from beliefnet.data.columns.frames import ColumnBatch, height

T = TypeVar("T")
R = TypeVar("R")
V = TypeVar("V")

_KEPT_SHARE = 0.3  # of the budget; the rest is for the chunks that are being worked on
_WORKING_BYTES_PER_CELL = 35  # of text: its bytes, Polars' view of them, and a copy of both
_WORKING_COPIES = 4  # of a kept chunk, while a function works on it


def stream(table: OpenTable, columns: Sequence[str]) -> Chunks[ColumnBatch]:
    """The table's chunks. Each pass reads them again, so `map` them to what is worth keeping."""
    if table.client is not None:
        return Unread(table, columns)
    if table.resident:
        return Chunks(reader() for reader in table.readers(columns))
    return _Read(table, columns)


class _Allowance:
    """The bytes that all the chunks derived from one table may still keep in memory."""

    def __init__(self, memory: int) -> None:
        self.memory = memory
        self.left = _KEPT_SHARE * memory

    def in_hand(self, size: int) -> int:
        """How many chunks that take `size` bytes to work on fit in the rest of the budget."""
        return max(1, int((1 - _KEPT_SHARE) * self.memory / max(size, 1)))

    def hold(self, chunk: T, size: int) -> Callable[[], T] | None:
        """A loader that holds the chunk, if there is room. The room comes back when it goes."""
        if size > self.left:
            return None

        def load() -> T:
            return chunk

        self._change(-size)
        weakref.finalize(load, self._change, size)
        return load

    def _change(self, amount: int) -> None:
        self.left += amount


class _Read(Chunks[ColumnBatch]):
    def __init__(self, table: OpenTable, columns: Sequence[str]) -> None:
        self._table, self._columns = table, columns
        self._allowance = _Allowance(table.memory)

    def each(self, function: Callable[..., R], *arguments: Any) -> Iterator[R]:
        def work(reader: BatchReader) -> tuple[int, R]:
            chunk = reader()
            return height(chunk), function(chunk, *arguments)

        most = self._allowance.in_hand(_WORKING_BYTES_PER_CELL * self._table.cells)
        with progress.task("reading rows", self._table.rows) as advance:
            for rows, result in threads.in_order(work, self._table.readers(self._columns), most):
                advance(rows)
                yield result

    def map(self, function: Callable[..., R], *arguments: Any) -> Chunks[R]:
        return _keep(self.each(function, *arguments), self._allowance)


class Kept(Chunks[T]):
    """Chunks in memory while the allowance lasts, and the rest in a temporary file.

    The file has no name, so no other program can change it, and it goes when the process does.
    """

    def __init__(
        self, loaders: Iterable[Callable[[], T]], allowance: _Allowance, largest: int
    ) -> None:
        self._loaders, self._allowance, self._largest = list(loaders), allowance, largest
        self.memory = allowance.memory

    def each(self, function: Callable[..., R], *arguments: Any) -> Iterator[R]:
        def work(load: Callable[[], T]) -> R:
            return function(load(), *arguments)

        most = self._allowance.in_hand(_WORKING_COPIES * self._largest)
        with progress.task("chunks", len(self._loaders)) as advance:
            for result in threads.in_order(work, self._loaders, most):
                advance()
                yield result

    def map(self, function: Callable[..., R], *arguments: Any) -> Chunks[R]:
        return _keep(self.each(function, *arguments), self._allowance)

    def amend(self, function: Callable[[T, V], R], values: Iterable[V]) -> Chunks[R]:
        loaders = (partial(_amended, function, *pair) for pair in zip(self._loaders, values))
        return Kept(loaders, self._allowance, self._largest)


def _amended(function: Callable[[T, V], R], load: Callable[[], T], value: V) -> R:
    return function(load(), value)


def _keep(chunks: Iterable[T], allowance: _Allowance) -> Kept[T]:
    spill = _Spill()
    loaders, largest = [], 0
    for chunk in chunks:
        size = _size(chunk)
        loaders.append(allowance.hold(chunk, size) or spill.put(chunk))
        largest = max(largest, size)
    return Kept(loaders, allowance, largest)


def _size(thing: Any) -> int:
    """Roughly the bytes that a chunk holds."""
    if isinstance(thing, np.ndarray):
        return thing.nbytes
    if hasattr(thing, "estimated_size"):
        # Polars leaves out the 16 bytes that point to each string.
        return int(thing.estimated_size()) + 16 * int(np.prod(thing.shape))
    if isinstance(thing, dict):
        return sum(map(_size, thing.values()))
    if isinstance(thing, tuple | list):
        return sum(map(_size, thing))
    return _size(vars(thing)) if hasattr(thing, "__dict__") else 48


class _Spill:
    """Chunks whose arrays are mapped back into memory, so that a pass reads only what it uses."""

    _file: IO[bytes] | None = None

    def put(self, chunk: T) -> Callable[[], T]:
        buffers: list[pickle.PickleBuffer] = []
        head = pickle.dumps(chunk, pickle.HIGHEST_PROTOCOL, buffer_callback=buffers.append)
        spans = []
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, _close, self._file)
            start = self._file.tell()
            for data in [memoryview(head), *(buffer.raw() for buffer in buffers)]:
                at = self._file.tell() - start
                spans.append(slice(at, at + self._file.write(data)))
                self._file.write(bytes(-self._file.tell() % 64))
            self._file.write(bytes(-self._file.tell() % mmap.ALLOCATIONGRANULARITY))
            self._file.flush()
        except OSError as error:
            raise BeliefnetError(
                f"cannot keep encoded data in {tempfile.gettempdir()}: {error.strerror}; set "
                "TMPDIR to a folder with more room, or raise Source(memory=...) or --memory"
            ) from error
        return partial(self._get, self._file.fileno(), start, spans)

    def _get(self, file: int, start: int, spans: list[slice]) -> Any:
        view = memoryview(mmap.mmap(file, spans[-1].stop, offset=start, access=mmap.ACCESS_COPY))
        return pickle.loads(view[spans[0]], buffers=[view[span] for span in spans[1:]])


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):  # on a full disk, closing tries the failed write again
        file.close()

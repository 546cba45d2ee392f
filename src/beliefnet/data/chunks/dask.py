"""Chunks that live on the workers of a Dask cluster.

Every task is a pure function of a recipe for a batch, or of an earlier task's result. Nothing is
scattered, so the scheduler can compute again whatever a lost worker held.
"""

import os
import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any, TypeVar

from beliefnet.core import progress, threads
from beliefnet.core.errors import BeliefnetError, BeliefnetWarning, note_sink, require, warn
from beliefnet.core.types import Frame
from beliefnet.data.chunks.dataset import Chunks
from beliefnet.data.chunks.open_table import BatchReader, OpenTable
from beliefnet.data.columns.frames import ColumnBatch, batch_of
from beliefnet.data.columns.rules import Rules

T = TypeVar("T")
R = TypeVar("R")
V = TypeVar("V")

_CONNECT_SECONDS = 10
_TASKS_PER_THREAD = 4  # in flight while results are fetched in order


def connect(scheduler: Any) -> Any:
    """A client for an address or a cluster, or the client that was given."""
    address = getattr(scheduler, "scheduler_address", scheduler)
    if not isinstance(address, str):
        if scheduler is not None and not hasattr(scheduler, "submit"):
            raise BeliefnetError(
                f"the scheduler must be an address, a Dask client or a cluster, not {scheduler!r}"
            )
        return scheduler
    if _client_at(address).status != "running":
        _client_at.cache_clear()
    return _client_at(address)


@cache
def _client_at(address: str) -> Any:
    distributed = require("distributed", "cluster")
    try:
        distributed.comm.get_address_host_port(address)  # a client hangs on a malformed address
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BeliefnetError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    if not client.nthreads():
        warn(f"waiting for a worker; start one with: dask worker {address}")
    return client


class _Partition:
    """The recipe for a batch of a Dask frame."""

    def __init__(self, delayed: Any) -> None:
        self.delayed = delayed

    def __call__(self) -> ColumnBatch:
        return batch_of(self.delayed.compute())


def open_dask(frame: Frame, rules: Rules, scheduler: Any) -> OpenTable:
    """On the cluster if there is a client; otherwise the partitions are streamed here."""
    labels = {str(label): label for label in frame.columns}

    def cut(columns: Sequence[str], cells: int) -> Iterable[BatchReader]:
        return map(_Partition, frame[[labels[name] for name in columns]].to_delayed())

    client = connect(scheduler)
    if client is None:
        with suppress(ValueError):
            client = require("distributed", "cluster").default_client()
    return OpenTable(list(labels), cut, rules, client=client)


class _OnCluster(Chunks[T]):
    client: Any

    def _submit(self, job: Any) -> Iterable[Any]:
        """A future for `job` on each chunk."""
        raise NotImplementedError

    def _start(self, function: Callable[..., R], arguments: tuple[Any, ...]) -> Iterable[Any]:
        # The arguments are one task, so that they travel once to each worker.
        packed = pickle.dumps((function, arguments), pickle.HIGHEST_PROTOCOL)
        return self._submit(self.client.submit(_Job, packed, pure=False))

    def each(self, function: Callable[..., R], *arguments: Any) -> Iterator[R]:
        ahead = _TASKS_PER_THREAD * max(2, sum(self.client.nthreads().values()))
        running: deque[Any] = deque()
        with progress.task("chunks") as advance, _explained():
            for future in self._start(function, arguments):
                running.append(future)
                if len(running) > ahead:
                    yield running.popleft().result()
                    advance()
            while running:
                yield running.popleft().result()
                advance()

    def map(self, function: Callable[..., R], *arguments: Any) -> Chunks[R]:
        # A task that fails raises its error in the next pass.
        return Remote(self.client, self._start(function, arguments))


class _Job:
    def __init__(self, packed: bytes) -> None:
        self.function, self.arguments = pickle.loads(packed)


@contextmanager
def as_task() -> Iterator[None]:
    """On a worker: take one thread, as Dask has planned, and send warnings to the client."""
    distributed: Any = sys.modules.get("distributed")
    if not _on_worker(distributed):
        yield
        return
    token = note_sink.set(partial(distributed.warn, category=BeliefnetWarning))
    try:
        with threads.serial():
            yield
    finally:
        note_sink.reset(token)


def _on_worker(distributed: Any) -> bool:
    try:
        return distributed is not None and distributed.get_worker() is not None
    except ValueError:
        return False


def _share_threads(client: Any) -> None:
    """Polars sizes its pool on first use, by the machine's cores unless it is told otherwise."""

    home = os.getpid()

    def limit(dask_worker: Any) -> None:  # a closure, so that it arrives before Polars is imported
        if os.getpid() != home:
            os.environ.setdefault("POLARS_MAX_THREADS", str(dask_worker.state.nthreads))

    client.run(limit, on_error="ignore")


@as_task()
def _work(job: _Job, chunk: Any) -> Any:
    return job.function(chunk, *job.arguments)


@as_task()
def _read_and_work(job: _Job, reader: BatchReader) -> Any:
    return _work(job, reader())


def _work_on_partition(job: _Job, partition: Frame) -> Any:
    return _work(job, batch_of(partition))


class Unread(_OnCluster[ColumnBatch]):
    """Each batch is read and worked on in one task, so that its text is never kept."""

    def __init__(self, table: OpenTable, columns: Sequence[str]) -> None:
        self.client = table.client
        self._readers = partial(table.readers, columns)
        _share_threads(self.client)

    def _submit(self, job: Any) -> Iterator[Any]:
        work = require("dask", "cluster").delayed(_work_on_partition, pure=False)
        together = []  # partitions may share earlier steps, so they make one graph
        for reader in self._readers():
            if isinstance(reader, _Partition):
                together.append(work(job, reader.delayed))
            else:
                yield self.client.submit(_read_and_work, job, reader, pure=False)
        if together:
            yield from self.client.compute(together)


class Remote(_OnCluster[T]):
    def __init__(self, client: Any, futures: Iterable[Any]) -> None:
        self.client, self.futures = client, list(futures)

    def _submit(self, job: Any) -> Iterator[Any]:
        return (self.client.submit(_work, job, future, pure=False) for future in self.futures)

    def amend(self, function: Callable[[T, V], R], values: Iterable[V]) -> Chunks[R]:
        return Remote(
            self.client, self.client.map(function, self.futures, list(values), pure=False)
        )


@contextmanager
def _explained() -> Iterator[None]:
    distributed = require("distributed", "cluster")
    try:
        yield
    except distributed.KilledWorker as error:
        raise BeliefnetError(
            "one chunk killed several workers in turn; give them more memory, or ask for smaller "
            "chunks with a lower Source(memory=...) or --memory"
        ) from error
    except (distributed.CancelledError, distributed.client.ClosedClientError) as error:
        raise BeliefnetError(f"the Dask cluster was lost or stopped the work: {error}") from error

"""An open table: its columns, and readers of its batches, which any thread or worker can run."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

from beliefnet.core import threads
from beliefnet.data.columns.frames import ColumnBatch, height
from beliefnet.data.columns.rules import Rules

BatchReader: TypeAlias = Callable[[], ColumnBatch]

DEFAULT_MEMORY = 10**9
_MIN_CELLS = 1000
_MAX_CELLS = 1 << 22  # larger batches are no faster
_BYTES_PER_CELL = 200  # a cell as text, in each of the batches that are being worked on at once
# Each column of a batch has a fixed cost, so a wide table gets fewer batches at once, and longer.
_WIDE, _AMPLE_ROWS, _BYTES_IN_ONE = 64, 4000, 64


@dataclass(frozen=True, eq=False)
class OpenTable:
    names: Sequence[str]
    cut: Callable[[Sequence[str], int], Iterable[BatchReader]]
    """Given columns and the cells wanted in a batch, at least one reader."""
    rules: Rules = field(default_factory=Rules)
    rows: int | None = None
    """None if only reading can tell."""
    resident: bool = False
    """The whole table is in this process's memory."""
    memory: int = DEFAULT_MEMORY
    client: Any = None
    """The Dask client whose workers hold the batches, if any."""

    @property
    def cells(self) -> int:
        """The size of a batch. It does not depend on the threads, so neither do the results."""
        cells = self.memory // _BYTES_PER_CELL
        if len(self.names) > _WIDE:
            cells = max(cells, min(_AMPLE_ROWS * len(self.names), self.memory // _BYTES_IN_ONE))
        return min(_MAX_CELLS, max(_MIN_CELLS, cells))

    def readers(self, columns: Sequence[str]) -> Iterable[BatchReader]:
        return self.cut(columns, self.cells)

    def batch(self) -> ColumnBatch:
        """All the rows of a table that is `resident`."""
        (reader,) = self.cut(self.names, sys.maxsize)
        return reader()


def table_in_memory(batch: ColumnBatch, rules: Rules) -> OpenTable:
    """Columns that are in memory."""
    return OpenTable(list(batch), partial(_cut, batch), rules, height(batch), resident=True)


def even_slices(rows: int, columns: int, cells: int) -> list[slice]:
    """At least one slice; all of nearly the same size, so that threads finish together."""
    count = max(1, -(-rows * columns // cells))
    return threads.slices(rows, max(1, -(-rows // count))) or [slice(0, 0)]


def _cut(batch: ColumnBatch, columns: Sequence[str], cells: int) -> Iterator[BatchReader]:
    slices = even_slices(height(batch), len(columns), cells)
    for rows in slices:
        yield partial(dict, {n: batch[n][rows] if len(slices) > 1 else batch[n] for n in columns})

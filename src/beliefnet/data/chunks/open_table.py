"""An open table: its columns, and recipes for its pieces, which any thread or worker can follow."""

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
_MAX_CELLS = 1 << 22
_BYTES_PER_CELL = 200  # a cell as text, in each of the pieces that are being worked on at once


@dataclass(frozen=True, eq=False)
class OpenTable:
    names: Sequence[str]
    cut: Callable[[Sequence[str], int], Iterable[BatchReader]]
    """Given columns and the cells wanted in a piece, at least one part."""
    rules: Rules = field(default_factory=Rules)
    rows: int | None = None
    """None if only reading can tell."""
    resident: bool = False
    """The whole table is in this process's memory."""
    memory: int = DEFAULT_MEMORY
    client: Any = None
    """The Dask client whose workers hold the pieces, if any."""

    def parts(self, columns: Sequence[str]) -> Iterable[BatchReader]:
        return self.cut(columns, min(_MAX_CELLS, max(1000, self.memory // _BYTES_PER_CELL)))

    def whole(self) -> ColumnBatch:
        """All the rows of a table that is `resident`."""
        (part,) = self.cut(self.names, sys.maxsize)
        return part()


def table_in_memory(piece: ColumnBatch, rules: Rules) -> OpenTable:
    """Columns that are in memory."""
    return OpenTable(list(piece), partial(_cut, piece), rules, height(piece), resident=True)


def even_slices(rows: int, columns: int, cells: int) -> list[slice]:
    """At least one slice; all of nearly the same size, so that threads finish together."""
    count = max(1, -(-rows * columns // cells))
    return threads.slices(rows, max(1, -(-rows // count))) or [slice(0, 0)]


def _cut(piece: ColumnBatch, columns: Sequence[str], cells: int) -> Iterator[BatchReader]:
    slices = even_slices(height(piece), len(columns), cells)
    for rows in slices:
        yield partial(dict, {n: piece[n][rows] if len(slices) > 1 else piece[n] for n in columns})

"""The likelihood of each state at each step, which is all that a chain sees of observations."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefnet.core import threads
from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats, Ints

Index = NDArray[np.int32]

_BLOCK = 1 << 15  # likelihoods that stay in the cache together
_SUBNORMAL = -700  # below this, an exponential is slow to compute with, and 0 will do


class Evidence(NamedTuple):
    """Step t has the likelihoods of row index[t], times exp(offsets[index[t]])."""

    table: Floats
    """Shape (rows, states): log-likelihoods less the greatest of the row, until `exponentiated`."""
    offsets: Floats
    index: Index  # type: ignore[assignment]
    starts: Ints
    """Sequence i is the steps starts[i] : starts[i + 1]."""
    least: float
    """The least of those logarithms, short of -inf."""

    @classmethod
    def scored(
        cls, score: Callable[[slice], Floats], shape: tuple[int, ...], index: Index, starts: Ints
    ) -> "Evidence":
        """`score` gives the log-likelihoods of some rows of a table of this shape."""
        logs, offsets = np.empty(shape), np.empty(shape[0])

        def fill(block: slice) -> float:
            logs[block] = score(block)
            return _shift(logs[block], offsets[block])

        return cls(logs, offsets, index, starts, min(_by_block(fill, logs)))

    @classmethod
    def of(cls, logs: Floats, index: Index, starts: Ints) -> "Evidence":
        return cls.scored(logs.__getitem__, logs.shape, index, starts)

    def exponentiated(self) -> "Evidence":
        table = np.empty_like(self.table)

        def fill(block: slice) -> None:
            logs = self.table[block]
            if self.least < _SUBNORMAL:
                logs = np.where(logs > _SUBNORMAL, logs, -np.inf)
            np.exp(logs, table[block])

        _by_block(fill, table)
        return Evidence(table, *self[1:])


def _by_block(function: Callable[[slice], Any], table: Floats) -> list[Any]:
    if table.size <= _BLOCK:
        return [function(slice(None))]
    blocks = threads.slices(len(table), 1 + _BLOCK // table.shape[1])
    return list(threads.in_order(function, blocks))


@kernel
def _shift(logs: Floats, offsets: Floats) -> float:
    """Move each row's greatest entry to `offsets`. Returns the least entry left, short of -inf."""
    least = 0.0
    for r in range(logs.shape[0]):
        top = -1e308
        for k in range(logs.shape[1]):
            top = max(top, logs[r, k])
        offsets[r] = top
        for k in range(logs.shape[1]):
            logs[r, k] -= top
            if logs[r, k] < least and logs[r, k] > -np.inf:
                least = logs[r, k]
    return least


def sum_by(index: Index, weights: Floats, rows: int) -> Floats:
    """The total of the weights of the steps that share each row."""
    sums = np.zeros((rows, weights.shape[1]))
    _add_rows(index, np.ascontiguousarray(weights), sums)
    return sums


@kernel
def _add_rows(index: Index, weights: Floats, sums: Floats) -> None:
    for t in range(len(index)):
        for k in range(weights.shape[1]):
            sums[np.uint64(index[t]), k] += weights[t, k]

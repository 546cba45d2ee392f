"""The likelihood of each state at each step, which is all that a chain sees of observations."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from beliefnet.core import threads
from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats, Ints

Index = NDArray[np.int32]

_BLOCK = 1 << 15  # likelihoods that stay in the cache together
_SUBNORMAL = -700  # below this, an exponential is slow to compute with, and 0 will do


class Likelihoods(NamedTuple):
    """Evidence as kernels take it. Step t has table[index[t]], times exp(offsets[index[t]])."""

    table: Floats
    """Shape (rows, states): likelihoods, or their logarithms. The greatest of a row is 1."""
    offsets: Floats
    index: Index
    starts: Ints
    """Sequence i is the steps starts[i] : starts[i + 1]."""


class Evidence:
    """The log-likelihoods of some sequences. Equal steps share a row."""

    def __init__(
        self, score: Callable[[slice], Floats], rows: int, states: int, index: Index, starts: Ints
    ) -> None:
        """`score` gives the log-likelihoods of some rows; step t has row index[t]."""
        logs, offsets = np.empty((rows, states)), np.empty(rows)

        def fill(block: slice) -> float:
            logs[block] = score(block)
            return _shift(logs[block], offsets[block])

        self.steps = len(index)
        self.in_logs = Likelihoods(logs, offsets, index, starts)
        self.least = min(_by_block(fill, logs))
        """The least log-likelihood, short of -inf, relative to the greatest of its row."""

    @classmethod
    def of(cls, logs: Floats, index: Index, starts: Ints) -> Self:
        """From log-likelihoods of shape (rows, states)."""
        return cls(logs.__getitem__, len(logs), logs.shape[1], index, starts)

    def exponentiated(self) -> Likelihoods:
        logs, offsets, index, starts = self.in_logs
        table = np.empty_like(logs)

        def fill(block: slice) -> None:
            some = logs[block]
            if self.least < _SUBNORMAL:
                some = np.where(some > _SUBNORMAL, some, -np.inf)
            np.exp(some, table[block])

        _by_block(fill, logs)
        return Likelihoods(table, offsets, index, starts)


def _by_block(function: Callable[[slice], object], table: Floats) -> list:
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

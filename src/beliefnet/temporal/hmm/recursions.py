"""The recursions over a chain, with the arrays that their kernels work on."""

import math
import operator
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from beliefnet.core import progress, simd, threads
from beliefnet.core.arrays import log, offsets
from beliefnet.core.types import Floats, Ints
from beliefnet.temporal.hmm import logarithmic, scaled, viterbi
from beliefnet.temporal.hmm.scaled import COUNTED, Index

_CALL = 1e9  # products in one call of a kernel, so that Ctrl-C is heard
_BLOCK = 1 << 15  # likelihoods that stay in the cache together
_NO_PAIRS = np.empty((0, 0, 0))


class Evidence:
    """The likelihood of each state at each step of some sequences. Equal steps share a row."""

    def __init__(
        self, score: Callable[[slice], Floats], rows: int, states: int, index: Index, starts: Ints
    ) -> None:
        """`score` gives the log-likelihoods of some rows; step t has row index[t]."""
        self.index, self.starts = index, starts
        self.logs, self.offsets = np.empty((rows, states)), np.empty(rows)
        self._blocks = threads.slices(rows, 1 + _BLOCK // states)
        self._map: Callable[..., Iterator[Any]] = threads.in_order if len(self._blocks) > 1 else map

        def fill(block: slice) -> float:
            self.logs[block] = score(block)
            return scaled.shift(self.logs[block], self.offsets[block])

        self.least = min(self._map(fill, self._blocks), default=0.0)

    @classmethod
    def of(cls, logs: Floats, index: Index, starts: Ints) -> "Evidence":
        """From log-likelihoods of shape (rows, states)."""
        return cls(logs.__getitem__, *logs.shape, index, starts)

    def table(self) -> Floats:
        """The exponentials of `logs`, with 0 for what would be subnormal, and slow."""
        table = np.empty_like(self.logs)

        def fill(block: slice) -> None:
            logs = self.logs[block]
            np.exp(
                np.where(logs > -700, logs, -np.inf) if self.least < -700 else logs, table[block]
            )

        for _ in self._map(fill, self._blocks):
            pass
        return table


class Arcs:
    """The transitions, forwards or backwards, in the forms that kernels read."""

    def __init__(self, first: Floats, matrix: Floats, forward: bool) -> None:
        self.first, self.matrix, self.forward = first, matrix, forward
        self.cost = 200 + matrix.size
        """Of a step, in products."""

    @cached_property
    def strips(self) -> Floats:
        return scaled.strips(self.matrix)

    @cached_property
    def log_strips(self) -> Floats:
        return scaled.strips(log(self.matrix), -np.inf)

    @cached_property
    def moderate(self) -> bool:
        return not any(((p > 0) & (p < scaled.LEAST)).any() for p in (self.first, self.matrix))

    @cached_property
    def listed(self) -> tuple[Ints, Ints, Floats]:
        targets, sources = np.nonzero(self.matrix.T)
        weights = self.matrix[sources, targets]
        firsts = offsets(np.bincount(targets, minlength=len(self.matrix)))
        return firsts, sources.copy(), np.stack([weights, np.log(weights)], axis=1)

    @cached_property
    def work(self) -> Floats:
        """How the working rows of a scaled sweep begin."""
        work = np.zeros((5, simd.padded(size := len(self.first))))
        work[scaled.IN_USE, :size], work[scaled.FIRST, :size] = 1.0, self.first
        return work

    @cached_property
    def log_work(self) -> Floats:
        work = np.zeros_like(self.work)
        work[scaled.FIRST, : len(self.first)] = log(self.first)
        return work


def _working_copy(rows: Floats, steps: int) -> Floats:
    """Aligned to the cache's lines, if there are enough steps to repay that."""
    if steps < 1000:
        return rows.copy()
    copy = simd.workspace(*rows.shape)
    copy[:] = rows
    return copy


class Sweep:
    """One direction's recursion, which can stop and go on. With no `table` it uses logarithms."""

    def __init__(self, arcs: Arcs, evidence: Evidence, table: Floats | None, mode: int) -> None:
        """`mode` is what the sweep is for, though it may cross some steps in another."""
        self.arcs, self.evidence, self.in_logs = arcs, evidence, table is None
        self.logs, offsets = np.zeros(len(evidence.starts) - 1), evidence.offsets
        if table is None:
            self.work = arcs.log_work[:, : len(arcs.first)].copy()
            self.pairs = np.zeros(len(arcs.listed[1]))
            self.run = partial(logarithmic.sweep, *arcs.listed, evidence.logs, offsets)
        else:
            true_zeros = arcs.moderate and evidence.least > math.log(scaled.LEAST)
            self.work = _working_copy(arcs.work, len(evidence.index))
            self.pairs = simd.workspace(*arcs.strips.shape) if mode == COUNTED else _NO_PAIRS
            self.run = partial(scaled.sweep, arcs.strips, table, offsets, true_zeros)

    def calls(self, low: int, high: int, mode: int, out: Floats) -> Iterator[Callable[[], bool]]:
        """Short calls that go over the steps low to high. Each is False if precision was lost."""
        steps, forward = (self.evidence.index, self.evidence.starts), self.arcs.forward
        for span in spans(low, high, self.arcs.cost * (8 if self.in_logs else 1), forward):
            yield partial(
                self.run, *steps, *span, forward, mode, self.work, out, self.pairs, self.logs
            )

    def cross(self, mode: int, out: Floats) -> bool:
        return all(map(operator.call, self.calls(0, len(self.evidence.index), mode, out)))

    def counts(self) -> Floats:
        """The expected transitions that COUNTED steps found, as [from, to]."""
        size = len(self.arcs.matrix)
        if self.in_logs:
            counts = np.zeros((size, size))
            counts.T[self.arcs.matrix.T > 0] = self.pairs
        else:
            counts = scaled.from_strips(self.pairs, size) * self.arcs.matrix
        return counts if self.arcs.forward else counts.T


class Viterbi:
    """The best paths through the steps `index`, which `trace` writes to `out` in order of time."""

    def __init__(self, arcs: Arcs, evidence: Evidence, index: Index, starts: Ints, out: Ints):
        self.arcs, self.evidence, self.index, self.starts = arcs, evidence, index, starts
        self.path = out
        self.work, self.logs = _working_copy(arcs.log_work, len(index)), np.zeros(len(starts) - 1)
        self.back = np.empty(len(index) * len(arcs.first) + simd.WIDTH, np.int16)
        self.ends = np.zeros(len(starts) - 1, np.int64)
        """The last state of each path."""

    def calls(self) -> Iterator[Callable[[], None]]:
        for span in spans(0, len(self.index), self.arcs.cost):
            yield partial(
                viterbi.advance, self.arcs.log_strips, self.evidence.logs, self.evidence.offsets,
                self.index, self.starts, *span, self.work, self.back, self.ends, self.logs,
            )  # fmt: skip

    def last_scores(self) -> Floats:
        """For each last state, the score of its best path, less `logs`."""
        return self.work[
            scaled.MESSAGE if len(self.index) & 1 else scaled.SCRATCH, : len(self.arcs.first)
        ]

    def trace(self) -> None:
        size = len(self.arcs.first)
        viterbi.trace(self.back, size, self.starts, self.ends, self.arcs.forward, self.path)


def sum_by(index: Index, weights: Floats, rows: int) -> Floats:
    """The total of the weights of the steps that share each row."""
    sums = np.zeros((rows, weights.shape[1]))
    scaled.gather(index, np.ascontiguousarray(weights), sums)
    return sums


def spans(low: int, high: int, cost: float, forward: bool = True) -> Iterator[tuple[int, int]]:
    """The steps low to high, in pieces for one call each, with progress if there are many."""
    step = 1 + int(_CALL / cost)
    if high - low <= step:
        yield from [(low, high)] if low < high else []
        return
    with progress.task("steps", high - low) as advance:
        for first in range(low, high, step)[:: 1 if forward else -1]:
            yield first, min(first + step, high)
            advance(step)

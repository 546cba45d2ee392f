"""A chain's transitions, in one direction, in the forms that the recursions read."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from beliefnet.core import checks, simd
from beliefnet.core.arrays import log, offsets
from beliefnet.core.errors import ModelError, TooLarge
from beliefnet.core.types import Floats, Ints

LEAST = 1e-90  # a product of three such numbers cannot underflow
_WORTH_ALIGNING = 1000  # steps
_MOST_STAGES = 32_767  # Viterbi's algorithm keeps them in 16 bits

# The rows of a recursion's `work`: what the first step predicts, and 1 in the lanes that hold a
# state; then the message from the last step, the prediction for this one, and room for more.
FIRST, IN_USE, MESSAGE, PREDICTION, SCRATCH, SUMS = range(6)


class Arcs:
    """Forwards, the start and transition[from, to]. Backwards, ones and its transpose."""

    def __init__(self, first: Floats, matrix: Floats) -> None:
        self.first = first
        self.matrix = matrix

    @cached_property
    def strips(self) -> Floats:
        return _in_strips(self.matrix, 0.0)

    @cached_property
    def log_strips(self) -> Floats:
        return _in_strips(log(self.matrix), -np.inf)

    @cached_property
    def moderate(self) -> bool:
        """Whether every probability is zero or at least `LEAST`."""
        parts = self.first, self.matrix
        return all(np.count_nonzero(p >= LEAST) == np.count_nonzero(p) for p in parts)

    @cached_property
    def work(self) -> Floats:
        return _work(self.first)

    @cached_property
    def log_work(self) -> Floats:
        return _work(log(self.first))

    @staticmethod
    def working_copy(work: Floats, steps: int) -> Floats:
        """Aligned to the cache's lines, if there are enough steps to repay that."""
        if steps < _WORTH_ALIGNING:
            return work.copy()
        copy = simd.workspace(*work.shape)
        copy[:] = work
        return copy


class ArcList(NamedTuple):
    """The arcs between stages. Arcs firsts[j] : firsts[j + 1] enter stage j."""

    log_start: Floats
    firsts: Ints
    sources: Ints
    cells: Ints
    """Each arc's place in the flat transition matrix; one past its end, for an arc that is sure."""
    weights: Floats
    """Shape (2, cells, steps): probabilities, then their logs. One step stands for all."""

    @classmethod
    def of(
        cls, log_start: Floats, sources: Ints, targets: Ints, cells: Ints, weights: Floats
    ) -> "ArcList":
        order = np.argsort(targets, kind="stable")
        firsts = offsets(np.bincount(targets, minlength=len(log_start)))
        return cls(log_start, firsts, sources[order], cells[order], weights)

    @property
    def targets(self) -> Ints:
        return np.arange(len(self.log_start)).repeat(np.diff(self.firsts))

    def reversed(self) -> "ArcList":
        anywhere = np.zeros(len(self.log_start))
        return self.of(anywhere, self.targets, self.sources, self.cells, self.weights)


def least_durations(given: Any, size: int) -> Ints | None:
    """A user's `min_duration`, for each state; or None if they are all 1."""
    each = given if np.ndim(given) else [given] * size
    durations = [checks.whole(duration, "min_duration", 1) for duration in each]
    if len(durations) != size:
        raise ModelError(f"min_duration must be one number, or one for each state ({size:,})")
    if sum(durations) > _MOST_STAGES:
        raise TooLarge(f"the states' least durations may add up to {_MOST_STAGES:,} at most")
    return None if max(durations) == 1 else np.array(durations, np.int64)


class Stages:
    """A stage for each step that a state must last, numbered state by state."""

    def __init__(self, durations: Ints) -> None:
        self.durations = durations
        self.owners = np.arange(len(durations)).repeat(durations)
        self.count = len(self.owners)
        self.firsts = offsets(durations)[:-1]
        self.lasts = self.firsts + durations - 1

    def start(self, start: Floats) -> Floats:
        staged = np.zeros(self.count)
        staged[self.firsts] = start
        return staged

    def merged(self, by_stage: Floats) -> Floats:
        """Sums by state, along the second axis."""
        if self.count == len(self.durations):
            return by_stage
        return np.add.reduceat(by_stage, self.firsts, axis=1)

    def arcs(self, start: Floats, transition: Floats) -> ArcList:
        matrices, size = np.atleast_3d(transition), len(start)
        weights = np.ones((2, size**2 + 1, matrices.shape[2]))
        weights[0, :-1] = matrices.reshape(weights[0, :-1].shape)
        weights[1] = log(weights[0])
        before, after = np.nonzero(matrices.any(axis=2))
        entered = np.where(before == after, self.lasts[after], self.firsts[after])
        waiting = np.flatnonzero(self.owners[1:] == self.owners[:-1])
        sources = np.append(self.lasts[before], waiting)
        targets = np.append(entered, waiting + 1)
        cells = np.append(before * size + after, np.full(len(waiting), size**2))
        return ArcList.of(log(self.start(start)), sources, targets, cells, weights)

    def carried(self, beliefs: Floats, transition: Floats) -> Floats:
        """beliefs[row, stage, ...] a step later, by one matrix or by transition[from, to, row]."""
        if beliefs.ndim == transition.ndim == 2 and self.count == len(transition):
            return beliefs @ transition
        matrices = np.atleast_3d(transition)
        leaving = matrices * (1 - np.eye(len(matrices)))[:, :, None]
        free = beliefs[:, self.lasts]
        later = np.roll(beliefs, 1, axis=1)
        later[:, self.firsts] = np.einsum("ri...,ijr->rj...", free, leaving)
        later[:, self.lasts] += np.einsum("ri...,iir->ri...", free, matrices)
        return later


def _in_strips(matrix: Floats, fill: float) -> Floats:
    """A square matrix cut into strips of columns, with shape (strips, rows, WIDTH)."""
    size = len(matrix)
    firsts, rows = range(0, size, simd.WIDTH), -(-size // 4) * 4  # kernels take 4 rows at once
    strips = simd.workspace(len(firsts), rows, simd.WIDTH)
    strips.fill(fill)
    for strip, first in enumerate(firsts):
        strips[strip, :size, : size - first] = matrix[:, first : first + simd.WIDTH]
    return strips


def _work(first: Floats) -> Floats:
    work = np.zeros((SUMS + 1, simd.padded(len(first))))
    work[FIRST, : len(first)] = first
    work[IN_USE, : len(first)] = 1.0
    return work

"""A chain's transitions, in one direction, in the forms that the recursions read."""

from functools import cached_property

import numpy as np

from beliefnet.core import simd
from beliefnet.core.arrays import log, offsets
from beliefnet.core.types import Floats, Ints

LEAST = 1e-90  # a product of three such numbers cannot underflow
_WORTH_ALIGNING = 1000  # steps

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
        return not any(((p > 0) & (p < LEAST)).any() for p in (self.first, self.matrix))

    @cached_property
    def listed(self) -> tuple[Ints, Ints, Floats]:
        """Arcs firsts[j] : firsts[j + 1] enter j; each has a source, and a weight with its log."""
        targets, sources = np.nonzero(self.matrix.T)
        weights = self.matrix[sources, targets]
        firsts = offsets(np.bincount(targets, minlength=len(self.matrix)))
        return firsts, sources.copy(), np.stack([weights, np.log(weights)], axis=1)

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


def _in_strips(matrix: Floats, fill: float) -> Floats:
    """A square matrix cut into strips of columns, with shape (strips, rows, WIDTH)."""
    size = len(matrix)
    padded = np.full((-(-size // 4) * 4, simd.padded(size)), fill)  # kernels take 4 rows at once
    padded[:size, :size] = matrix
    strips = simd.workspace(padded.shape[1] // simd.WIDTH, len(padded), simd.WIDTH)
    strips[:] = padded.reshape(len(padded), -1, simd.WIDTH).transpose(1, 0, 2)
    return strips


def _work(first: Floats) -> Floats:
    work = np.zeros((SUMS + 1, simd.padded(len(first))))
    work[FIRST, : len(first)] = first
    work[IN_USE, : len(first)] = 1.0
    return work

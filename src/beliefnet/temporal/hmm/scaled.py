"""The forward and backward recursions on rescaled probabilities. They know when they are wrong.

Underflow drops less than 1e-284 from a message whose sum is at least `_LEAST_SUM`. That is lost
in rounding as long as every entry of the next prediction is at least `LEAST` or is a true zero,
so a sweep gives up when either fails. Zeros are known to be true if no other input is below
`LEAST`, because a product of three such numbers cannot underflow.
"""

import numpy as np
from numpy.typing import NDArray

from beliefnet.core import simd
from beliefnet.core.jit import kernel
from beliefnet.core.simd import WIDTH, if_greater, load, load_some, store, store_some, total
from beliefnet.core.types import Floats, Ints

LEAST = 1e-90
_LEAST_SUM = 1e-160
_DRIFT = 1e20  # how far from 1 a message's sum may be
_BURST = 32  # steps

Index = NDArray[np.int32]

# What a sweep leaves in `out`. The last two expect the opposite sweep's predictions there.
NOTHING, FILTERED, PREDICTED, SMOOTHED, COUNTED = range(5)
MESSAGE, PREDICTION, IN_USE, SCRATCH, FIRST = range(5)  # the rows of a sweep's `work`


def strips(matrix: Floats, fill: float = 0.0) -> Floats:
    """A square matrix cut into strips of columns, with shape (strips, rows, WIDTH)."""
    size = len(matrix)
    whole = np.full((-(-size // 4) * 4, simd.padded(size)), fill)
    whole[:size, :size] = matrix
    result = simd.workspace(whole.shape[1] // WIDTH, len(whole), WIDTH)
    result[:] = whole.reshape(len(whole), -1, WIDTH).transpose(1, 0, 2)
    return result


def from_strips(cut: Floats, size: int) -> Floats:
    return cut.transpose(1, 0, 2).reshape(cut.shape[1], -1)[:size, :size]


@kernel
def shift(logs: Floats, offsets: Floats) -> float:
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


@kernel
def sweep(
    matrix: Floats, table: Floats, offsets: Floats, true_zeros: bool,
    index: Index, starts: Ints, low: int, high: int, forward: bool, mode: int,
    work: Floats, out: Floats, pairs: Floats, logs: Floats,
) -> bool:  # fmt: skip
    """Carry the message in `work` across the steps low to high. False if precision was lost.

    A step predicts from the message through `matrix` (in strips), or starts afresh, and
    multiplies by its likelihoods, table[index[t]] * exp(offsets[index[t]]). Each sequence's
    log-likelihood is added to `logs`. COUNTED adds to `pairs` (in strips) what, times `matrix`,
    is the expected number of transitions into these steps.
    """
    size, width, zero = table.shape[1], work.shape[1], simd.zeros()
    harmless, burst = 0.0 if true_zeros else -1.0, np.empty((_BURST, width))
    for n in range(len(starts) - 1):
        s = n if forward else len(starts) - 2 - n
        begin, end = max(starts[s], low), min(starts[s + 1], high)
        fresh = starts[s] if forward else starts[s + 1] - 1
        # The message sums to 1 / scale. Dividing at every step would make the next one wait.
        scale, log, lost = 1.0, 0.0, zero
        for step in range(end - begin):
            t = begin + step if forward else end - 1 - step
            row = index[np.uint64(t)]
            for j in range(0, width, WIDTH):
                if t == fresh:
                    predicted = load(work, (FIRST, j))
                else:
                    a = work[MESSAGE, 0] * load(matrix, (j // WIDTH, 0, 0))
                    b = work[MESSAGE, 1] * load(matrix, (j // WIDTH, 1, 0))
                    c = work[MESSAGE, 2] * load(matrix, (j // WIDTH, 2, 0))
                    d = work[MESSAGE, 3] * load(matrix, (j // WIDTH, 3, 0))
                    for i in range(4, matrix.shape[1], 4):
                        a += work[MESSAGE, np.uint64(i)] * load(matrix, (j // WIDTH, i, 0))
                        b += work[MESSAGE, np.uint64(i + 1)] * load(matrix, (j // WIDTH, i + 1, 0))
                        c += work[MESSAGE, np.uint64(i + 2)] * load(matrix, (j // WIDTH, i + 2, 0))
                        d += work[MESSAGE, np.uint64(i + 3)] * load(matrix, (j // WIDTH, i + 3, 0))
                    predicted = (a + b) + (c + d)
                    doubtful = if_greater(predicted, harmless, load(work, (IN_USE, j)), zero)
                    lost += if_greater(LEAST, scale * predicted, doubtful, zero)
                store(work, (PREDICTION, j), predicted)

            if mode >= SMOOTHED:
                # Reading `out` in bursts keeps loads from waiting on the stores beside them.
                slot = step & (_BURST - 1)
                for k in range(0 if slot else min(_BURST, end - begin - step)):
                    u = t + k if forward else t - k
                    for j in range(0, width, WIDTH):
                        likelihood = load_some(table, (index[np.uint64(u)], j), size - j)
                        store(burst, (k, j), likelihood * load_some(out, (u, j), size - j))
                sums = zero
                for j in range(0, width, WIDTH):
                    simd.prefetch(out, (t, j), 1024 if forward else -1024)
                    sums += load(burst, (slot, j)) * load(work, (PREDICTION, j))
                share = 1 / total(sums)
                for j in range(0, width, WIDTH):
                    beyond = share * load(burst, (slot, j))
                    store_some(out, (t, j), size - j, beyond * load(work, (PREDICTION, j)))
                    for i in range(0, size if mode == COUNTED and t != fresh else 0, 4):
                        for k in range(4):
                            at, came = (j // WIDTH, i + k, 0), work[MESSAGE, np.uint64(i + k)]
                            store(pairs, at, load(pairs, at) + came * beyond)

            sums = zero
            for j in range(0, width, WIDTH):
                predicted = load(work, (PREDICTION, j))
                if mode == PREDICTED:
                    store_some(out, (t, j), size - j, scale * predicted)
                message = predicted * load_some(table, (row, j), size - j)
                store(work, (MESSAGE, j), message)
                sums += message
            mass = total(sums)
            if not mass * scale >= _LEAST_SUM:
                return False
            scale = 1 / mass
            log += offsets[np.uint64(row)]
            for j in range(0, width if mode == FILTERED else 0, WIDTH):
                store_some(out, (t, j), size - j, scale * load(work, (MESSAGE, j)))
            if not 1 / _DRIFT < mass < _DRIFT or step == end - begin - 1:
                for j in range(0, width, WIDTH):
                    store(work, (MESSAGE, j), scale * load(work, (MESSAGE, j)))
                scale, log = 1.0, log + np.log(mass)
        if total(lost) > 0:
            return False
        logs[s] += log
    return True


@kernel
def gather(index: Index, weights: Floats, sums: Floats) -> None:
    """Add each step's weights to the row of `sums` that it belongs to."""
    for t in range(len(index)):
        for k in range(weights.shape[1]):
            sums[np.uint64(index[t]), k] += weights[t, k]


@kernel
def walk(thresholds: Floats, uniform: Floats) -> Ints:
    """States drawn through cumulative transitions, whose last row is the cumulative start."""
    path, state = np.empty(len(uniform), np.int64), len(thresholds) - 1
    for t in range(len(path)):
        row, state = state, 0
        for k in range(thresholds.shape[1]):
            state += uniform[t] >= thresholds[row, k]
        path[t] = state
    return path

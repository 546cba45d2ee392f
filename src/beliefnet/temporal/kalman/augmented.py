"""De Jong's augmented Kalman filter, for structural models.

The unknown start and the regressors' coefficients are not carried as diffuse states. Each is a
column that is filtered beside the readings, and least squares on the innovations then takes them
out. Each vector lane has variances of its own, so one pass gives many finite differences.
"""

import math
from typing import NamedTuple

from beliefnet.core.jit import kernel
from beliefnet.core.simd import WIDTH, load, store
from beliefnet.core.types import Floats, Ints

_DEPENDENT = 1e-11  # a column with no greater share of its own is made of the ones before it
TRACE = 1e-100  # in place of zeros: what decays to them would turn denormal, and slow


class Sparse(NamedTuple):
    """The entries of the transition that are not zero, and the states that add to the reading."""

    rows: Ints
    columns: Ints
    entries: Floats
    read: Ints


@kernel
def run(
    memory: Floats,
    model: Sparse,
    variances: Floats,
    data: Floats,
    starts: Ints,
    logs: Floats,
    pivots: Floats,
) -> None:
    """There are n states. `state` has their covariance, and then their mean for each column of
    the data. The last axis of every array in `memory` is the lanes. Its last array is left with
    the products of the last sequence's innovations, eliminated to a lower triangle."""
    state, moved, gram = memory[0], memory[1], memory[2]
    n, width = len(variances) - 1, data.shape[1]
    for s in range(len(starts) - 1):
        for i in range(n + width):
            for j in range(n + width):
                store(gram, (i, j, 0), 0.0)
                # Any covariance will do, since the unknown start is added to it.
                store(state, (i, j, 0), 1.0 if j in (i, n + i) else 0.0)
        for t in range(starts[s], starts[s + 1]):
            if not math.isnan(data[t, width - 1]):
                _update(state, moved, gram, model.read, variances, data, t, logs)
            _predict(state, moved, model, variances)
        for lane in range(WIDTH):
            _eliminate(gram, moved, lane, pivots, s)


@kernel(inline=True, linked=True)
def _update(
    state: Floats,
    work: Floats,
    gram: Floats,
    read: Ints,
    variances: Floats,
    data: Floats,
    t: int,
    logs: Floats,
) -> None:
    """Row 0 of `work` gets the reading's covariance with the states, and then minus each column's
    innovation. Row 1 gets the same over the variance of the innovations."""
    n, size = len(variances) - 1, len(state)
    for j in range(size):
        store(work, (0, j, 0), 0.0 if j < n else -data[t, j - n])
        for i in read:
            store(work, (0, j, 0), load(work, (0, j, 0)) + load(state, (i, j, 0)))
    for lane in range(WIDTH):
        variance = variances[n, lane]
        for i in read:
            variance += work[0, i, lane]
        logs[lane] += math.log(variance)
        work[2, 0, lane] = 1 / variance
    for j in range(size):
        store(work, (1, j, 0), load(work, (2, 0, 0)) * load(work, (0, j, 0)))
    for i in range(n):
        gain = load(work, (1, i, 0))
        for j in range(size):
            store(state, (i, j, 0), load(state, (i, j, 0)) - gain * load(work, (0, j, 0)))
    for i in range(size - n):
        scaled = load(work, (1, n + i, 0))
        for j in range(i + 1):
            store(gram, (i, j, 0), load(gram, (i, j, 0)) + scaled * load(work, (0, n + j, 0)))


@kernel(inline=True, linked=True)
def _predict(state: Floats, moved: Floats, model: Sparse, variances: Floats) -> None:
    """moved = F state. Then the covariance is moved F' + Q."""
    n, size = len(variances) - 1, len(state)
    for i in range(n):
        for j in range(size):
            store(moved, (i, j, 0), 0.0)
    for e in range(len(model.entries)):
        i, k, entry = model.rows[e], model.columns[e], model.entries[e]
        for j in range(size):
            store(moved, (i, j, 0), load(moved, (i, j, 0)) + entry * load(state, (k, j, 0)))
    for i in range(n):
        for j in range(n):
            store(state, (i, j, 0), 0.0)
        for j in range(n, size):
            store(state, (i, j, 0), load(moved, (i, j, 0)))
        store(state, (i, i, 0), load(variances, (i, 0)))
    for e in range(len(model.entries)):
        j, k, entry = model.rows[e], model.columns[e], model.entries[e]
        for i in range(n):
            store(state, (i, j, 0), load(state, (i, j, 0)) + entry * load(moved, (i, k, 0)))


@kernel(linked=True)
def _eliminate(gram: Floats, work: Floats, lane: int, pivots: Floats, s: int) -> None:
    """Gaussian elimination on a lower triangle. A dependent column keeps a pivot of zero."""
    width = pivots.shape[2]
    for j in range(width):
        work[0, j, lane] = gram[j, j, lane]
    for j in range(width):
        pivot = gram[j, j, lane]
        if pivot > _DEPENDENT * work[0, j, lane] + TRACE:
            pivots[lane, s, j] = pivot
            for i in range(j + 1, width):
                factor = gram[i, j, lane] / pivot
                for k in range(j + 1, i + 1):
                    gram[i, k, lane] -= factor * gram[k, j, lane]

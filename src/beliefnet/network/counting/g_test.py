"""The G-test (likelihood-ratio test) of the independence of two variables within strata.

States that do not occur in a stratum add no degree of freedom.
"""

import math

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats, Ints
from beliefnet.network.counting.counter import Counter, FamilyBatch


def g_tests(counter: Counter, batch: FamilyBatch) -> tuple[Floats, Floats]:
    """G and its degrees of freedom, for each child against the extra parent given the others."""
    children = counter.sizes[batch.children]
    extras = counter.sizes[batch.extras]
    found = np.zeros((len(children), 2))
    for part, starts, counts in counter.count(batch):
        _test_tables(counts, starts, extras[part], children[part], found[part])
    return found[:, 0], found[:, 1]


@kernel
def _test_tables(counts: Floats, starts: Ints, extras: Ints, children: Ints, out: Floats) -> None:
    for t in range(len(children)):
        table = counts[starts[t] : starts[t + 1]].reshape(extras[t], -1, children[t])
        out[t, 0], out[t, 1] = g_test(table)


@kernel
def g_test(counts: Floats) -> tuple[float, int]:
    """G and its degrees of freedom, from C-contiguous counts with the axes (y, stratum, x)."""
    ys, strata, xs = counts.shape
    by_x, by_y = np.empty(xs), np.empty(ys)
    statistic, degrees = 0.0, 0
    for stratum in range(strata):
        by_x[:] = 0.0
        by_y[:] = 0.0
        for y in range(ys):
            for x in range(xs):
                by_x[x] += counts[y, stratum, x]
                by_y[y] += counts[y, stratum, x]
        total = by_y.sum()
        if total == 0:
            continue
        for x in range(xs):
            for y in range(ys):
                n = counts[y, stratum, x]
                if n > 0:
                    statistic += 2 * n * math.log(n * total / (by_x[x] * by_y[y]))
        degrees += int((np.count_nonzero(by_x) - 1) * (np.count_nonzero(by_y) - 1))
    return max(statistic, 0.0), degrees

"""Gaussian densities and weighted moments, with a state in each vector lane."""

import numpy as np

from beliefnet.core import simd
from beliefnet.core.jit import kernel
from beliefnet.core.simd import WIDTH, load, load_some, store, store_some
from beliefnet.core.types import Floats


def by_lane(parameters: Floats) -> Floats:
    """Parameters with the states moved from the first axis to the last, and padded."""
    result = simd.workspace(*parameters.shape[1:], len(parameters))
    result[..., : len(parameters)] = parameters.transpose(*range(1, parameters.ndim), 0)
    return result


@kernel
def densities(rows: Floats, means: Floats, whiten: Floats, scales: Floats, out: Floats) -> None:
    """out[t] is the sum over observed components r of scales[r] - z[r] ** 2.

    z is `whiten` times the deviation from the mean. whiten[r] is a row of a lower triangle, in
    which case there may be no gaps, or a single number if the covariance is diagonal.
    """
    size, full = out.shape[1], whiten.shape[1] > 1
    deviations = np.empty((rows.shape[1], WIDTH))
    for j in range(0, size, WIDTH):
        for t in range(len(rows)):
            log = simd.zeros()
            for r in range(rows.shape[1]):
                if rows[t, r] == rows[t, r]:
                    deviation = rows[t, r] - load(means, (r, j))
                    z = deviation * load(whiten, (r, r if full else 0, j))
                    if full:
                        store(deviations, (r, 0), deviation)
                        for c in range(r):
                            z += load(deviations, (c, 0)) * load(whiten, (r, c, j))
                    log += load(scales, (r, j)) - z * z
            store_some(out, (t, j), size - j, log)


@kernel
def accumulate(
    rows: Floats, weights: Floats, means: Floats, mass: Floats, first: Floats, second: Floats
) -> None:
    """Add the weights, and the moments about `means`. `second` is shaped as `whiten` is above."""
    size, full = weights.shape[1], second.shape[1] > 1
    deviations = np.empty((rows.shape[1], WIDTH))
    for j in range(0, size, WIDTH):
        for t in range(len(rows)):
            weight = load_some(weights, (t, j), size - j)
            for r in range(rows.shape[1]):
                if rows[t, r] == rows[t, r]:
                    deviation = rows[t, r] - load(means, (r, j))
                    pull, at = weight * deviation, (r, r if full else 0, j)
                    store(mass, (r, j), load(mass, (r, j)) + weight)
                    store(first, (r, j), load(first, (r, j)) + pull)
                    store(second, at, load(second, at) + pull * deviation)
                    if full:
                        store(deviations, (r, 0), deviation)
                        for c in range(r):
                            product = pull * load(deviations, (c, 0))
                            store(second, (r, c, j), load(second, (r, c, j)) + product)

"""Gaussian densities and weighted moments, with a state in each vector lane."""

import math

import numpy as np

from beliefnet.core import simd
from beliefnet.core.jit import kernel
from beliefnet.core.simd import WIDTH, load, load_some, store, store_some
from beliefnet.core.types import Floats


def whitened(means: Floats, spread: Floats) -> tuple[Floats, Floats, Floats]:
    """The parameters as `densities` takes them."""
    if spread.ndim == 3:
        roots = np.linalg.cholesky(spread)
        whiten = np.linalg.inv(roots)
        deviations = np.einsum("kii->ki", roots)
    else:
        deviations = np.sqrt(spread)
        whiten = 1 / deviations[:, :, None]
    scales = -np.log(deviations * math.sqrt(2 * math.pi))
    return _by_lane(means), _by_lane(whiten / math.sqrt(2)), _by_lane(scales)


def weighted(rows: Floats, weights: Floats, means: Floats, full: bool) -> tuple[Floats, ...]:
    """For each state, the weight of each column, and the first two moments about `means`."""
    size, width = means.shape
    mass, first = simd.workspace(2, width, size)
    second = simd.workspace(width, width if full else 1, size)
    _accumulate(rows, weights, _by_lane(means), mass, first, second)
    lower = second.transpose(2, 0, 1)[:size]
    return mass.T[:size], first.T[:size], lower + np.tril(lower, -1).mT if full else lower[:, :, 0]


def _by_lane(parameters: Floats) -> Floats:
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
def _accumulate(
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
                    pull = weight * deviation
                    at = (r, r if full else 0, j)
                    store(mass, (r, j), load(mass, (r, j)) + weight)
                    store(first, (r, j), load(first, (r, j)) + pull)
                    store(second, at, load(second, at) + pull * deviation)
                    if full:
                        store(deviations, (r, 0), deviation)
                        for c in range(r):
                            product = pull * load(deviations, (c, 0))
                            store(second, (r, c, j), load(second, (r, c, j)) + product)

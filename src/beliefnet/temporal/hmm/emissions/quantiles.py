"""Quantiles of mixtures over the states, for each row of weights[row, state]."""

from collections.abc import Callable

import numpy as np

from beliefnet.core.types import Floats, Ints

_FARTHEST = np.float64(1e120).view(np.int64)  # beyond any observation
_STRAIGHT = 1e-4  # of the tail; between values that differ by less, the cdf is a straight line


def mixture_quantiles(
    cdf: Callable[[Floats], Floats], weights: Floats, share: float, skipped: Floats | float = 0.0
) -> Floats:
    """`cdf` takes values of shape (n, 1) to (n, states). Each row has so much of it `skipped`."""
    offsets = np.broadcast_to(skipped, len(weights))

    def below(values: Floats, rows: Ints) -> Floats:
        distinct, places = np.unique(values, return_inverse=True)  # few, until the very end
        return np.vecdot(cdf(distinct[:, None])[places], weights[rows]) - offsets[rows]

    return _bisect(below, len(weights), share)


def normal_quantiles(means: Floats, deviations: Floats, weights: Floats, share: float) -> Floats:
    """For Gaussians that differ from row to row."""
    from scipy.special import ndtr

    def below(values: Floats, rows: Ints) -> Floats:
        return np.vecdot(ndtr((values[:, None] - means[rows]) / deviations[rows]), weights[rows])

    return _bisect(below, len(weights), share)


def _bisect(below: Callable[[Floats, Ints], Floats], count: int, share: float) -> Floats:
    """For each row, the least value with this share at or below it.

    The bisection is on the floats' own bits, so it needs no bracket, and it ends exactly on a value
    that has a probability of its own, such as a count or zero.
    """
    ends = np.tile([[-_FARTHEST], [_FARTHEST]], count)
    shares, rows = np.tile([[0.0], [1.0]], count), np.arange(count)
    for _ in range(64):
        low, high = ends[:, rows]
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        found = below(_as_floats(middle), rows)
        side = (found >= share).astype(np.int64)
        ends[side, rows], shares[side, rows] = middle, found
        rows = rows[shares[1, rows] - shares[0, rows] > _STRAIGHT * min(share, 1 - share)]
    low, high = _as_floats(ends)
    values = low + (high - low) * (share - shares[0]) / (shares[1] - shares[0])
    values[rows] = high[rows]
    return values


def _as_floats(bits: Ints) -> Floats:
    return np.sign(bits) * np.abs(bits).view(np.float64)

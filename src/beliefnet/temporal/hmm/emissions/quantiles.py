"""Quantiles of mixtures over the states."""

from collections.abc import Callable

import numpy as np

from beliefnet.core.types import Floats, Ints

_FARTHEST = np.float64(1e120).view(np.int64)  # beyond any observation


def mixture_quantiles(cdf: Callable[[Floats], Floats], weights: Floats, share: float) -> Floats:
    """For each row of weights[row, state], the least value with this share at or below it.

    `cdf` takes values of shape (rows, 1) to probabilities of shape (rows, states). The bisection
    is on the floats' own bits, so it needs no bracket, and ends exactly on a count or on zero.
    """
    low, high = np.full(len(weights), -_FARTHEST), np.full(len(weights), _FARTHEST)
    for _ in range(64):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        enough = np.vecdot(cdf(_as_floats(middle)[:, None]), weights) >= share
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    return _as_floats(high)


def normal_quantiles(means: Floats, deviations: Floats, weights: Floats, share: float) -> Floats:
    from scipy.special import ndtr

    return mixture_quantiles(lambda values: ndtr((values - means) / deviations), weights, share)


def _as_floats(bits: Ints) -> Floats:
    return np.sign(bits) * np.abs(bits).view(np.float64)

"""The marginal likelihood of one stretch of a series, from sums over its steps.

In a stretch, each column is a level or a straight line plus AR(1) noise of its own variance, or
else counts at one rate. Levels, slopes and variances are integrated out by Laplace's method, and a
rate exactly. Levels and the ends of lines may lie anywhere in the range of the series.
"""

import math
from typing import NamedTuple

from beliefnet.core.jit import kernel
from beliefnet.core.types import Bools, Floats

# A column's sums. They are of products of the whitened constant (1), step (T) and reading (Y).
COUNT, LOG_WEIGHT, S11, S1T, STT, S1Y, STY, SYY, LAST_STEP, LAST_VALUE = range(10)
SUMS = 10


class Noise(NamedTuple):
    """What all stretches share. Each array has an entry for each column."""

    is_rate: Bools
    """Whether it holds Poisson counts. Then only `scale` matters, and is their mean."""
    scale: Floats
    """The variance of the whole series."""
    correlation: Floats
    """Of the noise at neighbouring steps, below 1."""
    blur: Floats
    """A variance that is added to that of every stretch."""
    prior_squares: Floats
    """Added to every stretch's squared residuals, so that a short one is not trusted as exact."""
    weight: Floats
    """Of its evidence; below 1 if its tails are heavy, or other columns repeat it."""


@kernel(inline=True, helper=True)
def observe(sums: Floats, k: int, y: Floats, t: int, start: int, noise: Noise) -> None:
    """Add step t to `sums[k]`, which are those of a stretch that began at `start`."""
    step = t - start
    for j in range(y.shape[1]):
        if math.isnan(y[t, j]):
            continue
        phi, lag = noise.correlation[j], step - sums[k, j, LAST_STEP]
        carried, weight = phi, 1.0  # the share of the last reading's noise, and 1 / variance
        if not sums[k, j, COUNT]:
            carried, weight = 0.0, 1 - phi * phi
        elif lag > 1 and phi > 0:
            carried = phi**lag
            weight = (1 - phi * phi) / (1 - carried * carried)
        if weight != 1:
            sums[k, j, LOG_WEIGHT] += math.log(weight)
        one = 1 - carried
        time = step - carried * sums[k, j, LAST_STEP]
        value = y[t, j] - carried * sums[k, j, LAST_VALUE]
        sums[k, j, COUNT] += 1
        sums[k, j, S11] += weight * one * one
        sums[k, j, S1T] += weight * one * time
        sums[k, j, STT] += weight * time * time
        sums[k, j, S1Y] += weight * one * value
        sums[k, j, STY] += weight * time * value
        sums[k, j, SYY] += weight * value * value
        sums[k, j, LAST_STEP] = step
        sums[k, j, LAST_VALUE] = y[t, j]


@kernel(inline=True, helper=True)
def log_evidence(sums: Floats, k: int, noise: Noise) -> float:
    """log P(the readings of stretch k), but for the factorials of counts."""
    total = 0.0
    for j in range(sums.shape[1]):
        if noise.is_rate[j]:  # under an exponential prior
            events, mean = sums[k, j, S1Y] + 1, noise.scale[j]
            exposure = sums[k, j, COUNT] + 1 / mean
            own = math.lgamma(events) - events * math.log(exposure) - math.log(mean)
            total += noise.weight[j] * own
        elif sums[k, j, COUNT]:
            total += noise.weight[j] * _level_or_line(sums, k, j, noise)
    return total


@kernel(inline=True, helper=True)
def _level_or_line(sums: Floats, k: int, j: int, noise: Noise) -> float:
    """The greater of their two evidences. An `occam` is a prior variance over a posterior one."""
    count, ones = sums[k, j, COUNT], sums[k, j, S11]
    width = math.tau * noise.scale[j]
    squares = max(sums[k, j, SYY] - sums[k, j, S1Y] ** 2 / ones, 0.0)
    variance = (squares + noise.prior_squares[j]) / max(count - 1, 1.0) + noise.blur[j]
    occam = (1 + 2 * count) * (1 + ones * width / variance)
    cost = count * math.log(math.tau * variance) + count - 1 + math.log(occam)
    if count > 2:
        spread = sums[k, j, STT] - sums[k, j, S1T] ** 2 / ones
        rise = sums[k, j, STY] - sums[k, j, S1T] * sums[k, j, S1Y] / ones
        squares = max(squares - rise * rise / spread, 0.0)
        less = (squares + noise.prior_squares[j]) / (count - 2) + noise.blur[j]
        if count * (variance - less) > less:  # or the line cannot repay its slope
            occam = (1 + 2 * count) * (1 + ones * width / less)
            occam *= 1 + spread * 2 * width / (sums[k, j, LAST_STEP] ** 2 * less)
            cost = min(cost, count * math.log(math.tau * less) + count - 2 + math.log(occam))
    return (sums[k, j, LOG_WEIGHT] - cost) / 2


@kernel
def grow(sums: Floats, y: Floats, noise: Noise, out: Floats) -> None:
    """Add these steps to `sums[0]`. `out[t]` gets the evidence of those up to step t."""
    for t in range(len(y)):
        observe(sums, 0, y, t, 0, noise)
        out[t] = log_evidence(sums, 0, noise)


@kernel
def evidences(sums: Floats, noise: Noise, out: Floats) -> None:
    for k in range(len(sums)):
        out[k] = log_evidence(sums, k, noise)

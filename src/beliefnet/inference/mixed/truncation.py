"""Normal distributions in pieces: cut to a range, and seen through a scale.

The textbook's formulas subtract nearly equal numbers when a range is narrow or far out. Gaussian
quadrature of these smooth integrands does not, and is as accurate as a float.
"""

import math
from typing import NamedTuple

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats
from beliefnet.graphical.scale import log_normal_between, log_normal_density

REACH = 8.5  # deviations, past which a normal's mass is lost in rounding
_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(48)  # 14 digits across twice `REACH`
CASE_STAIRS = 1 << 16  # rounded values that the moments of one case go through: a few milliseconds
ROW_STAIRS = 128  # and of any row of a batch; past this, Sheppard's rule is within 0.001 deviations


class _Point(NamedTuple):
    """On the curve exp(-z * z / 2), with the area from 0 to it."""

    z: float
    height: float
    area: float


def support(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The finite part of each range that holds all of a standard normal's mass in it."""
    reach = np.hypot(np.clip(0, low, high), REACH)
    return np.maximum(low, -reach), np.minimum(high, reach)


def cdf(cuts: Floats, z: Floats) -> Floats:
    """P(Z <= z) for standard normals Z and U, given U's range. Their correlation is positive."""
    from scipy.special import ndtr

    correlations, low, high = cuts.T
    noise, (first, last) = np.sqrt(1 - correlations**2), support(low, high)
    # Where U is below `start`, Z <= z is sure, and past `end` it is impossible.
    limits = (z + np.multiply.outer([-REACH, REACH], noise)) / np.maximum(correlations, 1e-150)
    start, end = np.clip(limits, first, last)
    log_mass, radius = log_normal_between(first, last), (end - start) / 2
    sure = np.exp(log_normal_between(first, start) - log_mass)
    points = start + np.multiply.outer(_POINTS + 1, radius)
    chances = ndtr((z - correlations * points) / np.maximum(noise, 1e-150))
    return sure + _WEIGHTS @ (np.exp(log_normal_density(points) - log_mass) * chances) * radius


@kernel
def moments(
    scale: Floats, step: float, mean: float, sd: float, cut: tuple[float, float], stairs: int
) -> tuple[float, float]:
    """The mean and the variance of a scale of mean + sd * U, for a standard normal U in a range.

    `scale` holds the latent points and then their values. If it is empty, it changes nothing. With
    more rounded values in reach than `stairs`, rounding counts as uniform noise (Sheppard's rule).
    """
    latent, values = scale[: len(scale) // 2], scale[len(scale) // 2 :]
    mode = min(max(0.0, cut[0]), cut[1])
    first, last = max(cut[0], -math.hypot(mode, REACH)), min(cut[1], math.hypot(mode, REACH))
    is_cut = first > -REACH or last < REACH
    start, mass, pool = _point(first), 0.0, (0.0, 0.0)
    for piece in range(max(len(latent) - 1, 1)):
        stop = last if piece >= len(latent) - 2 else min((latent[piece + 1] - mean) / sd, last)
        if not stop > start.z:
            continue
        level, rise = mean, sd  # on this piece the value is level + rise * U
        if len(scale):
            slope = (values[piece + 1] - values[piece]) / (latent[piece + 1] - latent[piece])
            level, rise = values[piece] + slope * (mean - latent[piece]), slope * sd
        has_stairs, lowest, highest = rise * (last - first) < stairs * step, 0.0, 0.0
        if has_stairs:
            lowest = np.rint((level + rise * start.z) / step)
            highest = np.rint((level + rise * stop) / step)
        for i in range(int(highest - lowest) + 1):
            stair = lowest + i
            end = _point(stop if stair == highest else ((stair + 0.5) * step - level) / rise)
            share, middle, spread = (
                _by_quadrature(start.z, end.z, mode) if is_cut else _by_formula(start, end)
            )
            if share > 0:
                mass += share
                sloped = level + rise * middle, rise**2 * spread + step**2 / 12
                pool = pooled(pool, (stair * step, 0.0) if has_stairs else sloped, share / mass)
            start = end
    return pool


@kernel(helper=True, inline=True)
def pooled(
    one: tuple[float, float], other: tuple[float, float], share: float
) -> tuple[float, float]:
    """The mean and the variance of a mixture of two, in which the other has this share."""
    gap, within = other[0] - one[0], (1 - share) * one[1] + share * other[1]
    return one[0] + share * gap, max(within + share * (1 - share) * gap * gap, 0.0)


@kernel(helper=True, inline=True)
def _point(z: float) -> _Point:
    return _Point(z, math.exp(-z * z / 2), math.sqrt(math.pi / 2) * math.erf(z / math.sqrt(2)))


@kernel(helper=True, inline=True)
def _by_formula(start: _Point, end: _Point) -> tuple[float, float, float]:
    """A multiple of a standard normal's mass in an interval; then its mean and variance there."""
    mass = end.area - start.area
    middle = (start.height - end.height) / mass
    return mass, middle, 1 + (start.z * start.height - end.z * end.height) / mass - middle**2


@kernel(helper=True)
def _by_quadrature(start: float, end: float, mode: float) -> tuple[float, float, float]:
    """The same, with the mass over the density at `mode`, so that it cannot underflow."""
    radius, mass, first, second = (end - start) / 2, 0.0, 0.0, 0.0
    for i in range(len(_POINTS)):
        offset = radius * (_POINTS[i] + 1)
        weight = _WEIGHTS[i] * math.exp((mode - start - offset) * (mode + start + offset) / 2)
        mass += weight
        first += weight * offset
        second += weight * offset**2
    return mass * radius, start + first / mass, second / mass - (first / mass) ** 2

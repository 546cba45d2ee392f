"""Normal distributions given that they, or a correlated one, lie in a range.

The textbook's formulas subtract nearly equal numbers when a range is narrow or far out. Gaussian
quadrature of these smooth integrands does not, and is as accurate as a float.
"""

import numpy as np

from beliefnet.core.types import Floats
from beliefnet.graphical.scale import Scale, log_normal_between, log_normal_density
from beliefnet.inference.mixed.records import Components

REACH = 9.0  # deviations, past which a normal has less than 1e-18 of its mass
_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(48)  # 14 digits across twice `REACH`


def support(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The finite part of each range that holds all of a standard normal's mass in it."""
    reach = np.hypot(np.clip(0, low, high), REACH)
    return np.maximum(low, -reach), np.minimum(high, reach)


def _quadrature(cuts: Floats, start: Floats, end: Floats) -> tuple[Floats, Floats]:
    """Points and weights for the truncated standard normal, as far as it is from start to end."""
    first, last = support(cuts[:, 1], cuts[:, 2])
    start, end = np.clip(start, first, last)[:, None], np.clip(end, first, last)[:, None]
    points = (start + end) / 2 + (end - start) / 2 * _POINTS
    logs = log_normal_density(points) - log_normal_between(cuts[:, 1:2], cuts[:, 2:3])
    return points, (end - start) / 2 * _WEIGHTS * np.exp(logs)


def moments(parts: Components, scale: Scale) -> tuple[Floats, Floats]:
    """The mean and the variance of each component's value.

    A scale that bends is for a variable that is itself the one in the range.
    """
    assert parts.cuts is not None
    correlations = parts.cuts[:, 0]
    rises = parts.sds * correlations  # of the latent mean, with the standard normal in the range
    centres = scale(parts.means + rises * np.clip(0, parts.cuts[:, 1], parts.cuts[:, 2]))
    edges, anchors, levels, slopes = scale.pieces
    bounds = (edges[:, None] - parts.means) / np.maximum(rises, 1e-150)
    mass, shift, square = np.zeros((3, len(rises)))
    for piece, (anchor, level, slope) in enumerate(zip(anchors, levels, slopes)):
        points, weights = _quadrature(parts.cuts, bounds[piece], bounds[piece + 1])
        offsets = level - centres + slope * (parts.means - anchor)
        values = offsets[:, None] + slope * rises[:, None] * points
        mass += weights.sum(axis=1)
        shift += (weights * values).sum(axis=1)
        square += (weights * values**2).sum(axis=1)
    unexplained = parts.sds**2 * (1 - correlations**2)
    return centres + shift / mass, np.maximum(square / mass - (shift / mass) ** 2, 0) + unexplained


def cdf(cuts: Floats, z: Floats) -> Floats:
    """P(Z <= z) for standard normals Z and U, given U's range. Their correlation is positive."""
    from scipy.special import ndtr

    correlations, low, high = cuts.T
    noise = np.sqrt(1 - correlations**2)
    # Below `start` Z <= z is sure, and past `end` it is impossible.
    start, end = (z + np.multiply.outer([-REACH, REACH], noise)) / np.maximum(correlations, 1e-150)
    sure = _quadrature(cuts, low, start)[1].sum(axis=1)
    points, weights = _quadrature(cuts, start, end)
    gaps = z[:, None] - correlations[:, None] * points
    unsure = (weights * ndtr(gaps / np.maximum(noise, 1e-150)[:, None])).sum(axis=1)
    return np.where(start >= high, 1.0, sure + unsure)

"""A `Normal` node from its moments, which add up over chunks, and the moments that it implies.

*Sums* have an axis for each of the node's labels, and then hold the weighted sum of u u' over the
rows, for u = (1, its numeric parents, itself), each number less its entry of a *centre*.
"""

import math
from collections.abc import Sequence

import numpy as np

from beliefnet.core.types import Array, Floats
from beliefnet.graphical.normal import Normal

Shape = tuple[int, ...]

_RESOLUTION = 1e-14  # of a mean square: a smaller variance is lost in the rounding of the sums
_DENSE = 200  # coefficients; the equations of more are solved as sparse ones
_REWEIGHTINGS = 50  # of generalised least squares, which usually settles in five


def enough_cases(node: Normal, prior: float | None = None) -> float:
    """With as many, maximum likelihood finds two thirds of the true variance; times any prior."""
    return (3 * len(node.slopes) + 5) * (1 if prior is None else prior)


def shifted(sums: Floats, by: Floats) -> Floats:
    """The sums after `by` is added to the numbers. It may differ between combinations of labels."""
    moved = np.array(sums)
    moved[..., 1:, :] += by[..., :, None] * moved[..., :1, :]
    moved[..., :, 1:] += moved[..., :, :1] * by[..., None, :]
    return moved


def as_moments(sums: Floats, centre: Floats) -> Floats:
    """In the form of `Normal.moments`, which needs no centre."""
    cases = sums[..., 0, :1]
    means = sums[..., 0, 1:] / np.where(cases > 0, cases, 1)
    moments = shifted(sums, -means)
    moments[..., 0, 1:] = moments[..., 1:, 0] = means + centre
    return moments


def as_sums(moments: Floats, centre: Floats) -> Floats:
    about_means = np.array(moments)
    about_means[..., 0, 1:] = about_means[..., 1:, 0] = 0
    return shifted(about_means, moments[..., 0, 1:] - centre)


def faded(moments: Floats, decay: float) -> Floats:
    """The moments of the same rows, each counting `decay` times as much."""
    result = decay * moments
    result[..., 0, 1:] = result[..., 1:, 0] = moments[..., 0, 1:]
    return result


def implied_moments(node: Normal, cases: Floats, means: Floats, covariance: Floats) -> Floats:
    """Of `cases` rows that follow the node exactly, and whose numeric parents are spread so."""
    size = len(node.slopes)
    slopes = _side_by_side(list(node.slopes.values()), cases.shape)
    loadings = np.zeros((*cases.shape, size + 1, size))
    loadings[..., :size, :], loadings[..., size, :] = np.eye(size), slopes
    moments = np.zeros((*cases.shape, size + 2, size + 2))
    moments[..., 1:, 1:] = loadings @ covariance @ loadings.swapaxes(-1, -2)
    moments[..., -1, -1] += np.square(node.sd)
    moments[..., 0, 0] = 1
    moments *= cases[..., None, None]
    moments[..., 0, 1:-1] = means
    moments[..., 0, -1] = node.intercept + (slopes * means).sum(axis=-1)
    moments[..., 1:, 0] = moments[..., 0, 1:]
    return moments


def log_likelihood(node: Normal, moments: Floats) -> float:
    """Of the rows that have these moments, but for a constant."""
    cases = moments[..., 0, 0]
    contrast = _side_by_side([*node.slopes.values(), np.array(-1.0)], cases.shape)
    offset = node.intercept + (contrast * moments[..., 0, 1:]).sum(axis=-1)
    squares = _quadratic(moments[..., 1:, 1:], contrast) + cases * np.square(offset)
    return float(-(cases * np.log(node.sd) + squares / np.square(node.sd) / 2).sum())


def fitted_normal(node: Normal, sums: Floats, centre: Floats, least: float) -> Normal:
    """The node of highest likelihood among those whose arrays have the shapes of its own.

    A slope or a deviation with fewer than `least` cases behind it makes up the rest from the one
    that all the combinations of labels have in common.
    """
    total = sums.reshape(-1, *sums.shape[-2:]).sum(axis=0)
    if not total[0, 0] > 0:
        return node
    means, squares = total[0, 1:] / total[0, 0], total.diagonal()[1:] / total[0, 0]
    variances = squares - np.square(means)
    varies = variances > _RESOLUTION * (squares + _RESOLUTION * np.square(centre))
    units = np.sqrt(np.where(varies, variances, 1))
    factors = np.r_[1, varies / units]
    standard = shifted(sums, -means) * np.outer(factors, factors)

    shapes = _shapes(node, sums.shape[:-2])
    (offset, *standard_slopes), variance = _regress(standard, shapes, node.sd.shape, least)
    means += centre
    slopes = [slope * units[-1] / unit for slope, unit in zip(standard_slopes, units)]
    intercept = means[-1] + offset * units[-1] - sum(s * mean for s, mean in zip(slopes, means))
    sd, moments = units[-1] * np.sqrt(variance), as_moments(sums, centre)
    by_parent = dict(zip(node.slopes, slopes))
    return Normal(node.variable, intercept, sd, by_parent, node.labels, total[0, 0], moments)


def _shapes(node: Normal, full: Shape) -> list[Shape]:
    """Of the intercept and each slope. The intercept varies wherever a slope does, so that the
    numbers' origins do not matter, and with any label that would otherwise have no effect."""
    slopes = [slope.shape for slope in node.slopes.values()]
    varying = np.broadcast_shapes(node.intercept.shape, *slopes)
    axes = zip(full, varying, node.sd.shape)
    return [tuple(size if own == of_sd == 1 else own for size, own, of_sd in axes), *slopes]


def _regress(
    sums: Floats, shapes: list[Shape], sd_shape: Shape, least: float
) -> tuple[list[Floats], Floats]:
    """The coefficients and the residual variances, from the sums of standardised numbers."""
    cases = sums[..., 0, 0]
    slopes, pooled = np.zeros(len(shapes) - 1), np.array(1.0)
    shared = [(1,) * cases.ndim] * len(shapes)
    if least and (shapes[1:] != shared[1:] or sd_shape != shared[0]):
        (_, *common), pooled = _regress(sums, [shapes[0], *shared[1:]], shared[0], least)
        slopes = np.ravel(common)
    behind = _summed_to(cases, sd_shape)
    lacking = np.maximum(least - behind, 0)
    # With less than a case, not even the mean is known, so the spread is that of all the rows.
    borrowed = lacking * (pooled + np.maximum(1 - behind, 0) * (1 - pooled))
    # Rows that happen to be equal do not make every other value impossible.
    floor = np.maximum(pooled / (1 + behind) ** 4 if least else 0, _RESOLUTION)
    weighted = any(np.broadcast_shapes(shape, sd_shape) != shape for shape in shapes)
    variance = np.ones(sd_shape)
    for _ in range(_REWEIGHTINGS):
        found = _least_squares(sums, 1 / variance, shapes, np.r_[0, slopes], least)
        residuals = _quadratic(sums, _side_by_side([*found, np.array(-1.0)], cases.shape))
        squares, count = _summed_to(residuals, sd_shape) + borrowed, behind + lacking
        last = variance
        variance = np.maximum(np.divide(squares, count, np.ones(sd_shape), where=count > 0), floor)
        if not weighted or np.allclose(variance, last, rtol=1e-10, atol=0):
            break
    return found, variance


def _least_squares(
    sums: Floats, precision: Floats, shapes: list[Shape], targets: Floats, least: float
) -> list[Floats]:
    """Coefficients of these shapes. The cases that one lacks draw it towards its target."""
    sizes = list(map(math.prod, shapes))
    count, ends = sum(sizes), np.cumsum(sizes)
    numbered = [np.arange(e - n, e).reshape(shape) for e, n, shape in zip(ends, sizes, shapes)]
    places = _side_by_side(numbered, sums.shape[:-2]).astype(np.int64)

    def gathered(values: Floats) -> Floats:
        return np.bincount(places.ravel(), np.broadcast_to(values, places.shape).ravel(), count)

    weighted = sums * precision[..., None, None]
    needed = np.repeat([min(least, 1), *[least] * (len(shapes) - 1)], sizes)
    behind = gathered(sums[..., 0, :1])
    ridge = np.maximum(needed - behind, 0) + _RESOLUTION * (1 + behind)
    ridge *= gathered(precision[..., None]) / gathered(np.ones(1))
    right = gathered(weighted[..., :-1, -1]) + ridge * np.repeat(targets, sizes)
    rows, columns = np.broadcast_arrays(places[..., :, None], places[..., None, :])
    entries, where = weighted[..., :-1, :-1].ravel(), (rows.ravel(), columns.ravel())
    if count <= _DENSE:
        matrix = np.diag(ridge)
        np.add.at(matrix, where, entries)
        solution = np.linalg.solve(matrix, right)
    else:
        from scipy.sparse import csc_array, diags
        from scipy.sparse.linalg import spsolve

        solution = spsolve(csc_array((entries, where), (count, count)) + diags(ridge), right)
    return [solution[own] for own in numbered]


def _side_by_side(arrays: Sequence[Array], shape: Shape) -> Floats:
    """Each array broadcast to `shape`, along a new last axis."""
    result = np.empty((*shape, len(arrays)))
    for i, array in enumerate(arrays):
        result[..., i] = array
    return result


def _summed_to(array: Floats, shape: Shape) -> Floats:
    return array.sum(axis=tuple(i for i, size in enumerate(shape) if size == 1), keepdims=True)


def _quadratic(matrices: Floats, vectors: Floats) -> Floats:
    return np.einsum("...i,...ij,...j->...", vectors, matrices, vectors)

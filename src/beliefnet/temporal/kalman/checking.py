"""A user's matrices, in any of the forms that they may be written in, checked."""

import math
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core import checks
from beliefnet.core.arrays import frozen, numbers
from beliefnet.core.errors import ModelError
from beliefnet.core.types import Floats, Names
from beliefnet.temporal.kalman.matrices import Matrices

_SLACK = 1e-8  # rounding error allowed in a covariance, on the scale of correlations


def matrix(value: ArrayLike, what: str, rows: int | None, columns: int | None) -> Floats:
    """A matrix, or one for each step. A number or a plain list is taken in the one way it fits."""
    array = numbers(value, what, signed=True)
    if array.ndim < 2:
        array = array.reshape((-1, 1) if columns is None and rows not in (None, 1) else (1, -1))
    if array.ndim > 3 or not array.size:
        raise ModelError(f"{what} must be a matrix, or a matrix for each step")
    wanted = rows or array.shape[-2], columns or array.shape[-1]
    if array.shape[-2:] != wanted:
        raise ModelError(
            f"{what} must have shape {wanted}, or (steps, {wanted[0]}, {wanted[1]}) if it varies, "
            f"not {np.shape(value)}"
        )
    return array


def covariance(value: ArrayLike, what: str, size: int) -> Floats:
    """A covariance, or one for each step. A number or a plain list gives its diagonal."""
    array = numbers(value, what, signed=True)
    if array.ndim == 0 or array.shape == (size,):
        array = array * np.eye(size)
    elif array.ndim == 1 and size == 1:
        array = array[:, None, None]
    elif array.ndim == 1:
        raise ModelError(f"{what} must hold {size} variances, not {len(array)}")
    array = matrix(array, what, size, size)
    variances = np.diagonal(array, 0, -2, -1)
    if variances.min() < 0:
        raise ModelError(f"{what} holds the negative variance {variances.min():g}")
    if variances.max() > 1e100:
        raise ModelError(f"{what} holds a variance past 1e100; an unknown start is written inf")
    if size == 1:
        return array
    scale = np.sqrt(np.where(variances > 0, variances, 1e-100))
    correlations = array / scale[..., None] / scale[..., None, :]
    if np.abs(correlations - correlations.mT).max() > _SLACK:
        raise ModelError(f"{what} must be symmetric")
    try:
        np.linalg.cholesky(correlations + _SLACK * np.eye(size))
    except np.linalg.LinAlgError:
        raise ModelError(f"{what} must be positive semi-definite") from None
    return numbers((array + array.mT) / 2, what, signed=True)


def initial_covariance(value: ArrayLike | None, size: int) -> Floats:
    """The initial covariance, in which an infinite variance stands for an unknown state."""
    what = "initial_covariance"
    try:
        array = np.array(math.inf if value is None else value, np.float64)
    except (TypeError, ValueError) as error:
        raise ModelError(f"{what} must hold numbers; inf is an unknown start") from error
    if array.ndim == 0 or array.shape == (size,):
        array = np.diag(np.broadcast_to(array, size))
    if array.shape != (size, size):
        raise ModelError(f"{what} must have shape {(size, size)}, not {array.shape}")
    unknown = np.diag(array.diagonal() == math.inf)
    known = covariance(np.where(unknown, 0, array), what, size)
    return frozen(np.where(unknown, math.inf, known))


def initial_mean(value: ArrayLike, size: int) -> Floats:
    array = numbers(value, "initial_mean", signed=True)
    if array.ndim and array.size != size:
        raise ModelError(f"initial_mean must hold {size} numbers, not {array.size}")
    return frozen(np.full(size, array.ravel()))


def structure(
    model: Matrices, components: Names, regressors: Names
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names of a structural model, which must have the form that `structural` gives it."""
    parts, inputs = checks.names(components), checks.names(regressors)
    if parts or inputs:
        n = len(model.initial_mean)
        plain = not (model.varies or model.continuous or model.inputs)
        one_sum = len(model.observation) == 1 and np.isin(model.observation, (0, 1)).all()
        known = np.isfinite(model.initial_covariance.diagonal())
        only_seasons_known = all(part.startswith("season_") for part in compress(parts, known))
        if not (plain and one_sum and only_seasons_known and len(inputs) < len(parts) == n):
            raise ModelError("components and regressors are for LinearGaussian.structural to set")
    return parts, inputs


def names(given: Names, what: str, count: int) -> tuple[str, ...]:
    found = checks.names(given)
    if len(found) != count or len(set(found)) != count:
        raise ModelError(f"{what} must be {count} different names, not {found}")
    return found

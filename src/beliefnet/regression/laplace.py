"""The coefficients' posterior under a given prior: its mode, and a normal approximation there.

The outputs are taken as independent, and so is each coefficient of a lookup. That makes the
variances approximate, but not the mode.
"""

from typing import NamedTuple

import numpy as np

from beliefnet.core.types import Array, Bools, Floats
from beliefnet.regression import lapack
from beliefnet.regression.design import Design
from beliefnet.regression.likelihoods import Derivatives, Likelihood

_DAMPING = 300  # rounding errors, added to the diagonal so that a Gram matrix stays definite
_MOST_STEPS, _SETTLED = 12, 0.2  # a step that would gain so few nats ends the search
_MOST_HALVINGS, _ENOUGH = 20, 0.2  # a step must gain this share of what its slope promised
_MOST_LEVERAGE = 0.95  # the variances are approximate, and could sum to more than 1
_INTERPOLATING = 1 - 1e-9


class Curvature(NamedTuple):
    """The information that the rows hold about the coefficients."""

    grams: Array
    """Shape (outputs, dense, dense)."""
    diagonal: Floats
    """Shape (outputs, the lookups' coefficients)."""

    @classmethod
    def of(cls, design: Design, information: Floats) -> "Curvature":
        return cls(design.grams(information), design.lookup_sums(information))

    def times(self, coefficients: Floats) -> Floats:
        dense = self.grams.shape[1]
        own = coefficients[:, :dense, None].astype(self.grams.dtype)
        return np.hstack([(self.grams @ own)[..., 0], self.diagonal * coefficients[:, dense:]])

    def within(self, columns: Bools) -> "Curvature":
        dense = self.grams.shape[1]
        kept = np.flatnonzero(columns[:dense])
        return Curvature(self.grams.take(kept, 1).take(kept, 2), self.diagonal[:, columns[dense:]])


def cholesky(gram: Array, precisions: Floats) -> Array:
    """The lower factor of a Gram matrix plus a prior."""
    damping = _DAMPING * np.finfo(gram.dtype).eps
    while damping < 1:
        total = gram.copy()
        np.fill_diagonal(total, gram.diagonal() * (1 + damping) + precisions)
        if lapack.factorise(total.T):
            return total.T
        damping *= 30
    raise np.linalg.LinAlgError("the information of an additive model is not finite")


class Covariance:
    """The inverse of the curvature plus the prior's precisions."""

    def __init__(self, curvature: Curvature, precisions: Floats) -> None:
        self.dense = dense = curvature.grams.shape[1]
        self.roots = list(map(cholesky, curvature.grams, precisions[:, :dense]))
        for root in self.roots:
            lapack.invert(root)
        self.lookups = 1 / (curvature.diagonal + precisions[:, dense:])

    def times(self, vectors: Floats) -> Floats:
        own = vectors[:, : self.dense].astype(self.roots[0].dtype)
        dense = np.array([(root @ row) @ root for root, row in zip(self.roots, own)])
        return np.hstack([dense, vectors[:, self.dense :] * self.lookups])

    def diagonal(self) -> Floats:
        dense = np.array([np.einsum("ij,ij->j", root, root) for root in self.roots])
        return np.hstack([dense, self.lookups])

    def of_outputs(self, design: Design) -> Floats:
        """The posterior variance of each row's outputs, from the dense coefficients alone."""
        dense = np.empty((len(self.roots), design.matrix.shape[1]))
        for variances, root in zip(dense, self.roots):
            half = design.matrix.astype(root.dtype).T
            lapack.times_transposed(half, root)
            variances[:] = np.einsum("ij,ij->i", half, half)
        return dense

    def explained(self, design: Design, responses: Floats) -> Floats:
        """The products of weighted responses through what the first output would fit of them."""
        half = self.roots[0] @ (design.matrix @ responses.T.astype(design.matrix.dtype))
        half = half.astype(float)
        return half.T @ half


class Point(NamedTuple):
    coefficients: Floats
    outputs: Floats
    here: Derivatives


def mode(
    design: Design,
    likelihood: Likelihood,
    weights: Floats,
    precisions: Floats,
    covariance: Covariance,
    start: Floats,
) -> Point:
    """The most probable coefficients, by conjugate gradients with `covariance` to precondition."""

    def at(coefficients: Floats, outputs: Floats) -> tuple[float, Point]:
        here = likelihood(outputs)
        penalty = np.vdot(precisions * coefficients, coefficients) / 2
        return float(here.losses @ weights + penalty), Point(coefficients, outputs, here)

    loss, point = at(start, design.outputs(start))
    direction = before = np.zeros_like(start)
    decrement = np.inf
    for _ in range(_MOST_STEPS):
        gradient = design.transposed(point.here.scores * weights) - precisions * point.coefficients
        newton = covariance.times(gradient)
        momentum = max(0.0, np.vdot(newton, gradient - before) / decrement)  # Polak and Ribière's
        decrement, before = float(np.vdot(newton, gradient)), gradient
        if decrement < _SETTLED:
            break
        direction = newton + momentum * direction
        if np.vdot(direction, gradient) <= 0:
            direction = newton
        slope, move = np.vdot(direction, gradient), design.outputs(direction)
        bend = (point.here.information * move**2).sum(axis=0) @ weights
        length = slope / (bend + np.vdot(precisions * direction, direction))
        for _ in range(_MOST_HALVINGS):
            coefficients = point.coefficients + length * direction
            after, there = at(coefficients, point.outputs + length * move)
            if after < loss - _ENOUGH * length * slope:
                break
            length /= 2
        else:
            break
        loss, point = after, there
    return point


def left_out(design: Design, covariance: Covariance, point: Point, weights: Floats) -> Floats:
    """Each row's outputs had it been left out, by a Newton step from the mode.

    A whole weight counts cases, of which one is left out. Any other is that of a single draw.
    """
    draws, information = np.where(weights % 1, weights, 1), point.here.information
    dense = covariance.of_outputs(design) * draws
    variances = dense + design.looked_up(covariance.lookups) * draws
    # With more columns than rows and little noise, a fit passes through every row. The typical
    # leverage is then all but 1, and only that shows how little the fit is worth.
    typical = np.median(dense * information, axis=1, keepdims=True)
    leverages = np.minimum(variances * information, typical.clip(_MOST_LEVERAGE, _INTERPOLATING))
    return point.outputs - variances * point.here.scores / (1 - leverages)

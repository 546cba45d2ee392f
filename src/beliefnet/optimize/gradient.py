"""Gradient ascent for every kind of model: L-BFGS, led by Newton's method where that pays."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from beliefnet.core import checks
from beliefnet.core.report import Report
from beliefnet.core.types import Floats
from beliefnet.optimize.multistart import FIRST_ROUND, multistart
from beliefnet.optimize.run import Iterate, Run

Slope = Callable[[Floats], tuple[float, Floats]]
"""One pass over the data: the objective at these parameters, and its gradient."""

Objective = Callable[[Floats], Floats | list[float]]
"""A function's value at each of some points, which are rows."""

_NUDGE = 1e-4  # the step of the finite differences
_FLAT = 1e-5  # a curvature below this share of the objective may be rounding error


class _Halt(Exception):
    """Leaves SciPy's loop, which does not count passes strictly."""


def run_gradient(
    slope: Slope,
    starts: Iterable[Floats],
    *,
    max_iter: int = 500,
    tol: float = 1e-8,
    curved: bool = False,
) -> tuple[Floats, Report]:
    """Maximise by L-BFGS from each start, for at most `max_iter` passes each, as `run_em` does.

    The parameters are unconstrained. An objective that is not finite shortens the step. If
    `curved`, `slope` appends the rows of the Hessian to the gradient, and Newton's method leads.
    """
    advance = partial(_newton if curved else _l_bfgs, checks.number(tol, "tol"))
    best, report = multistart("gradient", advance, slope, starts, max_iter)
    return best.point, report


def finite_differences(objective: Objective, size: int, curved: bool = False) -> Slope:
    """A function of `size` numbers with its gradient and, if `curved`, its Hessian."""
    axes = _NUDGE * np.eye(size)
    i, j = np.nonzero(np.tri(size if curved else 0, k=-1))
    nudges = np.vstack([np.zeros(size), axes, -axes, axes[i] + axes[j]])

    def slope(x: Floats) -> tuple[float, Floats]:
        found = np.asarray(objective(x + nudges))
        rises = found[1:] - found[0]
        up, down = rises[:size], rises[size : 2 * size]
        hessian = np.diag(up + down)
        hessian[i, j] = hessian[j, i] = rises[2 * size :] - up[i] - up[j]
        gradient = (up - down) / (2 * _NUDGE)
        return found[0], np.append(gradient, hessian / _NUDGE**2) if curved else gradient

    return slope


def _newton(tol: float, run: Run, slope: Slope, limit: int) -> None:
    """Newton's steps during the first round. Unless they end on a clear peak, L-BFGS goes on."""
    point, size = run.point, len(run.point)
    while run.passes < min(limit, FIRST_ROUND):
        objective, both = slope(point)
        run.passes += 1
        if not (objective > run.objective and np.isfinite(both).all()):
            if not run.trace:
                break
            point = run.point + (point - run.point) / 4
            continue
        gradient, hessian = both[:size], both[size:].reshape(size, size)
        run.history = [Iterate(point, gradient)]
        run.trace.append(objective)
        curvatures, axes = np.linalg.eigh(-hessian)
        flat = _FLAT * max(abs(objective), 1.0)
        step = axes @ (gradient @ axes / np.maximum(np.abs(curvatures), flat))
        if step @ gradient <= tol * abs(objective):
            run.converged = bool(curvatures[0] > flat)
            if curvatures[0] > -flat:
                break
            step = axes[:, 0]  # off a saddle
        point = point + step / max(1.0, np.abs(step).max())
    if not run.converged:
        _l_bfgs(tol, run, slope, limit)


def _l_bfgs(tol: float, run: Run, slope: Slope, limit: int) -> None:
    from scipy.optimize import minimize

    def loss(point: Floats) -> tuple[float, Floats]:
        if run.trace and np.array_equal(point, run.point):
            return -run.objective, -run.history[0].result
        if run.passes >= limit:
            raise _Halt
        objective, gradient = slope(point)
        gradient = gradient[: len(point)]
        run.passes += 1
        if not (math.isfinite(objective) and np.isfinite(gradient).all()):
            if not run.trace:
                run.dropped = True
                raise _Halt
            # A mirror image of the slope at the best point makes the line search step back.
            best, uphill = run.history[0]
            return abs(float(uphill @ (point - best))) - run.objective, 3 * uphill
        if objective > run.objective:
            run.history = [Iterate(point.copy(), gradient)]
            run.trace.append(objective)
        return -objective, -gradient

    options: Any = {"ftol": tol / 100, "gtol": 0, "maxcor": 20}
    with suppress(_Halt):
        loss(run.point)
        while not run.converged:  # one short step proves little, so a fresh search must agree
            before = run.objective
            if len(run.point):
                minimize(loss, run.point, jac=True, method="L-BFGS-B", options=options)
            run.converged = run.objective - before <= tol * abs(before)

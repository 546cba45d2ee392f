"""The quasi-Newton driver that every kind of model shares."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from beliefnet.core.report import Report
from beliefnet.core.types import Floats
from beliefnet.optimize.checkpoints import Run
from beliefnet.optimize.multistart import FIRST_HEAT, check_stopping, multistart

Slope = Callable[[Floats], tuple[float, Floats]]
"""One pass over the data: the objective at these parameters, and its gradient."""

_FLAT = 1e-5  # a curvature below this share of the objective may be rounding error


class _Halt(Exception):
    """Leaves SciPy's loop, which does not count passes strictly."""


def run_gradient(
    slope: Slope, starts: Iterable[Floats], *, max_iter: int = 500, tol: float = 1e-8,
    curved: bool = False,
) -> tuple[Floats, Report]:  # fmt: skip
    """Maximise by L-BFGS from each start, for at most `max_iter` passes each, as `run_em` does.

    The parameters are unconstrained. An objective that is not finite shortens the step. If
    `curved`, `slope` appends the rows of the Hessian to the gradient, and Newton's method leads.
    """
    check_stopping(max_iter, tol)
    best, report = multistart(
        "gradient", partial(_newton if curved else _climb, tol), slope, starts, max_iter
    )
    return best.points[0], report


def _newton(tol: float, run: Run, slope: Slope, limit: int) -> None:
    """Newton's steps during the first heat. Unless they end on a clear peak, L-BFGS goes on."""
    point, size = run.points[0], len(run.points[0])
    while run.passes < min(limit, FIRST_HEAT):
        objective, both = slope(point)
        run.passes += 1
        if not (objective > max(run.trace, default=-math.inf) and np.isfinite(both).all()):
            if not run.trace:
                break
            point = run.points[0] + (point - run.points[0]) / 4
            continue
        run.points = [point, both[:size]]
        run.trace.append(objective)
        bends, axes = np.linalg.eigh(-both[size:].reshape(size, size))
        flat = _FLAT * max(abs(objective), 1.0)
        step = axes @ (both[:size] @ axes / np.maximum(np.abs(bends), flat))
        if step @ both[:size] <= tol * abs(objective):
            run.converged = bool(bends[0] > flat)
            break
        point = point + step / max(1.0, np.abs(step).max())
    if not run.converged:
        _climb(tol, run, slope, limit)


def _climb(tol: float, run: Run, slope: Slope, limit: int) -> None:
    """`run.points` are the best parameters so far and the gradient there."""
    from scipy.optimize import minimize

    def loss(point: Floats) -> tuple[float, Floats]:
        if run.trace and np.array_equal(point, run.points[0]):
            return -run.trace[-1], -run.points[1]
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
            rise = abs(float(run.points[1] @ (point - run.points[0])))
            return rise - run.trace[-1], 3 * run.points[1]
        if not run.trace or objective > run.trace[-1]:
            run.points = [point.copy(), gradient]
            run.trace.append(objective)
        return -objective, -gradient

    options: Any = {"ftol": tol / 100, "gtol": 0, "maxcor": 20}
    with suppress(_Halt):
        loss(run.points[0])
        while not run.converged:  # one short step proves little, so a fresh search must agree
            before = run.trace[-1]
            if len(run.points[0]):
                minimize(loss, run.points[0], jac=True, method="L-BFGS-B", options=options)
            run.converged = run.trace[-1] - before <= tol * abs(before)

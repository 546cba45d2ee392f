"""The EM driver that every kind of model shares."""

import math
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from beliefnet.core.report import Report
from beliefnet.core.types import Floats
from beliefnet.optimize.checkpoints import Run
from beliefnet.optimize.multistart import check_stopping, multistart

Step = Callable[[Floats], tuple[float, Floats]]
"""One pass over the data: the objective at these parameters, and the parameters after an M-step."""

Valid = Callable[[Floats, Floats], bool]
"""Whether a leap (the first vector) from some parameters (the second) is still a model."""

_MEMORY = 4  # earlier steps that a leap draws on


def same_support(leap: Floats, origin: Floats) -> bool:
    """`Valid` for probabilities. A leap is an affine combination, so its rows still sum to 1."""
    return bool(((leap > 0) | ((leap == 0) & (origin == 0))).all())


def run_em(
    step: Step,
    starts: Iterable[Floats],
    *,
    valid: Valid | None = same_support,
    max_iter: int = 500,
    tol: float = 1e-8,
) -> tuple[Floats, Report]:
    """Climb from each start, for at most `max_iter` passes each, and return the best.

    A run has converged when a plain step gains less than `tol` times the objective's size.
    With `valid=None` there is no acceleration.

    The report's objective is that of the parameters returned. The exception is a `max_iter` of
    1 or 2, which gives that many textbook steps and the objective before the last of them.
    """
    check_stopping(max_iter, tol)
    best, report = multistart("em", partial(_climb, valid, tol), step, starts, max_iter)
    return best.points[1 if max_iter <= 2 else 0], report


def _climb(valid: Valid | None, tol: float, run: Run, step: Step, limit: int) -> None:
    """Plain steps take turns with leaps, and a leap is kept only if it gains.

    `run.points` are the last few accepted parameters, newest first, each followed by its M-step.
    """
    while run.passes < limit and not (run.converged or run.dropped):
        leap = _leap(run, valid) if valid and run.leaping else None
        point = run.points[:2][-1] if leap is None else leap
        objective, onward = step(point)
        run.passes += 1
        gain = objective - run.trace[-1] if run.trace else math.inf
        if leap is not None:
            gained = 0 <= gain < math.inf
            run.damping = max(run.damping / 4, 1e-6) if gained else min(run.damping * 10, 1)
        elif not math.isfinite(objective):
            run.dropped = True
        elif run.passes == 2 and gain < -1e-9 * abs(objective):
            # The start lay outside what an M-step allows, such as under a floor on variances.
            run.trace, gain = [], math.inf
        else:
            run.converged = gain <= tol * abs(objective)
        if gain >= 0 and math.isfinite(objective):
            # The start may be on another scale than an M-step's results, so it is not remembered.
            remembered = 2 * _MEMORY if valid and run.passes > 2 else 0
            run.points = [point, onward, *run.points[:remembered]]
            run.trace.append(objective)
        run.leaping = leap is None and len(run.points) > 2
    if run.converged:
        del run.points[2:]


def _leap(run: Run, valid: Valid) -> Floats | None:
    """Damped Anderson mixing: the blend of recent M-steps whose moves most nearly cancel."""
    ahead = run.points[1]
    moves = np.array([after - before for before, after in zip(run.points[::2], run.points[1::2])])
    changes = moves[0] - moves[1:]
    gram = changes @ changes.T
    if not (np.isfinite(gram).all() and gram.diagonal().all()):
        return None
    blend = np.linalg.solve(gram + run.damping * np.diag(gram.diagonal()), changes @ moves[0])
    # Unrounded, the blend would magnify the last bits of the sums, which depend on the chunking.
    blend = np.round(blend * 1024) / 1024
    extra = blend @ np.array([after - ahead for after in run.points[3::2]])
    if extra @ moves[0] < 0:  # the fixed point lies behind: it is a saddle, so go the other way
        extra = 2 * moves[0] - extra
    leaps = (ahead + extra / 2**halvings for halvings in range(7))
    return next((leap for leap in leaps if valid(leap, ahead)), None)

"""Expectation-maximisation for every kind of model, with Anderson acceleration."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from beliefnet.core import checks
from beliefnet.core.report import Report
from beliefnet.core.types import Floats
from beliefnet.optimize.multistart import multistart
from beliefnet.optimize.run import Iterate, Run

Step = Callable[[Floats], tuple[float, Floats] | tuple[float, Floats, Any]]
"""One pass over the data: the objective at these parameters, the parameters after an M-step, and
optionally anything else that the caller wants to have from the winning pass."""

Valid = Callable[[Floats, Floats], bool]
"""Whether a proposal (the first vector) from some parameters (the second) is still a model."""

_MEMORY = 4  # earlier iterates that an Anderson step draws on
TEXTBOOK = 2  # a `max_iter` up to this counts M-steps, as in a worked example
_WARM_UP = 2  # passes; the start may lie on another scale than M-steps do, or outside their range
_LEAST_DAMPING = 1e-6  # keeps the equations of the blend solvable
_BLEND_GRAIN = 1024  # unrounded, a blend magnifies the last bits of sums, which depend on chunking
_HALVINGS = 7  # of an Anderson step that leaves the model, before it is given up


class Estimate(NamedTuple):
    parameters: Floats
    report: Report
    extra: Any
    """What `step` returned third, if anything, in the pass that gave `report.objective`."""


def same_support(proposal: Floats, origin: Floats) -> bool:
    """`Valid` for probabilities. A proposal is an affine combination, so its rows sum to 1."""
    return bool(((proposal > 0) | ((proposal == 0) & (origin == 0))).all())


def run_em(
    step: Step,
    starts: Iterable[Floats],
    *,
    valid: Valid | None = same_support,
    max_iter: int = 500,
    tol: float = 1e-8,
) -> Estimate:
    """Maximise from each start, for at most `max_iter` passes each, and return the best.

    A run has converged when a plain step gains less than `tol` times the objective's size.
    With `valid=None` there is no acceleration. A `max_iter` of 1 or 2 asks for that many textbook
    steps, so the parameters are then one M-step ahead of the report and of `extra`.
    """
    advance = partial(_advance, valid, checks.number(tol, "tol"))
    best, report = multistart("em", advance, step, starts, max_iter)
    point, onward = best.history[0]
    extra = best.extra
    if extra is None:  # the run came finished from a checkpoint
        _, _, *extra = step(point)
    return Estimate(onward if max_iter <= TEXTBOOK else point, report, extra[0] if extra else None)


def _advance(valid: Valid | None, tol: float, run: Run, step: Step, limit: int) -> None:
    """Plain steps take turns with Anderson steps, which are kept only if they gain."""
    while run.active and run.passes < limit:
        proposal = anderson_step(run, valid) if valid and run.accelerate else None
        plain = run.history[0].result if run.history else run.start
        point = plain if proposal is None else proposal
        objective, onward, *extra = step(point)
        run.passes += 1
        gain = objective - run.objective
        if proposal is not None:
            gained = 0 <= gain < math.inf
            run.damping = run.damping / 4 if gained else run.damping * 10
            run.damping = min(max(run.damping, _LEAST_DAMPING), 1)
        elif not math.isfinite(objective):
            run.dropped = True
        elif run.passes == _WARM_UP and gain < -1e-9 * abs(objective):
            # The start lay outside what an M-step allows, such as under a floor on variances.
            run.trace.clear()
        else:
            run.converged = gain <= tol * abs(objective)
        if math.isfinite(objective) and objective >= run.objective:
            earlier = run.history[:_MEMORY] if valid and run.passes > _WARM_UP else []
            run.history = [Iterate(point, onward), *earlier]
            run.trace.append(objective)
            run.extra = extra
        run.accelerate = proposal is None and len(run.history) > 1
    if run.converged:
        del run.history[1:]


def anderson_step(run: Run, valid: Valid) -> Floats | None:
    """Damped Anderson mixing: the blend of recent M-steps whose moves most nearly cancel."""
    newest = run.history[0].result
    moves = np.array([result - point for point, result in run.history])
    changes = moves[0] - moves[1:]
    gram = changes @ changes.T
    if not (np.isfinite(gram).all() and gram.diagonal().all()):
        return None
    blend = np.linalg.solve(gram + run.damping * np.diag(gram.diagonal()), changes @ moves[0])
    blend = np.round(blend * _BLEND_GRAIN) / _BLEND_GRAIN
    shift = blend @ np.array([result - newest for _, result in run.history[1:]])
    if shift @ moves[0] < 0:  # the fixed point lies behind: it is a saddle, so go the other way
        shift = 2 * moves[0] - shift
    proposals = (newest + shift / 2**halvings for halvings in range(_HALVINGS))
    return next((proposal for proposal in proposals if valid(proposal, newest)), None)

"""What EM and gradient ascent share: a race among starts, progress, checkpoints, the report."""

import math
from collections.abc import Callable, Iterable
from numbers import Real

import numpy as np

from beliefnet.core import progress
from beliefnet.core.checks import whole
from beliefnet.core.errors import BeliefnetError, DataError
from beliefnet.core.report import Report
from beliefnet.core.types import Floats
from beliefnet.optimize import checkpoints
from beliefnet.optimize.checkpoints import Run

Pass = Callable[[Floats], tuple[float, Floats]]
"""One pass over the data: the objective at these parameters, and a vector that leads uphill."""

Climb = Callable[[Run, Pass, int], None]
"""Take a run on until it has converged, has been dropped, or has had this many passes."""

_TIE = 1e-6
FIRST_HEAT = 15  # passes; each later heat ends at twice the passes of the one before


def check_stopping(max_iter: object, tol: object) -> None:
    whole(max_iter, "max_iter", 1)
    if not isinstance(tol, Real) or not 0 <= float(tol) < math.inf:
        raise BeliefnetError(f"tol must be a number of at least 0, not {tol!r}")


def multistart(
    method: str, climb: Climb, one_pass: Pass, starts: Iterable[Floats], max_iter: int
) -> tuple[Run, Report]:
    """Climb from every start in heats, and drop the worse half of the climbers after each."""
    runs = [Run([np.array(start, float)]) for start in starts]
    if not runs:
        raise BeliefnetError("restarts must be at least 1")
    saver = checkpoints.current.get()
    if saver:
        runs = saver.resume(_signature(one_pass, runs), runs)

    with progress.task(f"Fitting ({method})") as advance:

        def watched(parameters: Floats) -> tuple[float, Floats]:
            if saver:  # between passes, every run is in a state that it can go on from
                saver.write_if_due()
            objective, onward = one_pass(parameters)
            advance(status=f"objective {max(objective, *map(_height, runs)):,.3f}")
            return float(objective), onward

        limit = FIRST_HEAT
        while climbing := [run for run in runs if _is_open(run) and run.passes < max_iter]:
            limit = max_iter if len(runs) == 1 else min(limit, max_iter)
            behind = [run for run in climbing if run.passes < limit]
            for run in behind:
                climb(run, watched, limit)
            if behind and limit < max_iter:
                _drop_laggards(runs, max_iter - limit)
            limit *= 2

    lead = max(map(_height, runs))
    if lead == -math.inf:
        raise DataError("the data have probability zero under the model that fitting starts from")
    # The first start is the user's own, so it keeps its labels unless another finds a higher peak.
    tied = runs[0].converged and _height(runs[0]) >= lead - _TIE * abs(lead)
    best = runs[0] if tied else max(runs, key=_height)
    passes = sum(run.passes for run in runs)
    return best, Report(method, passes, best.trace[-1], best.converged, tuple(best.trace))


def _height(run: Run) -> float:
    return run.trace[-1] if run.trace else -math.inf


def _is_open(run: Run) -> bool:
    return not (run.converged or run.dropped)


def _drop_laggards(runs: list[Run], passes_left: int) -> None:
    """Drop runs that could not catch the leader at their pace, and the lower half of the rest."""
    lead = max(map(_height, runs))
    climbing = sorted(filter(_is_open, runs), key=_height, reverse=True)
    for place, run in enumerate(climbing):
        recent = run.trace[len(run.trace) // 2 :]
        pace = (recent[-1] - recent[0]) / len(recent)
        low = 2 * place >= len(climbing) and run is not runs[0]
        run.dropped = low or recent[-1] + pace * passes_left < lead


def _signature(one_pass: Pass, runs: list[Run]) -> Floats:
    """A few numbers that tell one job from another, whatever the rounding of its sums."""
    objective, onward = one_pass(runs[0].points[0].copy())
    vectors = [onward, *(run.points[0] for run in runs)]
    sums = [np.abs(v) @ np.random.default_rng(0).random(len(v)) for v in vectors]
    return np.array([objective, *sums])

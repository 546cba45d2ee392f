"""What EM and gradient ascent share: multistart by successive halving, progress, the report."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from beliefnet.core import checks, progress
from beliefnet.core.errors import DataError
from beliefnet.core.report import Report
from beliefnet.core.types import Floats
from beliefnet.optimize import checkpoints
from beliefnet.optimize.run import Run

Pass = Callable[[Floats], tuple[Any, ...]]
"""One pass over the data: the objective at these parameters, then a vector that leads uphill."""

Advance = Callable[[Run, Pass, int], None]
"""Take a run on until it has converged, has been dropped, or has had this many passes."""

FIRST_ROUND = 15  # passes, enough to tell good starts from poor; later rounds end at 30, 60, ...
_TIE = 1e-6  # objectives within this share of each other belong to the same peak


def multistart(
    method: str, advance: Advance, one_pass: Pass, starts: Iterable[Floats], max_iter: int
) -> tuple[Run, Report]:
    """Advance every start in rounds, and drop the worse half of the active runs after each."""
    max_iter = checks.whole(max_iter, "max_iter", 1)
    runs = [Run(np.array(start, float)) for start in starts]
    saver = checkpoints.current.get()
    if saver:
        runs = saver.resume(_signature(one_pass, runs), runs)

    with progress.task(f"Fitting ({method})") as tell:

        def watched(parameters: Floats) -> tuple[Any, ...]:
            if saver:  # between passes, every run is in a state that it can go on from
                saver.write_if_due()
            objective, *rest = one_pass(parameters)
            tell(status=f"objective {max(objective, *(run.objective for run in runs)):,.3f}")
            return float(objective), *rest

        limit = max_iter if len(runs) == 1 else min(FIRST_ROUND, max_iter)
        while any(run.active and run.passes < max_iter for run in runs):
            behind = [run for run in runs if run.active and run.passes < limit]
            for run in behind:
                advance(run, watched, limit)
            if behind and limit < max_iter:
                _halve(runs, max_iter - limit)
            limit = min(2 * limit, max_iter)

    best = max(runs, key=lambda run: run.objective)
    if not best.trace:
        raise DataError("the data have probability zero under the model that fitting starts from")
    # The first start is the user's own, so it keeps its labels unless another finds a higher peak.
    if runs[0].converged and runs[0].objective >= best.objective - _TIE * abs(best.objective):
        best = runs[0]
    passes = sum(run.passes for run in runs)
    return best, Report(method, passes, best.objective, best.converged, tuple(best.trace))


def _halve(runs: list[Run], passes_left: int) -> None:
    """Drop runs that could not catch the best at their pace, and the lower half of the rest."""
    best = max(run.objective for run in runs)
    active = sorted((run for run in runs if run.active), key=lambda run: -run.objective)
    for place, run in enumerate(active):
        recent = run.trace[len(run.trace) // 2 :]
        pace = (recent[-1] - recent[0]) / len(recent)
        low = 2 * place >= len(active) and run is not runs[0]
        run.dropped = low or run.objective + pace * passes_left < best


def _signature(one_pass: Pass, runs: list[Run]) -> Floats:
    """A few numbers that tell one job from another, whatever the rounding of its sums."""
    objective, result, *_ = one_pass(runs[0].start.copy())
    vectors = [result, *(run.start for run in runs)]
    sums = [np.abs(v) @ np.random.default_rng(0).random(len(v)) for v in vectors]
    return np.array([objective, *sums])

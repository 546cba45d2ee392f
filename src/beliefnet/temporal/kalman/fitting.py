"""Maximum likelihood, by EM or by a gradient from finite differences."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from beliefnet.core import checks
from beliefnet.core.errors import BeliefnetError, DataError, warn
from beliefnet.core.report import Report
from beliefnet.core.simd import WIDTH
from beliefnet.core.types import Document, Floats
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.optimize.gradient import Objective, finite_differences, run_gradient
from beliefnet.temporal.kalman import em
from beliefnet.temporal.kalman.free import FreeMatrices
from beliefnet.temporal.kalman.matrices import COVARIANCES, Matrices
from beliefnet.temporal.kalman.passes import KalmanPass
from beliefnet.temporal.kalman.system import System

METHODS = ("auto", "em", "gradient")
_FEW = 12  # up to this many free numbers, differences of the likelihood beat EM
_CURVED = 4  # and up to this many, the Hessian saves more passes than it costs
_TRIALS = 24  # points that are tried for a start; they cost about as much as a second climb
_SHORT = 100_000  # steps times states times (states + sensors); past it, Python's share is small
_STALLED = 3.0  # a deviation this many e-folds below what the data allow is tried at larger sizes
_RUNGS = 8  # how many of them
_GAIN = 1e-3  # in log-likelihood, for which the climb goes on from there
_TINY = 1e-10  # a sensor's variance, over that of the readings' changes, that may have collapsed
_ROUNDING = 1e-13  # of a reading, or of a variance, after a filter's sums
TOO_FEW = "there are too few observations to fit the model"
_UNBOUNDED = (
    "the likelihood has no maximum: the model can reproduce some readings exactly, so it grows "
    "without limit as noises shrink to zero; leave observation_noise out of estimate= and give it "
    "a value, such as the variance of the readings' rounding"
)


def fit(
    free: FreeMatrices, method: str, restarts: int | None, seed: int | None, **stopping: Any
) -> tuple[Matrices, Report]:
    """See `LinearGaussian.fit`."""
    model, series = free.model, free.series
    method = checks.one_of(method, "method", METHODS)
    count, seed = None if restarts is None else checks.starts(restarts), checks.seed(seed)
    if (~np.isnan(series.values)).sum() <= np.isinf(model.initial_covariance).sum():
        raise DataError(TOO_FEW)
    obstacle = em.obstacle(model, free.names)
    if method == "em" and obstacle:
        raise BeliefnetError(f'EM cannot fit {obstacle}; use method="gradient"')
    by_em = method == "em" or (method == "auto" and not obstacle and free.size > _FEW)
    with np.errstate(all="ignore"):
        try:
            best, report = _climb(free, count, seed, by_em, stopping)
        except DataError:
            model.run(series, "likelihood")  # which names the cause, if it lies in the model
            raise
        while report.converged and (better := _past_stall(free.around(best), report.objective)):
            best, more = _climb(free.around(better), 1, seed, by_em, stopping)
            passes = report.iterations + more.iterations
            report = replace(more, iterations=passes, trace=report.trace + more.trace)
    if _is_unbounded(free, best, report.converged):
        warn(_UNBOUNDED)
        report = replace(report, converged=False, notes=(_UNBOUNDED,))
    elif not report.converged:
        warn_unfinished(stopping["max_iter"])
    details = {"estimated": free.names, "free_parameters": free.size}
    return best, replace(report, rows=series.layout.steps, details=details)


def warn_unfinished(max_iter: int) -> None:
    warn(f"fitting stopped after {max_iter:,.0f} passes without converging; raise max_iter")


def _climb(
    free: FreeMatrices, count: int | None, seed: int, by_em: bool, stopping: Document
) -> tuple[Matrices, Report]:
    """From `count` starts. By default there are two, but a few noises get the best of many."""
    starts: Iterable[Floats] = free.starts(count or 2, seed)
    if by_em:
        return em.maximise(free, [free.at(x) for x in starts], **stopping)
    curved = free.only_noise and 0 < free.size <= _CURVED
    objective = _log_likelihoods(free)
    if curved and count is None:
        trials = free.trials(_TRIALS, seed)
        starts = [trials[np.nan_to_num(objective(trials), nan=-math.inf).argmax()]]
    slope = finite_differences(objective, free.size, curved)
    x, report = run_gradient(slope, starts, curved=curved, **stopping)
    return free.at(x), report


def _past_stall(free: FreeMatrices, reached: float) -> Matrices | None:
    """A likelier model in which one source of noise is larger, if there is one.

    The likelihood is flat in the logarithm of a variance that is far too small, so a climb may
    end there although it is on no peak.
    """
    scaled = free.scaled()
    points = [
        np.eye(free.size)[i] * rise
        for i in np.flatnonzero(scaled > _STALLED)
        for rise in np.arange(scaled[i], 0, -_STALLED / 2)[:_RUNGS]
    ]
    if not points:
        return None
    found = np.nan_to_num(_log_likelihoods(free)(np.array(points)), nan=-math.inf)
    return free.at(points[found.argmax()]) if found.max() > reached + _GAIN else None


def _is_unbounded(free: FreeMatrices, best: Matrices, converged: bool) -> bool:
    """Whether a fit was stopped by floating point, and not by a peak.

    Then either less noise still does better, or noise the size of rounding error does worse.
    """
    series, R = free.series, best.observation_noise
    noises = [name for name in free.names if name in COVARIANCES]
    if not noises or np.linalg.eigvalsh(R).min() > _TINY * series.roughness.max() > 0:
        return False  # no reading is more certain than its sensor's noise allows

    def log_likelihood(**changes: Any) -> float:
        try:
            return replace(best, **changes).run(series, "likelihood").log_likelihoods.sum()
        except BeliefnetError:
            return math.nan

    sizes = np.abs(np.nan_to_num(series.values)).max(axis=0)
    blurred = R + np.diag(_ROUNDING * sizes) ** 2 + _ROUNDING * R * np.eye(len(sizes))
    shrunk = {name: getattr(best, name) / 16 for name in noises}
    found = log_likelihood()
    if log_likelihood(observation_noise=blurred) < found - 1:
        return True
    return converged and log_likelihood(**shrunk) > found + 1


def _log_likelihoods(free: FreeMatrices) -> Objective:
    p, n = free.model.observation.shape[-2:]
    short = n <= WIDTH and free.series.layout.steps * n * (n + p) <= _SHORT
    together = _side_by_side(free) if short and free.only_noise and not free.model.varies else None

    def objective(points: Floats) -> Floats | list[float]:
        try:
            if together:
                return together(points)
            return [free.at(x).run(free.series, "likelihood").log_likelihoods.sum() for x in points]
        except BeliefnetError:  # a trial step may be explosive, or make a reading impossible
            return [-math.inf] * len(points)

    return objective


def _side_by_side(free: FreeMatrices) -> Objective:
    """The likelihoods of many constant noises in one pass, each on its own copy of the data."""
    model, series = free.model, free.series
    system, n = model.over(series), len(model.initial_mean)
    effects = np.eye(n * n)  # of each entry of the process noise on each span's, which is linear
    if model.continuous:
        units = (replace(model, process_noise=unit) for unit in effects.reshape(-1, n, n))
        effects = np.array([unit.over(series).process_noise.ravel() for unit in units])

    @cache
    def copies(count: int) -> tuple[System, Floats, SequenceLayout]:
        trial = np.arange(count).repeat(series.layout.steps)
        span = np.resize(system.transition_index, len(trial))
        tiled = system._replace(
            transition=np.tile(system.transition, (count, 1, 1)),
            process_noise=np.tile(system.process_noise, (count, 1, 1)),
            transition_index=len(system.transition) * trial + span,
            observation_index=trial,
            control_offsets=np.tile(system.control_offsets, (count, 1)),
        )
        lengths = np.tile(series.layout.lengths, count)
        return tiled, np.tile(series.values, (count, 1)), SequenceLayout.of(lengths)

    def objective(points: Floats) -> Floats:
        count = len(points)
        tiled, values, layout = copies(count)
        noises = free.arrays(points)
        if "process_noise" in noises:
            rates = noises["process_noise"].reshape(count, -1)
            noises["process_noise"] = (rates @ effects).reshape(-1, n, n)
        done = KalmanPass(tiled._replace(**noises), model.start, values, layout, "likelihood")
        return done.log_likelihoods.reshape(count, -1).sum(axis=1)

    return objective

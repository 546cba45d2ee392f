"""Fitting the variances of a structural model.

Their common scale has a closed form, so the search is over their ratios alone.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from beliefnet.core import checks, jit, text
from beliefnet.core.errors import DataError
from beliefnet.core.report import Report
from beliefnet.core.simd import WIDTH, workspace
from beliefnet.core.types import Document, Floats
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.optimize.gradient import finite_differences, run_gradient
from beliefnet.temporal.kalman import augmented
from beliefnet.temporal.kalman.fitting import TOO_FEW, warn_unfinished
from beliefnet.temporal.kalman.matrices import NOISES, Matrices
from beliefnet.temporal.kalman.series import TimeSeries
from beliefnet.temporal.kalman.structural import start_of

_FOLLOWING = 0.25  # at a start, the deviation of the sources that do not lead
_SLIGHT = 1e-6  # of the largest variance; a sample cannot tell a smaller one from zero
# Factors on a variance, one for each lane: a coarse ladder, and then a fine one.
_LADDERS = 100.0 ** np.arange(3, -5, -1), 2.5 ** np.arange(4, -4, -1)
_SAMPLE = 1500  # steps on which the starts compete, if the series has several times as many
_ROUGH = {"tol": 1e-6, "max_iter": 12}  # for a fit that another follows
_TURNS = 5000  # of the filter's loops in a usual fit, for each step and each pair of states
_DECISIVE = 10.0  # in log-likelihood


class Profile:
    """The log-likelihood, up to a constant, as a function of the ratios of the variances.

    A row of ratios has the variance of each state and then the sensor's, up to a common factor.
    """

    def __init__(self, model: Matrices, series: TimeSeries) -> None:
        self.series, self.regressors = series, series.conventions.regressors
        n = len(model.initial_mean) - len(self.regressors)
        transition = model.transition[:n, :n]
        entries = transition[transition != 0]
        rows, columns = map(np.ascontiguousarray, np.nonzero(transition))
        read = np.flatnonzero(model.observation[0])
        self._sparse = augmented.Sparse(rows, columns, entries, read)

        # A row for each source of noise, the sensor first: its variance on each state, and on it.
        components = np.array(series.conventions.components[:n])
        noisy = model.process_noise.diagonal()[:n] > 0
        names = list(dict.fromkeys(components[noisy].tolist()))
        self.sources = np.zeros((len(names) + 1, n + 1))
        self.sources[0, n] = 1.0
        for source, name in zip(self.sources[1:], names):
            source[:n] = noisy * (components == name)
            if name != "level":  # these drift slowly, so the search takes smaller steps in them
                source /= series.layout.lengths.max()

        seen = ~np.isnan(series.values[:, 0])
        if not seen.any():
            raise DataError(TOO_FEW)
        inputs = [] if series.regressors is None else [series.regressors]
        known = np.hstack([*inputs, series.values])
        known -= known[seen].mean(axis=0)  # which the unknown level absorbs
        self._data = np.hstack([np.full((len(known), n), augmented.TRACE), known])
        size = n + self._data.shape[1]
        self._memory = workspace(3, size, size, WIDTH)
        pivots = self._pivots(self.sources.sum(axis=0)[None], self._data)[1][0]
        self._independent = pivots[:, :-1] > 0
        self._spare = int(seen.sum() - self._independent.sum())
        self._check(pivots[:, n:].any(axis=0))

    def _check(self, independent: Any) -> None:
        """`independent` is for the regressors and then the readings."""
        if self._spare < len(self.sources):
            raise DataError(TOO_FEW)
        for name, own in zip(self.regressors, independent):
            if not own:
                raise DataError(
                    f"the regressor {name!r} adds nothing to the level, trend, seasons and "
                    "regressors before it, so its effect cannot be known; leave it out"
                )
        if not independent[-1]:
            raise DataError("the model reproduces the readings exactly, so no noise can be fitted")

    def __call__(self, ratios: Floats) -> Floats:
        return self._with_scales(ratios, self._data)[0]

    def variances(self, ratios: Floats) -> Floats:
        """One row of ratios, times the best factor."""
        return ratios * self._with_scales(ratios[None], self._data)[1]

    def of_logarithms(self, ratios: Floats) -> float:
        """The same log-likelihood of the readings, if the model were of their logarithms."""
        logs, data = np.log(self.series.values[:, 0]), self._data.copy()
        centre = np.nanmean(logs)
        data[:, -1] = logs - centre
        return self._with_scales(ratios[None], data)[0].item() - self._spare * centre

    def log_likelihood(self, reached: float, best: Matrices) -> float:
        """The log-likelihood of the `best` model, whose profile has `reached` this."""
        diffuse = np.isinf(best.initial_covariance.diagonal()).all()
        if not (diffuse and self._independent.all()):  # the constant depends on what is unknown
            return float(best.run(self.series, "likelihood").log_likelihoods.sum())
        readings = self._spare + self._independent.size
        return reached - (self._spare + readings * math.log(math.tau)) / 2

    def coefficients(self, variances: Floats) -> tuple[Floats, Floats]:
        """The regressors' means and deviations in the last sequence, by least squares."""
        n, width = len(variances) - 1, self._data.shape[1]
        self._pivots(variances[None], self._data)
        triangle = np.tril(self._memory[2, n:width, n:width, 0])
        pivots, inverse = triangle.diagonal()[:-1], np.linalg.inv(triangle[:-1, :-1])
        return triangle[-1, :-1] @ inverse, np.sqrt(pivots @ np.square(inverse))

    def _with_scales(self, ratios: Floats, data: Floats) -> tuple[Floats, Floats]:
        """The log-likelihood of each row of ratios, and the best factor for it."""
        logs, pivots = self._pivots(ratios, data)
        scales = pivots[:, :, -1].sum(axis=1) / self._spare
        logs += np.log(pivots[:, :, :-1][:, self._independent]).sum(axis=1)
        found = -(logs + self._spare * np.log(scales)) / 2
        return np.where(np.isfinite(found), found, -np.inf), scales

    def _pivots(self, variances: Floats, data: Floats) -> tuple[Floats, Floats]:
        """For each row: the sum of the log variances of the innovations, and each sequence's
        pivots. The last of those is its residual sum of squares."""
        n, width = variances.shape[1] - 1, data.shape[1]
        memory, starts = self._memory, self.series.layout.starts
        batches = -(-len(variances) // WIDTH)
        lanes = np.resize(variances, (batches, WIDTH, n + 1)).mT.copy()
        logs = np.zeros((batches, WIDTH))
        pivots = np.zeros((batches, WIDTH, len(starts) - 1, width))
        for i in range(batches):
            augmented.run(memory, self._sparse, lanes[i], data, starts, logs[i], pivots[i])
        return logs.ravel()[: len(variances)], np.concatenate(pivots)[: len(variances)]


def fit(
    model: Matrices, series: TimeSeries, restarts: int | None, seed: int | None, **stopping: Any
) -> tuple[Matrices, Report]:
    """See `LinearGaussian.fit`."""
    steps = series.layout.steps
    jit.expect_steps(augmented.run, _TURNS * steps * len(model.initial_mean) ** 2)
    with np.errstate(all="ignore"):
        profile = Profile(model, series)
        starts = _starts(len(profile.sources), restarts, seed)
        rough = _rough_ratios(model, profile, starts) if steps > 3 * _SAMPLE else None
        if rough is None:
            ratios, report = _search(profile, starts, **stopping)
        else:
            ratios, report = _refine(profile, rough, **stopping)
        variances = profile.variances(ratios)
        notes = list(_advice(profile, ratios, report.objective))
    if not report.converged:
        warn_unfinished(stopping["max_iter"])
    process_noise = np.diag(np.append(variances[:-1], np.zeros(len(profile.regressors))))
    best = replace(model, process_noise=process_noise, observation_noise=np.diag(variances[-1:]))
    spread = float(np.nanvar(series.values))
    start = start_of(model.transition, model.observation[0], series.conventions.components, spread)
    best = replace(best, initial_covariance=start)

    objective = profile.log_likelihood(report.objective, best)
    trace = tuple(value + objective - report.objective for value in report.trace)
    details: Document = {"estimated": list(NOISES), "free_parameters": len(profile.sources)}
    if len(series.layout) == 1:  # each sequence has coefficients of its own
        details["coefficients"] = {}
        for name, mean, sd in zip(profile.regressors, *profile.coefficients(variances)):
            details["coefficients"][name] = {"mean": float(mean), "sd": float(sd)}
            notes.append(f"coefficient of {name!r}: {text.number(mean, 6)} ± {text.number(sd, 3)}")
    report = replace(report, objective=objective, trace=trace, notes=tuple(notes))
    return best, replace(report, rows=steps, details=details)


def _starts(sources: int, restarts: int | None, seed: int | None) -> Floats:
    """Deviations. Each source of noise leads in turn, since each may have a peak; then random
    mixtures follow."""
    count = sources if restarts is None else checks.starts(restarts)
    random = np.random.default_rng(checks.seed(seed)).random((count, sources))
    return np.vstack([np.eye(sources) + _FOLLOWING, random])[:count]


def _search(profile: Profile, starts: Floats, **stopping: Any) -> tuple[Floats, Report]:
    """The best ratios from these deviations.

    A point is their stereographic projection, so that any of them reaches zero at a finite point.
    """

    def ratios(points: Floats) -> Floats:
        square = np.square(points).sum(axis=1, keepdims=True)
        return np.square(np.hstack([1 - square, 2 * points]) / (1 + square)) @ profile.sources

    on_sphere = starts / np.linalg.norm(starts, axis=1, keepdims=True)
    return _climb(profile, ratios, on_sphere[:, 1:] / (1 + on_sphere[:, :1]), stopping)


def _refine(profile: Profile, rough: Floats, **stopping: Any) -> tuple[Floats, Report]:
    """The best ratios near these.

    A point has the deviations over the largest one. A long series has a narrow ridge, which is
    straight there, where the projection of `_search` would bend it and slow Newton's method.
    """
    sources = np.where(profile.sources > 0, _rescaled(profile, rough), 0.0)
    largest = sources.max(axis=1).argmax()
    others = np.delete(sources, largest, axis=0)

    def ratios(points: Floats) -> Floats:
        return sources[largest] + np.square(points) @ others

    return _climb(profile, ratios, np.ones((1, len(others))), stopping)


def _climb(
    profile: Profile, ratios: Callable[[Floats], Floats], starts: Floats, stopping: Document
) -> tuple[Floats, Report]:
    size = starts.shape[1]
    slope = finite_differences(lambda points: profile(ratios(points)), size, curved=size > 0)
    point, report = run_gradient(slope, starts, curved=size > 0, **stopping)
    return ratios(point[None])[0], report


def _rough_ratios(model: Matrices, whole: Profile, starts: Floats) -> Floats | None:
    """Of the peaks that these starts reach on the first steps, the best for the whole series."""
    series = whole.series
    layout = SequenceLayout(np.unique(np.minimum(series.layout.starts, _SAMPLE)))
    regressors = None if series.regressors is None else series.regressors[:_SAMPLE]
    first = TimeSeries(series.values[:_SAMPLE], layout, None, series.conventions, regressors)
    try:
        sample = Profile(model, first)
    except DataError:  # such as a regressor that changes only later
        return None
    peaks = np.array([_search(sample, start[None], **_ROUGH)[0] for start in starts])
    return peaks[whole(peaks).argmax()]


def _rescaled(profile: Profile, ratios: Floats) -> Floats:
    """With each source in turn as large as the series allows beside the others.

    A long series tells far smaller drifts apart than its sample does, and Newton's method needs
    every source on its own scale.
    """
    owners = profile.sources > 0
    for own in owners[~owners[:, ratios.argmax()]]:  # the largest sets the scale
        variance = max(ratios[own][0], _SLIGHT * ratios.max())
        for ladder in _LADDERS:
            trials = np.tile(ratios, (len(ladder), 1))
            trials[:, own] = variance * ladder[:, None]
            found = profile(trials)
            ratios = trials[np.argmax(found >= found.max() - 1)]
            variance = ratios[own][0]
    return ratios


def _advice(profile: Profile, ratios: Floats, reached: float) -> Iterator[str]:
    if np.nanmin(profile.series.values) > 0:
        gain = profile.of_logarithms(ratios) - reached
        if _DECISIVE < gain < math.inf:
            yield (
                "the swings grow with the level, so intervals will be too narrow where it is high; "
                f"a model of the logarithm has a log-likelihood higher by at least {gain:,.0f}"
            )

"""Fitting the variances of a structural model, by de Jong's augmented Kalman filter.

The unknown start and the regressors' coefficients are not carried as diffuse states. Each is a
column that is filtered beside the readings, and least squares on the innovations then takes them
out. That gives the same likelihood, and the common scale of the variances has a closed form.
Each vector lane has variances of its own, so one pass gives all the finite differences.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from beliefnet.core import checks
from beliefnet.core.errors import DataError
from beliefnet.core.jit import kernel
from beliefnet.core.report import Report
from beliefnet.core.simd import WIDTH, load, store, workspace
from beliefnet.core.types import Floats, Ints
from beliefnet.optimize.gradient import run_gradient
from beliefnet.temporal.kalman.fitting import finite_differences, warn_unfinished
from beliefnet.temporal.kalman.matrices import Matrices
from beliefnet.temporal.kalman.series import TimeSeries

_DEPENDENT = 1e-11  # a column with no greater share of its own is made of the ones before it
_FOLLOWING = 0.25  # at a start, the deviation of the sources that do not lead
_TRACE = 1e-100  # in place of zeros: what decays to them would turn denormal, and slow


class _Sparse(NamedTuple):
    """The entries of the transition that are not zero, and the states that add to the reading."""

    rows: Ints
    columns: Ints
    entries: Floats
    read: Ints


class Profile:
    """The log-likelihood, up to a constant, as a function of the ratios of the variances."""

    def __init__(self, model: Matrices, series: TimeSeries) -> None:
        self.series, self.regressors = series, series.conventions.regressors
        n = len(model.initial_mean) - len(self.regressors)
        transition = model.transition[:n, :n]
        entries = transition[transition != 0]
        rows, columns = map(np.ascontiguousarray, np.nonzero(transition))
        self._sparse = _Sparse(rows, columns, entries, np.flatnonzero(model.observation[0]))

        # A row for each source of noise, the sensor first: its variance on each state, and on it.
        components = np.array(series.conventions.components[:n])
        noisy = model.process_noise.diagonal()[:n] > 0
        self.names = list(dict.fromkeys(components[noisy].tolist()))
        self.sources = np.zeros((len(self.names) + 1, n + 1))
        self.sources[0, n] = 1.0
        for source, name in zip(self.sources[1:], self.names):
            slow = name != "level"  # which suits the steps of the search to each one's usual size
            source[:n] = noisy * (components == name) / series.layout.lengths.max() ** slow

        seen = ~np.isnan(series.values[:, 0])
        inputs = [] if series.regressors is None else [series.regressors]
        known = np.hstack([*inputs, series.values])
        known -= known[seen].mean(axis=0)  # which the unknown level absorbs
        self._data = np.hstack([np.full((len(known), n), _TRACE), known])
        pivots = self._pivots(self.sources.sum(axis=0)[None])[1][0]
        self._independent = pivots[:, :-1] > 0
        self._spare = int(seen.sum() - self._independent.sum())
        self._check(pivots[:, n:].any(axis=0))

    def _check(self, independent: Any) -> None:
        """`independent` is for the regressors and then the readings."""
        if self._spare < len(self.sources):
            raise DataError("there are too few observations to fit the model")
        for name, own in zip(self.regressors, independent):
            if not own:
                raise DataError(
                    f"the regressor {name!r} adds nothing to the level, trend, seasons and "
                    "regressors before it, so its effect cannot be known; leave it out"
                )
        if not independent[-1]:
            raise DataError("the model reproduces the readings exactly, so no noise can be fitted")

    def variances(self, points: Floats) -> Floats:
        """Of the states and the sensor. A point is the stereographic projection of deviations,
        so that any of them can reach zero at a finite point."""
        square = np.square(points).sum(axis=1, keepdims=True)
        return np.square(np.hstack([1 - square, 2 * points]) / (1 + square)) @ self.sources

    def __call__(self, points: Floats) -> Floats:
        return self.with_scales(points)[0]

    def with_scales(self, points: Floats) -> tuple[Floats, Floats]:
        """The log-likelihood at each point, and the best factor for its variances."""
        logs, pivots = self._pivots(self.variances(points))
        scales = pivots[:, :, -1].sum(axis=1) / self._spare
        logs += np.log(pivots[:, :, :-1][:, self._independent]).sum(axis=1)
        found = -(logs + self._spare * np.log(scales)) / 2
        return np.where(np.isfinite(found), found, -np.inf), scales

    def _pivots(self, variances: Floats) -> tuple[Floats, Floats]:
        """For each row: the sum of the log variances of the innovations, and each sequence's
        pivots. The last of those is its residual sum of squares."""
        n, width = variances.shape[1] - 1, self._data.shape[1]
        starts = self.series.layout.starts
        batches = -(-len(variances) // WIDTH)
        lanes = np.resize(variances, (batches, WIDTH, n + 1)).mT.copy()
        logs = np.zeros((batches, WIDTH))
        pivots = np.zeros((batches, WIDTH, len(starts) - 1, width))
        memory = workspace(3, n + width, n + width, WIDTH)
        for batch in range(batches):
            _filter(
                memory, self._sparse, lanes[batch], self._data, starts, logs[batch], pivots[batch]
            )
        return logs.ravel()[: len(variances)], np.concatenate(pivots)[: len(variances)]


def fit(
    model: Matrices, series: TimeSeries, restarts: int | None, seed: int | None, **stopping: Any
) -> tuple[Matrices, Report]:
    if np.isnan(series.values).all():
        raise DataError("there are too few observations to fit the model")
    with np.errstate(all="ignore"):
        profile = Profile(model, series)
        size = len(profile.names)
        starts = _starts(profile, size + 1 if restarts is None else checks.starts(restarts), seed)
        slope = finite_differences(profile, size, size > 0)
        x, report = run_gradient(slope, starts, curved=size > 0, **stopping)
    if not report.converged:
        warn_unfinished(stopping["max_iter"])
    variances = profile.variances(x[None])[0] * profile.with_scales(x[None])[1]
    process_noise = np.diag(np.append(variances[:-1], np.zeros(len(profile.regressors))))
    best = replace(model, process_noise=process_noise, observation_noise=np.diag(variances[-1:]))

    done = best.run(series, "likelihood")
    objective = float(done.log_likelihoods.sum())
    trace = tuple(value + objective - report.objective for value in report.trace)
    details: dict[str, Any] = {"estimated": ["process_noise", "observation_noise"]}
    details["free_parameters"] = size + 1
    notes = []
    if len(series.layout) == 1:  # each sequence has coefficients of its own
        means, roots = done.last()
        details["coefficients"] = {}
        for i, name in enumerate(profile.regressors, -len(profile.regressors)):
            mean, error = float(means[0, i]), float(np.linalg.norm(roots[0, :, i]))
            details["coefficients"][name] = {"mean": mean, "sd": error}
            notes.append(f"coefficient of {name!r}: {mean:.6g} ± {error:.3g}")
    report = replace(report, objective=objective, trace=trace, notes=tuple(notes))
    return best, replace(report, rows=series.layout.steps, details=details)


def _starts(profile: Profile, count: int, seed: int | None) -> Floats:
    """Each source of noise leads in turn, since each may have a peak; then random mixtures."""
    sources = len(profile.sources)
    random = np.random.default_rng(checks.seed(seed)).random((count, sources))
    deviations = np.vstack([np.eye(sources) + _FOLLOWING, random])[:count]
    deviations /= np.linalg.norm(deviations, axis=1, keepdims=True)
    return deviations[:, 1:] / (1 + deviations[:, :1])


@kernel
def _filter(
    memory: Floats,
    model: _Sparse,
    variances: Floats,
    data: Floats,
    starts: Ints,
    logs: Floats,
    pivots: Floats,
) -> None:
    """There are n states. `state` has their covariance, and then their mean for each column of
    the data. The last axis of every array in `memory` is the lanes."""
    state, moved, gram = memory[0], memory[1], memory[2]
    n, width = len(variances) - 1, data.shape[1]
    for s in range(len(starts) - 1):
        for i in range(n + width):
            for j in range(n + width):
                store(gram, (i, j, 0), 0.0)
                # Any covariance will do, since the unknown start is added to it.
                store(state, (i, j, 0), 1.0 if j in (i, n + i) else 0.0)
        for t in range(starts[s], starts[s + 1]):
            if not math.isnan(data[t, width - 1]):
                _update(state, moved, gram, model.read, variances, data, t, logs)
            _predict(state, moved, model, variances)
        for lane in range(WIDTH):
            _eliminate(gram, moved, lane, pivots, s)


@kernel(inline=True, helper=True)
def _update(
    state: Floats,
    work: Floats,
    gram: Floats,
    read: Ints,
    variances: Floats,
    data: Floats,
    t: int,
    logs: Floats,
) -> None:
    """Row 0 of `work` gets the reading's covariance with the states, and then minus each column's
    innovation. Row 1 gets the same over the variance of the innovations."""
    n, size = len(variances) - 1, len(state)
    for j in range(size):
        store(work, (0, j, 0), 0.0 if j < n else -data[t, j - n])
        for i in read:
            store(work, (0, j, 0), load(work, (0, j, 0)) + load(state, (i, j, 0)))
    for lane in range(WIDTH):
        variance = variances[n, lane]
        for i in read:
            variance += work[0, i, lane]
        logs[lane] += math.log(variance)
        work[2, 0, lane] = 1 / variance
    for j in range(size):
        store(work, (1, j, 0), load(work, (2, 0, 0)) * load(work, (0, j, 0)))
    for i in range(n):
        gain = load(work, (1, i, 0))
        for j in range(size):
            store(state, (i, j, 0), load(state, (i, j, 0)) - gain * load(work, (0, j, 0)))
    for i in range(size - n):
        scaled = load(work, (1, n + i, 0))
        for j in range(i + 1):
            store(gram, (i, j, 0), load(gram, (i, j, 0)) + scaled * load(work, (0, n + j, 0)))


@kernel(inline=True, helper=True)
def _predict(state: Floats, moved: Floats, model: _Sparse, variances: Floats) -> None:
    """moved = F state. Then the covariance is moved F' + Q."""
    n, size = len(variances) - 1, len(state)
    for i in range(n):
        for j in range(size):
            store(moved, (i, j, 0), 0.0)
    for e in range(len(model.entries)):
        i, k, entry = model.rows[e], model.columns[e], model.entries[e]
        for j in range(size):
            store(moved, (i, j, 0), load(moved, (i, j, 0)) + entry * load(state, (k, j, 0)))
    for i in range(n):
        for j in range(n):
            store(state, (i, j, 0), 0.0)
        for j in range(n, size):
            store(state, (i, j, 0), load(moved, (i, j, 0)))
        store(state, (i, i, 0), load(variances, (i, 0)))
    for e in range(len(model.entries)):
        j, k, entry = model.rows[e], model.columns[e], model.entries[e]
        for i in range(n):
            store(state, (i, j, 0), load(state, (i, j, 0)) + entry * load(moved, (i, k, 0)))


@kernel(helper=True)
def _eliminate(gram: Floats, work: Floats, lane: int, pivots: Floats, s: int) -> None:
    """Gaussian elimination on a lower triangle. A dependent column keeps a pivot of zero."""
    width = pivots.shape[2]
    for j in range(width):
        work[0, j, lane] = gram[j, j, lane]
    for j in range(width):
        pivot = gram[j, j, lane]
        if pivot > _DEPENDENT * work[0, j, lane] + _TRACE:
            pivots[lane, s, j] = pivot
            for i in range(j + 1, width):
                factor = gram[i, j, lane] / pivot
                for k in range(j + 1, i + 1):
                    gram[i, k, lane] -= factor * gram[k, j, lane]

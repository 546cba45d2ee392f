"""EM for linear Gaussian models (Shumway and Stoffer): regressions on the smoothed states."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from beliefnet.core.errors import DataError
from beliefnet.core.report import Report
from beliefnet.core.types import Floats
from beliefnet.optimize.em import run_em
from beliefnet.temporal.kalman.free import FreeMatrices
from beliefnet.temporal.kalman.matrices import COVARIANCES, DYNAMICS, SENSORS, Matrices
from beliefnet.temporal.kalman.passes import KalmanPass
from beliefnet.temporal.kalman.series import TimeSeries
from beliefnet.temporal.kalman.square_root import root_of
from beliefnet.temporal.kalman.system import System, at


def obstacle(model: Matrices, names: Sequence[str]) -> str | None:
    """What keeps the maximising step from having a closed form, if anything."""
    dynamics = {*DYNAMICS, "control"} & set(names)
    sensors = set(SENSORS) & set(names)
    if dynamics and model.continuous:
        return "dynamics in continuous time"
    for wanted, noise in (dynamics, model.process_noise), (sensors, model.observation_noise):
        if wanted and noise.ndim > 2:
            return "a noise that varies in time"
    return None


def maximise(
    free: FreeMatrices, starts: list[Matrices], **stopping: Any
) -> tuple[Matrices, Report]:
    """The best model that EM reaches."""
    series, names = free.series, free.names
    shapes = {name: getattr(starts[0], name).shape for name in names}
    cuts = np.cumsum([np.prod(shape) for shape in shapes.values()])
    noises = [name for name in names if name in COVARIANCES]
    ranks = {name: _rank(getattr(starts[0], name)) for name in noises}

    def pack(values: dict[str, Floats]) -> Floats:
        return np.concatenate([values[name].ravel() for name in names])

    def unpack(x: Floats) -> dict[str, Any]:
        return {name: part.reshape(shapes[name]) for name, part in zip(names, np.split(x, cuts))}

    def step(x: Floats) -> tuple[float, Floats]:
        model = replace(starts[0], **unpack(x))
        smoothed = model.run(series, "pairs")
        if not np.isfinite(smoothed.covariances).all():
            raise DataError(
                "the observations leave part of the unknown start open, which EM cannot handle; "
                'use method="gradient", or a finite initial_covariance'
            )
        values = vars(model) | _m_step(model, series, smoothed, names)
        for name in noises:
            values[name] = _confined(values[name], getattr(starts[0], name), name in free.diagonal)
        return float(smoothed.log_likelihoods.sum()), pack(values)

    def valid(proposal: Floats, _: Floats) -> bool:
        values = unpack(proposal)
        return all(
            _rank(values[name]) == ranks[name] and _is_covariance(values[name]) for name in noises
        )

    packed = [pack(vars(model)) for model in starts]
    x, report, _ = run_em(step, packed, valid=valid, **stopping)
    return replace(starts[0], **unpack(x)), report


def _rank(covariance: Floats) -> int:
    return int(root_of(covariance).any(axis=1).sum())


def _is_covariance(matrix: Floats) -> bool:
    root, scale = root_of(matrix), np.sqrt(np.abs(matrix.diagonal()))
    return bool((np.abs(root.T @ root - matrix) <= 1e-10 * np.outer(scale, scale)).all())


def _confined(scatter: Floats, original: Floats, diagonal: bool) -> Floats:
    """A covariance without the rounding error that would add noise where there was none."""
    sources = root_of(original)
    used = sources.any(axis=1)
    sources = sources[used]
    scatter = np.diag(scatter.diagonal()) if diagonal else (scatter + scatter.T) / 2
    inner = root_of(scatter[np.ix_(used, used)])
    root = inner if used.all() else inner @ np.linalg.solve(sources[:, used], sources)
    return root.T @ root


def _sum(left: Floats, middle: Floats, right: Floats) -> Floats:
    """The sum over steps of left @ middle @ right'. The outer two may be constant."""
    if left.ndim == right.ndim == 2:
        return left @ middle.sum(axis=0) @ right.T
    return (left @ middle @ right.mT).sum(axis=0)


def _regress(scatter: Floats, cross: Floats, regressors: Floats) -> tuple[Floats, Floats]:
    """From sums of products of residuals and regressors: the coefficients, and the scatter left."""
    scale = np.sqrt(np.where(regressors.diagonal() > 0, regressors.diagonal(), 1.0))
    change = cross / scale @ np.linalg.pinv(regressors / np.outer(scale, scale), 1e-13) / scale
    return change, scatter - change @ cross.T


def _m_step(
    model: Matrices, series: TimeSeries, smoothed: KalmanPass, names: Sequence[str]
) -> dict[str, Floats]:
    system = model.over(series)
    layout = series.layout
    firsts = layout.starts[:-1][layout.lengths > 0]
    centre = smoothed.means[firsts].mean(axis=0) if "initial_mean" in names else model.initial_mean
    offsets = smoothed.means[firsts] - centre
    spread = smoothed.covariances[firsts].mean(axis=0) + offsets.T @ offsets / len(firsts)
    values = {"initial_mean": centre, "initial_covariance": spread}
    if len(firsts) < layout.steps:
        values |= _dynamics(model, system, series, smoothed, names)
    return values | _sensors(model, system, series, smoothed, "observation" in names)


def _dynamics(
    model: Matrices, system: System, series: TimeSeries, smoothed: KalmanPass, names: Sequence[str]
) -> dict[str, Floats]:
    after = np.flatnonzero(~series.layout.first_steps)
    F = at(system.transition, system.transition_index, after)
    n = len(model.initial_mean)
    identity = np.eye(n)
    means, before = smoothed.means[after - 1], smoothed.covariances[after - 1]
    now, crosses = smoothed.covariances[after], smoothed.crosses[after]
    errors = smoothed.means[after] - np.matvec(F, means)
    regressors = means
    if series.controls is not None:
        errors -= system.control_offsets[after]
        regressors = np.hstack([means, series.controls[after - 1]])
    carried = _sum(F, crosses, identity)
    scatter = errors.T @ errors + now.sum(axis=0) + _sum(F, before, F)
    cross, square = errors.T @ regressors, regressors.T @ regressors
    cross[:, :n] += crosses.sum(axis=0).T - _sum(F, before, identity)
    square[:n, :n] += before.sum(axis=0)
    free = np.where(np.arange(len(square)) < n, "transition" in names, "control" in names)
    change, scatter = _regress(scatter - carried - carried.T, cross, square * np.outer(free, free))
    values = {"transition": model.transition + change[:, :n], "process_noise": scatter / len(after)}
    return values if model.control is None else values | {"control": model.control + change[:, n:]}


def _sensors(
    model: Matrices, system: System, series: TimeSeries, smoothed: KalmanPass, free: bool
) -> dict[str, Floats]:
    """A component that is missing beside observed ones takes its conditional distribution."""
    p, n = model.observation.shape[-2:]
    noise = system.observation_noise[0]
    scatter, cross, square = np.zeros((p, p)), np.zeros((p, n)), np.zeros((n, n))
    count = 0
    for seen, steps in series.patterns:
        H = at(system.observation, system.observation_index, steps)[..., seen, :]
        means, spreads = smoothed.means[steps], smoothed.covariances[steps]
        errors = series.values[steps][:, seen] - np.matvec(H, means)
        fill, rest = _regress(noise, noise[:, seen], noise[np.ix_(seen, seen)])
        scatter += fill @ (errors.T @ errors + _sum(H, spreads, H)) @ fill.T
        scatter += len(steps) * rest * np.outer(~seen, ~seen)
        cross += fill @ (errors.T @ means - _sum(H, spreads, np.eye(n)))
        square += means.T @ means + spreads.sum(axis=0)
        count += len(steps)
    change, scatter = _regress(scatter, cross, square if free else np.zeros((n, n)))
    return {"observation": model.observation + change, "observation_noise": scatter / count}

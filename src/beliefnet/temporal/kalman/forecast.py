"""Steps with no observations: forecasts from filtered states, and simulation."""

from dataclasses import replace
from typing import Any

import numpy as np

from beliefnet.core import checks, jit
from beliefnet.core.errors import DataError
from beliefnet.core.simd import CANCELLED
from beliefnet.core.types import Document, Floats, Ints
from beliefnet.data.sequences import grid
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.temporal import horizon
from beliefnet.temporal.kalman import square_root
from beliefnet.temporal.kalman.matrices import Matrices
from beliefnet.temporal.kalman.passes import KalmanPass, impossible
from beliefnet.temporal.kalman.results import deviations_of
from beliefnet.temporal.kalman.series import TimeSeries, check_controls, numbers_in, per_step
from beliefnet.temporal.kalman.square_root import INFINITE, Links, SquareRootFilter, root_of
from beliefnet.temporal.kalman.system import NO_INDEX, FilterState, State, System, at
from beliefnet.temporal.results import Sample


def forecast(
    model: Matrices, past: TimeSeries, steps: int, interval: Any, controls: Any, future: Any
) -> Document:
    """The fields of a `Forecast`: `steps` steps after each sequence, `interval` apart."""
    p, n = model.observation.shape[-2:]
    lengths = past.layout.lengths
    checks.fits_in_memory(32 * steps * len(lengths) * (n + p) ** 2, f"{steps:,} steps ahead")
    # Where times were skipped, the usual interval between rows may be several steps.
    step = grid.find_step(past.given) if past.layout.steps > past.given.steps else None
    layout = horizon.ahead(past.given, steps, grid.length_of(step) if step else None)
    elapsed = None
    if model.continuous:
        elapsed = _intervals(past, layout, steps, interval)
        if past.layout.times is not None and lengths.all():
            last = past.layout.times[past.layout.starts[1:] - 1, None]
            times = last + elapsed.reshape(len(lengths), steps).cumsum(axis=1)
            layout = replace(layout, times=times.ravel())
    elif interval is not None:
        raise DataError("interval= is for models in continuous time; this one moves in steps")
    positions = (lengths[:, None] + np.arange(steps)).ravel()
    regressors = _regressors(past, layout, steps, future)
    system = model.system(positions, elapsed, _inputs(past, layout, steps, controls), regressors)

    filtered = model.run(past, "likelihood")
    gaps = np.full((layout.steps, p), np.nan)
    means, roots = _filtered(system, *filtered.last(), gaps, layout, lengths)[:2]
    found = _observed(system, means, roots) | {"regressors": regressors}
    return found | {"layout": layout, "log_likelihoods": filtered.log_likelihoods}


def predict(model: Matrices, series: TimeSeries) -> Document:
    """The fields of a `Prediction`: each step's filtered state, carried on to the next step."""
    layout, system = series.layout, model.over(series)
    n, count = len(model.initial_mean), len(layout)
    checks.fits_in_memory(100 * layout.steps * n * n, f"{layout.steps:,} predictions")
    root = root_of(model.initial_covariance)
    start = np.tile(model.initial_mean, (count, 1)), np.tile(root, (count, 1, 1))
    means, roots, logs = _filtered(system, *start, series.values, layout, np.zeros(count, np.int64))
    F = at(system.transition, system.transition_index)
    Q = at(np.array([*map(root_of, system.process_noise)]), system.transition_index)
    means = np.matvec(F, np.roll(means, 1, axis=0))
    if len(system.control_offsets):
        means += system.control_offsets
    moved = _product(np.roll(roots, 1, axis=0), F.mT)
    roots = np.concatenate([moved, np.broadcast_to(Q, moved.shape)], axis=1)
    means[layout.first_steps] = model.initial_mean
    roots[layout.first_steps] = np.vstack([root, np.zeros((n, n))])
    found = _observed(system, means, roots)
    if series.regressors is not None:
        found["observation_means"][np.isnan(series.regressors).any(axis=1)] = np.nan
    found = {name: series.by_row(array) for name, array in found.items()}
    return found | {"log_likelihoods": logs}


def _filtered(
    system: System, mean: Floats, root: Floats, y: Floats, layout: SequenceLayout, done: Ints
) -> tuple[Floats, Floats, Floats]:
    """Means and roots at each step, and log-likelihoods, of sequences `done` steps old."""
    n, begins = mean.shape[1], layout.starts[:-1]
    spans = np.stack([begins - done, begins, layout.starts[1:]], axis=1)
    means, roots = np.empty((layout.steps, n)), np.empty((layout.steps, n, n))
    state = FilterState(mean, root, np.zeros(len(layout)), means, roots)
    longest = layout.lengths.max(initial=0)
    links = Links(np.empty((longest, 2 * n + 1, n)), -begins)  # so that the filter gives roots
    jit.expect_steps(square_root.forward, layout.steps * square_root.turns(n, y.shape[1]))
    step = SquareRootFilter(n, y.shape[1])(system.read_only(), spans, y, state, links)
    if step >= 0:
        raise impossible(layout.locate(step))
    return means, roots, state.log_likelihood


def _observed(system: System, means: Floats, roots: Floats) -> Document:
    H = at(system.observation, system.observation_index)
    R = at(system.observation_noise, system.observation_index)
    return {
        "means": means,
        "covariances": _covariances(roots),
        "observation_means": np.matvec(H, means),
        "observation_covariances": _covariances(_product(roots, H.mT)) + R,
    }


def _regressors(past: TimeSeries, ahead: SequenceLayout, steps: int, future: Any) -> Floats | None:
    names = past.conventions.regressors
    rows = horizon.future_rows(future, names, past.given, steps)
    if rows is None:
        return None
    return per_step(numbers_in(rows, names), "future", len(names), ahead)


def _intervals(past: TimeSeries, future: SequenceLayout, steps: int, interval: Any) -> Floats:
    interval = past.usual_interval if interval is None else interval
    each = np.repeat(interval, steps) if np.ndim(interval) == 0 else interval
    elapsed = per_step(each, "interval", 1, future)[:, 0]
    if (elapsed < 0).any():
        raise DataError(f"interval must not be negative, but holds {elapsed.min():g}")
    return elapsed


def _inputs(past: TimeSeries, future: SequenceLayout, steps: int, controls: Any) -> Floats | None:
    """The controls on the way into each future step, of which the first is the past's last."""
    if past.controls is None:
        check_controls(controls, 0, "future_controls")
        return None
    width = past.controls.shape[1]
    if controls is None and steps <= 1:
        controls = np.zeros((steps, width))  # the last row never has an effect
    check_controls(controls, width, "future_controls")
    inputs = np.roll(per_step(controls, "future_controls", width, future), 1, axis=0)
    if steps:
        begun = past.layout.lengths > 0
        inputs[future.starts[:-1][begun]] = past.controls[past.layout.starts[1:][begun] - 1]
    return inputs


def _product(left: Floats, right: Floats) -> Floats:
    """A product in which diffuse sources that cancel leave nothing behind."""
    product = left @ right
    return np.where(np.abs(product) < CANCELLED * (np.abs(left) @ np.abs(right)), 0.0, product)


def _covariances(roots: Floats) -> Floats:
    squares = _product(roots.mT, roots)
    return np.where(np.abs(squares) < INFINITE**2, squares, np.copysign(np.inf, squares))


def simulate(model: Matrices, gaps: TimeSeries, random: np.random.Generator) -> Sample:
    """Draw the states and the observations of one sequence of gaps."""
    system = model.over(gaps)
    steps, n = gaps.layout.steps, len(model.initial_mean)

    def draw(covariances: Floats, index: Ints, rows: int) -> Floats:
        scale = deviations_of(covariances)[..., None]
        safe = np.where(scale > 0, scale, 1.0)
        shares, axes = np.linalg.eigh(covariances / safe / safe.mT)
        roots = scale * axes * np.sqrt(np.where(shares > 1e-13, shares, 0.0))[..., None, :]
        return np.matvec(at(roots, index), random.standard_normal((rows, roots.shape[-1])))

    known = np.nan_to_num(model.initial_covariance, posinf=0)
    first = model.initial_mean + draw(known[None], NO_INDEX, 1)[0]
    offsets = draw(system.process_noise, system.transition_index, steps)
    if len(system.control_offsets):
        offsets += system.control_offsets
    certain = np.zeros((1, n, n))  # with the noise drawn, filtering nothing only moves the mean
    driven = system._replace(process_noise=certain, control_offsets=offsets)
    states = KalmanPass(driven, State(first, certain[0]), gaps.values, gaps.layout, "means").means
    readings = np.matvec(at(system.observation, system.observation_index), states)
    noise = draw(system.observation_noise, system.observation_index, steps)
    return Sample(states, readings + noise)

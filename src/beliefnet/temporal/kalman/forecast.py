"""Steps with no observations: forecasts from a filtered state, and simulation."""

from dataclasses import replace
from typing import Any

import numpy as np

from beliefnet.core import checks
from beliefnet.core.errors import DataError
from beliefnet.core.simd import CANCELLED
from beliefnet.core.types import Floats, Ints
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.temporal.kalman.matrices import Matrices
from beliefnet.temporal.kalman.passes import KalmanPass
from beliefnet.temporal.kalman.results import Forecast, State, deviations_of
from beliefnet.temporal.kalman.series import TimeSeries, check_controls, per_step
from beliefnet.temporal.kalman.square_root import INFINITE, Links, SquareRootFilter
from beliefnet.temporal.kalman.system import NO_INDEX, FilterState, at
from beliefnet.temporal.results import Sample


def forecast(
    model: Matrices, states: tuple[str, ...], past: TimeSeries, steps: int, interval: Any, u: Any
) -> Forecast:
    """The `steps` steps after each sequence, `interval` apart and with the controls `u`."""
    p, n = model.observation.shape[-2:]
    lengths = past.layout.lengths
    checks.fits_in_memory(32 * steps * len(lengths) * (n + p) ** 2, f"{steps:,} steps ahead")
    layout = past.layout.ahead(steps)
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
    system = model.system(positions, elapsed, _inputs(past, layout, steps, u)).read_only()

    filtered = model.run(past, "likelihood")
    begins = layout.starts[:-1]
    spans = np.stack([begins - lengths, begins, begins + steps], axis=1)
    means, roots = np.empty((layout.steps, n)), np.empty((layout.steps, n, n))
    state = FilterState(*filtered.last(), np.zeros(len(lengths)), means, roots)
    links = Links(np.empty((steps, 2 * n + 1, n)), -begins)  # so that the filter gives roots
    SquareRootFilter(n, p)(system, spans, np.full((layout.steps, p), np.nan), state, links)
    H = at(system.observation, system.observation_index)
    R = at(system.observation_noise, system.observation_index)
    return Forecast(
        layout=layout,
        log_likelihoods=filtered.log_likelihoods,
        means=means,
        covariances=_covariances(roots),
        states=states,
        observation_means=np.matvec(H, means),
        observation_covariances=_covariances(_product(roots, H.mT)) + R,
    )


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

"""Going on from a filtered state: forecasts, and the filter that takes one step at a time."""

from typing import Any

import numpy as np

from beliefnet.core.errors import DataError
from beliefnet.core.simd import CANCELLED
from beliefnet.core.types import Floats
from beliefnet.data.sequences.arrays import as_numbers, is_gap, stack
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.temporal.kalman.parameters import Parameters, at
from beliefnet.temporal.kalman.passes import Careful, impossible, root_of
from beliefnet.temporal.kalman.results import Forecast, State
from beliefnet.temporal.kalman.series import Series, check_controls, per_step, seconds
from beliefnet.temporal.kalman.square_root import INFINITE

_ONE_STEP = SequenceLayout.of([1])


def _product(left: Floats, right: Floats) -> Floats:
    """A product in which diffuse sources that cancel leave nothing behind."""
    product = left @ right
    return np.where(np.abs(product) < CANCELLED * (np.abs(left) @ np.abs(right)), 0.0, product)


def _covariances(roots: Floats) -> Floats:
    squares = _product(roots.mT, roots)
    return np.where(np.abs(squares) < INFINITE**2, squares, np.copysign(np.inf, squares))


def forecast(model: Parameters, past: Series, steps: int, interval: Any, controls: Any) -> Forecast:
    """The `steps` steps after each sequence."""
    (p, n), lengths = model.observation.shape[-2:], past.layout.lengths
    layout = SequenceLayout.of([steps] * len(lengths))
    begins, ends = layout.starts[:-1], past.layout.starts[1:] - 1
    elapsed = times = None
    if interval is not None and not model.continuous:
        raise DataError("interval= is for models in continuous time; this one moves in steps")
    if model.continuous:
        interval = past.usual_interval if interval is None else interval
        each = [interval] * steps if np.ndim(interval) == 0 else interval
        elapsed = per_step(each, "interval", 1, layout)[:, 0]
        if (elapsed < 0).any():
            raise DataError(f"interval must not be negative, but holds {elapsed.min():g}")
        if past.layout.times is not None and lengths.all():
            since = elapsed.reshape(len(lengths), steps).cumsum(axis=1)
            times = (past.layout.times[ends, None] + since).ravel()
    if past.controls is not None and controls is None and steps <= 1:
        controls = np.zeros((steps, past.controls.shape[1]))  # the last row never has an effect
    check_controls(controls, 0 if past.controls is None else 1, "future_controls")
    if past.controls is not None:
        rows = per_step(controls, "future_controls", past.controls.shape[1], layout)
        controls = np.roll(rows, 1, axis=0)
        if steps:
            controls[begins[lengths > 0]] = past.controls[ends[lengths > 0]]
    system = model._system((lengths[:, None] + np.arange(steps)).ravel(), elapsed, controls)

    filtered = model._run(past, "likelihood")
    means, roots = np.empty((layout.steps, n)), np.empty((layout.steps, n, n))
    spans = np.stack([begins - lengths, begins, begins + steps], axis=1)
    gaps, links = np.full((layout.steps, p), np.nan), np.empty((steps, 2 * n + 1, n))
    state = *filtered.last(), np.zeros(len(lengths))
    Careful(n, p)(system, gaps, spans, *state, means, roots, links, -begins)
    sensors, noise = at(system.observation, system.looks), system.observation_noise
    return Forecast(
        layout=SequenceLayout(layout.starts, past.layout.names, times),
        log_likelihoods=filtered.log_likelihoods,
        means=means,
        covariances=_covariances(roots),
        states=model.states,
        observation_means=np.matvec(sensors, means),
        observation_covariances=_covariances(_product(roots, sensors.mT)) + at(noise, system.looks),
    )


class OnlineFilter:
    """A Kalman filter that takes one observation at a time, in constant memory.

    `mean` and `covariance` describe the latest state, `log_likelihood` all the observations so
    far, and `steps` counts them.
    """

    def __init__(self, model: Parameters) -> None:
        self.model, self.steps, self.log_likelihood = model, 0, 0.0
        self.mean, self.covariance = model.initial_mean, model.initial_covariance
        self._state = self.mean[None], root_of(self.covariance)[None]
        self._step = Careful(len(self.mean), model.observation.shape[-2])
        self._inputs = 0 if model.control is None else model.control.shape[-1]
        self._control = np.zeros((1, self._inputs))
        self._time: float | None = None

    def update(self, observation: Any, *, time: Any = None, control: Any = None) -> State:
        """Take the next observation (None or NaN for a gap), and return the state after it.

        `control` acts between this step and the next. `time` is for models in continuous time,
        and is one unit later if not given. An update that fails changes nothing.
        """
        p, n = self.model.observation.shape[-2:]
        row = [None] * p if is_gap(observation) else np.ravel(observation)
        y = as_numbers(stack(np.array([row]), p)[0], _ONE_STEP)
        check_controls(control, self._inputs, "control")
        if control is not None:
            control = per_step(np.reshape(control, (1, -1)), "control", self._inputs, _ONE_STEP)
        if time is None:
            now = 0.0 if self._time is None else self._time + 1
        else:
            now = per_step(seconds(np.array([time])), "time", 1, _ONE_STEP).item()
        if (elapsed := 0.0 if self._time is None else now - self._time) < 0:
            raise DataError(f"time runs backwards at step {self.steps}")
        system = self.model._system(np.array([self.steps]), np.array([elapsed]), self._control)

        state, gain = (self._state[0].copy(), self._state[1].copy()), np.zeros(1)
        means, covariances = np.empty((1, n)), np.empty((1, n, n))
        spans = np.array([[-self.steps, 0, 1]])
        if self._step(system, y, spans, *state, gain, means, covariances) >= 0:
            raise impossible(f"step {self.steps}")
        self._state, self._time = state, now
        self._control = self._control if control is None else control.copy()
        self.mean, self.covariance = means[0], covariances[0]
        self.steps += 1
        self.log_likelihood += gain.item()
        return State(self.mean, self.covariance)

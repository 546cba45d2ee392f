"""The Kalman filter that takes one step at a time."""

import math
from typing import Any

import numpy as np

from beliefnet.core import checks
from beliefnet.core.errors import DataError, listing
from beliefnet.core.types import Floats
from beliefnet.data.column import number_of
from beliefnet.data.sequences.arrays import read_step, step_numbers
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.temporal.kalman.matrices import Matrices
from beliefnet.temporal.kalman.passes import impossible
from beliefnet.temporal.kalman.series import Conventions, check_controls, is_dated, per_step
from beliefnet.temporal.kalman.square_root import SquareRootFilter, root_of
from beliefnet.temporal.kalman.system import FilterState, State
from beliefnet.temporal.online import OnlineFilter

_ONE_STEP = SequenceLayout.of([1])


@checks.public
class KalmanFilter(OnlineFilter):
    """`mean` and `covariance` describe the latest state, in memory that does not grow."""

    def __init__(self, model: Matrices, conventions: Conventions) -> None:
        p, n = model.observation.shape[-2:]
        self._model, self._conventions = model, conventions
        self.mean, self.covariance = model.start
        self._root = root_of(self.covariance)
        self._filter = SquareRootFilter(n, p)
        self._control = np.zeros((1, model.inputs))
        self._time = 0.0

    def update(self, observation: Any = None, *, time: Any = None, control: Any = None) -> State:
        """Take the next observation (None or NaN for a gap), and return the state after it.

        `control` acts between this step and the next. `time` is for models in continuous time,
        and may be in a dict under the model's name for it; without it, a step has the model's
        usual length. An update that fails changes nothing.
        """
        model = self._model
        p, n = model.observation.shape[-2:]
        y = step_numbers(read_step(observation, p, self._conventions.columns))
        check_controls(control, model.inputs, "control")
        if control is not None:
            control = per_step(np.reshape(control, (1, -1)), "control", model.inputs, _ONE_STEP)
        now = self._now(observation, time)
        elapsed = now - self._time if self.steps else 0.0
        regressors = self._regressors(observation, y)
        steps = np.array([self.steps])
        system = model.system(steps, elapsed, self._control, regressors).read_only()

        root, log_evidence = self._root.copy(), np.zeros(1)
        mean, covariance = np.empty((1, n)), np.empty((1, n, n))
        state = FilterState(np.array([self.mean]), root[None], log_evidence, mean, covariance)
        if self._filter(system, np.array([[-self.steps, 0, 1]]), y, state) >= 0:
            raise impossible(f"step {self.steps}")
        self._accept(observation, log_evidence.item())
        self.mean, self.covariance = mean[0], covariance[0]
        self._root, self._time = root, now
        if control is not None:
            self._control = control.copy()
        return State(self.mean.copy(), self.covariance)

    def _regressors(self, observation: Any, y: Floats) -> Floats | None:
        names = self._conventions.regressors
        if not names or np.isnan(y).all():
            return None
        if hasattr(observation, "keys") or hasattr(observation, "columns"):
            regressors = step_numbers(read_step(observation, len(names), names))
            if not np.isnan(regressors).any():
                return regressors
        raise DataError(f"the model needs {listing(names)} beside each reading, in a dict")

    def _now(self, observation: Any, time: Any) -> float:
        own = self._conventions
        if time is None and own.time and self._model.continuous and hasattr(observation, "keys"):
            [time] = read_step(observation, 1, [own.time])
        elif time is None or time is False:
            return self._time + own.step if self.steps else 0.0
        now = number_of(time, "time")
        if not math.isfinite(now):
            raise DataError(f"time must be a number or a date, not {time!r}")
        own.check_unit(is_dated(time))
        if self.steps and now < self._time:
            raise DataError(f"time runs backwards at step {self.steps}")
        return now

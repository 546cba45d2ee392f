"""The numbers of a linear Gaussian model, and how they are laid over steps."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from beliefnet.core.errors import DataError
from beliefnet.core.types import Floats, Ints
from beliefnet.temporal.kalman.passes import KalmanPass, Wanted
from beliefnet.temporal.kalman.series import TimeSeries
from beliefnet.temporal.kalman.system import NO_INDEX, NO_ROWS, State, System, at

DYNAMICS = ("transition", "process_noise")
SENSORS = ("observation", "observation_noise")
MATRICES = (*DYNAMICS, *SENSORS, "initial_mean", "initial_covariance", "control")
NOISES = ("process_noise", "observation_noise")
COVARIANCES = (*NOISES, "initial_covariance")

_TERMS = 16  # of a Taylor series whose argument is at most a half


@dataclass(frozen=True, eq=False)
class Matrices:
    """What inference and fitting work on; see `LinearGaussian`. Nothing is checked here."""

    transition: Floats
    process_noise: Floats
    observation: Floats
    observation_noise: Floats
    initial_mean: Floats
    initial_covariance: Floats
    control: Floats | None
    continuous: bool

    @property
    def start(self) -> State:
        return State(self.initial_mean, self.initial_covariance)

    @property
    def inputs(self) -> int:
        return 0 if self.control is None else self.control.shape[-1]

    @property
    def arrays(self) -> dict[str, Floats]:
        return {name: vars(self)[name] for name in MATRICES if vars(self)[name] is not None}

    @property
    def varies(self) -> bool:
        return any(getattr(value, "ndim", 0) > 2 for value in vars(self).values())

    def run(self, series: TimeSeries, wanted: Wanted) -> KalmanPass:
        return KalmanPass(self.over(series), self.start, series.values, series.layout, wanted)

    def over(self, series: TimeSeries) -> System:
        """The matrices for the steps of some sequences."""
        steps = series.layout.positions if self.varies else NO_INDEX
        timed = self.continuous and series.elapsed is not None
        elapsed = series.elapsed if timed else series.conventions.step
        return self.system(steps, elapsed, series.inputs, series.regressors)

    def system(
        self, steps: Ints, elapsed: Any, inputs: Floats | None, regressors: Floats | None
    ) -> System:
        """The matrices for some steps, given each step's position in its sequence, the time
        since the step before (an array, or one for all), the controls of the step before, and
        its own regressors."""
        F, Q = _stack(self.transition), _stack(self.process_noise)
        H, R, observation_index = self.sensors(steps, regressors)
        transition_index = self._index(steps - 1, DYNAMICS)
        if self.continuous:
            if isinstance(elapsed, float):
                spans = np.array([elapsed])
            else:
                spans, transition_index = np.unique(elapsed, return_inverse=True)
            F, Q = discretise(self.transition, self.process_noise, spans)
        offsets = NO_ROWS
        if self.control is not None and inputs is not None:
            control = at(_stack(self.control), self._index(steps - 1, ("control",)))
            offsets = np.matvec(control, inputs)
        return System(F, Q, H, R, transition_index, observation_index, offsets)

    def sensors(self, steps: Ints, regressors: Floats | None) -> tuple[Floats, Floats, Ints]:
        """The stacks H and R, and their index. The last states are the regressors' coefficients."""
        H, R = _stack(self.observation), _stack(self.observation_noise)
        if regressors is None or not len(regressors):
            return H, R, self._index(steps, SENSORS)
        H = H.repeat(len(regressors), axis=0)
        H[:, 0, -regressors.shape[1] :] = np.nan_to_num(regressors)
        return H, R, np.arange(len(H))

    def _index(self, steps: Ints, names: tuple[str, ...]) -> Ints:
        """Where to find these steps in the named matrices; empty if they are all constant."""
        if not len(steps):
            return NO_INDEX
        lengths = {name: len(_stack(getattr(self, name))) for name in names}
        for name, length in lengths.items():
            if 1 < length <= steps.max():
                raise DataError(
                    f"{name} is given for {length:,} steps, but {steps.max() + 1:,} are needed"
                )
        return np.maximum(steps, 0) if max(lengths.values()) > 1 else NO_INDEX


def _stack(array: Floats) -> Floats:
    return array if array.ndim > 2 else array[None]


def discretise(drift: Floats, diffusion: Floats, elapsed: Floats) -> tuple[Floats, Floats]:
    """The transition and process noise of dx = drift x dt + dW, over each of these times.

    The matrix exponential by scaling and squaring a Taylor series. No two large terms are
    subtracted, and the series of a chain of integrators ends by itself.
    """
    n = len(drift)
    if not drift.any():  # a random walk
        return np.tile(np.eye(n), (len(elapsed), 1, 1)), elapsed[:, None, None] * diffusion
    powers, noises = [np.eye(n)], [np.zeros((n, n)), diffusion]
    nilpotent = not np.linalg.matrix_power(drift != 0, n).any()
    for k in range(1, 2 * n if nilpotent else _TERMS):
        powers.append(drift @ powers[-1] / k)
        noises.append((drift @ noises[-1] + noises[-1] @ drift.T) / (k + 1))
    reach = 0.0 if nilpotent else 4 * np.linalg.norm(drift, 2)
    halvings = np.ceil(np.log2(np.maximum(reach * elapsed, 1)))
    terms = np.vander(elapsed / 2**halvings, len(powers), increasing=True)
    series = np.array([powers, noises[: len(powers)]]).reshape(2, -1, n * n)
    transition, noise = (terms @ series).reshape(2, -1, n, n)
    for done in range(int(halvings.max(initial=0))):
        left = halvings > done
        f, q = transition[left], noise[left]
        transition[left], noise[left] = f @ f, q + f @ q @ f.mT
    return transition, (noise + noise.mT) / 2

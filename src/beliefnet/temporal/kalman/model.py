"""The linear Gaussian state-space model that users call."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core.checks import whole
from beliefnet.core.errors import ModelError
from beliefnet.core.types import Floats, Names
from beliefnet.data.sequences.frames import is_frame, key_columns
from beliefnet.temporal.kalman import ahead, matrices
from beliefnet.temporal.kalman.parameters import Parameters, at
from beliefnet.temporal.kalman.passes import Pass, Wanted
from beliefnet.temporal.kalman.results import Estimates, Forecast, Sample, deviations_of
from beliefnet.temporal.kalman.series import Series, read_series


class LinearGaussian(Parameters):
    """A hidden state x that moves linearly, seen through noisy linear sensors y.

        x[0]     ~ N(initial_mean, initial_covariance)       the state at the first observation
        x[t + 1] = transition @ x[t] + control @ u[t] + N(0, process_noise)
        y[t]     = observation @ x[t] + N(0, observation_noise)

    A matrix that varies has a leading time axis. A covariance may be singular, and may be given
    as one variance or a list of them. An infinite initial variance, the default, is a state about
    which nothing is known. With `continuous=True`, `transition` and `process_noise` are rates:
    dx = transition @ x dt + dW, where W has covariance `process_noise` per unit of time.

    Methods take `y` as an array of shape (steps,) or (steps, components) with NaN for gaps, a list
    of such arrays, or a frame. In a frame, `columns` names the observed columns and `sequence`
    the one that tells sequences apart; `time` and `controls` are column names or arrays.
    """

    @classmethod
    def local_level(
        cls, process_noise: ArrayLike = 1.0, observation_noise: ArrayLike = 1.0, dimensions: int = 1
    ) -> Self:
        """A level that wanders, with variance `process_noise` per unit of time."""
        return cls._integrator(["level"], [process_noise], observation_noise, dimensions)

    @classmethod
    def trend(
        cls, level_noise: ArrayLike = 1.0, slope_noise: ArrayLike = 1.0,
        observation_noise: ArrayLike = 1.0, dimensions: int = 1,
    ) -> Self:  # fmt: skip
        """A level and its slope, which both wander."""
        noises = [level_noise, slope_noise]
        return cls._integrator(["level", "slope"], noises, observation_noise, dimensions)

    @classmethod
    def constant_velocity(
        cls, process_noise: ArrayLike = 1.0, observation_noise: ArrayLike = 1.0, dimensions: int = 1
    ) -> Self:
        """Observed positions, then their velocities, which wander."""
        names = ["position", "velocity"]
        return cls._integrator(names, [0.0, process_noise], observation_noise, dimensions)

    @classmethod
    def constant_acceleration(
        cls, process_noise: ArrayLike = 1.0, observation_noise: ArrayLike = 1.0, dimensions: int = 1
    ) -> Self:
        """Observed positions, then their velocities, then accelerations, which wander."""
        names = ["position", "velocity", "acceleration"]
        return cls._integrator(names, [0.0, 0.0, process_noise], observation_noise, dimensions)

    @classmethod
    def _integrator(
        cls, names: list[str], noises: list[ArrayLike], observation_noise: ArrayLike, axes: int
    ) -> Self:
        """Each block of states is the rate of change of the one before. The start is unknown."""
        n = len(names) * (axes := whole(axes, "dimensions", 1))
        noise = np.zeros((n, n))
        for i, name, given in zip(range(0, n, axes), names, noises):
            block = matrices.covariance(given, f"the noise of the {name}", axes)
            if block.ndim > 2:
                raise ModelError(f"the noise of the {name} must be one variance per dimension")
            noise[i : i + axes, i : i + axes] = block
        states = [name + f"_{axis}" * (axes > 1) for name in names for axis in range(axes)]
        drift, sensors = np.eye(n, k=axes), np.eye(axes, n)
        return cls(drift, noise, sensors, observation_noise, continuous=True, states=states)

    def _keys(self, y: Any, sequence: str | None, time: Any) -> tuple[str | None, Any]:
        """The sequence column and the times: those given, or those the model was fitted with."""
        named = time if isinstance(time, str) else None
        sequence, known = key_columns(y, (sequence, named), (self.sequence, self.time))
        if self.continuous and self.time and time is None and known is None and is_frame(y):
            known = self.time  # unit steps would be quietly wrong, so its absence is an error
        return sequence, known if time is None else time

    def _read(
        self, y: Any, columns: Names, sequence: str | None, time: Any, controls: Any
    ) -> Series:
        inputs = 0 if self.control is None else self.control.shape[-1]
        columns = self.columns if columns is None and is_frame(y) else columns
        keys = self._keys(y, sequence, time)
        return read_series(y, self.observation.shape[-2], inputs, columns, *keys, controls)

    def _estimates(self, series: Series, wanted: Wanted) -> Estimates:
        done, layout = self._run(series, wanted), series.layout
        return Estimates(
            layout=layout,
            log_likelihoods=done.log_likelihoods,
            means=layout.restore(done.means),
            covariances=layout.restore(done.covariances),
            states=self.states,
        )

    def filter(
        self, y: Any, *, columns: Names = None, sequence: str | None = None, time: Any = None,
        controls: Any = None,
    ) -> Estimates:  # fmt: skip
        """The state at each step, given the observations up to and including that step."""
        return self._estimates(self._read(y, columns, sequence, time, controls), "filtered")

    def smooth(
        self, y: Any, *, columns: Names = None, sequence: str | None = None, time: Any = None,
        controls: Any = None,
    ) -> Estimates:  # fmt: skip
        """The state at each step, given the whole of its sequence."""
        return self._estimates(self._read(y, columns, sequence, time, controls), "smoothed")

    def log_likelihood(
        self, y: Any, *, columns: Names = None, sequence: str | None = None, time: Any = None,
        controls: Any = None,
    ) -> float:  # fmt: skip
        """The log density of all the observations; the diffuse one if the start is unknown."""
        series = self._read(y, columns, sequence, time, controls)
        return float(self._run(series, "likelihood").log_likelihoods.sum())

    def forecast(
        self, y: Any, steps: int = 1, *, columns: Names = None, sequence: str | None = None,
        time: Any = None, controls: Any = None, interval: Any = None, future_controls: Any = None,
    ) -> Forecast:  # fmt: skip
        """The states and observations of the `steps` steps after each sequence.

        In continuous time the steps are `interval` apart (a number, or one for each step), by
        default the median interval of `y`. `future_controls` has a row for each future step.
        """
        past = self._read(y, columns, sequence, time, controls)
        return ahead.forecast(self, past, whole(steps, "steps"), interval, future_controls)

    def online(self) -> ahead.OnlineFilter:
        """A filter whose `update(observation)` takes one step, in constant memory."""
        return ahead.OnlineFilter(self)

    def sample(
        self, steps: int, *, seed: int = 0, time: Any = None, controls: Any = None
    ) -> Sample:
        """Simulate one sequence. A state whose start is unknown begins at `initial_mean`."""
        p, n = self.observation.shape[-2:]
        gaps = np.full((whole(steps, "steps"), p), np.nan)
        series = self._read(gaps, None, None, time, controls)
        system, random = self._over(series), np.random.default_rng(whole(seed, "seed"))

        def draw(covariances: Floats, index: Any, rows: int) -> Floats:
            scale = deviations_of(covariances)[..., None]
            safe = np.where(scale > 0, scale, 1.0)
            shares, axes = np.linalg.eigh(covariances / safe / safe.mT)
            roots = scale * axes * np.sqrt(np.where(shares > 1e-13, shares, 0.0))[..., None, :]
            return np.matvec(at(roots, index), random.standard_normal((rows, roots.shape[-1])))

        start = self.initial_mean + draw(np.nan_to_num(self.initial_covariance, posinf=0), 0, 1)[0]
        pushes = draw(system.process_noise, system.moves, steps)
        pushes += system.pushes if len(system.pushes) else 0.0
        certain = np.zeros((1, n, n))  # with the noise drawn, filtering nothing only moves the mean
        driven = replace(system, process_noise=certain, pushes=pushes)
        states = Pass(driven, start, certain[0], gaps, series.layout, "means").means
        readings = np.matvec(at(system.observation, system.looks), states)
        return Sample(states, readings + draw(system.observation_noise, system.looks, steps))

    def fit(
        self, y: Any, *, estimate: str | Sequence[str] = ("process_noise", "observation_noise"),
        diagonal: bool | None = None, method: str = "auto", max_iter: int = 1000,
        tol: float = 1e-11, restarts: int = 2, seed: int = 0, columns: Names = None,
        sequence: str | None = None, time: Any = None, controls: Any = None,
    ) -> Self:  # fmt: skip
        """A model with the matrices named in `estimate` at their maximum likelihood.

        The others are held fixed. A direction without noise stays so, and a noise that varies in
        time keeps its shape and gets one scale. `diagonal` keeps noises uncorrelated; by default
        that holds for diagonal noises in continuous time. `method` is "em", "gradient" or "auto".
        `restarts` counts the starts: this model, one scaled to the data, then random ones.
        """
        from beliefnet.temporal.kalman.fitting import fit

        series = self._read(y, columns, sequence, time, controls)
        fitted = fit(self, series, estimate, diagonal, method, max_iter, tol, restarts, seed)
        named = time if isinstance(time, str) else self.time
        fitted._set(sequence=sequence or self.sequence, time=named)
        return fitted

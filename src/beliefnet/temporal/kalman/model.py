"""The linear Gaussian state-space model that users call."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core import checks, text
from beliefnet.core.errors import ModelError
from beliefnet.core.model import Model
from beliefnet.core.types import Document, Names
from beliefnet.data.sequences.frames import Key, kept_keys, key_columns
from beliefnet.temporal.kalman import checking, fitting, structural, structural_fit
from beliefnet.temporal.kalman.forecast import forecast, predict, simulate
from beliefnet.temporal.kalman.free import FreeMatrices, is_diagonal
from beliefnet.temporal.kalman.matrices import DYNAMICS, MATRICES, NOISES, Matrices
from beliefnet.temporal.kalman.online import KalmanFilter
from beliefnet.temporal.kalman.passes import Wanted
from beliefnet.temporal.kalman.results import Estimates, Forecast, Prediction
from beliefnet.temporal.kalman.series import Conventions, TimeSeries, date_column, read_series
from beliefnet.temporal.results import Sample, sample_table, with_keys

if TYPE_CHECKING:
    import polars as pl


@checks.public
class LinearGaussian(Model):
    """A hidden state x that moves linearly, seen through noisy linear sensors y::

        x[0]     ~ N(initial_mean, initial_covariance)       the state at the first observation
        x[t + 1] = transition @ x[t] + control @ u[t] + N(0, process_noise)
        y[t]     = observation @ x[t] + N(0, observation_noise)

    A matrix that varies has a leading time axis. A covariance may be singular, and may be given
    as one variance or a list of them. An infinite initial variance, the default, is a state about
    which nothing is known.

    - `continuous`: whether `transition` and `process_noise` are rates, per unit of time.
    - `states`: the names of the entries of x.
    - `columns`, `sequence`, `time`: how the model reads a frame, unless a call says otherwise.
    - `step`: in continuous time, the interval between steps that come without times.
    - `dated`: whether times are dates or plain numbers; `fit` sets it, and the other is refused.
    - `components`, `regressors`: the parts of a structural model; `structural` sets them.

    Observations `y` are an array of shape (steps,) or (steps, sensors) with NaN for gaps, a list
    of such arrays, or a frame. Every method that takes them also takes:

    - `columns`: those of a frame that are observed.
    - `sequence`: the column that tells sequences apart, or False for none.
    - `time`: the times, as a column or an array, or False to take the rows as they come.
    - `controls`: u, as columns or as an array with a row for each step.
    """

    kind = "linear-gaussian"
    matrices: Matrices
    conventions: Conventions
    """The fields of these two, such as `transition` and `columns`, are the model's own too."""
    states: tuple[str, ...]
    uncorrelated: tuple[str, ...]
    """The noises that were written as variances, to which `fit` adds no correlations."""

    def __init__(
        self,
        transition: ArrayLike,
        process_noise: ArrayLike,
        observation: ArrayLike,
        observation_noise: ArrayLike,
        initial_mean: ArrayLike = 0.0,
        initial_covariance: ArrayLike | None = None,
        *,
        control: ArrayLike | None = None,
        continuous: bool = False,
        states: Sequence[str] | None = None,
        columns: Sequence[str] | None = None,
        sequence: Key = None,
        time: Key = None,
        dated: bool | None = None,
        step: float = 1.0,
        components: Sequence[str] = (),
        regressors: Sequence[str] = (),
    ) -> None:
        n = checking.matrix(transition, "transition", None, None).shape[-1]
        observation = checking.matrix(observation, "observation", None, n)
        p = observation.shape[-2]
        matrices = Matrices(
            checking.matrix(transition, "transition", n, n),
            checking.covariance(process_noise, "process_noise", n),
            observation,
            checking.covariance(observation_noise, "observation_noise", p),
            checking.initial_mean(initial_mean, n),
            checking.initial_covariance(initial_covariance, n),
            None if control is None else checking.matrix(control, "control", n, None),
            bool(continuous),
        )
        varying = matrices.transition.ndim > 2 or matrices.process_noise.ndim > 2
        if continuous and (varying or control is not None):
            raise ModelError("a model in continuous time has constant dynamics and no control")
        states = [f"x{i}" for i in range(n)] if states is None else states
        columns = None if columns is None else checking.names(columns, "columns", p)
        keys = key_columns(None, (sequence, time))
        step = checks.number(step, "step", strict=True)
        parts = checking.structure(matrices, components, regressors)
        own = Conventions(columns, *keys, dated, step, *parts)
        written = zip(NOISES, (process_noise, observation_noise), (n, p))
        uncorrelated = tuple(name for name, noise, size in written if np.ndim(noise) < 2 <= size)
        self._set(matrices=matrices, conventions=own)
        self._set(states=checking.names(states, "states", n), uncorrelated=uncorrelated)

    def __getattr__(self, name: str) -> Any:
        if name in Matrices.__dataclass_fields__:
            return getattr(self.matrices, name)
        if name in Conventions._fields:
            return getattr(self.conventions, name)
        raise AttributeError(f"a LinearGaussian has no attribute {name!r}")

    @classmethod
    def structural(
        cls, trend: bool = False, seasons: Any = (), regressors: Names = (), fixed: Names = ()
    ) -> Self:
        """A level, seasons and the effects of some columns, added up. Call `fit` before use.

        - `trend`: whether the level has a slope.
        - `seasons`: periods in steps, or a dict from each to its number of harmonics.
        - `regressors`: columns that each add themselves times a constant coefficient.
        - `fixed`: components that do not drift, such as "slope" or "season_12".
        """
        return cls(**structural.arguments(trend, seasons, regressors, fixed))

    @classmethod
    def local_level(
        cls, process_noise: ArrayLike = 1.0, observation_noise: ArrayLike = 1.0, dimensions: int = 1
    ) -> Self:
        """A level that wanders, in continuous time.

        - `process_noise`: the variance that the level gains per unit of time.
        - `observation_noise`: the variance of a reading.
        - `dimensions`: how many such series are observed side by side.
        """
        return cls(**_integrator({"level": process_noise}, observation_noise, dimensions))

    @classmethod
    def trend(
        cls,
        level_noise: ArrayLike = 1.0,
        slope_noise: ArrayLike = 1.0,
        observation_noise: ArrayLike = 1.0,
        dimensions: int = 1,
    ) -> Self:
        """A level and its slope, which both wander.

        They gain the variances `level_noise` and `slope_noise` per unit of time. The other
        arguments are as for `local_level`.
        """
        noises = {"level": level_noise, "slope": slope_noise}
        return cls(**_integrator(noises, observation_noise, dimensions))

    @classmethod
    def constant_velocity(
        cls, process_noise: ArrayLike = 1.0, observation_noise: ArrayLike = 1.0, dimensions: int = 1
    ) -> Self:
        """Observed positions, then their velocities, which wander.

        The arguments are as for `local_level`, with `process_noise` on the velocities.
        """
        noises = {"position": 0.0, "velocity": process_noise}
        return cls(**_integrator(noises, observation_noise, dimensions))

    @classmethod
    def constant_acceleration(
        cls, process_noise: ArrayLike = 1.0, observation_noise: ArrayLike = 1.0, dimensions: int = 1
    ) -> Self:
        """Observed positions, then their velocities, then accelerations, which wander.

        The arguments are as for `local_level`, with `process_noise` on the accelerations.
        """
        noises = {"position": 0.0, "velocity": 0.0, "acceleration": process_noise}
        return cls(**_integrator(noises, observation_noise, dimensions))

    @property
    def free_parameters(self) -> int:
        """How many numbers `fit` estimated; none for a model that was written down."""
        return int(self.report.details.get("free_parameters", 0)) if self.report else 0

    def filter(
        self,
        y: Any,
        *,
        columns: Names = None,
        sequence: Key = None,
        time: Any = None,
        controls: Any = None,
    ) -> Estimates:
        """The state at each step, given the observations up to and including that step."""
        return self._estimates(self._read(y, columns, sequence, time, controls), "filtered")

    def smooth(
        self,
        y: Any,
        *,
        columns: Names = None,
        sequence: Key = None,
        time: Any = None,
        controls: Any = None,
    ) -> Estimates:
        """The state at each step, given the whole of its sequence."""
        return self._estimates(self._read(y, columns, sequence, time, controls), "smoothed")

    def log_likelihood(
        self,
        y: Any,
        *,
        columns: Names = None,
        sequence: Key = None,
        time: Any = None,
        controls: Any = None,
    ) -> float:
        """The log density of all the observations; the diffuse one if the start is unknown."""
        series = self._read(y, columns, sequence, time, controls)
        return float(self.matrices.run(series, "likelihood").log_likelihoods.sum())

    def forecast(
        self,
        y: Any,
        steps: int = 1,
        *,
        columns: Names = None,
        sequence: Key = None,
        time: Any = None,
        controls: Any = None,
        interval: Any = None,
        future_controls: Any = None,
        future: Any = None,
    ) -> Forecast:
        """The states and observations of the `steps` steps after each sequence.

        - `interval`: in continuous time, the time to each step; by default the median in `y`.
        - `future_controls`: the controls, with a row for each of those steps.
        - `future`: a frame of the regressors, with a row for each of those steps.
        """
        past = self._read(y, columns, sequence, time, controls)
        steps = checks.whole(steps, "steps")
        found = forecast(self.matrices, past, steps, interval, future_controls, future)
        return Forecast(**self._about(past) | found)

    def predict(
        self,
        y: Any,
        *,
        columns: Names = None,
        sequence: Key = None,
        time: Any = None,
        controls: Any = None,
    ) -> Prediction:
        """The state and the observation at each step, given only the steps before it."""
        series = self._read(y, columns, sequence, time, controls)
        return Prediction(**self._about(series), **predict(self.matrices, series))

    def online(self) -> KalmanFilter:
        """A filter whose `update(observation)` takes one step, in constant memory."""
        return KalmanFilter(self.matrices, self.conventions)

    def sample(
        self, steps: int, *, seed: int | None = 0, time: Any = None, controls: Any = None
    ) -> Sample:
        """Simulate one sequence of so many `steps`, with arrays of any `time` and `controls`.

        A state whose start is unknown begins at `initial_mean`. The same `seed` gives the same
        sequence.
        """
        p, n = self.matrices.observation.shape[-2:]
        steps = checks.whole(steps, "steps")
        if self.regressors:
            raise ModelError("a model with regressors cannot be sampled, since it has none of them")
        checks.fits_in_memory(24 * steps * (n + p), f"{steps:,} steps")
        gaps = self._read(np.full((steps, p), np.nan), None, None, time, controls)
        model = self.matrices
        if self.components:  # a wide start stands for an unknown one
            model = replace(model, initial_covariance=np.zeros((n, n)))
        return simulate(model, gaps, np.random.default_rng(checks.seed(seed)))

    def sample_tables(self, rows: int, *, seed: int | None = 0) -> Iterator["pl.DataFrame"]:
        """`sample` as one table: the observations, then the states."""
        table = sample_table(self.sample(rows, seed=seed), self.columns, self.states)
        interval = np.timedelta64(round(1e6 * self.step), "us") if self.dated else self.step
        return iter([with_keys(table, self.sequence, self.time, interval=interval)])

    def fit(
        self,
        y: Any,
        *,
        estimate: str | Sequence[str] = ("process_noise", "observation_noise"),
        diagonal: bool | None = None,
        method: str = "auto",
        max_iter: int = 1000,
        tol: float = 1e-11,
        restarts: int | None = None,
        seed: int | None = 0,
        columns: Names = None,
        sequence: Key = None,
        time: Any = None,
        controls: Any = None,
    ) -> Self:
        """A model with some of its matrices at their maximum likelihood.

        - `estimate`: the names of those matrices. The others are held fixed.
        - `diagonal`: whether to keep the noises uncorrelated; by default, as they were written.
        - `method`: "em", "gradient" or "auto".
        - `max_iter`, `tol`: the most passes from each start, and the relative gain that ends them.
        - `restarts`: the number of starts: this model, one scaled to the data, then random ones.
        - `seed`: for the random starts.

        A direction without noise stays so, and a noise that varies in time keeps its shape and gets
        one scale. By default the kind of model chooses its starts.
        """
        if self.components and time is None and self.time is None:
            time = date_column(y, sequence or self.sequence)
        series = self._read(y, columns, sequence, time, controls)
        named: Any = time if np.isscalar(time) else None  # and not the times themselves
        own = series.conventions._replace(
            **kept_keys((sequence, named), (self.sequence, self.time))
        )
        if self.continuous and (own.dated is None or series.layout.times is not None):
            own = own._replace(dated=series.layout.dated, step=series.usual_interval)
        stopping = {"max_iter": max_iter, "tol": tol}
        if not self.components:
            free = FreeMatrices(self.matrices, series, estimate, diagonal, self.uncorrelated)
            best, report = fitting.fit(free, method, restarts, seed, **stopping)
        else:
            by_em = checks.one_of(method, "method", fitting.METHODS) == "em"
            if by_em or diagonal is False or set(checks.names(estimate)) != set(NOISES):
                raise ModelError("a structural model fits a variance for each part, by gradient")
            best, report = structural_fit.fit(self.matrices, series, restarts, seed, **stopping)
        arguments = _as_written(vars(best), NOISES if self.components else free.diagonal)
        return type(self)(**arguments, **own._asdict(), states=self.states).with_report(report)

    def to_dict(self) -> Document:
        spread = self.initial_covariance  # JSON has no infinity
        finite = np.where(np.isinf(spread), np.array(None), spread)
        arrays = self.matrices.arrays | {"initial_covariance": finite}
        document = {name: array.tolist() for name, array in arrays.items()} | {
            "continuous": self.continuous,
            "states": list(self.states),
            "columns": self.columns and list(self.columns),
            "sequence": self.sequence,
            "time": self.time,
        }
        if self.dated is not None or self.step != 1:
            document |= {"dated": self.dated, "step": self.step}
        if self.components:
            document |= {"components": list(self.components), "regressors": list(self.regressors)}
        if self.uncorrelated:
            document["uncorrelated"] = list(self.uncorrelated)
        return document

    @classmethod
    def from_dict(cls, document: Document) -> Self:
        fields = {name: document[name] for name in MATRICES[:6]}
        spread = np.array(fields["initial_covariance"], object)
        fields["initial_covariance"] = np.where(np.equal(spread, np.array(None)), np.inf, spread)
        fields = _as_written(fields, document.get("uncorrelated", ()))
        optional = ("control", "continuous", "states", *Conventions._fields)
        return cls(**fields, **{name: document[name] for name in optional if name in document})

    def __repr__(self) -> str:
        p, n = self.matrices.observation.shape[-2:]
        time = ", in continuous time" if self.continuous else ""
        return f"<LinearGaussian: {text.counted(n, 'state')}, {p} observed{time}>"

    def __str__(self) -> str:
        lines = [repr(self)[1:-1]]
        if self.columns:
            lines.append("observes: " + ", ".join(map(text.plain, self.columns)))
        if self.components:
            return "\n".join([*lines, structural.describe(self.matrices, self.components)])
        lines.insert(1, "states: " + ", ".join(map(text.plain, self.states)))
        for name, array in self.matrices.arrays.items():
            note = " per unit of time" if self.continuous and name in DYNAMICS else ""
            if array.ndim > 2:
                note = f" (the first of {len(array):,} steps)"
                array = array[0]
            cells = [[text.number(value, 6) for value in row] for row in np.atleast_2d(array)]
            lines += [f"{name}{note}:", text.columns(cells, "  ")]
        return "\n".join(lines)

    def _read(self, y: Any, *options: Any) -> TimeSeries:
        width = self.matrices.observation.shape[-2]
        return read_series(y, width, self.matrices.inputs, options, self.conventions)

    def _estimates(self, series: TimeSeries, wanted: Wanted) -> Estimates:
        done = self.matrices.run(series, wanted)
        means, covariances = series.by_row(done.means), series.by_row(done.covariances)
        logs = done.log_likelihoods
        about = self._about(series)
        return Estimates(log_likelihoods=logs, means=means, covariances=covariances, **about)

    def _about(self, series: TimeSeries) -> Document:
        """The fields of a result that say what its numbers are."""
        return {
            "layout": series.given,
            "states": self.states,
            "matrices": self.matrices,
            "conventions": series.conventions,
            "regressors": None if series.regressors is None else series.by_row(series.regressors),
        }


def _as_written(arrays: Document, uncorrelated: Collection[str]) -> Document:
    """A model's arguments, with these noises as lists of variances."""
    names = [name for name in NOISES if name in uncorrelated and is_diagonal(arrays[name])]
    return arrays | {name: np.diagonal(arrays[name]) for name in names}


def _integrator(noises: Mapping[str, ArrayLike], sensors: ArrayLike, dimensions: int) -> Document:
    """A model's arguments, where each block of states is the rate of change of the one before."""
    axes = checks.whole(dimensions, "dimensions", 1)
    n = len(noises) * axes
    process_noise = np.zeros((n, n))
    for i, (name, given) in zip(range(0, n, axes), noises.items()):
        block = checking.covariance(given, f"the noise of the {name}", axes)
        if block.ndim > 2:
            raise ModelError(f"the noise of the {name} must be one variance per dimension")
        process_noise[i : i + axes, i : i + axes] = block
    states = [f"{name}_{axis}" if axes > 1 else name for name in noises for axis in range(axes)]
    arrays = np.eye(n, k=axes), process_noise, np.eye(axes, n), sensors
    return dict(zip(MATRICES, arrays), continuous=True, states=states)

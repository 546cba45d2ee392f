"""What a linear Gaussian model returns."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from statistics import NormalDist

import numpy as np

from beliefnet.core import checks, text
from beliefnet.core.types import Floats, Frame
from beliefnet.temporal.horizon import forecast_frame
from beliefnet.temporal.kalman.matrices import Matrices
from beliefnet.temporal.kalman.series import Conventions
from beliefnet.temporal.kalman.system import at
from beliefnet.temporal.results import Result, default_columns, step_table


def deviations_of(covariances: Floats) -> Floats:
    """Rounding may leave the variance of an exactly known sum of states just below zero."""
    return np.sqrt(np.maximum(np.diagonal(covariances, 0, -2, -1), 0.0))


def _interval(means: Floats, covariances: Floats, level: float) -> tuple[Floats, Floats]:
    level = checks.number(level, "level", 0, 1, strict=True)
    half = NormalDist().inv_cdf((1 + level) / 2) * deviations_of(covariances)
    return means - half, means + half


def _mapped(maps: Floats, covariances: Floats) -> Floats:
    """maps @ covariances @ maps', with an infinite variance wherever an unknown state is read."""
    found = maps @ np.nan_to_num(covariances, posinf=0, neginf=0) @ maps.mT
    unknown = np.matvec(maps != 0, np.isinf(deviations_of(covariances)))
    return np.where(unknown[..., None] & unknown[..., None, :], np.inf, found)


def _with_intervals(
    names: Iterable[str], means: Floats, covariances: Floats, level: float
) -> dict[str, Floats]:
    """The columns NAME, NAME_low and NAME_high. They are empty where nothing is known."""
    low, high = _interval(means, covariances, level)
    ends = {"": means, "_low": low, "_high": high}
    return {
        name + end: np.where(np.isfinite(high[:, j]), values[:, j], np.nan)
        for j, name in enumerate(names)
        for end, values in ends.items()
    }


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimates(Result):
    """The state at each step: given the observations so far (`filter`), or all (`smooth`)."""

    means: Floats
    """Shape (steps, states)."""
    covariances: Floats
    """Shape (steps, states, states). A variance is inf while an unknown start leaves it open."""
    states: tuple[str, ...]
    """The names of the state's entries."""
    matrices: Matrices = field(repr=False)
    conventions: Conventions = field(repr=False)
    regressors: Floats | None = field(repr=False)

    @property
    def deviations(self) -> Floats:
        """Standard deviations, with shape (steps, states)."""
        return deviations_of(self.covariances)

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """The lower and upper ends of a central interval for each state at each step."""
        return _interval(self.means, self.covariances, level)

    @cached_property
    def observation_means(self) -> Floats:
        """Shape (steps, sensors): what the sensors would read without their noise."""
        return np.matvec(self._sensors, self.means) + self._blanks

    @cached_property
    def observation_covariances(self) -> Floats:
        """Shape (steps, sensors, sensors), of `observation_means`."""
        return _mapped(self._sensors, self.covariances)

    def observation_interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """The lower and upper ends of a central interval around `observation_means`."""
        return _interval(self.observation_means, self.observation_covariances, level)

    @property
    def components(self) -> dict[str, Floats]:
        """The mean of each component of a structural model; of any other, that of each state."""
        names, maps = self._parts()
        return dict(zip(names, np.matvec(maps, self.means).T))

    def bands(self, level: float = 0.95) -> dict[str, tuple[Floats, Floats, Floats]]:
        """The mean, low and high of the `components`, after those of a structural model's sum."""
        names, maps = self._parts()
        means, covariances = np.matvec(maps, self.means), _mapped(maps, self.covariances)
        parts = dict(zip(names, zip(means.T, *np.array(_interval(means, covariances, level)).mT)))
        if not self.conventions.components:
            return parts
        readings = self._readings(level)
        mean, low, high = readings.values()
        return {next(iter(readings)): (mean, low, high)} | parts

    def to_frame(self, level: float = 0.95) -> Frame:
        """A row for each step: the readings and the `components`, each with an interval."""
        import polars as pl

        names, maps = self._parts()
        readings = self._readings(level)
        names = [f"hidden {name}" if name in readings else name for name in names]
        parts = np.matvec(maps, self.means), _mapped(maps, self.covariances)
        columns = readings | _with_intervals(names, *parts, level)
        return self.layout.frame(pl.DataFrame(columns, nan_to_null=True))

    def _readings(self, level: float) -> dict[str, Floats]:
        means = self.observation_means
        names = self.conventions.columns or default_columns(means.shape[1])
        return _with_intervals(names, means, self.observation_covariances, level)

    def _parts(self) -> tuple[list[str], Floats]:
        """The components' names, and the matrices that give them from the state."""
        owners = self.conventions.components
        if not owners:
            return list(self.states), np.eye(len(self.states))
        names = list(dict.fromkeys(owners))
        weights = self._sensors + np.equal(owners, "slope")  # which no sensor reads
        return names, weights * np.equal.outer(names, owners)

    @cached_property
    def _sensors(self) -> Floats:
        positions = self.layout.restore(self.layout.positions)
        H, _, index = self.matrices.sensors(positions, self.regressors)
        return at(H, index)

    @property
    def _blanks(self) -> Floats | float:
        """NaN at the steps that lack a regressor, and else zero."""
        return 0.0 if self.regressors is None else 0 * self.regressors.sum(axis=1, keepdims=True)

    def __str__(self) -> str:
        def cells(t: int) -> list[str]:
            pairs = zip(self.means[t], deviations_of(self.covariances[t]))
            return [f"{text.number(mean, 6)} ± {text.number(sd, 3)}" for mean, sd in pairs]

        table = step_table(self.states, len(self.means), cells)
        return f"{table}\nlog-likelihood {self.log_likelihood:,.3f}"


@dataclass(frozen=True, eq=False, kw_only=True)
class Prediction(Estimates):
    """The state and the observation at each step, given the steps before it."""

    observation_means: Floats = field()
    """Shape (steps, sensors)."""
    observation_covariances: Floats = field()
    """Shape (steps, sensors, sensors), with the observation noise included."""

    def to_frame(self, level: float = 0.95) -> Frame:
        """A row for each step, with each reading's mean and interval."""
        import polars as pl

        return self.layout.frame(pl.DataFrame(self._readings(level), nan_to_null=True))


class Forecast(Prediction):
    """The state and the observation at each step after the end of a sequence."""

    def to_frame(self, level: float = 0.95) -> Frame:
        """The sequence, the steps ahead and the time; then each reading's mean and interval."""
        return forecast_frame(self.layout, self._readings(level))

"""What a linear Gaussian model returns."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from beliefnet.core import checks
from beliefnet.core.types import Floats
from beliefnet.temporal.results import Result, step_table


class State(NamedTuple):
    """A belief about the state at one step."""

    mean: Floats
    covariance: Floats


def deviations_of(covariances: Floats) -> Floats:
    return np.sqrt(np.diagonal(covariances, 0, -2, -1))


def _interval(means: Floats, covariances: Floats, level: float) -> tuple[Floats, Floats]:
    level = checks.number(level, "level", 0, 1, strict=True)
    half = NormalDist().inv_cdf((1 + level) / 2) * deviations_of(covariances)
    return means - half, means + half


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimates(Result):
    """The state at each step: given the observations so far (`filter`), or all (`smooth`)."""

    means: Floats
    """Shape (steps, states)."""
    covariances: Floats
    """Shape (steps, states, states). A variance is inf while an unknown start leaves it open."""
    states: tuple[str, ...]
    """The names of the state's components."""

    @property
    def deviations(self) -> Floats:
        """Standard deviations, with shape (steps, states)."""
        return deviations_of(self.covariances)

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """The lower and upper ends of a central interval for each state at each step."""
        return _interval(self.means, self.covariances, level)

    def __str__(self) -> str:
        def cells(t: int) -> list[str]:
            pairs = zip(self.means[t], deviations_of(self.covariances[t]))
            return [f"{mean:.6g} ± {deviation:.3g}" for mean, deviation in pairs]

        table = step_table(self.states, len(self.means), cells)
        return f"{table}\nlog-likelihood {self.log_likelihood:,.3f}"


@dataclass(frozen=True, eq=False, kw_only=True)
class Forecast(Estimates):
    """The state and the observation at each step after the end of a sequence."""

    observation_means: Floats
    """Shape (steps, components)."""
    observation_covariances: Floats
    """Shape (steps, components, components), with the observation noise included."""

    def observation_interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """The lower and upper ends of a central interval for each future observation."""
        return _interval(self.observation_means, self.observation_covariances, level)

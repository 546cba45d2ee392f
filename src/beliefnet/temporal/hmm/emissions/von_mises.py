"""Emissions of angles."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core import checks
from beliefnet.core.errors import ModelError
from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.data.chunks.dataset import Chunks
from beliefnet.temporal.hmm.batches import Batch
from beliefnet.temporal.hmm.emissions.base import ByColumn, FitSettings, Statistics
from beliefnet.temporal.hmm.emissions.floors import variance_floor
from beliefnet.temporal.hmm.emissions.quantiles import mixture_quantiles

_MOST_CONCENTRATION = 1e6  # beyond this, Newton's method cannot tell the slope from rounding
_NEWTON_STEPS = 4  # from a first guess at the concentration that is within 7%
_FULL_TURN = 6.3  # radians, with room for rounding


class VonMises(ByColumn):
    """Angles in radians, around `means`, and the more tightly the greater the `concentrations`.

    A concentration of 0 makes every angle as likely. Each parameter is [state], or [state, column]
    for independent columns.
    """

    kind = "von-mises"
    support = "an angle in radians"
    means: Floats
    concentrations: Floats

    @checks.public
    def __init__(self, means: ArrayLike, concentrations: ArrayLike) -> None:
        self._keep(means=means, concentrations=concentrations)
        if self.concentrations.min() < 0:
            raise ModelError("a concentration cannot be negative")

    def parts(self) -> list[Floats]:
        """As vectors in the plane, which EM can average where it could not average angles."""
        means, concentrations = self._full
        return [concentrations * np.cos(means), concentrations * np.sin(means)]

    def with_parts(self, parts: Sequence[Floats], settings: FitSettings | None = None) -> Self:
        most = np.inf if settings is None else 1 / settings.floor
        return type(self)(np.arctan2(parts[1], parts[0]), np.minimum(np.hypot(*parts), most))

    def allows(self, parts: Sequence[Floats]) -> bool:
        return True

    def log_likelihoods(self, rows: Floats) -> Floats:
        from scipy.special import i0e

        concentrations = self._full[1]
        constants = -np.log(2 * np.pi * i0e(concentrations)) - concentrations
        return _sufficient(rows) @ np.hstack([constants, *self.parts()]).T

    def statistics(self, rows: Floats, weights: Floats) -> Statistics:
        return tuple(np.hsplit(weights.T @ _sufficient(rows), 3))

    def maximised(self, statistics: Statistics, settings: FitSettings) -> Self:
        steps, cosines, sines = statistics
        means = np.arctan2(sines, cosines)
        concentrations = _concentrations(np.hypot(cosines, sines) / np.maximum(steps, 1e-100))
        return self.with_parts(type(self)(means, concentrations).parts(), settings)

    @classmethod
    def blank(cls, size: int, rows: Floats, settings: FitSettings) -> Self:
        return cls(*np.zeros((2, size, rows.shape[1])))

    @classmethod
    def outside(cls, rows: Floats) -> Bools:
        return np.abs(rows) > _FULL_TURN

    @classmethod
    def floor(cls, batches: Chunks[Batch], start: Self | None) -> Floats:
        """The least variances, which for a narrow state are 1 over the concentration."""
        floor = variance_floor(batches)
        return floor if start is None else 1 / np.maximum(1 / floor, start._full[1].max(axis=0))

    def features(self, rows: Floats, rng: np.random.Generator) -> Floats:
        return np.nan_to_num(np.hstack([np.cos(rows), np.sin(rows)]))

    def draw(self, states: Ints, rng: np.random.Generator) -> Floats:
        means, concentrations = self._full
        return rng.vonmises(means[states], concentrations[states])

    def expected(self) -> Floats:
        return self._full[0]

    def mixed(self, weights: Floats) -> Floats:
        """The mean direction."""
        means, concentrations = self._full
        return np.angle(weights @ (_resultants(concentrations) * np.exp(1j * means)))

    def quantiles(self, column: int, weights: Floats, share: float) -> Floats:
        """On the circle cut open opposite the mean direction, so they may lie beyond ±pi."""
        from scipy.stats import vonmises

        means, concentrations = (part[:, column] for part in self._full)

        def cdf(values: Floats) -> Floats:
            """It rises by 1 with each turn."""
            return vonmises.cdf(np.clip(values, -_FULL_TURN, _FULL_TURN) - means, concentrations)

        cuts = self.mixed(weights)[:, column, None] - np.pi
        return mixture_quantiles(cdf, weights, share, np.vecdot(cdf(cuts), weights))


def _sufficient(rows: Floats) -> Floats:
    """For each column in turn: whether it is seen; its cosine; its sine."""
    seen, angles = ~np.isnan(rows), np.nan_to_num(rows)
    return np.hstack([seen, seen * np.cos(angles), np.sin(angles)])


def _resultants(concentrations: Floats) -> Floats:
    """The length of the mean of unit vectors at such angles."""
    from scipy.special import i0e, i1e

    return i1e(concentrations) / i0e(concentrations)


def _concentrations(resultants: Floats) -> Floats:
    """The inverse of `_resultants`."""
    wanted = np.clip(resultants, 1e-12, 1 - 0.5 / _MOST_CONCENTRATION)
    concentrations = wanted * (2 - wanted**2) / (1 - wanted**2)
    for _ in range(_NEWTON_STEPS):
        found = _resultants(concentrations)
        concentrations -= (found - wanted) / (1 - found**2 - found / concentrations)
    return concentrations

"""Emissions of amounts, such as lengths, waits and rainfall."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core import arrays, checks
from beliefnet.core.errors import ModelError
from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.data.chunks.dataset import Chunks
from beliefnet.optimize.em import same_support
from beliefnet.temporal.hmm.batches import Batch
from beliefnet.temporal.hmm.emissions import base
from beliefnet.temporal.hmm.emissions.base import ByColumn, FitSettings, Statistics
from beliefnet.temporal.hmm.emissions.floors import variance_floor

_MOST_SHAPE = 1e8  # beyond this, the terms of the log density cancel to too few digits
_MOST_ZEROS = 1 - 1e-12  # so that the chance of an amount is not lost in rounding
_NO_ZEROS = 1e-6  # a chance of zero below this is only smoothing, and no parameter
_NEWTON_STEPS = 4  # from a first guess at the shape that is within 1.5%


class Gamma(ByColumn):
    """Amounts, which are exactly 0 with the chance `zeros`, and else gamma.

    `means` and `deviations` are of the amounts above zero. Each parameter is [state], or
    [state, column] for independent columns.
    """

    kind = "gamma"
    support = "zero or more"
    means: Floats
    deviations: Floats
    zeros: Floats

    @checks.public
    def __init__(self, means: ArrayLike, deviations: ArrayLike, zeros: ArrayLike | None = None):
        chances = np.zeros_like(arrays.numbers(means, "the means")) if zeros is None else zeros
        self._keep(means=means, deviations=deviations, zeros=chances)
        if not self.allows(self.parts()):
            raise ModelError("a gamma needs means and deviations above 0, and zeros below 1")

    @property
    def _shapes_and_rates(self) -> tuple[Floats, Floats]:
        means, deviations, _ = self.parts()
        return (means / deviations) ** 2, means / deviations**2

    def log_likelihoods(self, rows: Floats) -> Floats:
        from scipy.special import gammaln

        (shapes, rates), zeros = self._shapes_and_rates, self.parts()[2]
        constants = shapes * np.log(rates) - gammaln(shapes) + np.log1p(-zeros)
        never = zeros == 0
        factors = np.hstack([np.log(zeros + never), constants, -rates, shapes - 1])
        logs = _sufficient(rows) @ factors.T
        return np.where((rows == 0) @ never.T, -np.inf, logs) if never.any() else logs

    def statistics(self, rows: Floats, weights: Floats) -> Statistics:
        return tuple(np.hsplit(weights.T @ _sufficient(rows), 4))

    def maximised(self, statistics: Statistics, settings: FitSettings) -> Self:
        nothing, steps, total, logs = statistics
        means, deviations, _ = self.parts()
        used = (steps > 1e-100) & (total > 0)
        steps_or_one = np.where(used, steps, 1.0)
        means = np.where(used, total / steps_or_one, means)
        shapes = _shapes(np.log(means) - logs / steps_or_one)
        deviations = np.where(used, means / np.sqrt(shapes), deviations)
        counts = np.stack([nothing, steps], axis=-1)
        zeros = base.smoothed(counts, self._zero_or_not, settings.smoothing)[..., 0]
        return self.with_parts([means, deviations, np.minimum(zeros, _MOST_ZEROS)], settings)

    @property
    def _zero_or_not(self) -> Floats:
        return np.stack([self.parts()[2], 1 - self.parts()[2]], axis=-1)

    def log_prior(self, settings: FitSettings) -> float:
        return base.log_dirichlet(self._zero_or_not, settings.smoothing)

    @classmethod
    def blank(cls, size: int, rows: Floats, settings: FitSettings) -> Self:
        means = np.tile(np.maximum(base.column_means(rows), np.sqrt(settings.floor)), (size, 1))
        return cls(means, means, np.full(means.shape, 0.5))

    @classmethod
    def outside(cls, rows: Floats) -> Bools:
        return rows < 0

    @classmethod
    def floor(cls, batches: Chunks[Batch], start: Self | None) -> Floats:
        floor = variance_floor(batches)
        return floor if start is None else np.minimum(floor, start.parts()[1].min(axis=0) ** 2)

    def with_parts(self, parts: Sequence[Floats], settings: FitSettings | None = None) -> Self:
        means, deviations, zeros = parts
        least = 0 if settings is None else np.sqrt(settings.floor)
        return type(self)(means, np.maximum(deviations, least), zeros)

    def allows(self, parts: Sequence[Floats]) -> bool:
        means, deviations, zeros = parts
        kept = same_support(zeros, self.parts()[2])
        return kept and bool(means.min() > 0 and deviations.min() > 0 and zeros.max() < 1)

    @property
    def free_parameters(self) -> int:
        return self.size * (2 * self.width + int((self.parts()[2].max(axis=0) > _NO_ZEROS).sum()))

    def features(self, rows: Floats, rng: np.random.Generator) -> Floats:
        return super().features(np.cbrt(rows), rng)  # which is nearly Gaussian

    def draw(self, states: Ints, rng: np.random.Generator) -> Floats:
        shapes, rates = self._shapes_and_rates
        amounts = np.maximum(rng.gamma(shapes[states], 1 / rates[states]), 1e-300)
        return amounts * (rng.random(amounts.shape) >= self.parts()[2][states])

    def expected(self) -> Floats:
        means, _, zeros = self.parts()
        return means * (1 - zeros)

    def cdf(self, column: int, values: Floats) -> Floats:
        from scipy.special import gammainc

        shapes, rates, zeros = (p[:, column] for p in (*self._shapes_and_rates, self.parts()[2]))
        amounts = gammainc(shapes, rates * np.maximum(values, 0))
        return (values >= 0) * (zeros + (1 - zeros) * amounts)


def _sufficient(rows: Floats) -> Floats:
    """For each column in turn: whether it is zero; whether it is more; the amount; its log."""
    positive = rows > 0
    return np.hstack([rows == 0, positive, np.fmax(rows, 0), np.log(np.where(positive, rows, 1))])


def _shapes(spread: Floats) -> Floats:
    """Solve log(shape) - digamma(shape) = spread, by Newton's method on 1 / shape."""
    from scipy.special import digamma, zeta

    spread = np.maximum(spread, 0.5 / _MOST_SHAPE)
    shapes = (3 - spread + np.sqrt((spread - 3) ** 2 + 24 * spread)) / (12 * spread)
    for _ in range(_NEWTON_STEPS):
        excess = np.log(shapes) - digamma(shapes) - spread
        shapes = 1 / (1 / shapes + excess / (shapes - shapes**2 * zeta(2, shapes)))
    return shapes

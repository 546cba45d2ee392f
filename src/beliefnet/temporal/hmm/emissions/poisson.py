"""Emissions of counts."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core import arrays, checks
from beliefnet.core.types import Array, Bools, Floats, Ints
from beliefnet.temporal.hmm.emissions import base
from beliefnet.temporal.hmm.emissions.base import ByColumn, FitSettings, Statistics


class Poisson(ByColumn):
    """Counts, with the mean `rates[state]`, or `rates[state, column]` for independent columns."""

    kind = "poisson"
    discrete = True
    support = "a count"
    rates: Floats

    @property
    def _rates(self) -> Floats:
        return self._full[0]

    @checks.public
    def __init__(self, rates: ArrayLike) -> None:
        self._keep(rates=arrays.numbers(rates, "the rates"))

    def log_likelihoods(self, rows: Floats) -> Floats:
        from scipy.special import gammaln

        counts, silent = np.fmax(rows, 0), self._rates.T == 0
        logs = counts @ np.log(self._rates.T + silent) - (rows >= 0) @ self._rates.T
        logs -= gammaln(counts + 1).sum(axis=1, keepdims=True)
        return np.where(counts @ silent > 0, -np.inf, logs) if silent.any() else logs

    def statistics(self, rows: Floats, weights: Floats) -> Statistics:
        return weights.T @ np.fmax(rows, 0), weights.T @ (rows >= 0).astype(np.float64)

    def maximised(self, statistics: Statistics, settings: FitSettings) -> Self:
        events, steps = statistics
        rates = np.divide(events, steps, self._rates.copy(), where=steps > 0)
        return self.with_parts([rates], settings)

    @classmethod
    def blank(cls, size: int, rows: Floats, settings: FitSettings) -> Self:
        return cls(np.ones((size, rows.shape[1])))

    @classmethod
    def outside(cls, rows: Floats) -> Bools:
        return (rows < 0) | (rows > np.floor(rows))

    def features(self, rows: Floats, rng: np.random.Generator) -> Floats:
        return super().features(np.sqrt(rows), rng)  # which has the same variance at every rate

    def with_parts(self, parts: Sequence[Floats], settings: FitSettings | None = None) -> Self:
        # A prior count would drag large rates by many deviations, so a floor keeps zero away.
        floor = 0.0 if settings is None else min(settings.smoothing, base.LEAST_SMOOTHING)
        return type(self)(np.maximum(parts[0], np.where(self._rates > 0, floor, 0.0)))

    def draw(self, states: Ints, rng: np.random.Generator) -> Array:
        return rng.poisson(self._rates[states])

    def expected(self) -> Floats:
        return self._rates

    def cdf(self, column: int, values: Floats) -> Floats:
        from scipy.special import pdtr

        return (values >= 0) * pdtr(np.floor(np.maximum(values, 0)), self._rates[:, column])

"""Emissions of real numbers from a mixture of Gaussians."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core import arrays, checks
from beliefnet.core.errors import ModelError
from beliefnet.core.types import Floats, Ints
from beliefnet.data.chunks.dataset import Chunks
from beliefnet.optimize.em import same_support
from beliefnet.temporal.hmm.batches import Batch
from beliefnet.temporal.hmm.emissions import base
from beliefnet.temporal.hmm.emissions.base import Emission, FitSettings, Statistics
from beliefnet.temporal.hmm.emissions.gaussian import Gaussian


class GaussianMixture(Emission):
    """In each state, Gaussians with weights[state, component].

    `means` and `covariances` are as for `Gaussian`, with an axis for the component after the state.
    """

    kind = "mixture"
    parameters = ("weights", "means", "covariances")
    weights: Floats
    means: Floats
    covariances: Floats
    components: Gaussian
    """Every state's components, one state after another."""

    @checks.public
    def __init__(self, weights: ArrayLike, means: ArrayLike, covariances: ArrayLike) -> None:
        shares = arrays.distributions(weights, "the mixture's weights")
        centres = base.by_column(arrays.numbers(means, "the means", signed=True), "the means", 2)
        spread = arrays.numbers(covariances, "a variance", signed=True)
        if not shares.shape == centres.shape[:2] == spread.shape[:2]:
            raise ModelError(
                "a mixture's weights, means and covariances must start with the same two axes, "
                f"not {shares.shape}, {centres.shape[:2]} and {spread.shape[:2]}"
            )
        inner = Gaussian(_merged(centres), _merged(spread))
        self._set(weights=shares, components=inner, size=len(shares), width=inner.width)
        self._set(means=self._split(inner.means), covariances=self._split(inner.covariances))

    def _split(self, values: Floats) -> Floats:
        return values.reshape(*self.weights.shape, *values.shape[1:])

    def _terms(self, rows: Floats) -> tuple[Floats, Floats]:
        """Each component's term over the state's greatest, as (component, row, state); its log."""
        logs = self.components.log_likelihoods(rows) + arrays.log(self.weights).ravel()
        terms = logs.reshape(len(rows), *self.weights.shape).transpose(2, 0, 1).copy()
        top = terms.max(axis=0)
        return np.exp(terms - top), top

    def log_likelihoods(self, rows: Floats) -> Floats:
        terms, top = self._terms(rows)
        return top + np.log(terms.sum(axis=0))

    def statistics(self, rows: Floats, weights: Floats) -> Statistics:
        terms = self._terms(rows)[0]
        terms *= weights * ~np.isnan(rows).all(axis=1, keepdims=True) / terms.sum(axis=0)
        shares = terms.transpose(1, 2, 0).copy().reshape(len(rows), self.weights.size)
        return self._split(shares.sum(axis=0)), *self.components.statistics(rows, shares)

    def maximised(self, statistics: Statistics, settings: FitSettings) -> Self:
        inner = self.components.maximised(statistics[1:], settings)
        weights = base.smoothed(statistics[0], self.weights, settings.smoothing)
        return type(self)(weights, *map(self._split, inner.parts()))

    @classmethod
    def blank(cls, size: int, rows: Floats, settings: FitSettings) -> Self:
        shape = size, settings.components
        inner = Gaussian.blank(size * settings.components, rows, settings)
        parts = [part.reshape(*shape, *part.shape[1:]) for part in inner.parts()]
        return cls(np.full(shape, 1 / settings.components), *parts)

    @classmethod
    def floor(cls, batches: Chunks[Batch], start: Self | None) -> Floats:
        return Gaussian.floor(batches, None if start is None else start.components)

    def unmixed(self) -> tuple[Floats, Emission]:
        return self.weights, self.components

    def from_clusters(self, rows: Floats, weights: Floats, settings: FitSettings) -> Self:
        counts = self._split(weights.sum(axis=0))
        return self.maximised((counts, *self.components.statistics(rows, weights)), settings)

    def parts(self) -> list[Floats]:
        return [self.weights, *map(self._split, self.components.parts())]

    def with_parts(self, parts: Sequence[Floats], settings: FitSettings | None = None) -> Self:
        inner = self.components.with_parts([*map(_merged, parts[1:])], settings)
        return type(self)(parts[0], *map(self._split, inner.parts()))

    def allows(self, parts: Sequence[Floats]) -> bool:
        inner = [*map(_merged, parts[1:])]
        return same_support(parts[0], self.weights) and self.components.allows(inner)

    def log_prior(self, settings: FitSettings) -> float:
        return base.log_dirichlet(self.weights, settings.smoothing)

    def draw(self, states: Ints, rng: np.random.Generator) -> Floats:
        picked = base.draw_from(self.weights, states, rng)
        return self.components.draw(states * self.weights.shape[1] + picked, rng)

    def expected(self) -> Floats:
        return np.einsum("km,kmd->kd", self.weights, self._split(self.components.expected()))

    def cdf(self, column: int, values: Floats) -> Floats:
        shares = self.components.cdf(column, values).reshape(len(values), *self.weights.shape)
        return np.vecdot(shares, self.weights)

    @property
    def free_parameters(self) -> int:
        return base.degrees_of_freedom(self.weights) + self.components.free_parameters


def _merged(values: Floats) -> Floats:
    return values.reshape(-1, *values.shape[2:])

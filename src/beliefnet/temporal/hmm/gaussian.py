"""Emissions of real numbers: a Gaussian, or a mixture of them, in each state."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core import arrays, simd
from beliefnet.core.arrays import log
from beliefnet.core.errors import ModelError
from beliefnet.core.grouping import group_rows
from beliefnet.core.types import Bools, Document, Floats, Ints
from beliefnet.optimize.em import same_support
from beliefnet.temporal.hmm import moments
from beliefnet.temporal.hmm.emissions import (
    Emission,
    Limits,
    Statistics,
    by_component,
    choose,
    dirichlet,
    freedom,
    smoothed,
)  # fmt: skip

_THINNEST = 1e-12  # no direction has less than this share of a component's variance


class Gaussian(Emission):
    """means[state, column], with variances of the same shape or covariances[state, i, j].

    With one column, both may be plain lists over the states.
    """

    kind = "gaussian"
    means: Floats
    covariances: Floats
    """Variances, unless `full`."""
    full: bool
    _means: Floats
    _spread: Floats

    def __init__(self, means: ArrayLike, covariances: ArrayLike) -> None:
        centres = by_component(arrays.numbers(means, "the means", signed=True), "the means")
        spread, (size, width) = (
            arrays.numbers(covariances, "a variance", signed=True),
            centres.shape,
        )
        if width == 1 and spread.shape in ((size,), (size, 1, 1)):
            spread = spread.reshape(size, 1)
        if spread.shape not in ((size, width), (size, width, width)):
            raise ModelError(
                f"{size} means of {width} columns need variances of shape {(size, width)} or "
                f"covariances of shape {(size, width, width)}, not {spread.shape}"
            )
        self._set(_means=centres, _spread=spread, size=size, width=width, full=spread.ndim == 3)
        self._set(means=centres if width > 1 else centres[:, 0])
        self._set(covariances=spread if width > 1 else spread[:, 0])
        if (state := _first_invalid(spread)) is not None:
            need = "symmetric and positive definite" if self.full else "above zero"
            raise ModelError(f"the {'co' * self.full}variance of state {state} must be {need}")

    @property
    def variances(self) -> Floats:
        """The diagonal of the covariances, shaped like `means`."""
        return np.einsum("kii->ki", self._spread) if self.full else self.covariances

    @cached_property
    def _complete(self) -> tuple[Floats, Floats, Floats]:
        return _whitened(self._means, self._spread)

    def _patterns(self, rows: Floats) -> Iterator[tuple[slice | Ints, Bools | None, Floats]]:
        """Rows with the same gaps: their places, what they observe (None: all), their values."""
        if not self.full or not np.isnan(rows).any():
            yield slice(None), None, rows
            return
        firsts, groups = group_rows(-np.isnan(rows.T).astype(np.int16), by_gaps=True)
        order = np.argsort(groups, kind="stable")
        for first, places in zip(firsts, np.split(order, np.bincount(groups).cumsum())):
            if (seen := ~np.isnan(rows[first])).any():
                yield places, seen, np.ascontiguousarray(rows[places][:, seen])

    def log_likelihoods(self, rows: Floats) -> Floats:
        logs = np.zeros((len(rows), self.size))
        for places, seen, values in self._patterns(rows):
            if seen is None:
                moments.densities(values, *self._complete, logs)
                continue
            part = np.empty((len(values), self.size))
            marginal = _whitened(self._means[:, seen], self._spread[:, seen][:, :, seen])
            moments.densities(values, *marginal, part)
            logs[places] = part
        return logs

    def statistics(self, rows: Floats, weights: Floats) -> Statistics:
        """Weights, and moments about the present means, so that no large numbers cancel."""
        sums = (
            np.zeros(self._means.shape),
            np.zeros(self._means.shape),
            np.zeros(self._spread.shape),
        )
        for places, seen, values in self._patterns(rows):
            means = self._means if seen is None else self._means[:, seen]
            mass, first, second = _moments(values, weights[places], means, self.full)
            if seen is not None:  # what was not seen is a regression on what was, plus noise
                across = self._spread[:, seen]
                back = np.linalg.solve(across[:, :, seen], across)
                mass, first = mass[:, :1], (first[:, None] @ back)[:, 0]
                noise = (self._spread - back.mT @ across) * np.outer(~seen, ~seen)
                second = back.mT @ second @ back + mass[:, None] * noise
            for total, part in zip(sums, (mass, first, second)):
                total += part
        return sums

    def maximised(self, statistics: Statistics, limits: Limits) -> Self:
        mass, first, second = statistics
        used = mass > 1e-100
        mass = np.where(used, mass, 1.0)
        moved = used * first / mass
        if self.full:
            spread = second / mass[:, None] - moved[:, None] * moved[:, :, None]
        else:
            spread = second / mass - moved**2
        spread = np.where(used[:, None] if self.full else used, spread, self._spread)
        return self.with_parts([self._means + moved, spread], limits)

    def parts(self) -> list[Floats]:
        return [self._means, self._spread]

    def with_parts(self, parts: Sequence[Floats], limits: Limits | None = None) -> Self:
        means, spread = parts
        if limits and limits.floor is not None:
            spread = (
                _raised(spread, limits.floor) if self.full else np.maximum(spread, limits.floor)
            )
        return type(self)(means, spread)

    def allows(self, parts: Sequence[Floats]) -> bool:
        return _first_invalid(parts[1]) is None

    def draw(self, states: Ints, rng: np.random.Generator) -> Floats:
        noise = rng.standard_normal((len(states), self.width))
        if not self.full:
            return self._means[states] + noise * np.sqrt(self._spread)[states]
        for state, root in enumerate(np.linalg.cholesky(self._spread)):
            noise[states == state] = noise[states == state] @ root.T
        return self._means[states] + noise

    def expected(self) -> Floats:
        return self._means

    def described(self, columns: Sequence[str]) -> dict[str, Floats]:
        deviations = np.sqrt(self.variances).reshape(self.size, -1).T
        shown = {f"sd {name}": column for name, column in zip(columns[:3], deviations)}
        return super().described(columns) | (shown if self.width <= 3 else {})

    @property
    def free_parameters(self) -> int:
        return self._means.size * (self.width + 3 if self.full else 4) // 2

    def to_dict(self) -> Document:
        return {"means": self.means.tolist(), "covariances": self.covariances.tolist()}


def _first_invalid(spread: Floats) -> int | None:
    """The first state whose variances or covariance no Gaussian can have."""
    variances = spread if spread.ndim == 2 else np.einsum("kii->ki", spread)
    good = (variances > 0).all(axis=1)
    if spread.ndim == 3 and good.all():
        roots = np.sqrt(variances)
        correlations = spread / roots[:, None] / roots[:, :, None]
        good = np.abs(correlations - correlations.mT).max(axis=(1, 2)) < 1e-6
        good &= np.linalg.eigvalsh(correlations)[:, 0] > 1e-15 * spread.shape[1]
    return None if good.all() else int(good.argmin())


def _whitened(means: Floats, spread: Floats) -> tuple[Floats, Floats, Floats]:
    """The parameters as `moments.densities` takes them."""
    if spread.ndim == 3:
        whiten = np.linalg.inv(roots := np.linalg.cholesky(spread))
        deviations = np.einsum("kii->ki", roots)
    else:
        whiten = 1 / (deviations := np.sqrt(spread))[:, :, None]
    scales = -np.log(deviations * math.sqrt(2 * math.pi))
    return moments.by_lane(means), moments.by_lane(whiten / math.sqrt(2)), moments.by_lane(scales)


def _moments(rows: Floats, weights: Floats, means: Floats, full: bool) -> Statistics:
    size, width = means.shape
    mass, first = simd.workspace(2, width, size)
    second = simd.workspace(width, width if full else 1, size)
    moments.accumulate(rows, weights, moments.by_lane(means), mass, first, second)
    lower = second.transpose(2, 0, 1)[:size]
    return mass.T[:size], first.T[:size], lower + np.tril(lower, -1).mT if full else lower[:, :, 0]


def _raised(covariances: Floats, floor: Floats) -> Floats:
    """The likeliest covariances that are at least diag(floor) in every direction."""
    units = np.sqrt(np.maximum(floor, _THINNEST * np.einsum("kii->ki", covariances)))
    units = units[:, None] * units[:, :, None]
    values, vectors = np.linalg.eigh(covariances / units)
    raised = covariances + (vectors * np.maximum(1 - values, 0)[:, None]) @ vectors.mT * units
    return (raised + raised.mT) / 2


class GaussianMixture(Emission):
    """In each state, Gaussians with weights[state, component].

    `means` and `covariances` are as for `Gaussian`, with an axis for the component after the state.
    """

    kind = "mixture"
    weights: Floats
    means: Floats
    covariances: Floats
    components: Gaussian
    """Every state's components, one state after another."""

    def __init__(self, weights: ArrayLike, means: ArrayLike, covariances: ArrayLike) -> None:
        shares = arrays.distributions(weights, "the mixture's weights")
        centres = by_component(arrays.numbers(means, "the means", signed=True), "the means", 2)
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
        logs = self.components.log_likelihoods(rows) + log(self.weights).ravel()
        terms = logs.reshape(len(rows), *self.weights.shape).transpose(2, 0, 1).copy()
        top = terms.max(axis=0)
        return np.exp(terms - top), top

    def log_likelihoods(self, rows: Floats) -> Floats:
        terms, top = self._terms(rows)
        return top + np.log(terms.sum(axis=0))

    def statistics(self, rows: Floats, weights: Floats) -> Statistics:
        terms = self._terms(rows)[0]
        terms *= weights * ~np.isnan(rows).all(axis=1, keepdims=True) / terms.sum(axis=0)
        shares = np.ascontiguousarray(terms.transpose(1, 2, 0)).reshape(
            len(rows), self.weights.size
        )
        return self._split(shares.sum(axis=0)), *self.components.statistics(rows, shares)

    def maximised(self, statistics: Statistics, limits: Limits) -> Self:
        inner = self.components.maximised(statistics[1:], limits)
        weights = smoothed(statistics[0], self.weights, limits.smoothing)
        return type(self)(weights, *map(self._split, inner.parts()))

    def parts(self) -> list[Floats]:
        return [self.weights, *map(self._split, self.components.parts())]

    def with_parts(self, parts: Sequence[Floats], limits: Limits | None = None) -> Self:
        inner = self.components.with_parts([*map(_merged, parts[1:])], limits)
        return type(self)(parts[0], *map(self._split, inner.parts()))

    def allows(self, parts: Sequence[Floats]) -> bool:
        inner = [*map(_merged, parts[1:])]
        return same_support(parts[0], self.weights) and self.components.allows(inner)

    def log_prior(self, limits: Limits) -> float:
        return dirichlet(self.weights, limits.smoothing)

    def draw(self, states: Ints, rng: np.random.Generator) -> Floats:
        picked = choose(self.weights, states, rng)
        return self.components.draw(states * self.weights.shape[1] + picked, rng)

    def expected(self) -> Floats:
        return np.einsum("km,kmd->kd", self.weights, self._split(self.components.expected()))

    @property
    def free_parameters(self) -> int:
        return freedom(self.weights) + self.components.free_parameters

    def to_dict(self) -> Document:
        return {name: getattr(self, name).tolist() for name in ("weights", "means", "covariances")}


def _merged(values: Floats) -> Floats:
    return values.reshape(-1, *values.shape[2:])

"""Emissions of real numbers from a Gaussian. Its kernels hold a state in each vector lane."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core import arrays, checks, simd
from beliefnet.core.errors import ModelError
from beliefnet.core.grouping import group_rows
from beliefnet.core.jit import kernel
from beliefnet.core.simd import WIDTH, load, load_some, store, store_some
from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.data.chunks.dataset import Chunks
from beliefnet.temporal.hmm.batches import Batch
from beliefnet.temporal.hmm.emissions import base
from beliefnet.temporal.hmm.emissions.base import Emission, FitSettings, Statistics
from beliefnet.temporal.hmm.emissions.floors import variance_floor

_THINNEST = 1e-12  # no direction has less than this share of a column's variance


class Gaussian(Emission):
    """Real numbers, around `means[state, column]`.

    `covariances` are variances of the same shape, or matrices [state, i, j]. With one column, both
    may be plain lists over the states.
    """

    kind = "gaussian"
    parameters = ("means", "covariances")
    means: Floats
    covariances: Floats
    """Variances, unless `full`."""
    full: bool
    _means: Floats
    _spread: Floats

    @checks.public
    def __init__(self, means: ArrayLike, covariances: ArrayLike) -> None:
        centres = base.by_column(arrays.numbers(means, "the means", signed=True), "the means")
        spread = arrays.numbers(covariances, "a variance", signed=True)
        size, width = centres.shape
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
        state = _first_invalid(spread)
        if state is not None and self.full:
            raise ModelError(
                f"the covariance of state {state} must be symmetric and positive definite"
            )
        if state is not None:
            raise ModelError(f"the variance of state {state} must be above zero")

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
            seen = ~np.isnan(rows[first])
            if seen.any():
                yield places, seen, np.ascontiguousarray(rows[places][:, seen])

    def log_likelihoods(self, rows: Floats) -> Floats:
        logs = np.zeros((len(rows), self.size))
        for places, seen, values in self._patterns(rows):
            if seen is None:
                _densities(values, *self._complete, logs)
                continue
            part = np.empty((len(values), self.size))
            marginal = _whitened(self._means[:, seen], self._spread[:, seen][:, :, seen])
            _densities(values, *marginal, part)
            logs[places] = part
        return logs

    def statistics(self, rows: Floats, weights: Floats) -> Statistics:
        """Weights, and moments about the present means, so that no large numbers cancel."""
        sums = tuple(np.zeros(part.shape) for part in (self._means, self._means, self._spread))
        for places, seen, values in self._patterns(rows):
            means = self._means if seen is None else self._means[:, seen]
            mass, first, second = _moments(values, weights[places], means, self.full)
            if seen is not None:  # what was not seen is a regression on what was, plus noise
                across = self._spread[:, seen]
                back = np.linalg.solve(across[:, :, seen], across)
                mass = mass[:, :1]
                first = (first[:, None] @ back)[:, 0]
                noise = (self._spread - back.mT @ across) * np.outer(~seen, ~seen)
                second = back.mT @ second @ back + mass[:, None] * noise
            for total, part in zip(sums, (mass, first, second)):
                total += part
        return sums

    def maximised(self, statistics: Statistics, settings: FitSettings) -> Self:
        mass, first, second = statistics
        used = mass > 1e-100
        mass = np.where(used, mass, 1.0)
        moved = np.where(used, first / mass, 0.0)
        if self.full:
            spread = second / mass[:, None] - moved[:, None] * moved[:, :, None]
        else:
            spread = second / mass - moved**2
        spread = np.where(used[:, None] if self.full else used, spread, self._spread)
        return self.with_parts([self._means + moved, spread], settings)

    @classmethod
    def blank(cls, size: int, rows: Floats, settings: FitSettings) -> Self:
        width = rows.shape[1]
        arrays.check_table_size("the HMM", (size, width, width if settings.full else 1))
        means = base.column_means(rows)
        variances = np.maximum(base.column_means((rows - means) ** 2), settings.floor)
        spread = np.diag(variances) if settings.full else variances
        return cls([means] * size, [spread] * size)

    @classmethod
    def floor(cls, batches: Chunks[Batch], start: Self | None) -> Floats:
        floor = variance_floor(batches)
        return floor if start is None else np.minimum(floor, start.variances.min(axis=0))

    def parts(self) -> list[Floats]:
        return [self._means, self._spread]

    def with_parts(self, parts: Sequence[Floats], settings: FitSettings | None = None) -> Self:
        means, spread = parts
        if settings is not None:
            at_least = _raised if self.full else np.maximum
            spread = at_least(spread, settings.floor)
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

    def cdf(self, column: int, values: Floats) -> Floats:
        from scipy.special import ndtr

        deviations = np.sqrt(self.variances.reshape(self.size, -1)[:, column])
        return ndtr((values - self._means[:, column]) / deviations)

    def described(self, columns: Sequence[str]) -> dict[str, Floats]:
        deviations = np.sqrt(self.variances).reshape(self.size, -1).T
        shown = {f"sd {name}": column for name, column in zip(columns[:3], deviations)}
        return super().described(columns) | (shown if self.width <= 3 else {})

    @property
    def free_parameters(self) -> int:
        spreads = self.width * (self.width + 1) // 2 if self.full else self.width
        return self.size * (self.width + spreads)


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


def _raised(covariances: Floats, floor: Floats) -> Floats:
    """The likeliest covariances that are at least diag(floor) in every direction."""
    units = np.sqrt(np.maximum(floor, _THINNEST * np.einsum("kii->ki", covariances)))
    units = units[:, None] * units[:, :, None]
    values, vectors = np.linalg.eigh(covariances / units)
    raised = covariances + (vectors * np.maximum(1 - values, 0)[:, None]) @ vectors.mT * units
    return (raised + raised.mT) / 2


def _whitened(means: Floats, spread: Floats) -> tuple[Floats, Floats, Floats]:
    """The parameters as `_densities` takes them."""
    if spread.ndim == 3:
        roots = np.linalg.cholesky(spread)
        whiten = np.linalg.inv(roots)
        deviations = np.einsum("kii->ki", roots)
    else:
        deviations = np.sqrt(spread)
        whiten = 1 / deviations[:, :, None]
    scales = -np.log(deviations * math.sqrt(2 * math.pi))
    return _by_lane(means), _by_lane(whiten / math.sqrt(2)), _by_lane(scales)


def _moments(rows: Floats, weights: Floats, means: Floats, full: bool) -> tuple[Floats, ...]:
    """For each state, the weight of each column, and the first two moments about `means`."""
    size, width = means.shape
    mass, first = simd.workspace(2, width, size)
    second = simd.workspace(width, width if full else 1, size)
    _accumulate(rows, weights, _by_lane(means), mass, first, second)
    lower = second.transpose(2, 0, 1)[:size]
    return mass.T[:size], first.T[:size], lower + np.tril(lower, -1).mT if full else lower[:, :, 0]


def _by_lane(parameters: Floats) -> Floats:
    """Parameters with the states moved from the first axis to the last, and padded."""
    result = simd.workspace(*parameters.shape[1:], len(parameters))
    result[..., : len(parameters)] = parameters.transpose(*range(1, parameters.ndim), 0)
    return result


@kernel
def _densities(rows: Floats, means: Floats, whiten: Floats, scales: Floats, out: Floats) -> None:
    """out[t] is the sum over observed components r of scales[r] - z[r] ** 2.

    z is `whiten` times the deviation from the mean. whiten[r] is a row of a lower triangle, in
    which case there may be no gaps, or a single number if the covariance is diagonal.
    """
    size, full = out.shape[1], whiten.shape[1] > 1
    deviations = np.empty((rows.shape[1], WIDTH))
    for j in range(0, size, WIDTH):
        for t in range(len(rows)):
            log = simd.zeros()
            for r in range(rows.shape[1]):
                if rows[t, r] == rows[t, r]:
                    deviation = rows[t, r] - load(means, (r, j))
                    z = deviation * load(whiten, (r, r if full else 0, j))
                    if full:
                        store(deviations, (r, 0), deviation)
                        for c in range(r):
                            z += load(deviations, (c, 0)) * load(whiten, (r, c, j))
                    log += load(scales, (r, j)) - z * z
            store_some(out, (t, j), size - j, log)


@kernel
def _accumulate(
    rows: Floats, weights: Floats, means: Floats, mass: Floats, first: Floats, second: Floats
) -> None:
    """Add the weights, and the moments about `means`. `second` is shaped as `whiten` is above."""
    size, full = weights.shape[1], second.shape[1] > 1
    deviations = np.empty((rows.shape[1], WIDTH))
    for j in range(0, size, WIDTH):
        for t in range(len(rows)):
            weight = load_some(weights, (t, j), size - j)
            for r in range(rows.shape[1]):
                if rows[t, r] == rows[t, r]:
                    deviation = rows[t, r] - load(means, (r, j))
                    pull = weight * deviation
                    at = (r, r if full else 0, j)
                    store(mass, (r, j), load(mass, (r, j)) + weight)
                    store(first, (r, j), load(first, (r, j)) + pull)
                    store(second, at, load(second, at) + pull * deviation)
                    if full:
                        store(deviations, (r, 0), deviation)
                        for c in range(r):
                            product = pull * load(deviations, (c, 0))
                            store(second, (r, c, j), load(second, (r, c, j)) + product)


KERNELS = _densities, _accumulate

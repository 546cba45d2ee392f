"""Emissions whose mean follows other columns and its own past: a switching regression."""

from collections.abc import Hashable, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core import arrays, checks
from beliefnet.core.errors import DataError, ModelError
from beliefnet.core.jit import kernel
from beliefnet.core.types import Document, Floats, Ints
from beliefnet.data.chunks.dataset import Chunks
from beliefnet.temporal.hmm.batches import Batch
from beliefnet.temporal.hmm.emissions import base
from beliefnet.temporal.hmm.emissions.base import ByColumn, FitSettings, Statistics
from beliefnet.temporal.hmm.emissions.floors import variance_floor
from beliefnet.temporal.hmm.inputs import Named, regressor_names, variables_of

_RIDGE = 1e-10  # of an input's own sum of squares, so that constant and duplicated ones do no harm


class Regression(ByColumn):
    """A Gaussian whose mean is `intercepts[state] + slopes[state] @ inputs`.

    - `variances`: of the errors, in each state.
    - `regressors`: the first inputs: names of numbers, or a `Variable` for a column of labels.
    - `lags`: how many of the column's own last values follow those, newest first.
    - `centre`: the inputs' usual values, at which states are compared and a sample begins.

    Each label but the first gives a 0/1 input. For several columns, every parameter has an axis for
    them after the state. Each column of `rows` is followed by its inputs. If any is a gap, so is
    the column.
    """

    kind = "regression"
    intercepts: Floats
    variances: Floats
    slopes: Floats
    _slopes: Floats
    _centre: Floats

    @checks.public
    def __init__(
        self,
        intercepts: ArrayLike,
        variances: ArrayLike,
        slopes: ArrayLike,
        regressors: Named = None,
        lags: int = 0,
        centre: ArrayLike | None = None,
    ) -> None:
        self._keep(intercepts=intercepts, variances=variances)
        self._set(regressors=variables_of(regressors), lags=checks.whole(lags, "lags"))
        shape = (*self.intercepts.shape, len(regressor_names(self.regressors)) + self.lags)
        given = arrays.numbers(slopes, "the slopes", signed=True)
        usual = np.zeros(shape[1:]) if centre is None else centre
        usual = arrays.numbers(usual, "the centre", signed=True)
        if given.size != np.prod(shape) or usual.size * self.size != given.size or not given.size:
            raise ModelError(f"these regressors and lags need slopes of shape {shape}")
        if self.variances.min() <= 0:
            raise ModelError("every variance must be above zero")
        self._set(slopes=given.reshape(shape), _slopes=given.reshape(self.size, self.width, -1))
        self._set(_centre=usual.reshape(self.width, -1))

    @property
    def span(self) -> int:
        return self.width + self._centre.size

    def parts(self) -> list[Floats]:
        """The means at the centre, which unlike the intercepts hardly move with the slopes."""
        return [self.expected(), self._full[1], self._slopes]

    def with_parts(self, parts: Sequence[Floats], settings: FitSettings | None = None) -> Self:
        means, variances, slopes = parts
        intercepts = means - np.vecdot(slopes, self._centre)
        if settings is not None:
            variances = np.maximum(variances, settings.floor[:: self.span // self.width])
        return type(self)(intercepts, variances, slopes, self.regressors, self.lags, self._centre)

    def allows(self, parts: Sequence[Floats]) -> bool:
        return bool(parts[1].min() > 0)

    def expected(self) -> Floats:
        return self._full[0] + np.vecdot(self._slopes, self._centre)

    def means_at(self, rows: Floats) -> Floats:
        """Shape (width, size, observations), with NaN where an input is a gap."""
        inputs = self._by_column(rows)[:, 1:] - self._centre[:, :, None]
        return self.expected().T[:, :, None] + self._slopes.swapaxes(0, 1) @ inputs

    def _by_column(self, rows: Floats) -> Floats:
        """Shape (width, 1 + inputs, observations)."""
        return np.ascontiguousarray(rows.T).reshape(self.width, self.span // self.width, len(rows))

    def _errors(self, rows: Floats) -> Floats:
        return self._by_column(rows)[:, :1] - self.means_at(rows)

    def log_likelihoods(self, rows: Floats) -> Floats:
        variances = self._full[1].T[:, :, None]
        logs = -0.5 * (self._errors(rows) ** 2 / variances + np.log(2 * np.pi * variances))
        return np.nansum(logs, axis=0).T

    def statistics(self, rows: Floats, weights: Floats) -> Statistics:
        """For each state and column, products of the present error, 1 and the centred inputs."""
        grams = np.empty((self.size, self.width, *(self._centre.shape[1] + 2,) * 2))
        for column, (table, errors) in enumerate(zip(self._by_column(rows), self._errors(rows))):
            seen = ~np.isnan(errors[0])
            inputs = table[1:, seen] - self._centre[column, :, None]
            terms = np.vstack([np.ones((2, inputs.shape[1])), inputs])
            for state in range(self.size):
                terms[0] = errors[state, seen]
                grams[state, column] = (terms * weights[seen, state]) @ terms.T
        return (grams,)

    def maximised(self, statistics: Statistics, settings: FitSettings) -> Self:
        (grams,), (means, variances, slopes) = statistics, self.parts()
        squares, products, normal = grams[..., 0, 0], grams[..., 1:, 0], grams[..., 1:, 1:]
        ridge = (_RIDGE * normal + 1e-200) * np.eye(normal.shape[-1])
        change = np.linalg.solve(normal + ridge, products[..., None])[..., 0]
        steps = normal[..., 0, 0]
        left = squares - np.vecdot(change, products)
        variances = np.divide(left, steps, variances.copy(), where=steps > 1e-100)
        parts = [means + change[..., 0], variances, slopes + change[..., 1:]]
        return self.with_parts(parts, settings)

    @classmethod
    def blank(cls, size: int, rows: Floats, settings: FitSettings) -> Self:
        """One regression for all the states."""
        each = 1 + len(regressor_names(settings.regressors)) + settings.lags
        if np.isnan(rows.reshape(-1, each)).any(axis=1).all():
            raise DataError("no step has all its regressors and lags, so none can be learned")
        usual = base.column_means(rows).reshape(-1, each)
        means, slopes = np.tile(usual[:, 0], (size, 1)), np.zeros((size, *usual[:, 1:].shape))
        flat = cls(means, means**2 + 1, slopes, settings.regressors, settings.lags, usual[:, 1:])
        return flat.from_clusters(rows, np.ones((len(rows), size)), settings)

    @classmethod
    def floor(cls, batches: Chunks[Batch], start: Self | None) -> Floats:
        """For every column of the rows, of which the inputs' are not used."""
        floor = variance_floor(batches)
        if start is None:
            return floor
        return np.minimum(floor, start._full[1].min(axis=0).repeat(start.span // start.width))

    def features(self, rows: Floats, rng: np.random.Generator) -> Floats:
        """States may differ in their level, or in the sign or the size of the errors."""
        errors = self._errors(rows)[:, 0].T
        levels = self._by_column(rows)[:, 0].T
        return super().features(np.hstack([levels, errors, np.sqrt(np.abs(errors))]), rng)

    def twins(self) -> Sequence[Hashable]:
        table = np.hstack([part.reshape(self.size, -1) for part in self.parts()])
        return [tuple(f"{number:.3g}" for number in row) for row in table]

    @checks.public
    def draw(self, states: Ints, rng: np.random.Generator, inputs: Floats | None = None) -> Floats:
        """One sequence, given inputs[step, regressor]; by default, those at the centre."""
        count = self._centre.shape[1] - self.lags
        inputs = np.tile(self._centre[0, :count], (len(states), 1)) if inputs is None else inputs
        intercepts, variances = (part[states] for part in self._full)
        values = intercepts + np.vecdot(self._slopes[states, :, :count], inputs[:, None])
        values += rng.standard_normal(values.shape) * np.sqrt(variances)
        values = np.vstack([self._centre[:, count:].T[::-1], values])
        _add_lags(self._slopes[:, :, count:].copy(), states, values)
        return values[self.lags :]

    def described(self, columns: Sequence[str]) -> dict[str, Floats]:
        shown = {}
        for index, name in enumerate(columns[:3]):
            lags = [f"{name}[t-{lag + 1}]" for lag in range(self.lags)]
            inputs = [*regressor_names(self.regressors), *lags][: base.SHOWN]
            shown[f"intercept {name}"] = self._full[0][:, index]
            shown |= {f"{name} per {x}": self._slopes[:, index, i] for i, x in enumerate(inputs)}
            shown[f"sd {name}"] = np.sqrt(self._full[1][:, index])
        return shown

    def to_dict(self) -> Document:
        return super().to_dict() | {
            "slopes": self.slopes.tolist(),
            "regressors": [variable.to_dict() for variable in self.regressors],
            "lags": self.lags,
            "centre": self._centre.tolist(),
        }


@kernel
def _add_lags(slopes: Floats, states: Ints, values: Floats) -> None:
    """Add to each value what the earlier ones bring. `values` begins with the steps before."""
    lags = slopes.shape[2]
    for t in range(len(states)):
        for column in range(values.shape[1]):
            for lag in range(lags):
                earlier = values[lags + t - 1 - lag, column]
                values[lags + t, column] += slopes[states[t], column, lag] * earlier

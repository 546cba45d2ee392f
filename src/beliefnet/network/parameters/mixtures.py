"""Latent classes over labels and numbers, in a form that is quick enough to search in.

Within a class a number is normal on one of a few scales, which each M-step chooses. Its words and
its atoms, such as the zeros of a column of spending, are labels. So all that a class knows is one
row of counts: its cases, its cases in each state of each column, and then, by scale and by number,
the sums of the standardised values and of their squares.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from beliefnet.core import arrays
from beliefnet.core.report import Report
from beliefnet.core.types import MISSING, Array, Floats
from beliefnet.data.chunks.dataset import Chunks, Rows
from beliefnet.data.chunks.resampling import subsample
from beliefnet.graphical.additive import columns_of
from beliefnet.network.parameters import completions, priors
from beliefnet.network.parameters.expectation import Cases
from beliefnet.network.parameters.fit import FitOptions
from beliefnet.network.parameters.latent_classes import ClassSearch
from beliefnet.network.parameters.starts import RESTARTS
from beliefnet.optimize.em import run_em
from beliefnet.regression.pieces import pieces_of

_SCALES = 4  # the number itself, its root, and its logarithm from below and from above
_SAMPLE = 2000  # rows, enough to find the atoms and to guess a start
_PRIOR_VARIANCE = 0.01  # of one case in each class, in units of the column's; it stops a collapse
_SPLIT_SHIFT = 0.5  # deviations by which the halves of a class are moved apart
_UNLIKELY = 1e-3  # a smaller membership is not worth a copy of the row


class Ruler(NamedTuple):
    """How one numeric column is read."""

    atoms: Floats
    step: float
    low: float
    high: float
    """Origins for the logarithms, outside the column's range."""
    centres: Any = 0.0
    spreads: Any = 1.0

    def __call__(self, numbers: Floats) -> tuple[Floats, Floats]:
        """The standardised values and their derivatives, each of shape (scales, rows)."""
        above, below = numbers - self.low, self.high - numbers
        values = np.array([above, np.sqrt(above), np.log(above), -np.log(below)])
        slopes = np.array([np.ones(len(above)), 0.5 / values[1], 1 / above, 1 / below])
        return (values - self.centres) / self.spreads, slopes / self.spreads

    @classmethod
    def of(cls, sample: Floats, least: float, most: float) -> "Ruler":
        seen = np.append(sample[~np.isnan(sample)], [least, most])
        pieces = pieces_of(seen, np.ones(len(seen)))
        on_atom = pieces.atoms[pieces.of_rows]
        margin = pieces.step or (most - least) / 100 or 1.0
        low = 0.0 if least > 0 else least - margin
        ruler = cls(np.unique(seen[on_atom]), pieces.step, low, most + margin)
        plain, _ = ruler(np.append(seen[~on_atom], [least, most]))
        spreads = np.where(np.ptp(plain, axis=1) > 0, plain.std(axis=1), 1)
        return ruler._replace(centres=plain.mean(axis=1)[:, None], spreads=spreads[:, None])


class Features(NamedTuple):
    """Of a chunk. A class's counts are the sum of its rows' features."""

    rows: Rows
    states: Any
    """A sparse matrix, whose first column is all ones."""
    numbers: Floats
    log_slopes: Floats
    """Shape (scales, numbers): the log Jacobian of each scale, summed over the rows."""


@dataclass(frozen=True)
class Mixture:
    counts: Floats
    free_parameters: int
    report: Report

    def with_report(self, report: Report) -> Self:
        return replace(self, report=report)


class MixtureSearch(ClassSearch):
    """The search of `ClassSearch`, with this model of a class. `run_em` fits each candidate."""

    def __init__(self, cases: Cases, *arguments: Any) -> None:
        super().__init__(cases, *arguments)
        dataset = cases.dataset
        self.sample = subsample(dataset, _SAMPLE / dataset.rows).collect()
        ends = np.array(list(dataset.chunks.each(_ends)))
        ranges = np.nan_to_num(
            [ends[:, 0].min(axis=0), -ends[:, 1].min(axis=0)], posinf=0, neginf=0
        )
        self.rulers = list(map(Ruler.of, np.asarray(self.sample.numbers), *ranges))
        self.numeric = np.flatnonzero([variable.numeric for variable in dataset.variables])
        self.sizes = np.array([1, *(len(variable.states) for variable in dataset.variables[1:])])
        self.sizes[self.numeric] += [len(ruler.atoms) for ruler in self.rulers]
        self.starts = arrays.offsets(self.sizes)
        self.features = dataset.chunks.map(_features, self.starts, self.numeric, self.rulers)
        self.log_slopes = self.features.total(_log_slopes)

    def alike(self, count: int) -> Floats:
        return np.zeros((count, self.starts[-1] + 2 * self.log_slopes.size))

    def counts(self, model: Any) -> Floats:
        return np.array(model.counts)

    def fitted(self, counts: Floats, options: FitOptions) -> Mixture:
        starts = [counts] if counts.any() else []
        rng = np.random.default_rng(options.seed)
        wanted = (options.restarts or RESTARTS) if len(counts) > 1 else 1
        while len(starts) < wanted:
            starts.append(self._guess(len(counts), rng))
        prior = self._prior(len(counts))

        def step(vector: Floats) -> tuple[float, Floats, float]:
            weights, constant, log_prior = self._weights(vector.reshape(counts.shape), prior)
            likelihood, onward = self.features.total(_expect, weights)
            return likelihood + constant + log_prior, onward.ravel(), likelihood + constant

        def valid(proposal: Floats, _: Floats) -> bool:
            return bool((proposal.reshape(counts.shape)[:, : self.starts[-1]] >= 0).all())

        vectors = [start.ravel() for start in starts]
        stopping: Any = {"max_iter": options.max_iter, "tol": options.tol}
        vector, report, likelihood = run_em(step, vectors, valid=valid, **stopping)
        each = 1 + int((self.sizes - 1).sum()) + 2 * len(self.rulers)
        report = replace(report, details={"log_likelihood": float(likelihood)})
        return Mixture(vector.reshape(counts.shape), len(counts) * each - 1, report)

    def fit_of(self, counts: Floats) -> Floats:
        cases, _, variances = self._normals(counts)
        of_numbers = -(cases * np.log(variances)).sum(axis=(1, 2)) / (2 * _SCALES)
        return super().fit_of(counts[:, : self.starts[-1]]) + of_numbers

    def parted(self, counts: Floats, split: Array, rng: np.random.Generator) -> Floats:
        cases, means, variances = self._normals(counts)
        labels = super().parted(counts[:, : self.starts[-1]], split, rng)
        labels[:, self.starts[self.numeric]] = cases[:, 0]
        noise = rng.normal(size=cases.shape) * split[:, None, None]
        means = means + _SPLIT_SHIFT * noise * np.sqrt(variances)
        sums = cases[:, None] * np.stack([means, np.square(means) + variances], axis=1)
        return np.hstack([labels, sums.reshape(len(counts), -1)])

    def completed(self, counts: Floats) -> Chunks[Rows]:
        """Each row once for each class that it may be in, weighted by its membership."""
        return self.features.map(_classified, self._weights(counts, self._prior(len(counts)))[0])

    def plain(self, counts: Floats) -> Array:
        """Which numbers are normal within the classes, as they are."""
        return (self._scales(counts) == 0) & (self.sizes[self.numeric] == 1)

    def _guess(self, count: int, rng: np.random.Generator) -> Floats:
        """From the labelled rows, if the class has any, or else around random rows."""
        if not self.cases.hidden[0]:
            return self.features.total(_of_labelled, count)
        rows = self.sample
        columns = columns_of(self.cases.dataset.variables, rows.codes, rows.numbers)
        classes = completions.nearest(list(columns.values()), count, len(rows), rng)
        labelled = replace(rows, codes=np.vstack([classes, rows.codes[1:]]))
        return _of_labelled(_features(labelled, self.starts, self.numeric, self.rulers), count)

    def _prior(self, count: int) -> Floats:
        parts = [np.full((count, 1), 1 / count)]
        for variable, size in zip(self.cases.dataset.variables[1:], self.sizes[1:]):
            given = None if variable.numeric else self.prior
            parts.append(priors.prior_of(given, variable, (count, size)))
        return np.maximum(np.hstack(parts), 1e-9)

    def _normals(self, counts: Floats) -> tuple[Floats, Floats, Floats]:
        """The cases, means and variances, by class, scale and number."""
        cases = counts[:, None, self.starts[self.numeric]]
        sums = counts[:, self.starts[-1] :].reshape(len(counts), 2, _SCALES, -1)
        means = sums[:, 0] / (cases + 1e-9)
        scatter = np.maximum(sums[:, 1] - means * sums[:, 0], 0)
        return cases, means, (scatter + _PRIOR_VARIANCE) / (cases + 1)

    def _scales(self, counts: Floats) -> Array:
        """Of each number. Any but the plain one costs a parameter."""
        cases, _, variances = self._normals(counts)
        fits = self.log_slopes - ((cases + 1) * np.log(variances)).sum(axis=0) / 2
        fits[1:] -= self.cost
        return fits.argmax(axis=0)

    def _weights(self, counts: Floats, prior: Floats) -> tuple[Floats, float, float]:
        """The M-step, as the weight of each feature in each class's log probability; then the
        log Jacobian, and the log prior."""
        smoothed = counts[:, : self.starts[-1]] + prior
        totals = np.add.reduceat(smoothed, self.starts[:-1], axis=1)
        totals[:, 0] = totals[:, 0].sum()
        logs = np.log(smoothed / totals.repeat(self.sizes, axis=1))
        _, means, variances = self._normals(counts)
        used = np.arange(_SCALES)[:, None] == self._scales(counts)
        penalties = used * (np.log(variances) + _PRIOR_VARIANCE / variances) / 2
        log_prior = np.vdot(prior, logs) - penalties.sum() - self.cost * used[1:].sum()
        constants = np.log(2 * np.pi * variances) + np.square(means) / variances
        logs[:, self.starts[self.numeric]] -= (used * constants).sum(axis=1) / 2
        slopes = used * np.stack([means / variances, -0.5 / variances], axis=1)
        weights = np.hstack([logs, slopes.reshape(len(counts), -1)])
        return weights, self.log_slopes[used].sum(), log_prior


def _ends(rows: Rows) -> list[Floats]:
    """The least of each number, and of its negative."""
    numbers = np.asarray(rows.numbers)
    return [np.fmin.reduce(own, axis=1, initial=np.inf) for own in (numbers, -numbers)]


def _features(rows: Rows, starts: Array, numeric: Array, rulers: list[Ruler]) -> Features:
    from scipy.sparse import csr_array

    codes = rows.codes.astype(np.int64)
    codes[0] = 0
    numbers = np.zeros((2, _SCALES, len(rulers), len(rows)))
    log_slopes = np.zeros((_SCALES, len(rulers)))
    for j, (v, ruler, own) in enumerate(zip(numeric, rulers, np.asarray(rows.numbers))):
        for last, atom in enumerate(ruler.atoms, 1):
            codes[v, own == atom] = starts[v + 1] - starts[v] - last
        plain = codes[v] == 0
        values, slopes = ruler(own[plain])
        # A rounded value lies anywhere in its interval, so no class can be narrower than that.
        squares = np.square(values) + np.square(slopes * ruler.step) / 12
        numbers[0, :, j][:, plain], numbers[1, :, j][:, plain] = values, squares
        log_slopes[:, j] = np.log(slopes) @ rows.cases[plain]
    variables, places = np.nonzero(codes != MISSING)
    where = places, starts[variables] + codes[variables, places]
    states = csr_array((np.ones(len(places)), where), (len(rows), starts[-1]))
    return Features(rows, states, numbers.reshape(2 * log_slopes.size, len(rows)), log_slopes)


def _log_slopes(chunk: Features) -> Floats:
    return chunk.log_slopes


def _memberships(chunk: Features, weights: Floats) -> tuple[float, Floats]:
    """The log-likelihood, and each row's weight in each class, of shape (classes, rows)."""
    width, labels = chunk.states.shape[1], chunk.rows.codes[0]
    logs = (chunk.states @ weights[:, :width].T).T + weights[:, width:] @ chunk.numbers
    logs[(labels != MISSING) & (labels != np.arange(len(weights))[:, None])] = -np.inf
    highest = logs.max(axis=0)
    odds = np.exp(logs - highest)
    totals, cases = odds.sum(axis=0), chunk.rows.cases
    return (np.log(totals) + highest) @ cases, odds * (cases / totals)


def _counts(chunk: Features, memberships: Floats) -> Floats:
    return np.hstack([memberships @ chunk.states, memberships @ chunk.numbers.T])


def _expect(chunk: Features, weights: Floats) -> tuple[float, Floats]:
    likelihood, memberships = _memberships(chunk, weights)
    return likelihood, _counts(chunk, memberships)


def _of_labelled(chunk: Features, count: int) -> Floats:
    own = chunk.rows.codes[0] == np.arange(count)[:, None]
    return _counts(chunk, own * chunk.rows.cases)


def _classified(chunk: Features, weights: Floats) -> Rows:
    rows, (_, memberships) = chunk.rows, _memberships(chunk, weights)
    places, classes = np.nonzero((memberships > _UNLIKELY * rows.cases).T)
    codes = rows.codes.take(places, axis=1)
    codes[0] = classes
    return Rows(codes, memberships[classes, places], numbers=np.asarray(rows.numbers)[:, places])

"""Each person's offset from a population's node, shrunk by empirical Bayes.

The variance of the offsets is one of a grid. People share a prior over that grid, which is learned
from them all; for one person alone it is uniform.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from beliefnet.core import arrays
from beliefnet.core.types import Array, Floats

_VARIANCES = (0.1, 0.3, 1.0, 3.0, 9.0)  # of log odds, or of a mean in deviations
_STRENGTHS = 2.0 ** np.arange(-1, 8)[:, None]  # of a Dirichlet prior, in cases
_DECAYS = np.array([1, 0.95, 0.9, 0.8])  # from one row to the next
_FORETOLD = 300  # rows; the cost is their square
_SMOOTHING = 0.5  # cases of each state, in a ratio of observed to expected
_NONE = 1e-9  # the variance of people who do not differ
_ALIKE = 0.9  # cells that are so probably alike are not worth a term
_PRIOR_PEOPLE = 5.0  # the weight of the uniform prior over the grid
_PRIOR_CASES = 10.0  # that the population's deviation counts for
_EM_STEPS = 20
_NEWTON_STEPS, _LONGEST_STEP, _SETTLED = 50, 2.0, 0.01  # steps are in log odds


class Groups(NamedTuple):
    """Some rows, each in one group."""

    members: Array
    weights: Floats
    size: int

    def sums(self, values: Floats) -> Floats:
        """Weighted, for each group and each column of `values`."""
        columns = values.T * self.weights
        return np.column_stack([np.bincount(self.members, own, self.size) for own in columns])


def personal_scores(
    scores: Floats, codes: Array, people: Groups, among: Sequence[float]
) -> tuple[float, Floats]:
    """Which share of the population's `scores` holds, and what to add to it for each person.

    Scores have shape (rows, states), and the offsets (people, states).
    """
    cases = people.sums(np.ones((len(codes), 1)))
    usual = (people.sums(scores) + 1e-9 * scores.mean(axis=0)) / (cases + 1e-9)
    shares, variances = np.transpose([(1.0, _NONE), *product(among, _VARIANCES)])
    starts = (share * scores + (1 - share) * usual[people.members] for share in shares)
    fits = (_mode(start, codes, people, variance) for start, variance in zip(starts, variances))
    offsets, evidence = zip(*fits)
    chances = _posterior(np.transpose(evidence))
    share = float(np.mean(chances @ shares))
    # Probabilities are averaged, in each person's usual situation: log odds would be overconfident.
    averaged = np.einsum("pg,gps->ps", chances, np.exp(arrays.log_softmax(usual + offsets)))
    return share, np.log(averaged) - share * usual


def recency(scores: Floats, codes: Array, weights: Floats) -> Floats:
    """How much each of one person's rows still counts: an average over rates of forgetting, each
    weighted by how well it foretells their latest rows from the ones before."""
    ages = weights.sum() - weights.cumsum()
    latest = slice(-_FORETOLD, None)
    expected = np.exp(arrays.log_softmax(scores[latest]))
    chosen = codes[latest, None] == np.arange(scores.shape[1])
    lags = ages[latest] - ages[latest, None]  # (row, earlier row)
    # Copies of one row are under a case apart, and may not foretell each other.
    memories = (
        np.where(lags > 1 - 1e-9, _DECAYS[:, None, None] ** np.abs(lags), 0) * weights[latest]
    )
    ratios = (memories @ chosen + _SMOOTHING) / (memories @ expected + _SMOOTHING)
    evidence = arrays.log_softmax(scores[latest] + np.log(ratios))[:, chosen] @ weights[latest]
    return np.exp(arrays.log_softmax(evidence)) @ _DECAYS[:, None] ** ages


def further_scores(scores: Floats, codes: Array, cells: Groups, odds: float) -> Floats | None:
    """What to add in each cell, such as one person's rows for one item; None if they seem alike.

    The cells share one variance. `odds` are the prior odds that it is not zero.
    """
    fits = (_mode(scores, codes, cells, variance) for variance in (_NONE, *_VARIANCES))
    offsets, evidence = zip(*fits)
    prior = np.log([1, *[odds / len(_VARIANCES)] * len(_VARIANCES)])
    chances = np.exp(arrays.log_softmax(prior + np.sum(evidence, axis=1)))
    return np.tensordot(chances, offsets, 1) if chances[0] < _ALIKE else None


def dirichlet_strength(table: Floats, counts: Floats) -> float:
    """The cases that each row of `table` should count for beside these counts, by the evidence."""
    from scipy.special import gammaln

    totals = counts.sum(axis=-1)
    prior, seen, totals = _STRENGTHS * table[counts > 0], counts[counts > 0], totals[totals > 0]
    evidence = (gammaln(prior + seen) - gammaln(prior)).sum(axis=1)
    evidence -= (gammaln(_STRENGTHS + totals) - gammaln(_STRENGTHS)).sum(axis=1)
    return float(np.exp(np.exp(arrays.log_softmax(evidence)) @ np.log(_STRENGTHS[:, 0])))


def _mode(scores: Floats, codes: Array, groups: Groups, variance: float) -> tuple[Floats, Floats]:
    """Each group's likeliest offsets, and Laplace's log evidence, as if its rows were alike."""
    chosen = codes[:, None] == np.arange(scores.shape[1])
    observed = groups.sums(chosen)
    offsets = np.zeros_like(observed)
    for _ in range(_NEWTON_STEPS):
        logs = arrays.log_softmax(scores + offsets[groups.members])
        expected = groups.sums(np.exp(logs)) + 1e-100
        # The curvature is diagonal less rank one, so Sherman and Morrison's formula inverts it.
        diagonal = expected + 1 / variance
        spare = (expected / (variance * diagonal)).sum(axis=1, keepdims=True)
        step = (observed - expected - offsets / variance) / diagonal
        step += expected / diagonal * (expected * step).sum(axis=1, keepdims=True) / spare
        lengths = np.abs(step).max(axis=1, keepdims=True)
        if lengths.max() < _SETTLED:
            break
        offsets += step / np.maximum(lengths / _LONGEST_STEP, 1)
    occam = np.log(variance * diagonal).sum(axis=1) + np.log(spare[:, 0] / expected.sum(axis=1))
    fit = groups.sums(logs[chosen][:, None])[:, 0]
    return offsets, fit - (np.square(offsets).sum(axis=1) / variance + occam) / 2


def number_offsets(errors: Floats, sds: Floats, people: Groups) -> tuple[Floats, float]:
    """From the errors of the population's means: what to add to each person's, and the factor by
    which the deviations then change."""
    members, weights, _ = people
    precisions = sds**-2.0
    information, pull = (people.sums(own[:, None]) for own in (precisions, precisions * errors))
    variances = np.average(sds, weights=weights) ** 2 * np.array([0, *_VARIANCES])
    offsets = pull * variances / (1 + information * variances)
    evidence = (pull * offsets - np.log1p(information * variances)) / 2
    chances = _posterior(evidence)
    shifts = (chances * offsets).sum(axis=1)
    doubts = (chances * variances / (1 + information * variances)).sum(axis=1)
    squares = (weights * precisions) @ (np.square(errors - shifts[members]) + doubts[members])
    return shifts, float(np.sqrt((squares + _PRIOR_CASES) / (weights.sum() + _PRIOR_CASES)))


def _posterior(evidence: Floats) -> Floats:
    """Over the grid, for each person, whose prior is learned from the others by EM."""
    prior = start = np.full(evidence.shape, _PRIOR_PEOPLE / evidence.shape[1])
    for _ in range(_EM_STEPS):
        chances = np.exp(arrays.log_softmax(evidence + np.log(prior)))
        prior = start + np.maximum(chances.sum(axis=0) - chances, 0)
    return chances

"""Statistics of predictions, which add up over chunks, and the measures that follow from them.

Throughout, `probabilities` has shape (cases, states) and `truth` is each case's true state. A case
counts for its weight.
"""

from dataclasses import dataclass

import numpy as np

from beliefnet.core.types import Floats, Ints

CALIBRATION_BINS = 10
INTERVAL_LEVEL = 0.9
_TIE = 1e-12  # probabilities this close, relative to their size, differ by rounding alone


def rank_histogram(probabilities: Floats, truth: Ints, weights: Floats | None = None) -> Floats:
    """How many cases have their true state at rank 1, 2, ... A tie is shared among its ranks."""
    states = probabilities.shape[1]
    own = probabilities[np.arange(len(truth)), truth][:, None]
    first = (probabilities > own * (1 + _TIE)).sum(axis=1)
    end = (probabilities >= own * (1 - _TIE)).sum(axis=1)
    spans, span_of = np.unique(first * (states + 1) + end, return_inverse=True)
    cases = np.bincount(span_of, weights)
    histogram = np.zeros(states)
    for start, stop, count in zip(*np.divmod(spans, states + 1), cases):
        histogram[start:stop] += count / (stop - start)
    return histogram


def mean_reciprocal_rank(histogram: Floats) -> float:
    """The mean of 1 / rank, which for a tie is averaged over the tied ranks."""
    return float((histogram / np.arange(1, len(histogram) + 1)).sum() / histogram.sum())


def calibration_sums(probabilities: Floats, truth: Ints, weights: Floats) -> Floats:
    """For bins of stated probability: the cases, the sum of what was stated, and the hits.

    With two states this is about the second. With more, it is about the most probable one.
    """
    binary = probabilities.shape[1] == 2
    state = np.ones_like(truth) if binary else probabilities.argmax(axis=1)
    stated = probabilities[np.arange(len(truth)), state]
    bins = np.minimum((stated * CALIBRATION_BINS).astype(np.int64), CALIBRATION_BINS - 1)
    terms = weights, weights * stated, weights * (state == truth)
    return np.array([np.bincount(bins, term, CALIBRATION_BINS) for term in terms], np.float64)


@dataclass(frozen=True)
class Residuals:
    """Sums over the cases of a numeric target."""

    cases: float = 0.0
    squares: float = 0.0
    """Of the errors."""
    covered: float = 0.0
    """The cases that lie in their intervals."""
    mean: float = 0.0
    spread: float = 0.0
    """The squares of the true values about their `mean`."""

    @classmethod
    def of(cls, truth: Floats, means: Floats, bounds: Floats, weights: Floats) -> "Residuals":
        """`bounds` has the shape (2, cases)."""
        if not weights.sum():
            return cls()
        mean = float(np.average(truth, weights=weights))
        return cls(
            cases=float(weights.sum()),
            squares=float(weights @ (truth - means) ** 2),
            covered=float(weights @ ((bounds[0] <= truth) & (truth <= bounds[1]))),
            mean=mean,
            spread=float(weights @ (truth - mean) ** 2),
        )

    def __add__(self, other: "Residuals") -> "Residuals":
        cases = self.cases + other.cases
        share, shift = other.cases / (cases or 1), other.mean - self.mean
        return Residuals(
            cases=cases,
            squares=self.squares + other.squares,
            covered=self.covered + other.covered,
            mean=self.mean + share * shift,
            spread=self.spread + other.spread + self.cases * share * shift**2,
        )


@dataclass(frozen=True, eq=False)
class RocCurve:
    """The hits and misses at each distinct probability given to one state.

    Past `limit` distinct values, neighbours are merged, so that memory stays bounded.
    """

    scores: Floats
    hits: Floats
    misses: Floats
    limit: int

    @classmethod
    def of(cls, scores: Floats, hits: Floats, misses: Floats, limit: int) -> "RocCurve":
        distinct, group = np.unique(scores, return_inverse=True)
        if len(distinct) > limit:  # into groups of about equal numbers of cases
            cases = np.bincount(group, hits + misses)
            share = (cases.cumsum() - cases) * (limit // 2 / cases.sum())
            _, first, merged = np.unique(share.astype(int), return_index=True, return_inverse=True)
            group = merged[group]
            distinct = distinct[(first + np.append(first[1:], len(distinct)) - 1) // 2]
        hits = np.bincount(group, hits, len(distinct)).astype(np.float64)
        misses = np.bincount(group, misses, len(distinct)).astype(np.float64)
        return cls(distinct, hits, misses, limit)

    def __add__(self, other: "RocCurve") -> "RocCurve":
        return RocCurve.of(
            np.append(self.scores, other.scores),
            np.append(self.hits, other.hits),
            np.append(self.misses, other.misses),
            self.limit,
        )

    def area(self) -> float | None:
        """The chance that a hit outranks a miss (AUC), ties counting half; None without both."""
        pairs = self.hits.sum() * self.misses.sum()
        beaten = self.misses.cumsum() - self.misses / 2
        return float((self.hits * beaten).sum() / pairs) if pairs else None

"""Dropping the terms of a fitted model that add next to nothing, so that it can be read."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import get_blas_funcs

from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.regression.basis import Shape
from beliefnet.regression.design import Design
from beliefnet.regression.laplace import Curvature, cholesky
from beliefnet.regression.selection import threshold_optimism

_LOOKUP_ODDS = 2.0  # nats of evidence that a lookup must bring


class Posterior(NamedTuple):
    design: Design
    curvature: Curvature
    precisions: Floats
    coefficients: Floats

    @property
    def pull(self) -> Floats:
        """The gradient at zero of the quadratic approximation."""
        return self.curvature.times(self.coefficients) + self.precisions * self.coefficients


def earning(posterior: Posterior, slack: float) -> Bools:
    """Which groups and lookups to keep. The weakest terms go, up to `slack` nats in all."""
    design, curvature, precisions, coefficients = posterior
    terms = _terms(design)
    sizes = design.totals(np.square(coefficients) * precisions)[: len(terms)]
    strengths = np.bincount(terms, sizes)
    strengths[0] = np.inf
    ranks = _ranks(strengths)[terms]
    gains, _ = _nested_gains(posterior, ranks)
    kept = gains[::-1].cumsum()[::-1] > slack
    kept[0] = True

    known, own = curvature.diagonal, precisions[:, design.dense :]
    evidence = np.zeros_like(coefficients)
    fit = np.square(posterior.pull[:, design.dense :]) / (known + own)
    evidence[:, design.dense :] = (fit - np.log1p(known / own)) / 2
    lookups = design.totals(evidence)[len(ranks) :]
    return np.append(kept[ranks], lookups > _LOOKUP_ODDS)


def weak_pairs(posterior: Posterior) -> tuple[Bools, float]:
    """The groups of the pairs whose evidence does not pay for their choice among all the pairs,
    and the nats that the others may owe to chance."""
    design, curvature, _, coefficients = posterior
    terms = _terms(design)
    information = np.hstack([curvature.grams.diagonal(0, 1, 2), curvature.diagonal])
    sizes = design.totals(np.square(coefficients) * information)[: len(terms)]
    ranks = _ranks(np.bincount(terms, np.where(design.paired, sizes, np.inf)))[terms]
    first = ranks[design.paired].min()
    evidence = _nested_gains(posterior, ranks)[1][first:]
    bar = np.log(len(evidence))
    leaders = np.append(0, (evidence - bar).cumsum()).argmax()
    weak = np.append(ranks >= first + leaders, np.zeros(len(design.lookups), bool))
    return weak, float(threshold_optimism(bar, evidence[:leaders]).sum())


def _terms(design: Design) -> Ints:
    """The term of each group. A curve's waves and its ripples can each go without the rest."""
    numbers: dict[tuple[str, str, int], int] = {}
    terms = []
    for first, second in design.groups:
        detail = 0 if first.parent or second.shape < Shape.WAVE else second.shape
        terms.append(numbers.setdefault((first.parent, second.parent, detail), len(numbers)))
    return np.array(terms)


def _ranks(strengths: Floats) -> Ints:
    return np.argsort(np.argsort(-strengths, kind="stable"))


def _nested_gains(posterior: Posterior, ranks: Ints) -> tuple[Floats, Floats]:
    """The log posterior, and the log evidence, that each rank's groups add to those before them.

    So only a tail of the order may go: an early term may do nothing until a later one joins it.
    """
    design, curvature, precisions, _ = posterior
    (solve,) = get_blas_funcs(("trsv",), (curvature.grams,))
    column_ranks = np.repeat(ranks, design.sizes[: len(ranks)])
    order = np.argsort(column_ranks, kind="stable")
    gains, occam = np.zeros((2, len(order)))
    for gram, own, row in zip(curvature.grams, precisions[:, order], posterior.pull[:, order]):
        factor = cholesky(gram.take(order, 0).take(order, 1), own)
        gains += np.square(solve(factor, row, lower=1)) / 2
        occam += np.log(factor.diagonal()) - np.log(own) / 2
    return np.bincount(column_ranks[order], gains), np.bincount(column_ranks[order], gains - occam)

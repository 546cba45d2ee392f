"""Dropping the terms of a fitted model that add next to nothing, so that it can be read."""

import numpy as np
from scipy.linalg import get_blas_funcs

from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.regression.basis import Shape
from beliefnet.regression.design import Design
from beliefnet.regression.laplace import Curvature, cholesky

# A term that is merely weak stays, pooled with its like. One goes if it gains no more nats than
# chance would give it, where its prior promised more, so that its log evidence is below this.
_CHANCE, _REFUTED = 2.0, -0.7
_LOOKUP_ODDS = 2.0  # nats of evidence that a lookup must bring


def earning(
    design: Design, curvature: Curvature, precisions: Floats, coefficients: Floats, slack: float
) -> Bools:
    """Which groups and lookups to keep. The weakest terms go, up to `slack` nats in all."""
    pull = curvature.times(coefficients) + precisions * coefficients
    sizes = design.totals(np.square(coefficients) * precisions)[: len(design.groups)]
    terms = _terms(design)
    strengths = np.bincount(terms, sizes)
    strengths[0] = np.inf
    ranks = np.argsort(np.argsort(-strengths, kind="stable"))[terms]
    column_ranks = np.repeat(ranks, design.sizes[: len(ranks)])
    order = np.argsort(column_ranks, kind="stable")
    nested = _nested(curvature, precisions, pull, order)
    gains, occam = (np.bincount(column_ranks[order], part) for part in nested)
    from_here_on = gains[::-1].cumsum()[::-1]
    refuted = (gains < _CHANCE) & (gains - occam < _REFUTED)
    kept = (from_here_on > slack) & ~refuted
    kept[0] = True

    known, own = curvature.diagonal, precisions[:, design.dense :]
    evidence = np.zeros_like(pull)
    fit = np.square(pull[:, design.dense :]) / (known + own)
    evidence[:, design.dense :] = (fit - np.log1p(known / own)) / 2
    lookups = design.totals(evidence)[len(ranks) :]
    return np.append(kept[ranks], lookups > _LOOKUP_ODDS)


def _terms(design: Design) -> Ints:
    """The term of each group. A curve's waves and its ripples can each go without the rest."""
    numbers: dict[tuple[str, str, int], int] = {}
    terms = []
    for first, second in design.groups:
        detail = 0 if first.parent or second.shape < Shape.WAVE else second.shape
        terms.append(numbers.setdefault((first.parent, second.parent, detail), len(numbers)))
    return np.array(terms)


def _nested(
    curvature: Curvature, precisions: Floats, pull: Floats, order: Ints
) -> tuple[Floats, Floats]:
    """What each dense column adds to those before it: log posterior, and Occam's penalty."""
    (solve,) = get_blas_funcs(("trsv",), (curvature.grams,))
    gains, occam = np.zeros((2, len(order)))
    for gram, own, row in zip(curvature.grams, precisions, pull):
        factor = cholesky(gram.take(order, 0).take(order, 1), own[order])
        gains += np.square(solve(factor, row[order], lower=1)) / 2
        occam += np.log(np.square(factor.diagonal()) / own[order]) / 2
    return gains, occam

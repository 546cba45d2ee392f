"""Dropping the terms of a fitted model that add next to nothing, so that it can be read."""

import numpy as np
from scipy.linalg import get_blas_funcs

from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.regression.basis import Shape
from beliefnet.regression.design import Design
from beliefnet.regression.laplace import Curvature, cholesky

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
    gains = np.bincount(column_ranks[order], _nested_gains(curvature, precisions, pull, order))
    kept = gains[::-1].cumsum()[::-1] > slack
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


def _nested_gains(curvature: Curvature, precisions: Floats, pull: Floats, order: Ints) -> Floats:
    """The log posterior that each dense column adds to those before it in this order.

    So only a tail of the order may go: an early term may do nothing until a later one joins it.
    """
    (solve,) = get_blas_funcs(("trsv",), (curvature.grams,))
    gains = np.zeros(len(order))
    for gram, own, row in zip(curvature.grams, precisions, pull):
        factor = cholesky(gram.take(order, 0).take(order, 1), own[order])
        gains += np.square(solve(factor, row[order], lower=1)) / 2
    return gains

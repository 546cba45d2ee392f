"""Each label's share among linked targets, as evidence for that label alone.

All labels have one slope, as they have one probability in `Copy`. The additive learner has a
coefficient for each pair of labels, which rare ones cannot fill.
"""

from collections.abc import Sequence

import numpy as np

from beliefnet.core import arrays
from beliefnet.core.types import Floats
from beliefnet.graphical.additive import Additive, Columns, Term
from beliefnet.graphical.softmax import Softmax
from beliefnet.optimize.gradient import run_gradient
from beliefnet.regression.node import Fitted
from beliefnet.relational.additive.influents import Influent

_SLOPE_VARIANCE = 10.0  # of the prior on a slope
_LEAST_GAIN = 1.0  # nats


def with_shares(
    fitted: Fitted, shares: Sequence[Influent], columns: Columns, weights: Floats
) -> tuple[Additive, float]:
    """The fitted scores plus the shares, each with a slope; and the nats that a case gains."""
    node = fitted.distribution
    assert isinstance(node, Softmax)
    if not shares:
        return node.scores, 0.0
    truth = np.eye(len(node.variable.states))[columns[node.name].codes]
    start = node.scores(columns)
    if fitted.fit and fitted.fit.left_out.T.shape == start.shape:  # as new cases would score
        start = np.log(weights @ truth + 1 / start.shape[1]) + fitted.fit.left_out.T
    parts = list(map(_own_scores, shares))
    lifts = np.array([part(columns) for part in parts])  # (shares, cases, states)

    def objective(slopes: Floats) -> tuple[float, Floats]:
        logs = arrays.log_softmax(start + np.tensordot(slopes, lifts, 1))
        pull = np.tensordot(lifts, (truth - np.exp(logs)) * weights[:, None])
        value = weights @ (logs * truth).sum(axis=1) - slopes @ slopes / 2 / _SLOPE_VARIANCE
        return float(value), pull - slopes / _SLOPE_VARIANCE

    slopes, _ = run_gradient(objective, [np.zeros(len(shares))], tol=1e-6)
    gain = objective(slopes)[0] - objective(0 * slopes)[0] - len(shares)
    if gain <= _LEAST_GAIN:
        return node.scores, 0.0
    scores = node.scores
    for part, slope in zip(parts, slopes):
        scores = scores.plus(part.affine(0, slope))
    return scores, gain / weights.sum()


def _own_scores(share: Influent) -> Additive:
    """Each label's log odds, less its prior's, as that label's score."""
    prior = np.array(share.prior)
    odds, units = np.log(prior / (1 - prior)), np.eye(len(prior))
    terms = (
        Term(variable.name, np.outer([0, 1, 0], unit), {variable.name: [zero, zero + 1]})
        for variable, unit, zero in zip(share.variables(), units, odds)
    )
    return Additive(0 * prior, tuple(terms))

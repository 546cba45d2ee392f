"""The order in which refinement gives up influents: backward elimination, with no fit in between.

Linked tables offer many influents that say the same, such as the mean, the sum and the maximum of
one column. Each then has a part of the effect, so its size does not show whether it is needed.
What does is how much of the fitted scores the others' parts cannot make up, once rescaled.
"""

import numpy as np

from beliefnet.core import arrays
from beliefnet.core.types import Floats
from beliefnet.graphical.additive import Columns
from beliefnet.graphical.numeric import Numeric
from beliefnet.relational.additive.influents import Influent
from beliefnet.relational.additive.model import SumParameters

_RIDGE = 1e-3  # of a part's own variance, since two parts may be equal


def by_need(parameters: SumParameters, columns: Columns, weights: Floats) -> dict[Influent, float]:
    """The influents that add something in these cases, the most needed first.

    With each, about the nats that a case would lose without it and all that follow it.
    """
    parts = {it: part for it, part in parameters.parts(columns).items() if np.ptp(part, 0).any()}
    if not parts:
        return {}
    added = np.array(list(parts.values()))  # (influents, cases, outputs)
    information = weights[:, None] / weights.sum()  # makes a squared distance twice the divergence
    if isinstance(parameters.node, Numeric):
        information = information / np.square(parameters.node.latent(columns)[1]).mean()
    else:
        # At the base rates. Each case's own would slight what tells the unlikely cases apart.
        chances = np.exp(arrays.log_softmax(parameters.scores(columns))).mean(axis=0)
        added -= (added * chances).sum(axis=2, keepdims=True)
        information = information * chances
    added -= (added * information).sum(axis=1, keepdims=True) / information.sum(axis=0)
    added = (added * np.sqrt(information)).reshape(len(parts), -1)
    order, misses = elimination_order(added @ added.T)
    influents = list(parts)
    return {influents[index]: miss / 2 for index, miss in zip(order[::-1], misses[::-1])}


def elimination_order(gram: Floats) -> tuple[list[int], list[float]]:
    """Of some vectors, by their products: first the one that least squares misses least in
    rebuilding their sum, then the same among the rest. And the square that is missed by then.
    """
    covariance = np.linalg.inv(gram + np.diag(_RIDGE * gram.diagonal() + np.finfo(float).eps))
    slopes = np.ones(len(gram))
    left, order, misses = list(range(len(gram))), [], [0.0]
    while left:
        costs = np.square(slopes[left]) / covariance.diagonal()[left]
        dropped = left.pop(int(costs.argmin()))
        order.append(dropped)
        misses.append(misses[-1] + costs.min())
        shift = covariance[dropped] / covariance[dropped, dropped]
        slopes -= shift * slopes[dropped]
        covariance -= np.outer(shift, covariance[dropped])
    return order, misses[1:]

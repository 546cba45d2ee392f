"""The order in which refinement gives up influents: backward elimination, with no fit in between.

Linked tables offer many influents that say the same, such as the mean, the sum and the maximum of
one column. Each then has a part of the effect, so its size does not show whether it is needed.
What does is how much of the fitted scores the others' parts cannot make up, once rescaled.
"""

import numpy as np

from beliefnet.core import arrays
from beliefnet.core.types import Floats
from beliefnet.graphical.additive import Columns
from beliefnet.relational.additive.influents import Influent
from beliefnet.relational.additive.model import SumParameters

_RIDGE = 1e-3  # of a part's own variance, since two parts may be equal


def by_need(parameters: SumParameters, columns: Columns, weights: Floats) -> list[Influent]:
    """The influents that add something in these cases, the most needed first."""
    parts = {it: part for it, part in parameters.parts(columns).items() if np.ptp(part, 0).any()}
    if not parts:
        return []
    added = np.array(list(parts.values()))  # (influents, cases, outputs)
    information = weights[:, None]
    if not parameters.variable.numeric:  # squared distances are then twice the divergence
        chances = np.exp(arrays.log_softmax(parameters.scores(columns)))
        added -= (added * chances).sum(axis=2, keepdims=True)
        information = information * chances
    added -= (added * information).sum(axis=1, keepdims=True) / information.sum(axis=0)
    added = (added * np.sqrt(information)).reshape(len(parts), -1)
    influents = list(parts)
    return [influents[index] for index in reversed(elimination_order(added @ added.T))]


def elimination_order(gram: Floats) -> list[int]:
    """Of some vectors, by their products: first the one that least squares misses least in
    rebuilding their sum, then the same among the rest.
    """
    covariance = np.linalg.inv(gram + np.diag(_RIDGE * gram.diagonal() + np.finfo(float).eps))
    slopes = np.ones(len(gram))
    left, order = list(range(len(gram))), []
    while left:
        costs = np.square(slopes[left]) / covariance.diagonal()[left]
        dropped = left.pop(int(costs.argmin()))
        order.append(dropped)
        shift = covariance[dropped] / covariance[dropped, dropped]
        slopes -= shift * slopes[dropped]
        covariance -= np.outer(shift, covariance[dropped])
    return order

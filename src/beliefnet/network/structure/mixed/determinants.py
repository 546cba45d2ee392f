"""The Gaussian likelihood of a set of variables, from covariances, by Cholesky updates."""

import math
from typing import NamedTuple

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats, Ints

LEAST_VARIANCE = 1e-10  # of a standardised column given others; less is rounding error


class Moments(NamedTuple):
    """Covariances in the groups of rows that some sets of labels make. A set is a bit mask."""

    covariances: Floats
    """Shape (groups, columns, columns). Group 0 is all the rows."""
    weights: Floats
    spans: Ints
    """For each mask, its first group and the one after its last."""
    constants: Floats
    """For each mask, the score of its labels alone; -inf if it has no groups."""
    prices: Floats
    """For each mask, the penalty for one parameter in each of its groups."""
    starts: Ints
    """A member of a set is a block of columns. Block m runs from `starts[m]` to `starts[m + 1]`."""
    bits: Ints
    """What each block adds to the mask."""

    @classmethod
    def pooled(cls, covariance: Floats, weight: float, starts: Ints) -> "Moments":
        """Of all the rows as one group, with no penalty."""
        spans, free, bits = np.array([[0, 1]]), np.zeros(1), np.zeros(len(starts) - 1, np.int64)
        return cls(covariance[None], np.array([weight]), spans, free, free, starts, bits)


class Cholesky(NamedTuple):
    """The factor of the last set, kept for the next one that begins with the same columns."""

    factor: Floats
    """The diagonal holds reciprocals, and 0 for a column that the earlier ones determine."""
    columns: Ints
    """Of each row of the factor, then -1."""
    logs: Floats
    """The log determinant of the first so many rows."""

    @classmethod
    def of(cls, size: int) -> "Cholesky":
        return cls(np.empty((size, size)), np.full(size + 1, -1), np.zeros(size + 1))


def scores_of_sets(moments: Moments, members: Ints) -> Floats:
    """For each row of `members`, its `joint_score` without and with the last one."""
    widths = np.append(np.diff(moments.starts), 0)
    cholesky = Cholesky.of(widths[members].sum(axis=1).max(initial=0))
    scores = np.empty((len(members), 2))
    _fill_scores(moments, cholesky, np.ascontiguousarray(members), scores)
    return scores


@kernel
def _fill_scores(moments: Moments, cholesky: Cholesky, members: Ints, scores: Floats) -> None:
    count, width = members.shape
    for t in range(count):
        scores[t, 0] = joint_score(moments, cholesky, members[t], width - 1)
        scores[t, 1] = joint_score(moments, cholesky, members[t], width)


@kernel(helper=True)
def joint_score(moments: Moments, cholesky: Cholesky, members: Ints, count: int) -> float:
    """The penalised log-likelihood of the first members, but for a constant for each column.

    Negative members are padding. A set that is too large for the factor scores -inf.
    """
    mask = size = 0
    for m in members[:count]:
        if m >= 0:
            mask |= moments.bits[m]
            size += moments.starts[m + 1] - moments.starts[m]
    if size > len(cholesky.factor):
        return -np.inf
    score = moments.constants[mask] - moments.prices[mask] * size * (size + 3) / 2
    for group in range(moments.spans[mask, 0], moments.spans[mask, 1]):
        weight = moments.weights[group]
        source = group if weight > size else 0  # so few rows have no covariance of their own
        row = 0
        for m in members[:count]:
            for column in range(moments.starts[m], moments.starts[m + 1] if m >= 0 else 0):
                if source != 0 or cholesky.columns[row] != column:
                    _append(moments.covariances[source], cholesky, row, column)
                row += 1
        if source != 0:
            cholesky.columns[0] = -1
        score -= weight * cholesky.logs[size] / 2
    return score


@kernel(helper=True, inline=True)
def _append(covariance: Floats, cholesky: Cholesky, row: int, column: int) -> None:
    factor, columns, logs = cholesky
    variance = covariance[column, column]
    for j in range(row):
        total = covariance[column, np.uint64(columns[j])]
        for k in range(j):
            total -= factor[row, k] * factor[j, k]
        factor[row, j] = total * factor[j, j]
        variance -= factor[row, j] ** 2
    factor[row, row] = 1 / math.sqrt(variance) if variance > LEAST_VARIANCE else 0.0
    logs[row + 1] = logs[row] + math.log(max(variance, LEAST_VARIANCE))
    columns[row], columns[row + 1] = column, -1

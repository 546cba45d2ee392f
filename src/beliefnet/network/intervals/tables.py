"""The posteriors of a table, and of the compact nodes that stand for one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import digamma, polygamma

from beliefnet.core import arrays, checks
from beliefnet.core.types import Floats
from beliefnet.core.variable import Variable
from beliefnet.graphical.additive import Columns
from beliefnet.graphical.distribution import Distribution, floored_log
from beliefnet.graphical.table import Table
from beliefnet.network.intervals.posterior import (
    VAGUE,
    Block,
    Laplace,
    NodePosterior,
    cells,
    scattered,
)

# A strength is an estimate, and one that is too high makes rows look alike that are not. So its
# reciprocal gains this many standard errors. That was calibrated by simulation.
_DOUBT = 0.7
_DIFFERENCE = 1e-5  # for central differences
_TINY = 1e-6  # cases, in place of none


class _Level(NamedTuple):
    """The child given its first few parents. Arrays have an axis for each, then one for it."""

    counts: Floats
    borrowed: Floats
    """The share of each row that comes from the coarser level."""
    prior_shares: Floats


def _levels(node: Table, cases: float) -> list[_Level]:
    """From the table itself to the child alone. One that is not shrunk has only the first."""
    assert node.counts is not None
    table, totals = node.numbers, node.counts.sum(axis=-1, keepdims=True)
    smoothing = smoothing_of(node)
    rows = np.maximum(totals - smoothing, 0)
    rows *= cases / (rows.sum() or 1)
    direct = rows  # the rows' information with the finer levels held still
    levels: list[_Level] = []
    for strength in (smoothing, *node.strengths[-2::-1]):
        if levels:
            # A row tells the coarser level no more than its strength, however many cases it has.
            borrowed = levels[-1].borrowed
            table = arrays.normalised((table * (rows * borrowed + _TINY)).sum(axis=-2))
            rows, direct = (rows * borrowed).sum(axis=-2), (direct * borrowed**2).sum(axis=-2)
        error = np.sqrt(2 / ((table.shape[-1] - 1) * np.square(rows).sum() + 1))
        prior = strength / (1 + _DOUBT * error * strength) if node.strengths else strength
        total = np.maximum(rows + prior, _TINY)
        # Even with no smoothing, a state that was not seen is not known to be impossible.
        counts = np.where(table > 0, table * total, 1 / table.shape[-1]).clip(_TINY)
        shares = np.broadcast_to(np.maximum(1 - direct / total, _TINY), counts.shape)
        levels.append(_Level(counts, prior / total, shares))
    return levels


def smoothing_of(node: Table) -> Floats:
    """The counts of each row that are not cases."""
    totals = np.sum(np.asarray(node.counts), axis=-1, keepdims=True)
    return np.minimum(node.strengths[-1], totals.min()) if node.strengths else totals.clip(0, 1)


class Dirichlet(NodePosterior):
    """Each row is drawn from its counts. A shrunk table is a hierarchical Dirichlet model: a row
    also follows the draw of the coarser row that it is shrunk to.

    A coordinate is the standardised logarithm of a cell's gamma variate.
    """

    def __init__(self, node: Table, cases: float) -> None:
        self.node, self.levels = node, _levels(node, cases)
        self.prior_shares = np.concatenate([level.prior_shares.ravel() for level in self.levels])
        self._counts = np.concatenate([level.counts.ravel() for level in self.levels])
        self._means, self._deviations = digamma(self._counts), np.sqrt(polygamma(1, self._counts))

    def noise(self, rng: np.random.Generator, count: int) -> Floats:
        # A gamma variate of a small count underflows, so its logarithm is drawn in two parts.
        logs = np.log(rng.standard_gamma(self._counts + 1, (count, len(self._counts))))
        logs -= rng.standard_exponential(logs.shape) / self._counts
        return (logs - self._means) / self._deviations

    def at(self, noise: Floats, extra: Floats) -> list[Distribution]:
        logs = self._means + self._deviations * noise + extra / np.sqrt(self._counts.clip(1))
        change = None  # the coarser level's draw, over its mean
        for counts, borrowed, _ in reversed(self.levels):
            logs, last = np.hsplit(logs, [-counts.size])
            own = last.reshape(-1, *counts.shape)
            if change is not None:
                own = own + floored_log(1 - borrowed + borrowed * change[..., None, :])
            tables = np.exp(arrays.log_softmax(own))
            change = tables / counts * counts.sum(axis=-1, keepdims=True)
        return [self.node.drawn(table) for table in tables]

    def scores(self, columns: Columns) -> Sequence[Block]:
        table, parents = self.node.numbers, self.node.parents
        states = np.arange(table.shape[-1])
        errors = -table.reshape(-1, len(states))[cells(columns, parents, table.shape[:-1])]
        errors += columns[self.node.name].codes[:, None] == states
        parts = []
        for counts, borrowed, _ in self.levels:
            rows = cells(columns, parents, counts.shape[:-1])[:, None]
            places = rows * len(states) + states
            parts.append(
                scattered(errors / np.sqrt(counts.take(places).clip(1)), places, counts.size)
            )
            errors = errors * borrowed.take(rows)
        return parts


class Compact(Laplace):
    """Any other label. The coefficients are its numbers, or their logarithms if it is `counted`."""

    def __init__(
        self, node: Distribution, parents: Sequence[Variable], replayed: Columns, cases: float
    ) -> None:
        self.node, self.shape, size = node, node.shape(parents), node.numbers.size
        checks.fits_in_memory(8.0 * size * np.prod(self.shape, dtype=float), "this interval")
        slopes = []
        for i in range(size):
            step = _DIFFERENCE * np.eye(1, size, i)[0]
            above, below = (floored_log(self.moved(s).dense(parents)) for s in (step, -step))
            slopes.append((above - below).ravel() / (2 * _DIFFERENCE))
        self._slopes = csr_array(np.transpose(slopes))
        super().__init__(replayed, cases)

    def gradients(self, columns: Columns) -> csr_array:
        return self._slopes[cells(columns, (*self.node.parents, self.node.name), self.shape)]

    def variances(self, information: Floats) -> Floats:
        return np.full(len(information), VAGUE)

    def moved(self, change: Floats) -> Distribution:
        numbers, change = self.node.numbers, change.reshape(self.node.numbers.shape)
        if self.node.counted:
            return self.node.with_numbers(arrays.normalised(numbers * np.exp(change)))
        return self.node.with_numbers(numbers + change)

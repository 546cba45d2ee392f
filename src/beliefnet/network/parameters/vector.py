"""The free parameters of some networks as one vector, and the M-step and the gradient on it."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from beliefnet.core.arrays import offsets
from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.core.variable import Variable
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.distribution import Distribution
from beliefnet.network.parameters.expectation import EStep, Expected
from beliefnet.optimize.em import same_support


class Learnable(NamedTuple):
    """A network, and what is to be learned in it."""

    net: BayesNet
    priors: Mapping[int, Floats]
    """For each variable to learn, shaped like its `numbers`: Dirichlet counts if it is `counted`,
    or else the precisions of a normal prior."""
    hidden: Bools
    """The variables that are never observed, whose states a start must tell apart."""
    unsure: Bools
    """The variables whose families are drawn afresh in a random start."""


class ParameterBlock(NamedTuple):
    """One distribution's share of the vector."""

    owner: int
    """Which of the networks it is in."""
    variable: int
    item: Distribution
    span: slice
    parents: list[Variable]
    entries: Ints
    """Where its tables lie among the values."""


class EvaluatedPoint(NamedTuple):
    """One pass over the data."""

    point: Floats
    values: Floats
    expected: Expected
    objective: float
    """The log-likelihood plus the log prior."""


class ParameterVector:
    """The vector holds the weights of the `counted` distributions, then the scores of the others.

    A row of weights is proportional to a row of probabilities; a *point* is a vector whose rows are
    normalised. After an M-step the weights are counts plus prior, so EM's acceleration heeds each
    row as far as there is data behind it. *Values* and their *counts* are laid out like the
    networks' factor graphs, end to end.

    The normal prior of the scores lies around zero, unless it is `centred` on the present ones.
    """

    def __init__(self, parts: Sequence[Learnable], centred: bool = False) -> None:
        self.parts = parts
        self.blocks = list(_blocks(parts))
        self.own = _joined([block.item.numbers for block in self.blocks])
        """The networks' present parameters."""
        self.prior = _joined([parts[block.owner].priors[block.variable] for block in self.blocks])
        self._centre = self.own if centred else np.zeros_like(self.own)
        self._scored = [block for block in self.blocks if not block.item.counted]

        nothing = np.empty(0, np.int64)
        targets, sources, widths = [nothing], [nothing], [nothing]
        for _, _, item, span, parents, entries in self.blocks:
            if item.counted:
                places, numbers = item.wiring(parents)
                targets.append(entries[places])
                sources.append(span.start + numbers)
                width = item.numbers.shape[-1]
                widths.append(np.full(item.numbers.size // width, width))
        self._targets, self._sources, self._widths = map(np.concatenate, (targets, sources, widths))
        self._rows = offsets(self._widths)[:-1]
        self.size = int(self._widths.sum())
        """The number of weights."""
        self._constant = _joined([part.net.factor_graph.values for part in parts])
        self._constant[self._targets] = 0

    def row_sums(self, weights: Floats) -> Floats:
        """For each weight, the sum of its row."""
        return np.add.reduceat(weights[: self.size], self._rows).repeat(self._widths)

    def normalised(self, vector: Floats) -> Floats:
        """With probabilities for weights. A row with no weight is the network's own."""
        point, sums = vector.copy(), self.row_sums(vector)
        point[: self.size] = self.own[: self.size]
        np.divide(vector[: self.size], sums, out=point[: self.size], where=sums > 0)
        return point

    def logs(self, point: Floats) -> Floats:
        """With the logarithm in place of each weight but a zero."""
        head = point[: self.size]
        return np.concatenate([np.log(np.where(head > 0, head, 1)), point[self.size :]])

    def from_logs(self, logs: Floats) -> Floats:
        """The point that has these logarithms for its weights, and these scores."""
        head = logs[: self.size]
        highest = np.maximum.reduceat(head, self._rows).repeat(self._widths)
        return self.normalised(np.concatenate([np.exp(head - highest), logs[self.size :]]))

    def valid(self, proposal: Floats, origin: Floats) -> bool:
        return same_support(proposal[: self.size], origin[: self.size])

    def values(self, point: Floats) -> Floats:
        wired = np.bincount(self._targets, point[self._sources], len(self._constant))
        values = self._constant + wired
        for _, _, item, span, parents, entries in self._scored:
            values[entries] = item.with_numbers(point[span]).entries(parents)
        return values

    def evaluate(self, point: Floats, expect: EStep) -> EvaluatedPoint:
        values = self.values(point)
        expected = expect(values)
        counts, precisions = self.prior[: self.size], self.prior[self.size :]
        shifts = point[self.size :] - self._centre[self.size :]
        with np.errstate(divide="ignore"):
            logs = np.log(point[: self.size], out=np.zeros(self.size), where=counts > 0)
        log_prior = counts @ logs - precisions @ np.square(shifts) / 2
        return EvaluatedPoint(point, values, expected, float(expected.log_likelihood + log_prior))

    def weights(self, at: EvaluatedPoint) -> Floats:
        """The prior plus the weight of data behind each parameter."""
        counts, values = at.expected.counts, at.values[self._targets]
        shares = np.ones(len(values))
        np.divide(at.point[self._sources], values, out=shares, where=values > 0)
        gathered = np.bincount(self._sources, counts[self._targets] * shares, len(at.point))
        weights = self.prior + gathered
        for _, _, item, span, parents, entries in self._scored:
            weights[span] += item.with_numbers(at.point[span]).information(parents, counts[entries])
        return weights

    def maximise(self, at: EvaluatedPoint) -> Floats:
        """The M-step."""
        vector = self.weights(at)
        for _, _, item, span, parents, entries in self._scored:
            start, observed = item.with_numbers(at.point[span]), at.expected.counts[entries]
            vector[span] = start.maximised(parents, observed, self._centre[span], self.prior[span])
        return vector

    def gradient(self, at: EvaluatedPoint) -> Floats:
        """Of the objective, by the logarithms of the weights and by the scores."""
        slopes = self.weights(at)
        slopes[: self.size] -= at.point[: self.size] * self.row_sums(slopes)
        for _, _, item, span, parents, entries in self._scored:
            scores = at.point[span]
            _, of_data = item.with_numbers(scores).gradient(parents, at.expected.counts[entries])
            slopes[span] = of_data - self.prior[span] * (scores - self._centre[span])
        return slopes

    def networks(self, point: Floats, weights: Floats) -> list[BayesNet]:
        """The networks at a point, with as much data behind each row as `weights` have."""
        counts = weights.copy()
        counts[: self.size] = point[: self.size] * self.row_sums(weights)
        fitted: list[list[Distribution]] = [[] for _ in self.parts]
        for owner, _, item, span, *_ in self.blocks:
            fitted[owner].append(item.with_numbers(point[span], counts[span]))
        return [part.net.replace(*items) for part, items in zip(self.parts, fitted)]


def _blocks(parts: Sequence[Learnable]) -> Iterator[ParameterBlock]:
    """The `counted` distributions, then the others."""
    starts = offsets([len(part.net.factor_graph.values) for part in parts])
    end = 0
    for counted, (owner, part) in product((True, False), enumerate(parts)):
        for v in sorted(part.priors):
            item = part.net.distributions[v]
            if item.counted == counted:
                span = slice(end, end + item.numbers.size)
                parents = part.net.parent_variables(item.name)
                entries = starts[owner] + part.net.entries(v)
                yield ParameterBlock(owner, v, item, span, parents, entries)
                end = span.stop


def _joined(arrays: Sequence[Floats]) -> Floats:
    return np.concatenate([np.empty(0), *(array.ravel() for array in arrays)])

"""The free parameters of some networks as one vector, and the M-step and the gradient on it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from beliefnet.core.arrays import offsets
from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.core.variable import Variable
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.distribution import Distribution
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


class Block(NamedTuple):
    """One distribution's share of the vector."""

    owner: int
    """Which of the networks it is in."""
    variable: int
    item: Distribution
    span: slice


class _ScoreBlock(NamedTuple):
    """What the M-step needs for a distribution that is not `counted`."""

    item: Distribution
    span: slice
    parents: list[Variable]
    entries: Ints
    centre: Floats
    precision: Floats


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
        found = [
            (owner, v, part.net.distributions[v])
            for owner, part in enumerate(parts)
            for v in sorted(part.priors)
        ]
        found.sort(key=lambda entry: not entry[2].counted)
        bounds = offsets([item.numbers.size for _, _, item in found]).tolist()
        self.blocks = [Block(*entry, slice(*bounds[i : i + 2])) for i, entry in enumerate(found)]
        self.own = _joined([block.item.numbers for block in self.blocks])
        """The networks' present parameters."""
        self.prior = _joined([parts[block.owner].priors[block.variable] for block in self.blocks])
        counted = [block.item for block in self.blocks if block.item.counted]
        self.size = bounds[len(counted)]
        """The number of weights."""
        widths = np.array([item.numbers.shape[-1] for item in counted], np.int64)
        self._widths = widths.repeat(np.diff(bounds)[: len(counted)] // widths)
        self._rows = offsets(self._widths)[:-1]
        self._wire(centred)

    def _wire(self, centred: bool) -> None:
        """Find where each distribution's numbers go among the values."""
        values = [part.net.factor_graph.values for part in self.parts]
        starts = offsets([len(part) for part in values])
        targets, sources = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        self._scored: list[_ScoreBlock] = []
        for owner, v, item, span in self.blocks:
            net = self.parts[owner].net
            parents, entries = net.parent_variables(item.name), starts[owner] + net.entries(v)
            if item.counted:
                places, numbers = item.wiring(parents)
                targets.append(entries[places])
                sources.append(span.start + numbers)
            else:
                centre = self.own[span] if centred else np.zeros(item.numbers.size)
                block = _ScoreBlock(item, span, parents, entries, centre, self.prior[span])
                self._scored.append(block)
        self._targets, self._sources = np.concatenate(targets), np.concatenate(sources)
        self._constant = np.concatenate(values)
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
        for block in self._scored:
            item = block.item.with_numbers(point[block.span])
            values[block.entries] = item.entries(block.parents)
        return values

    def log_prior(self, point: Floats) -> float:
        prior = self.prior[: self.size]
        with np.errstate(divide="ignore"):
            total = prior @ np.log(point[: self.size], out=np.zeros(self.size), where=prior > 0)
        for block in self._scored:
            total -= block.precision @ np.square(point[block.span] - block.centre) / 2
        return float(total)

    def weights(self, point: Floats, values: Floats, counts: Floats) -> Floats:
        """The prior plus the weight of data behind each parameter."""
        entries = values[self._targets]
        shares = np.divide(
            point[self._sources], entries, out=np.ones(len(entries)), where=entries > 0
        )
        gathered = np.bincount(self._sources, counts[self._targets] * shares, len(point))
        weights = self.prior + gathered
        for block in self._scored:
            item = block.item.with_numbers(point[block.span])
            weights[block.span] += item.information(block.parents, counts[block.entries])
        return weights

    def maximise(self, point: Floats, values: Floats, counts: Floats) -> Floats:
        """The M-step."""
        vector = self.weights(point, values, counts)
        for item, span, parents, entries, centre, precision in self._scored:
            start = item.with_numbers(point[span])
            vector[span] = start.maximised(parents, counts[entries], centre, precision)
        return vector

    def gradient(self, point: Floats, values: Floats, counts: Floats) -> Floats:
        """Of the objective, by the logarithms of the weights and by the scores."""
        slopes = self.weights(point, values, counts)
        slopes[: self.size] -= point[: self.size] * self.row_sums(slopes)
        for item, span, parents, entries, centre, precision in self._scored:
            _, of_data = item.with_numbers(point[span]).gradient(parents, counts[entries])
            slopes[span] = of_data - precision * (point[span] - centre)
        return slopes

    def networks(self, point: Floats, weights: Floats) -> list[BayesNet]:
        """The networks at a point, with as much data behind each row as `weights` have."""
        counts = weights.copy()
        counts[: self.size] = point[: self.size] * self.row_sums(weights)
        fitted: list[list[Distribution]] = [[] for _ in self.parts]
        for owner, _, item, span in self.blocks:
            fitted[owner].append(item.with_numbers(point[span], counts[span]))
        return [part.net.replace(*items) for part, items in zip(self.parts, fitted)]


def _joined(arrays: Sequence[Floats]) -> Floats:
    return np.concatenate([np.empty(0), *(array.ravel() for array in arrays)])

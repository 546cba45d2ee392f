"""A network's free parameters as one vector, and the M-step and the gradient on it."""

from collections.abc import Mapping
from itertools import pairwise
from typing import TypeVar

import numpy as np

from beliefnet.core.arrays import offsets
from beliefnet.core.types import Floats
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.softmax import Softmax
from beliefnet.network.parameters import families
from beliefnet.network.parameters.logistic import Logistic
from beliefnet.optimize.em import same_support

N = TypeVar("N", bound=BayesNet)


class ParameterVector:
    """The vector holds weights, then the scores of any softmax nodes.

    A row of weights is proportional to a row of probabilities. After an M-step the weights are
    counts plus prior, so a leap of EM heeds each row as far as there is data behind it.

    `priors` has an entry, shaped like `families.numbers_of`, for each variable to be learned. It
    holds Dirichlet counts or, for softmax scores, the precisions of a normal prior, which lies
    around zero unless it is `centred` on the present scores.
    """

    def __init__(self, net: BayesNet, priors: Mapping[int, Floats], centred: bool = False) -> None:
        self.net, graph = net, net.factor_graph
        scored = [v for v in priors if isinstance(net.distributions[v], Softmax)]
        plain = sorted(priors.keys() - scored)
        numbers = [families.numbers_of(net.distributions[v]) for v in plain + scored]
        bounds = offsets([part.size for part in numbers]).tolist()
        self.spans = {v: slice(*pair) for v, pair in zip(plain + scored, pairwise(bounds))}
        self.size = bounds[len(plain)]
        """The number of weights."""
        self.own = np.concatenate([np.empty(0), *(part.ravel() for part in numbers)])
        """The network's present parameters."""
        self.prior = np.concatenate([np.empty(0), *(priors[v].ravel() for v in plain)])
        shapes = np.array([part.shape for part in numbers[: len(plain)]], np.int64).reshape(-1, 2)
        self._widths = shapes[:, 1].repeat(shapes[:, 0])
        self._rows = offsets(self._widths)[:-1]

        wires = [(t, s + self.spans[v].start) for v in plain for t, s in families.wiring(net, v)]
        self._targets, self._sources = (
            np.concatenate([np.empty(0, np.int64), *(wire[end].ravel() for wire in wires)])
            for end in (0, 1)
        )
        self._constant = graph.values.copy()
        self._constant[self._targets] = 0
        self.logistics = [
            Logistic(item, span, slice(*graph.value_starts[v : v + 2]), centre, priors[v].ravel())
            for v, span in self.spans.items()
            if isinstance(item := net.distributions[v], Softmax)
            for centre in [self.own[span] * centred]
        ]

    def row_sums(self, weights: Floats) -> Floats:
        """For each weight, the sum of its row."""
        return np.add.reduceat(weights[: self.size], self._rows).repeat(self._widths)

    def normalised(self, vector: Floats) -> Floats:
        """With probabilities for weights. A row with no weight is the network's own."""
        result, sums = vector.copy(), self.row_sums(vector)
        result[: self.size] = self.own[: self.size]
        np.divide(vector[: self.size], sums, out=result[: self.size], where=sums > 0)
        return result

    def logs(self, point: Floats) -> Floats:
        """With the logarithm in place of each weight but a zero."""
        head = point[: self.size]
        return np.concatenate([np.log(np.where(head > 0, head, 1)), point[self.size :]])

    def from_logs(self, logs: Floats) -> Floats:
        """The normalised vector that has these logarithms for its weights, and these scores."""
        head = logs[: self.size]
        highest = np.maximum.reduceat(head, self._rows).repeat(self._widths)
        return self.normalised(np.concatenate([np.exp(head - highest), logs[self.size :]]))

    def valid(self, leap: Floats, origin: Floats) -> bool:
        return same_support(leap[: self.size], origin[: self.size])

    def values(self, point: Floats) -> Floats:
        """The factor graph's values at a normalised vector."""
        wired = np.bincount(self._targets, point[self._sources], len(self._constant))
        values = self._constant + wired
        for node in self.logistics:
            values[node.entries] = node.table(point[node.span])
        return values

    def log_prior(self, point: Floats) -> float:
        with np.errstate(divide="ignore"):
            logs = np.log(point[: self.size], out=np.zeros(self.size), where=self.prior > 0)
        return self.prior @ logs + sum(node.log_prior(point[node.span]) for node in self.logistics)

    def weights(self, point: Floats, values: Floats, counts: Floats) -> Floats:
        """The prior plus the expected count behind each parameter, given those of `values`."""
        entries = values[self._targets]
        shares = np.divide(
            point[self._sources], entries, out=np.ones(len(entries)), where=entries > 0
        )
        gathered = np.bincount(self._sources, counts[self._targets] * shares, self.size)
        scored = (node.precision + node.gather(counts[node.entries]) for node in self.logistics)
        return np.concatenate([gathered + self.prior, *scored])

    def maximise(self, point: Floats, values: Floats, counts: Floats) -> Floats:
        """The M-step."""
        vector = self.weights(point, values, counts)
        for node in self.logistics:
            vector[node.span] = node.maximise(point[node.span], counts[node.entries])
        return vector

    def gradient(self, point: Floats, values: Floats, counts: Floats) -> Floats:
        """Of the objective, by the logarithms of the weights and by the scores."""
        slope = self.weights(point, values, counts)
        slope[: self.size] -= point[: self.size] * self.row_sums(slope)
        for node in self.logistics:
            slope[node.span] = node.gradient(
                point[node.span], values[node.entries], counts[node.entries]
            )
        return slope

    def network(self, net: N, point: Floats, weights: Floats) -> N:
        """`net` at a normalised vector, with as much data behind each row as `weights` have."""
        counts = weights.copy()
        counts[: self.size] = point[: self.size] * self.row_sums(weights)
        fitted = []
        for v, span in self.spans.items():
            shape = -1, len(net.domain[v].states)
            numbers = point[span].reshape(shape), counts[span].reshape(shape)
            fitted.append(families.rebuilt(net.distributions[v], *numbers))
        return net.replace(*fitted)

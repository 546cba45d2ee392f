"""What a number or an additive node has learned so far, as the prior of an update."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from beliefnet.core.types import Floats
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Chunks, Rows, concatenated
from beliefnet.graphical.additive import columns_of
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.normal import Normal
from beliefnet.network.parameters import completions, normals
from beliefnet.network.parameters.mixed import NormalPrior, Refit
from beliefnet.network.parameters.revision import revised

STRENGTH = 10.0  # cases behind each row of a table or a term, where the model does not say
_REPLAYED = 2000  # rows, enough to show where the parents' values lie


class Past:
    """A network before an update. Where it has kept no moments, rows drawn from it stand in.

    The methods take the network after it has gained any new states.
    """

    def __init__(self, net: Any, decay: float, strength: float | None) -> None:
        self.net, self.decay, self.strength = net, decay, strength

    @cached_property
    def replayed(self) -> Chunks[Rows]:
        drawn = self.net.mixed.draws(self.net.mixed.case({}), _REPLAYED)
        return Chunks([Rows(drawn.codes, numbers=drawn.numbers)])

    def of_normal(self, net: BayesNet, v: int) -> NormalPrior:
        node: Normal = self.net.distributions[v]
        least, moments = normals.enough_cases(node), node.moments
        if moments is None or self.strength is not None:
            moments = self._implied(v)
            least = min(least, self.strength or STRENGTH)  # so what has no new rows stays as it is
        moments = normals.faded(moments, self.decay)
        sizes = [len(net.states(label)) for label in node.labels]
        added = [(0, new - old) for old, new in zip(moments.shape, sizes)]
        return NormalPrior(least, np.pad(moments, [*added, (0, 0), (0, 0)]))

    def _implied(self, v: int) -> Floats:
        node: Normal = self.net.distributions[v]
        rows = completions.family(self.replayed, self.net, [*self.net.parent_indices[v], v])
        assert rows.numbers is not None
        shape = [len(self.net.states(label)) for label in node.labels]
        cases = np.full(shape, self.strength or STRENGTH)
        if self.strength is None and node.cases is not None:
            cases = np.ones(shape)
            np.add.at(cases[None], (rows.codes[-1], *rows.codes[: len(shape)]), 1)
            cases *= node.cases / cases.sum()
        covariance = np.atleast_2d(np.cov(rows.numbers))
        return normals.implied_moments(node, cases, rows.numbers[:-1].mean(1), covariance[:-1, :-1])

    def of_additive(self, net: BayesNet, v: int) -> Refit:
        node: Any = net.distributions[v]
        cases = self.decay * (self.strength or node.cases or STRENGTH)
        past = completions.family(self.replayed, self.net, [*net.parent_indices[v], v])
        past = Rows(past.codes, np.full(len(past), cases / len(past)), numbers=past.numbers)

        def refit(_: Distribution, family: Sequence[Variable], rows: Rows) -> Distribution:
            both = concatenated([rows, past])
            columns = columns_of(family, both.codes, both.numbers)
            return revised(node, columns, both.cases, len(rows), self.strength or STRENGTH)

        return refit

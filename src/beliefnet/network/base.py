"""What a network's verbs may rely on, without importing the class that calls them."""

from functools import cached_property
from typing import TYPE_CHECKING

from beliefnet.graphical.bayes import BayesNet
from beliefnet.inference.evidence import Given, Likelihoods, by_name
from beliefnet.network.queries import Memory, Queryable

if TYPE_CHECKING:
    from beliefnet.inference.mixed.engine import MixedEngine
    from beliefnet.network.mixed_queries import MixedCase


class QueryableNet(Queryable, BayesNet):
    """A Bayesian network with its engines."""

    @cached_property
    def mixed(self) -> "MixedEngine":
        """The engine for numbers, and for nodes too wide for a table."""
        from beliefnet.inference.mixed.engine import MixedEngine

        return MixedEngine(self)

    def _mixed_case(
        self, given: Given | None, likelihood: Likelihoods | None, do: Given | None, memory: Memory
    ) -> "MixedCase":
        from beliefnet.network.mixed_queries import MixedCase

        net = self.intervene(do) if do is not None and by_name(do, "do") else self
        evidence = net.mixed.case(given, likelihood)
        return MixedCase(net, net.mixed, evidence, (given, likelihood, do), memory)

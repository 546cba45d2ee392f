"""What a network's verbs may rely on, without importing the class that calls them."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from beliefnet.core.types import Ints, Names
from beliefnet.core.variable import Variable
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.distribution import Distribution
from beliefnet.inference.evidence import Given, Likelihoods, by_name
from beliefnet.network.directions import check_intervention, was_searched
from beliefnet.network.queries import Memory, Queryable, targets_of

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

    def with_numbers_of(self, nodes: Iterable[Distribution]) -> Self:
        """A quick `replace`, for nodes that differ from their namesakes in numbers alone."""
        distributions = list(self.distributions)
        for node in nodes:
            distributions[self._indices[node.name]] = node
        twin = object.__new__(type(self))
        twin._set(**self._unchanging, distributions=tuple(distributions), tabular=self.tabular)
        if self.tabular:
            values = self.factor_graph.values.copy()
            for node, (places, parents) in zip(distributions, self._layout):
                values[places] = node.entries(parents)
            engine = self.engine.with_values(values)
            twin._set(engine=engine, factor_graph=engine.graph, _labeller=self._labeller)
        return twin

    @cached_property
    def _unchanging(self) -> dict[str, Any]:
        """The attributes that were not worked out from the distributions."""
        cls, own = type(self), vars(self).copy()
        del own["distributions"]
        return {k: x for k, x in own.items() if not isinstance(getattr(cls, k, 0), cached_property)}

    @cached_property
    def _layout(self) -> list[tuple[Ints, list[Variable]]]:
        return [(self.entries(v), self.parent_variables(n)) for v, n in enumerate(self.variables)]

    def _check_intervention(self, do: Given, targets: Names, *evidence: Any) -> None:
        if was_searched(self):
            asked = (
                None if targets is None else [self.variables[v] for v in targets_of(self, targets)]
            )
            known = [name for findings in evidence for name in by_name(findings)]
            check_intervention(self, by_name(do, "do"), asked, known)

    def _mixed_case(
        self, given: Given | None, likelihood: Likelihoods | None, do: Given | None, memory: Memory
    ) -> "MixedCase":
        from beliefnet.network.mixed_queries import MixedCase

        net = self.intervene(do) if do is not None and by_name(do, "do") else self
        evidence = net.mixed.case(given, likelihood)
        return MixedCase(net, net.mixed, evidence, (given, likelihood, do), memory)

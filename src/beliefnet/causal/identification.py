"""From a causal graph to the columns that identify an effect: a back-door set, or a front door."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from beliefnet.core import graph
from beliefnet.core.errors import ModelError, listing, unknown
from beliefnet.core.graph import Parents
from beliefnet.graphical.bayes import BayesNet
from beliefnet.network.structure.constraints import Arcs, NameIndex, parents_of


class Door(NamedTuple):
    adjusted: tuple[str, ...]
    mediators: tuple[str, ...] = ()
    """Those of a front door."""


def read_graph(given: BayesNet | Arcs) -> tuple[Sequence[str], Parents]:
    """The names and the parents in a network, or in a list of (parent, child) arcs."""
    if isinstance(given, BayesNet):
        return given.variables, given.parent_indices
    try:
        arcs = list(given)
        names = list(dict.fromkeys(str(end) for arc in arcs for end in arc))
    except TypeError:
        raise ModelError("the graph must be a Network, or (parent, child) arcs") from None
    parents = parents_of(NameIndex(names).arcs(arcs, "an arc of the graph"))
    graph.topological_order(parents, names)
    return names, parents


def outcome_last(parents: Parents, treatment: int, outcome: int) -> Parents:
    """With every arc turned round by which the outcome leads to the treatment."""
    turned = [list(above) for above in parents]
    for v in graph.reachable(parents, [treatment]):
        if outcome in parents[v]:
            turned[v].remove(outcome)
            turned[outcome].append(v)
    return turned


class Identification:
    """One question put to a graph. Variables that are not `observed` are hidden."""

    def __init__(
        self,
        names: Sequence[str],
        parents: Parents,
        observed: Collection[str],
        treatment: str,
        outcome: str,
        groups: Collection[str] = (),
    ) -> None:
        for name in (treatment, outcome, *groups):
            if name not in names:
                raise unknown("variable", name, names, "in the graph")
        self.names, self.parents = names, parents
        self.treatment, self.outcome = names.index(treatment), names.index(outcome)
        self.groups = {names.index(name) for name in groups}
        self.hidden = {v for v, name in enumerate(names) if name not in observed}
        self.affected = graph.reachable(graph.children_of(parents), [self.treatment])
        if self.outcome in graph.reachable(parents, [self.treatment]):
            raise ModelError(
                f"in this graph {outcome!r} is a cause of {treatment!r}, not an effect"
            )
        if self.groups & self.affected:
            raise ModelError(f"{treatment!r} affects {listing(groups)}, so that cannot form groups")

    def door(self, cautious: bool = False) -> Door:
        """With `cautious`, the graph may lack arcs, so causes of the treatment alone are kept."""
        ends = {self.treatment, self.outcome}
        ancestors = graph.reachable(self.parents, ends | self.groups) - self.hidden - ends
        # If any set closes the back doors, this one does (van der Zander and others, 2019).
        earlier = ancestors - self.affected
        if self.outcome not in self._confounded(earlier):
            return Door(self._named(self._pruned(earlier, ends if cautious else {self.outcome})))
        for adjusted in (self.groups, earlier):
            if mediators := self._front_door(ancestors - adjusted, adjusted):
                return Door(self._named(adjusted), self._named(mediators))
        raise ModelError(self._obstacle(earlier))

    def _confounded(self, given: set[int]) -> set[int]:
        """The variables that an open path joins to the treatment through an arc into it."""
        return graph.d_connected(self._without_arcs_from({self.treatment}), [self.treatment], given)

    def _without_arcs_from(self, causes: set[int]) -> Parents:
        return [[parent for parent in above if parent not in causes] for above in self.parents]

    def _pruned(self, adjusted: set[int], ends: set[int]) -> set[int]:
        """Without those that tell nothing more of `ends`, and so could only widen the interval."""
        for v in sorted(adjusted - self.groups):
            given = ((adjusted - {v}) | {self.treatment}) - ends
            if v not in graph.d_connected(self.parents, ends, given):
                adjusted = adjusted - {v}
        return adjusted

    def _front_door(self, candidates: set[int], adjusted: set[int]) -> set[int]:
        """Mediators that carry the whole effect and are confounded with neither end, or none.

        A candidate that fails cannot pass in any smaller set (Jeong, Tian and Bareinboim, 2022).
        """
        mediators = candidates - self._confounded(adjusted)
        while failing := self._failing(mediators, adjusted):
            mediators -= failing
        if not self._intercept(mediators):
            return set()
        for v in sorted(mediators):
            fewer = mediators - {v}
            if self._intercept(fewer) and not self._failing(fewer, adjusted):
                mediators = fewer
        return mediators

    def _failing(self, mediators: set[int], adjusted: set[int]) -> set[int]:
        """Those with an open back door to the outcome, given the treatment."""
        cut = self._without_arcs_from(mediators)
        return mediators & graph.d_connected(cut, [self.outcome], adjusted | {self.treatment})

    def _intercept(self, mediators: set[int]) -> bool:
        """Whether every directed path from the treatment to the outcome meets one of them."""
        cut = [() if v in mediators else above for v, above in enumerate(self.parents)]
        return self.treatment not in graph.reachable(cut, [self.outcome])

    def _obstacle(self, adjusted: set[int]) -> str:
        treatment, outcome = self.names[self.treatment], self.names[self.outcome]
        between = self._confounded(adjusted) & self.hidden
        between &= graph.d_connected(self.parents, [self.outcome], adjusted | {self.treatment})
        return (
            f"the effect of {treatment!r} on {outcome!r} has no back-door set and no front door: "
            f"the hidden {listing(self._named(between))} confounds them whatever is adjusted for, "
            "and no unconfounded columns carry the whole effect. Measure what is hidden, or use "
            "an experiment"
        )

    def _named(self, variables: set[int]) -> tuple[str, ...]:
        return tuple(self.names[v] for v in sorted(variables))

"""A Bayesian network as a checked value. `Network` adds the verbs that users call."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from beliefnet.core import arrays, checks, graph
from beliefnet.core.errors import ModelError, listing
from beliefnet.core.types import Document, Floats, Ints
from beliefnet.core.variable import Variable
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.graphical.model import GraphicalModel, parts
from beliefnet.graphical.record import Record
from beliefnet.graphical.table import Table

_MADE_OF = "a network is made of Tables and their kin"
_MISSING = ("missing", "absent", "unobserved", "unknown", "not observed")
_OBSERVED = ("observed", "present", "seen", "known", "not missing")


class BayesNet(GraphicalModel):
    """One conditional distribution for each variable, with no cycle among them.

    `indicators` maps a variable to the one that records whether it was observed, for models of
    why values are missing. An indicator's states are (missing, observed), in that order.
    """

    kind = "network"
    name: str
    distributions: tuple[Distribution, ...]
    """That of each variable, in order."""
    parent_indices: tuple[tuple[int, ...], ...]
    record: Record | None = None
    """Of the table that it was learned from."""

    @checks.public
    def __init__(
        self,
        distributions: Iterable[Distribution],
        name: str = "",
        indicators: Mapping[str, str] | None = None,
    ) -> None:
        distributions = parts(distributions, Distribution, _MADE_OF)
        if not isinstance(name, str):
            raise ModelError(f"a network's name must be text, not {name!r}")
        super().__init__([item.variable for item in distributions])
        parents = tuple([self._parents_of(item.name, item.parents) for item in distributions])
        graph.topological_order(parents, self.variables)
        checked = []
        for item, indices in zip(distributions, parents):
            above = [self.domain[index] for index in indices]
            if self.numeric:
                _check_numeric_parents(item, above)
            checked.append(item.resolved(above))
            checked[-1].check(above)
        self._set(distributions=tuple(checked), parent_indices=parents, name=name)
        self._set(_indicators=self._checked(indicators or {}))
        for indicator in self._indicators.values():
            first, second = (str(state).lower() for state in self.states(indicator))
            if first in _OBSERVED or second in _MISSING:
                raise ModelError(f"the indicator {indicator!r} needs the order (missing, observed)")

    def _checked(self, indicators: Mapping[str, str]) -> dict[str, str]:
        for watched, indicator in indicators.items():
            if self.index(watched) == self.index(indicator) or len(self.states(indicator)) != 2:
                raise ModelError(
                    f"the indicator of {watched!r} must be another, two-state variable"
                )
        return {str(watched): str(indicator) for watched, indicator in indicators.items()}

    @cached_property
    def arcs(self) -> tuple[tuple[str, str], ...]:
        """Every (parent, child) pair."""
        return tuple((parent, item.name) for item in self.distributions for parent in item.parents)

    @cached_property
    def tabular(self) -> bool:
        """Whether it has no numbers and only small tables, so that `factor_graph` serves best."""
        others = (item for item in self.distributions if not isinstance(item, Table))
        return not self.numeric and all(d.is_tabular(self.parent_variables(d.name)) for d in others)

    @cached_property
    def free_parameters(self) -> int:
        """How many numbers the data must settle."""
        return sum(d.free_parameters(self.parent_variables(d.name)) for d in self.distributions)

    def distribution(self, name: str) -> Distribution:
        """The `Table`, or other distribution, of the variable of this name."""
        return self.distributions[self.index(name)]

    def parents(self, name: str) -> tuple[str, ...]:
        """The parents of the variable of this name, in the order of its table's axes."""
        return self.distribution(name).parents

    def parent_variables(self, name: str) -> list[Variable]:
        return [self.domain[parent] for parent in self.parent_indices[self.index(name)]]

    def children(self, name: str) -> tuple[str, ...]:
        """The variables that have the one of this name as a parent."""
        return tuple([self.variables[child] for child in self._child_indices[self.index(name)]])

    @cached_property
    def _child_indices(self) -> list[list[int]]:
        return graph.children_of(self.parent_indices)

    def table(self, name: str) -> Floats:
        """The full conditional table. Axes: the parents in order, then the variable."""
        return self.distribution(name).dense(self.parent_variables(name))

    def replace(self, *distributions: Distribution) -> Self:
        """A network with these distributions in place of their namesakes, or added at the end."""
        merged = {item.name: item for item in (*self.distributions, *distributions)}
        replaced = {item.name for item in distributions}
        for item in distributions:
            old = self.states(item.name) if item.name in self._indices else item.states
            if old != item.states and set(old) == set(item.states):
                self._refuse_reordering(item.name, replaced)
        net = type(self)(merged.values(), self.name).with_indicators(self._indicators)
        net._set(record=self.record and replace(self.record, edited=True))
        return net

    def with_record(self, record: Record | None) -> Self:
        twin = copy.copy(self)
        twin._set(record=record)
        return twin

    def _refuse_reordering(self, name: str, replaced: set[str]) -> None:
        """Tables go by position, so those that stay would silently change their meaning."""
        readers = [child for child in self.children(name) if child not in replaced]
        if readers or name in self._indicators.values():
            raise ModelError(
                f"{name!r} has the states {self.states(name)}, and "
                f"{listing(readers) or 'its use as an indicator'} would misread another order; "
                "keep the order, or replace its children in the same call"
            )

    def with_indicators(self, indicators: Mapping[str, str]) -> Self:
        """With these indicators. Whatever their labels, the first state means missing."""
        twin = copy.copy(self)
        twin._set(_indicators=self._checked(indicators))
        return twin

    @cached_property
    def factor_graph(self) -> FactorGraph:
        """Factor v is the last link of variable v. All other links follow, in the same order."""
        if self.numeric:
            raise ModelError(
                f"this needs a network of labels alone, but it has the numbers "
                f'{listing(v.name for v in self.numeric)}; learn it with bins="auto"'
            )
        count = len(self.domain)
        scopes: list[Sequence[int]] = [()] * count
        tables: list[Floats] = [np.empty(0)] * count
        for index, (item, parents) in enumerate(zip(self.distributions, self.parent_indices)):
            above = [self.domain[parent] for parent in parents]
            links = item.links(above)
            if not links:
                scopes[index], tables[index] = (*parents, index), item.dense(above)
                continue
            *inner, last = links
            known = list(parents)
            for link in inner:
                known.append(len(scopes))
                scopes.append([*(known[i] for i in link.inputs), known[-1]])
                tables.append(link.table)
            scopes[index], tables[index] = [*(known[i] for i in last.inputs), index], last.table
        return FactorGraph.build([t.shape[-1] for t in tables], scopes, tables, directed=True)

    def entries(self, index: int) -> Ints:
        """Where the `entries` of a variable's distribution lie in `factor_graph.values`."""
        starts = self.factor_graph.value_starts
        last = np.arange(starts[index], starts[index + 1])
        if len(self.factor_graph) == len(self.domain):
            return last
        begin, end = starts[self._inner_links[index : index + 2]]
        return np.concatenate([np.arange(begin, end), last])

    @cached_property
    def _inner_links(self) -> Ints:
        """The factor at which each variable's other links begin."""
        chains = (item.links(self.parent_variables(item.name)) for item in self.distributions)
        return len(self.domain) + arrays.offsets([len(links[:-1]) for links in chains])

    def to_dict(self) -> Document:
        variables = [item.to_dict() for item in self.distributions]
        document = {"name": self.name, "variables": variables, "indicators": dict(self.indicators)}
        return document | ({"record": self.record.to_dict()} if self.record else {})

    @classmethod
    def from_dict(cls, document: Document) -> Self:
        distributions = []
        for number, item in enumerate(document["variables"], 1):
            try:
                distributions.append(Distribution.from_dict(item))
            except Exception as error:
                name = item.get("name") if isinstance(item, dict) else None
                error.add_note(f"in the variable {name or number!r}")  # `load` reports it
                raise
        net = cls(distributions, document["name"]).with_indicators(document["indicators"])
        record = document.get("record")
        return net.with_record(None if record is None else Record.from_dict(record))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, BayesNet)
            and self.distributions == other.distributions
            and self.indicators == other.indicators
        )

    def __hash__(self) -> int:
        return hash(self.variables)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self.domain):,} variables, {len(self.arcs):,} arcs>"


def _check_numeric_parents(item: Distribution, parents: Sequence[Variable]) -> None:
    numeric = [parent.name for parent in parents if parent.numeric]
    if numeric and not item.takes_numbers:
        raise ModelError(
            f"{item.name!r} is a {item.kind} node, whose parents must be labels, not "
            f"{listing(numeric)}; a Softmax or a Normal can depend on a number"
        )

"""An influence diagram as a checked value. `InfluenceDiagram` adds the verbs that users call."""

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core import arrays, checks, graph
from beliefnet.core.errors import ModelError, listing
from beliefnet.core.model import Immutable
from beliefnet.core.types import Document, Floats
from beliefnet.core.variable import Variable
from beliefnet.graphical import keyed
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.distribution import Distribution, States, variable_of
from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.graphical.model import GraphicalModel
from beliefnet.graphical.table import Table

UTILITY_STATES = ("value",)  # a utility has a variable only for its name, title and position
_MOST_UTILITY = 1e100  # so that no sum overflows


class _Node(Immutable):
    """What decisions and utilities share with a `Distribution`."""

    kind: str
    variable: Variable
    name: str
    parents: tuple[str, ...]

    def __init__(self, variable: Variable, parents: Sequence[str]) -> None:
        parents = checks.names(parents)
        if len(set(parents)) < len(parents):
            raise ModelError(f"{variable.name!r} lists a parent twice")
        self._set(variable=variable, name=variable.name, parents=parents)

    def to_dict(self) -> Document:
        return self.variable.to_dict() | {"kind": self.kind, "parents": list(self.parents)}

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, _Node)
            and (self.kind, self.variable, self.parents)
            == (other.kind, other.variable, other.parents)
            and self.to_dict().get("values") == other.to_dict().get("values")
        )

    def __hash__(self) -> int:
        return hash((self.variable, self.parents))

    def __repr__(self) -> str:
        given = f" | {', '.join(self.parents)}" if self.parents else ""
        return f"<{type(self).__name__} {self.name}{given}>"


@checks.public
class Decision(_Node):
    """A choice in an influence diagram.

    - `name`: of the decision.
    - `states`: the options.
    - `parents`: what is known when it is made.
    """

    kind = "decision"

    def __init__(self, name: str, states: States, parents: Sequence[str] = ()) -> None:
        super().__init__(variable_of(name, states), parents)
        self._set(states=self.variable.states)


@checks.public
class Utility(_Node):
    """A gain, or if negative a cost. A diagram's utilities add up.

    - `name`: of the utility.
    - `values`: an axis for each parent, or a number for each tuple of the parents' labels.
    - `parents`: the chance nodes and decisions that it depends on.
    """

    kind = "utility"
    values: Floats
    _keys: tuple[keyed.Key, ...] | None = None
    """Of the values, until a diagram tells the order of the parents' states."""

    def __init__(
        self,
        name: str | Variable,
        values: ArrayLike | Mapping[Any, Any],
        parents: Sequence[str] = (),
    ) -> None:
        variable = name if isinstance(name, Variable) else variable_of(name, UTILITY_STATES)
        super().__init__(replace(variable, states=UTILITY_STATES), parents)
        what = f"the utility {self.name!r}"
        if isinstance(values, Mapping):
            pairs = list(keyed.flattened(values, (), len(self.parents)))
            if not self.parents or any(len(key) != len(self.parents) for key, _ in pairs):
                raise ModelError(f"each key of {what} needs a label for each of its parents")
            self._set(_keys=tuple(key for key, _ in pairs))
            values = [value for _, value in pairs]
        self._set(values=arrays.numbers(values, what, signed=True))
        if np.abs(self.values).max(initial=0) > _MOST_UTILITY:
            raise ModelError(f"{what} holds a value past ±{_MOST_UTILITY:g}")

    def resolved(self, parents: Sequence[Variable]) -> Self:
        """Checked against its parents' states, and in their order."""
        if self._keys is not None:
            values = self.values[keyed.places(self.name, parents, self._keys)]
            return type(self)(self.variable, values, self.parents).resolved(parents)
        shape = tuple(len(parent.states) for parent in parents)
        if self.values.shape != shape:
            raise ModelError(
                f"the utility {self.name!r} has shape {self.values.shape}, but its parents "
                f"{list(self.parents)} need {shape}"
            )
        return self

    def to_dict(self) -> Document:
        fields = {key: value for key, value in super().to_dict().items() if key != "states"}
        return fields | {"values": self.values.tolist()}


Node = Distribution | Decision | Utility


class Diagram(GraphicalModel):
    """Chance nodes, decisions and utilities, with no cycle among them."""

    kind = "influence-diagram"
    name: str
    forgetting: bool
    nodes: tuple[Node, ...]
    parent_indices: tuple[tuple[int, ...], ...]
    decisions: tuple[Decision, ...]
    """In the order in which they are made: that of the arcs, and otherwise as listed."""
    utilities: tuple[Utility, ...]
    chance: BayesNet
    """The same variables, with a uniform root in place of each decision and utility."""

    @checks.public
    def __init__(
        self, nodes: Iterable[Node | BayesNet], name: str = "", forgetting: bool = False
    ) -> None:
        listed = list(_unpacked([nodes] if isinstance(nodes, BayesNet) else list(nodes)))
        super().__init__([node.variable for node in listed])
        parents = tuple(self._parents_of(node.name, node.parents) for node in listed)
        for node, above in zip(listed, parents):
            for parent in (listed[index] for index in above):
                if isinstance(parent, Utility):
                    raise ModelError(
                        f"the utility {parent.name!r} cannot be a parent of {node.name!r}"
                    )
        graph.topological_order(parents, self.variables)
        chance = BayesNet(map(_as_chance, listed), name)
        _check_tabular(chance)
        for index, node in enumerate(listed):
            if isinstance(node, Distribution):
                listed[index] = chance.distributions[index]
            elif isinstance(node, Utility):
                listed[index] = node.resolved([self.domain[parent] for parent in parents[index]])
        self._set(nodes=tuple(listed), parent_indices=parents, chance=chance, name=name)
        self._set(utilities=tuple(node for node in listed if isinstance(node, Utility)))
        self._set(decisions=tuple(_decisions_in_order(listed, parents)))
        self._set(forgetting=bool(forgetting))

    @property
    def factor_graph(self) -> FactorGraph:
        return self.chance.factor_graph

    @cached_property
    def arcs(self) -> tuple[tuple[str, str], ...]:
        """Every (parent, child) pair."""
        return tuple((parent, node.name) for node in self.nodes for parent in node.parents)

    def node(self, name: str) -> Node:
        """The chance node, decision or utility that has this `name`."""
        return self.nodes[self.index(name)]

    def table(self, name: str) -> Floats:
        """A utility's values, or a chance node's full table."""
        node = self.node(name)
        if isinstance(node, Decision):
            raise ModelError(f"{name!r} is a decision, so it has no table; `solve` finds a policy")
        return node.values if isinstance(node, Utility) else self.chance.table(name)

    def to_dict(self) -> Document:
        variables = [node.to_dict() for node in self.nodes]
        return {"name": self.name, "forgetting": self.forgetting, "variables": variables}

    @classmethod
    def from_dict(cls, document: Document) -> Self:
        return cls(map(_restored, document["variables"]), document["name"], document["forgetting"])

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Diagram)
            and self.nodes == other.nodes
            and self.forgetting == other.forgetting
        )

    def __hash__(self) -> int:
        return hash(self.variables)


def _unpacked(items: Sequence[Node | BayesNet]) -> Iterator[Node]:
    decisions = {item.name: item for item in items if isinstance(item, Decision)}
    for item in items:
        if isinstance(item, Node):
            yield item
        elif isinstance(item, BayesNet):
            for node in item.distributions:
                if node.name not in decisions:
                    yield node
                elif node.states != decisions[node.name].variable.states:
                    raise ModelError(
                        f"the decision {node.name!r} needs the network's states, in their order: "
                        + listing(node.states)
                    )
        else:
            raise ModelError(f"a diagram is made of Tables, Decisions and Utilities, not {item!r}")


def _as_chance(node: Node) -> Distribution:
    if node.variable.numeric:
        raise ModelError(
            f"{node.name!r} is a number, and an influence diagram takes only labels; leave it "
            'out, or learn the network with bins="auto"'
        )
    if isinstance(node, Distribution):
        return node
    size = len(node.variable.states)
    return Table(node.name, node.variable, np.full(size, 1 / size))


def _check_tabular(net: BayesNet) -> None:
    for node in net.distributions:
        if not node.is_tabular(net.parent_variables(node.name)):
            raise ModelError(
                f"{node.name!r} has too many parents for a table, which an influence diagram "
                'needs; learn from fewer columns, or with tables="full". The network\'s own '
                "`recommend` ranks the options of one choice without a table"
            )


def _decisions_in_order(nodes: Sequence[Node], parents: graph.Parents) -> Iterator[Decision]:
    """A topological order that takes a decision only when no other kind of node is ready."""
    children, waiting = graph.children_of(parents), [len(above) for above in parents]
    keys = [(isinstance(node, Decision), index) for index, node in enumerate(nodes)]
    ready = sorted(key for key, count in zip(keys, waiting) if not count)
    while ready:
        _, index = heapq.heappop(ready)
        if isinstance(node := nodes[index], Decision):
            yield node
        for child in children[index]:
            waiting[child] -= 1
            if not waiting[child]:
                heapq.heappush(ready, keys[child])


def _restored(document: Document) -> Node:
    if document["kind"] == Decision.kind:
        return Decision(document["name"], Variable.from_dict(document), document["parents"])
    if document["kind"] == Utility.kind:
        variable = Variable.from_dict(document | {"states": UTILITY_STATES})
        return Utility(variable, document["values"], document["parents"])
    return Distribution.from_dict(document)

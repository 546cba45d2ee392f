"""Plans for a graph's structure: for one case, or for rows that share a pattern of gaps."""

import math
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np

from beliefnet.core.arrays import offsets
from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.inference.exact import costs
from beliefnet.inference.exact.contraction import ContractionTree, contract
from beliefnet.inference.exact.lowering import lower
from beliefnet.inference.exact.ordering import find_order
from beliefnet.inference.exact.schedule import KEEP, MAXIMISE, SUM, Goal, Schedule, Subgraph
from beliefnet.inference.exact.support import mark_ancestors
from beliefnet.inference.exact.triangulation import Order

T = TypeVar("T")
Mode = Literal["marginals", "counts", "best", "joint"]

_MOST_KEPT = 512  # plans
_LOCK = threading.Lock()


@dataclass(frozen=True, eq=False)
class Draft:
    """A plan whose cost is known, and which has not yet taken any memory to speak of."""

    graph: FactorGraph
    goal: Goal
    part: Subgraph
    order: Order
    tree: ContractionTree | None
    """None if the order is past all hope."""

    @property
    def bytes(self) -> float:
        return self.tree.bytes if self.tree else math.inf

    @property
    def products(self) -> float:
        return self.tree.products if self.tree else math.inf

    def states(self, v: int) -> Ints:
        """Those that are left to a variable."""
        return self.part.states[self.graph.state_starts[v] :][: self.part.widths[v]]

    def lower(self, lanes: int = 1) -> Schedule:
        """This takes the memory. The schedule shares the tree's records, so call it once."""
        assert self.tree is not None
        return lower(self.graph.topology, self.goal, self.part, self.tree, lanes)


class Planner:
    """Sees a graph's structure and never its values, so EM's passes share one."""

    def __init__(self, graph: FactorGraph, routes: costs.Routes | None = None) -> None:
        self.graph = graph
        self.routes = routes or costs.Routes()
        self.nothing = np.zeros(len(graph.sizes), np.bool_)
        firsts = graph.state_starts[:-1].repeat(graph.sizes)
        self.all_states = np.arange(len(firsts)) - firsts
        self.no_likelihood = np.ones(len(self.all_states))
        self.cost = costs.planning(graph)
        self._kept: dict[Hashable, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Planner, (self.graph, self.routes)  # plans are quicker to make again than to send

    def keep(self, key: Hashable, make: Callable[[], T]) -> T:
        """`make()`, remembered while `key` is among the most recent."""
        try:
            return self._kept[key]
        except KeyError:
            made = make()
        with _LOCK:
            if len(self._kept) >= _MOST_KEPT:
                del self._kept[next(iter(self._kept))]
            return self._kept.setdefault(key, made)

    def goal(self, mode: Mode, wanted: tuple[int, ...] | None = None) -> Goal:
        """The goal for these variables, in this order; None means all."""
        return self.keep((mode, wanted), lambda: self._goal(mode, wanted))

    def _goal(self, mode: Mode, wanted: tuple[int, ...] | None) -> Goal:
        sizes = self.graph.sizes
        chosen = np.arange(len(sizes)) if wanted is None else np.array(wanted, np.int64)
        mask = self._mask(chosen)
        stages = np.where(mask, {"best": MAXIMISE, "joint": KEEP}.get(mode, SUM), SUM)
        written = chosen if mode in ("marginals", "best") else chosen[:0]
        targets, firsts = np.full(len(sizes), -1), offsets(sizes[written])
        targets[written] = firsts[:-1]
        return Goal(mask, stages, targets, int(firsts[-1]), mode == "best", mode == "counts")

    def goal_in_place(self, wanted: Sequence[int] | None) -> Goal:
        """Some marginals, each written where it would stand among all of them."""
        every = self.goal("marginals")
        return every if wanted is None else every.only(self._mask(list(wanted)))

    def _mask(self, variables: list[int] | Ints) -> Bools:
        mask = self.nothing.copy()
        mask[variables] = True
        return mask

    def relevant(self, variables: Bools) -> Bools:
        """The factors that can matter to a question about these variables."""
        if not self.graph.directed:
            return np.ones(len(self.graph), np.bool_)
        marked = variables.copy()
        mark_ancestors(self.graph.topology, marked)
        return marked

    def sinks(self, variables: Bools) -> Ints:
        """Those of the variables that are not an ancestor of another of them."""
        graph = self.graph
        is_parent = self.relevant(variables).repeat(np.diff(graph.scope_starts))
        is_parent[graph.scope_starts[1:] - 1] = False
        return np.setdiff1d(np.flatnonzero(variables), graph.scopes[is_parent])

    def for_rows(self, goal: Goal, always: Bools, sometimes: Bools, uses: float) -> Draft:
        """For rows that all observe the variables `always`, and may observe those `sometimes`."""
        active = self.relevant(goal.wanted | always | sometimes)
        widths = np.where(always, 1, self.graph.sizes)
        soft = sometimes | (goal.targets >= 0)
        return self.draft(goal, Subgraph(active, self.all_states, widths, always, soft), uses)

    def draft(self, goal: Goal, part: Subgraph, uses: float = 1.0) -> Draft:
        graph = self.graph
        if graph.directed:
            part.widths[~part.active] = 1  # barren variables take no part
        order = find_order(graph, part.active, part.widths, goal.stages, uses, self._hint)
        if order.entries == math.inf:
            return Draft(graph, goal, part, order, None)
        return Draft(graph, goal, part, order, contract(graph.topology, part, goal.stages, order))

    def _hint(self, entries: float) -> Floats:
        """An order for the whole graph, which is a good start for any part of it.

        The effort follows the size of the part, so that an easy case of a hard graph is soon done.
        Parts whose entries have as many digits share one search.
        """
        most = 10.0 ** math.ceil(math.log10(min(entries, costs.MOST_FOR_HINT)))
        return self.keep(("hint", most), lambda: self._priorities(most))

    def _priorities(self, most: float) -> Floats:
        graph = self.graph
        active, stages = np.ones(len(graph), np.bool_), np.full_like(graph.sizes, SUM)
        order = find_order(graph, active, graph.sizes, stages, costs.USES_AS_HINT, most=most)
        priorities = np.zeros(len(graph.sizes))
        priorities[order.variables] = np.arange(1, len(order.variables) + 1)
        return priorities

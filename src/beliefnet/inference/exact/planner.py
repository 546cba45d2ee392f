"""Plans for a graph's structure: for one case, or for rows that share a pattern of gaps."""

import math
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeVar

import numpy as np

from beliefnet.core.arrays import offsets
from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.inference.exact import schedule as p
from beliefnet.inference.exact.contraction import ContractionTree, contract
from beliefnet.inference.exact.lowering import lower
from beliefnet.inference.exact.ordering import Order, find_order
from beliefnet.inference.exact.schedule import Schedule
from beliefnet.inference.exact.support import mark_ancestors

T = TypeVar("T")
Mode = Literal["marginals", "counts", "best", "joint"]

_MOST_KEPT = 512  # plans
_LOCK = threading.Lock()


@dataclass(frozen=True, eq=False)
class Goal:
    """What is asked, whatever the evidence."""

    mode: Mode
    wanted: Bools
    stages: Ints
    targets: Ints
    """The first output row of each variable, or -1."""
    outputs: int


@dataclass(frozen=True, eq=False)
class Draft:
    """A plan whose cost is known, and which has not yet taken any memory to speak of."""

    graph: FactorGraph
    goal: Goal
    active: Bools
    states: Ints
    widths: Ints
    sliced: Bools
    order: Order
    tree: ContractionTree | None
    """None if the order is past all hope."""

    @property
    def bytes(self) -> float:
        return self.tree.bytes if self.tree else math.inf

    @property
    def products(self) -> float:
        return self.tree.products if self.tree else math.inf

    def lower(self, lanes: int = 1) -> Schedule:
        assert self.tree is not None
        return lower(
            self.graph, self.tree, self.order.variables, self.states, self.widths, self.sliced,
            self.goal.targets, lanes, self.goal.mode == "counts",
        )  # fmt: skip


class Planner:
    """Sees a graph's structure and never its values, so EM's passes share one."""

    def __init__(self, graph: FactorGraph) -> None:
        self.graph = graph
        self.nothing = np.zeros(len(graph.sizes), np.bool_)
        firsts = graph.state_starts[:-1].repeat(graph.sizes)
        self.all_states = np.arange(len(firsts)) - firsts
        self.no_likelihood = np.ones(len(self.all_states))
        self.cost = 40_000.0 + 600 * len(graph)
        """About how many nanoseconds it takes to plan for one case."""
        self._kept: dict[Hashable, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Planner, (self.graph,)  # plans are quicker to make again than to send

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
        mask = self.nothing.copy()
        mask[chosen] = True
        stage = {"best": p.MAXIMISE, "joint": p.KEEP}.get(mode, p.SUM)
        targets, firsts = np.full(len(sizes), -1), offsets(sizes[chosen])
        if mode in ("counts", "joint"):
            return Goal(mode, mask, mask * stage, targets, 0)
        targets[chosen] = firsts[:-1]
        return Goal(mode, mask, mask * stage, targets, int(firsts[-1]))

    def goal_in_place(self, wanted: Sequence[int] | None) -> Goal:
        """Some marginals, each written where it would stand among all of them."""
        every = self.goal("marginals")
        if wanted is None:
            return every
        mask = self.nothing.copy()
        mask[list(wanted)] = True
        return replace(every, wanted=mask, targets=np.where(mask, every.targets, -1))

    def relevant(self, variables: Bools) -> Bools:
        """The factors that can matter to a question about these variables."""
        if not self.graph.directed:
            return np.ones(len(self.graph), np.bool_)
        marked = variables.copy()
        mark_ancestors(self.graph.scope_starts, self.graph.scopes, marked)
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
        return self.draft(goal, active, self.all_states, widths, always, soft, uses)

    def draft(
        self, goal: Goal, active: Bools, states: Ints, widths: Ints, sliced: Bools, soft: Bools,
        uses: float = 1.0,
    ) -> Draft:  # fmt: skip
        graph = self.graph
        if graph.directed:
            widths = np.where(active, widths, 1)
        order = find_order(graph, active, widths, goal.stages, uses, lambda: self._priorities)
        hopeless = order.entries == math.inf
        tree = None if hopeless else contract(graph, active, widths, goal.stages, soft, order)
        return Draft(graph, goal, active, states, widths, sliced, order, tree)

    @cached_property
    def _priorities(self) -> Floats:
        """A well-searched order for the whole graph, which is a good start for any part of it."""
        graph = self.graph
        order = find_order(graph, np.ones(len(graph), np.bool_), graph.sizes, 0 * graph.sizes, 10)
        priorities = np.zeros(len(graph.sizes))
        priorities[order.variables] = np.arange(1, len(order.variables) + 1)
        return priorities

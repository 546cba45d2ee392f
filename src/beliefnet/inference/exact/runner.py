"""One graph's numbers, the memory budget, and the running of plans over them."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from beliefnet.core import text, threads
from beliefnet.core.errors import TooLarge
from beliefnet.core.types import MISSING, Bools, Codes, Floats, Ints
from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.inference.exact.planner import Draft, Goal, Planner
from beliefnet.inference.exact.propagation import propagate
from beliefnet.inference.exact.schedule import Schedule
from beliefnet.inference.exact.support import narrow, row_masks

NONE = np.empty(0)

_KEPT_WORKSPACE = 1 << 23  # floats that a thread holds on to between calls
_thread = threading.local()
_ONE_AT_A_TIME, _ANY_NUMBER = threading.Lock(), nullcontext()


def workspace(space: int) -> Floats:
    """Room for this many floats, starting on a cache line. It is the calling thread's own."""
    work = getattr(_thread, "work", NONE)
    if len(work) < space:
        work = np.empty(max(space, min(2 * space, _KEPT_WORKSPACE)) + 8)
        work = work[-work.ctypes.data % 64 // 8 :]
        if space <= _KEPT_WORKSPACE:
            _thread.work = work
    return work


@dataclass(frozen=True, eq=False)
class Runner:
    """Plans for single cases, which may use the zeros among the numbers, and runs any plan."""

    graph: FactorGraph
    planner: Planner
    memory: float

    def unobserved(self) -> Codes:
        """A fresh case in which nothing is known."""
        return self._unobserved.copy()

    def afford(self, needed: float, what: str = "exact inference") -> None:
        if needed > self.memory:
            raise TooLarge(
                f"{what} would need {text.size(needed)} of memory, "
                f"and the budget is {text.size(self.memory)}"
            )

    def draft(self, goal: Goal, known: Codes, likelihood: Floats | None = None) -> Draft | None:
        """A plan for this case alone, or None if its zeros already show it to be impossible."""
        planner, soft = self.planner, self._weighted(likelihood)
        active = planner.relevant(goal.wanted | soft | (known >= 0))
        if (support := self._support(active, known, likelihood)) is None:
            return None
        soft = soft | goal.wanted if goal.mode == "best" else soft
        return planner.draft(goal, active, *support, planner.nothing, soft)

    def drafts(self, goal: Goal, known: Codes, likelihood: Floats | None = None) -> Iterable[Draft]:
        """Plans that together fill the goal's outputs; none if the case is seen to be impossible.

        Below the evidence, a variable depends on its own ancestors alone. Where one plan for all
        such variables is dear, a plan for each childless one can be far cheaper.
        """
        whole = self.draft(goal, known, likelihood)
        if whole is None:
            return []
        if goal.mode != "marginals" or not self.graph.directed or whole.products < 1e6:
            return [whole]
        above = self.planner.relevant(self._weighted(likelihood) | (known >= 0))
        sinks = self.planner.sinks(goal.wanted & ~above)

        def parts() -> Iterator[Draft]:
            left = goal.wanted
            for sink in sinks:
                part = left & self.planner.relevant(above | (np.arange(len(left)) == sink))
                left = left & ~part
                piece = replace(goal, wanted=part, targets=np.where(part, goal.targets, -1))
                yield from filter(None, [self.draft(piece, known, likelihood)])

        cost = 2 * len(sinks) * self.planner.cost  # a product takes about a nanosecond
        bound = whole.products if whole.bytes <= self.memory else 1e11
        if len(sinks) < 2 or cost > bound:
            return [whole]
        for draft in parts():
            cost += draft.products
            if cost > bound or draft.bytes > self.memory:
                return [whole]
        return parts()  # planned again, since thousands of drafts are too large to keep

    def possible_states(self, known: Codes, likelihood: Floats | None) -> Bools:
        """The states that the evidence and the tables' zeros leave; none if they conflict."""
        possible, sizes = np.zeros(self.graph.state_starts[-1], np.bool_), self.graph.sizes
        if support := self._support(self.sparse, known, likelihood):
            states, widths = support
            listed = self.planner.all_states < widths.repeat(sizes)
            possible[(self.graph.state_starts[:-1].repeat(sizes) + states)[listed]] = True
        return possible

    def run(
        self, program: Schedule, codes: Codes, rows: Ints, log_evidence: Floats, outputs: Floats,
        maximise: bool = False, likelihood: Floats | None = None, weights: Floats = NONE,
        counts: Floats = NONE,
    ) -> Floats:  # fmt: skip
        """Run a program over some rows, as `propagate` describes. Returns the workspace."""
        work, space = workspace(program.space), program.space
        large = space > _KEPT_WORKSPACE and 8 * space * threads.count() > self.memory
        with _ONE_AT_A_TIME if large else _ANY_NUMBER:
            propagate(
                *program[:-1], work, self.graph.values, self.ranges,
                self.planner.no_likelihood if likelihood is None else likelihood,
                codes, rows, weights, maximise, log_evidence, outputs, counts,
            )  # fmt: skip
        return work

    def _weighted(self, likelihood: Floats | None) -> Bools:
        if likelihood is None:
            return self.planner.nothing
        return np.logical_or.reduceat(likelihood != 1, self.graph.state_starts[:-1])

    def _support(
        self, active: Bools, known: Codes, likelihood: Floats | None
    ) -> tuple[Ints, Ints] | None:
        graph = self.planner.graph
        weights = self.planner.no_likelihood if likelihood is None else likelihood
        states, widths = np.empty(len(weights), np.int64), np.empty(len(known), np.int64)
        possible = narrow(
            graph.state_starts, graph.scope_starts, graph.scopes, *self.row_masks, *graph.touches,
            self.sparse & active, known, weights, states, widths,
        )  # fmt: skip
        return (states, widths) if possible else None

    @cached_property
    def _unobserved(self) -> Codes:
        return np.full(len(self.graph.sizes), MISSING, np.int16)

    @cached_property
    def ranges(self) -> Floats:
        """Bounds on each factor's non-zero values."""
        values, firsts = self.graph.values, self.graph.value_starts[:-1]
        least = np.minimum.reduceat(np.where(values > 0, values, 1.0), firsts)
        return np.stack([least, np.maximum(np.maximum.reduceat(values, firsts), least)], axis=1)

    @cached_property
    def sparse(self) -> Bools:
        return np.logical_or.reduceat(self.graph.values == 0, self.graph.value_starts[:-1])

    @cached_property
    def row_masks(self) -> tuple[Ints, Ints]:
        return row_masks(self.graph) if self.sparse.any() else (np.empty(0, np.int64),) * 2

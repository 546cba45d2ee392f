"""One graph's numbers and memory budget, and the plans for single cases that they allow."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from beliefnet.core import text
from beliefnet.core.errors import TooLarge
from beliefnet.core.types import MISSING, Bools, Codes, Floats, Ints
from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.inference.exact import costs, memory
from beliefnet.inference.exact.log_propagation import propagate_in_logs
from beliefnet.inference.exact.planner import Draft, Planner
from beliefnet.inference.exact.propagation import propagate
from beliefnet.inference.exact.schedule import Goal, Schedule, Subgraph
from beliefnet.inference.exact.support import Zeros, find_zeros, narrow

NONE = np.empty(0)


class RowJob(NamedTuple):
    """Some rows and the places for their answers: the last arguments of `propagate`."""

    codes: Codes
    rows: Ints
    weights: Floats
    log_evidence: Floats
    posteriors: Floats
    counts: Floats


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

    def reserved(self, needed: float) -> AbstractContextManager[None]:
        """Take these bytes from the budget that all threads share."""
        self.afford(needed)
        if needed <= memory.TRIFLE:
            return nullcontext()
        return memory.ledger.reserved(needed, self.memory)

    def draft(
        self, goal: Goal, known: Codes, likelihood: Floats | None = None, uses: float = 1.0
    ) -> Draft | None:
        """A plan for this case alone, or None if its zeros already show it to be impossible.

        The search for its order is worth `uses` runs of it; with none, it takes the first order.
        """
        planner, soft = self.planner, self._weighted(likelihood)
        active = planner.relevant(goal.wanted | soft | (known >= 0))
        possible, states, widths = self._narrow(active, known, likelihood)
        if not possible:
            return None
        if goal.maximise:
            soft = soft | goal.wanted
        return planner.draft(goal, Subgraph(active, states, widths, planner.nothing, soft), uses)

    def drafts(self, goal: Goal, known: Codes, likelihood: Floats | None = None) -> Iterable[Draft]:
        """Plans that together fill the goal's outputs; none if the case is seen to be impossible.

        Below the evidence, a variable depends on its own ancestors alone. Where one plan for all
        such variables is dear, a plan for each childless one can be far cheaper.
        """
        whole = self.draft(goal, known, likelihood)
        if whole is None:
            return []
        separable = self.graph.directed and goal.outputs and not goal.maximise
        if not separable or whole.products < costs.LEAST_TO_SPLIT:
            return [whole]
        above = self.planner.relevant(self._weighted(likelihood) | (known >= 0))
        sinks = self.planner.sinks(goal.wanted & ~above)

        def parts() -> Iterator[Draft]:
            left = goal.wanted
            for sink in sinks:
                wanted = left & self.planner.relevant(above | (np.arange(len(left)) == sink))
                left = left & ~wanted
                yield from filter(None, [self.draft(goal.only(wanted), known, likelihood)])

        cost = 2 * len(sinks) * self.planner.cost
        bound = whole.products if whole.bytes <= self.memory else costs.MOST_WHEN_SPLIT
        if len(sinks) < 2 or cost > bound:
            return [whole]
        for draft in parts():
            cost += draft.products
            if cost > bound or draft.bytes > self.memory:
                return [whole]
        return parts()  # planned again, since thousands of drafts are too large to keep

    def possible_states(self, known: Codes, likelihood: Floats | None) -> Bools:
        """The states that the evidence and the tables' zeros leave; none if they conflict."""
        left, sizes = np.zeros(self.graph.state_starts[-1], np.bool_), self.graph.sizes
        possible, states, widths = self._narrow(self.zeros.sparse, known, likelihood)
        if possible:
            listed = self.planner.all_states < widths.repeat(sizes)
            left[(self.graph.state_starts[:-1].repeat(sizes) + states)[listed]] = True
        return left

    def run(self, schedule: Schedule, likelihood: Floats | None, *job: np.ndarray) -> Floats:
        """Run a schedule over the fields of a `RowJob`. Returns the workspace."""
        work = memory.workspace(schedule.space, self.memory)
        weights = self.planner.no_likelihood if likelihood is None else likelihood
        tables = self.graph.values, self.ranges, weights
        if schedule.maximise:
            propagate_in_logs(schedule, work, *tables, *job)
        elif not propagate(schedule, work, *tables, *job):
            codes, rows, row_weights, logs, *answers = job
            left = rows[np.isnan(logs[rows])]
            propagate_in_logs(schedule, work, *tables, codes, left, row_weights, logs, *answers)
        return work

    def _weighted(self, likelihood: Floats | None) -> Bools:
        if likelihood is None:
            return self.planner.nothing
        return np.logical_or.reduceat(likelihood != 1, self.graph.state_starts[:-1])

    def _narrow(
        self, active: Bools, known: Codes, likelihood: Floats | None
    ) -> tuple[bool, Ints, Ints]:
        weights = self.planner.no_likelihood if likelihood is None else likelihood
        return narrow(self.planner.graph.topology, self.zeros, active, known, weights)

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
    def zeros(self) -> Zeros:
        return find_zeros(self.graph)

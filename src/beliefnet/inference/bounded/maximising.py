"""The most probable states of a wide model: rounds of tighter bounds and longer searches."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from beliefnet.core.arrays import log
from beliefnet.core.types import Ints
from beliefnet.inference.bounded.branching import BranchAndBound
from beliefnet.inference.bounded.diffusion import diffuse
from beliefnet.inference.bounded.minibuckets import eliminate
from beliefnet.inference.bounded.partition import partition_within
from beliefnet.inference.bounded.reduction import Reduction
from beliefnet.inference.exact.memory import ledger
from beliefnet.inference.exact.schedule import SUM

_FIRST_EFFORT, _GROWTH = 1e6, 4  # nanoseconds for each part of a round, and their growth
_REORDER = 1e7  # the least effort that repays a search for a better order
_PER_LIMIT = 1900  # the effort for each entry that one mini-bucket may have
_BYTE, _STEP, _SWEEP = 1, 50, 40  # nanoseconds: of tables; of search; of diffusion, for each entry
_LEAST_SWEEPS, _MOST_SWEEPS = 4, 30
_LEAST_STEPS = 20  # for each variable
_ENTRY = 4  # nanoseconds of elimination, for an entry of its cliques
_TABLE_SHARE = 3 / 4  # of the budget; the rest is for the search's cache
_CACHE_BYTES = 16  # for each step of the search
_ROUNDING = 1e-13  # relative to the bound


@dataclass
class Incumbent:
    """The best states so far. If some variables are summed, `value` is only a bound on theirs."""

    states: Ints | None = None
    value: float = -math.inf
    bound: float = math.inf
    """No states have a higher value."""
    proven: bool = False
    """Whether `states` are the best, or there are none."""

    def improve(self, search: BranchAndBound, top: float, ratio: float) -> bool:
        """Look for better states below the mini-buckets' `top`. Returns whether that ended."""
        limit = top - self.value - _ROUNDING * abs(top) if ratio else math.inf
        found = search.run(limit, ratio)
        self.bound = min(self.bound, top - found.bound)
        if found.states is not None and top - found.cost > self.value:
            self.states, self.value = found.states, top - found.cost
        return found.ended


def rounds(case: Reduction, memory: float, work: float) -> Iterator[tuple[Incumbent, bool]]:
    """After each round, the incumbent and whether elimination outdoes what rounds are left."""
    graph, order = case.graph, case.order
    summed = int((case.stages == SUM).sum())
    logs, best = log(graph.values), Incumbent()
    effort = max(_FIRST_EFFORT, _SWEEP * len(logs))
    while True:
        sweeps = int(effort / (_SWEEP * len(logs)))
        diffuse(graph, logs, min(max(sweeps, _LEAST_SWEEPS), _MOST_SWEEPS))
        room = min(_TABLE_SHARE * memory, effort / _BYTE + 16 * len(logs))
        parts = partition_within(graph, order.variables, room, int(effort / _PER_LIMIT))
        steps = max(int(effort / _STEP), _LEAST_STEPS * (len(graph.sizes) + 1))
        cache = min(memory - room, _CACHE_BYTES * steps)
        if summed:  # values under other tables do not compare with these
            best.value = -math.inf
        with ledger.reserved(min(parts.bytes + cache, memory), memory):
            top, tables = eliminate(parts, logs, summed)
            search = BranchAndBound(graph, order.variables, summed, parts, tables, steps, cache)
            best.proven = top == -math.inf or best.improve(search, top, 1.0)
            if not best.proven:
                best.improve(search, top, 0.0)
            del search, tables

        effort *= _GROWTH
        last = _GROWTH * effort > work
        yield best, last or _ENTRY * order.entries <= effort
        if last or (best.proven and not (summed and parts.splits)):
            return
        if effort >= _REORDER:
            order = case.better_order(order, effort)

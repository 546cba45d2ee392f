"""Large neighbourhood search: free the variables near a random one, and maximise over them."""

import math

import numpy as np

from beliefnet.core import progress
from beliefnet.core.types import MISSING, Bools, Codes, Ints
from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.inference.evidence import Case
from beliefnet.inference.exact import costs
from beliefnet.inference.exact.engine import Engine

_PRODUCTS = 1e6  # for one neighbourhood, beyond what scoring an assignment takes
_PRODUCT = 3  # nanoseconds
_GROW, _SHRINK = 1.1, 0.7  # a neighbourhood's size, as the last one was cheap enough or not
_PATIENCE = 10  # the search ends once each variable was freed about this often with no gain
_LEAST_GAIN = 1e-9  # less may be rounding error


def improve(engine: Engine, case: Case, free: Ints, work: float) -> Codes:
    """`case.known` with likelier states of `free`, which it assigns. The others are summed out."""
    graph, known = engine.graph, case.known.copy()
    over = free.tolist()
    goal = engine.planner.goal("best", tuple(over))
    scoring = engine.draft(goal, *case, uses=0)
    if scoring is None or scoring.bytes > engine.memory or not len(free):
        return known
    is_free = np.isin(np.arange(len(known)), free)
    rng, size, idle, value = np.random.default_rng(0), 8.0, 0, -math.inf
    with progress.task("neighbourhood search", work) as advance:
        while work > 0 and idle < _PATIENCE * len(free):
            near = nearest(graph, is_free, int(rng.choice(np.sort(free))), math.ceil(size), rng)
            others = known.copy()
            others[near] = MISSING
            draft = engine.draft(goal, others, case.likelihood, uses=0)
            assert draft is not None  # `known` is possible
            cost = 3 * costs.planning(graph)
            if draft.products > _PRODUCTS + 4 * scoring.products or draft.bytes > engine.memory:
                size *= _SHRINK
            else:
                found, known[free] = engine.explain(over, others, case.likelihood, draft)
                idle = 0 if found > value + _LEAST_GAIN else idle + len(near)
                size, value = min(size * _GROW, len(free)), found
                cost += _PRODUCT * draft.products
            work -= cost
            advance(cost)
    return known


def nearest(
    graph: FactorGraph, is_free: Bools, centre: int, count: int, rng: np.random.Generator
) -> list[int]:
    """Up to so many free variables, breadth first from the centre."""
    topology, queue = graph.topology, [centre]
    seen, near = set(queue), []
    for v in queue:
        if is_free[v]:
            near.append(v)
            if len(near) == count:
                break
        factors = topology.touches[topology.touch_starts[v] : topology.touch_starts[v + 1]]
        fresh = sorted({other for f in factors for other in graph.scope(f).tolist()} - seen)
        rng.shuffle(fresh)
        seen.update(fresh)
        queue += fresh
    return near

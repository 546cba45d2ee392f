"""The search for an elimination order: greedy rules, retried with noise while that can pay."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, pairwise

import numpy as np

from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.inference.exact import costs, triangulation
from beliefnet.inference.exact.triangulation import FILL, GIVEN, SIZE, WEIGHTED_FILL, Order

_HOPELESS = 1e75  # entries; the search gives up on an order that passes this
_PLAIN_TRIES = 4  # those before the noise
_NOISE = (0.1, 0.3, 0.6)  # deviations of the log of a score, taken in turn

Hint = Callable[[float], Floats] | None


def find_order(
    graph: FactorGraph,
    active: Bools,
    widths: Ints,
    stages: Ints,
    uses: float = 1.0,
    hint: Hint = None,
    most: float = math.inf,
) -> Order:
    """A cheap order for the active factors, in which lower stages come first.

    The effort follows the cost of running the plan, or one of `most` entries, `uses` times. If the
    first try is costly, `hint` is told its entries, and gives priorities from another search. An
    order that is past all hope has infinite entries, and only its first variables.
    """
    attempt = partial(triangulation.triangulate, graph.topology, active, widths, stages)
    best = Order(np.empty(0, np.int64), math.inf, 0)
    spent, room = 0.0, triangulation.room_for(graph.topology)
    candidates = _candidates(graph, hint and (lambda: hint(best.entries)))
    for tries, (rule, priorities) in enumerate(candidates, 1):
        bound = min(best.entries, _HOPELESS)
        order, steps = attempt(rule, priorities, bound, room)
        while steps == triangulation.NO_ROOM:
            room *= 4
            order, steps = attempt(rule, priorities, bound, room)
        if order.entries < best.entries or tries == 1:
            best = order
        spent += steps + costs.STEPS_PER_TRY
        with_one_more = spent * (1 + 1 / tries)
        if not uses or with_one_more * costs.SEARCH_STEP > min(best.entries, most) * uses:
            break
        if spent > costs.MOST_STEPS:
            break
        if tries > _PLAIN_TRIES and best.entries > costs.FAR_PAST_ANY_BUDGET:
            break
    return best


def _candidates(
    graph: FactorGraph, hint: Callable[[], Floats] | None
) -> Iterator[tuple[int, Floats]]:
    plain = np.ones(len(graph.sizes))
    yield WEIGHTED_FILL, plain
    if hint:
        yield GIVEN, hint()
    yield FILL, plain
    yield SIZE, plain
    if not hint:
        yield GIVEN, _breadth_first(graph)
    rng = np.random.default_rng(0)
    for rule, deviation in zip(cycle((FILL, WEIGHTED_FILL)), cycle(_NOISE)):
        yield rule, np.exp(rng.normal(0, deviation, len(plain)))


def _breadth_first(graph: FactorGraph) -> Floats:
    """From a far end, as Cuthill and McKee do. It beats the greedy rules on grids and ladders."""
    neighbours: list[list[int]] = [[] for _ in graph.sizes]
    scopes = graph.scopes.tolist()
    for start, end in pairwise(graph.scope_starts.tolist()):
        scope = scopes[start:end]
        for v in scope:
            neighbours[v] += scope

    def spread(start: int) -> list[int]:
        queue, seen = [start], {start}
        for v in queue:
            for u in neighbours[v]:
                if u not in seen:
                    seen.add(u)
                    queue.append(u)
        return queue

    priorities = np.zeros(len(neighbours))
    for v in range(len(neighbours)):
        if not priorities[v]:
            component = spread(spread(v)[-1])
            priorities[component] = np.arange(1, len(component) + 1)
    return priorities

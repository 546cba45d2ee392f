"""Elimination orders: several greedy rules, retried with noise for as long as that can pay."""

import math
from collections.abc import Callable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.graphical.factor_graph import FactorGraph

WEIGHTED_FILL, FILL, SIZE, GIVEN = range(4)

_HOPELESS = 1e75  # entries; the search gives up on an order that passes this
ENTRIES_PER_STEP = 25  # searching stops at about a fifth of the time that the plan will take
_MOST_STEPS = 3e8  # about two seconds


class Order(NamedTuple):
    variables: Ints
    """The variables with more than one state left, the first to be eliminated first."""
    entries: float
    """The total size of the cliques; infinite if it is past all hope."""
    widest: int
    """The most variables in one clique."""


def find_order(
    graph: FactorGraph,
    active: Bools,
    widths: Ints,
    stages: Ints,
    uses: float = 1.0,
    hint: Callable[[], Floats] | None = None,
) -> Order:
    """A cheap order for the active factors, in which lower stages come first.

    The effort follows the cost of running the plan `uses` times. `hint` gives priorities from a
    more thorough search, and is called only if the first try is costly.
    """
    best = Order(np.empty(0, np.int64), math.inf, 0)
    spent, room = 0.0, room_for(graph)
    for tries, (rule, priorities) in enumerate(_candidates(graph, hint), 1):
        steps = -1
        while steps < 0:
            variables = np.empty(len(widths), np.int64)
            length, entries, widest, steps = eliminate(
                graph.scope_starts, graph.scopes, active, widths, stages, rule, priorities,
                min(best.entries, _HOPELESS), room, variables,
            )  # fmt: skip
            room *= 4 if steps < 0 else 1
        if entries < best.entries:
            best = Order(variables[:length], entries, widest)
        spent += steps + 2000
        paid = spent * (1 + 1 / tries) * ENTRIES_PER_STEP > best.entries * uses
        if paid or spent > _MOST_STEPS or (best.entries > 1e14 and tries > 4):
            break
    return best


def room_for(graph: FactorGraph) -> int:
    """A first guess at the room that `eliminate` needs for edges: a power of two."""
    return 1 << (4 * len(graph.scopes) + 64).bit_length()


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
        yield GIVEN, _sweep(graph)
    rng = np.random.default_rng(0)
    for attempt in count():
        spread = (0.1, 0.3, 0.6)[attempt % 3]
        yield (FILL, WEIGHTED_FILL)[attempt % 2], np.exp(rng.normal(0, spread, len(plain)))


def _sweep(graph: FactorGraph) -> Floats:
    """Breadth first from a far end, which beats the greedy rules on grids and long ladders."""
    scopes = [graph.scope(f).tolist() for f in range(len(graph))]
    touching: list[list[int]] = [[] for _ in graph.sizes]
    for scope in scopes:
        for v in scope:
            touching[v] += scope

    def spread(start: int) -> list[int]:
        queue, seen = [start], {start}
        for v in queue:
            fresh = [u for u in dict.fromkeys(touching[v]) if u not in seen]
            seen.update(fresh)
            queue += fresh
        return queue

    priorities = np.zeros(len(touching))
    for v in range(len(touching)):
        if not priorities[v]:
            part = spread(spread(v)[-1])
            priorities[part] = np.arange(1, len(part) + 1)
    return priorities


# The columns of a node. With weights w, the fill of a node is half of SUM^2 - SQUARES, less JOINED.
_WEIGHT, _SUM, _SQUARES, _JOINED, _LOG, _LOG_SIZE, _DEGREE, _GONE = range(8)


@kernel(inline=True)
def _slot(edges: Ints, a: int, b: int) -> int:
    """Where the edge is in the hash table, or the empty place where it belongs."""
    key = (a << 32 | b) if a < b else (b << 32 | a)
    at = (key * 0x1E3779B97F4A7C15 >> 33) & (len(edges) - 1)
    while edges[at] != 0 and edges[at] != key:
        at = (at + 1) & (len(edges) - 1)
    return at


@kernel
def eliminate(
    scope_starts: Ints, scopes: Ints, active: Bools, widths: Ints, stages: Ints, rule: int,
    priorities: Floats, bound: float, room: int, order: Ints,
) -> tuple[int, float, int, int]:  # fmt: skip
    """Fill `order`. Returns its length, entries, widest clique, and the steps (-1: no room).

    Edges are in a hash table and in linked lists, and fill is kept up to date edge by edge, so
    that hubs and long chains take linear time. A tournament tree holds the next best node.
    """
    n = len(widths)
    nodes, edges = np.zeros((n, 8)), np.zeros(2 * room, np.int64)
    following, target = np.empty(n + 2 * room, np.int64), np.empty(n + 2 * room, np.int64)
    clique, dirty, stamp = np.empty(n + 1, np.int64), np.empty(n, np.int64), np.zeros(n, np.int64)
    scores, winners = np.empty(n), np.empty(2 * n, np.int64)
    length, links, steps, entries, widest, changed = 0, n, n, 0.0, 0, n
    for v in range(n):
        following[v], winners[v], winners[n + v], dirty[v] = -1, v, v, v
        nodes[v, _WEIGHT] = widths[v] if rule == WEIGHTED_FILL else 1
        nodes[v, _LOG] = nodes[v, _LOG_SIZE] = math.log(max(widths[v], 1))
        nodes[v, _GONE] = widths[v] <= 1
        stamp[v] = 1

    # Each round joins a clique: first those of the factors, then the neighbours of each node.
    for turn in range(len(active) + n):
        size = 0
        if turn < len(active):
            for i in range(scope_starts[turn], scope_starts[turn + 1] if active[turn] else 0):
                clique[size] = scopes[i]
                size += widths[scopes[i]] > 1
        else:
            for i in range(changed):
                u = dirty[i]
                fill = (nodes[u, _SUM] ** 2 - nodes[u, _SQUARES]) / 2 - nodes[u, _JOINED]
                score = priorities[u] * (fill + 1e-3 * nodes[u, _LOG_SIZE])
                if rule == SIZE:
                    score = nodes[u, _LOG_SIZE] + 1e-3 * fill
                elif rule == GIVEN:
                    score = priorities[u]
                # Nodes that add no edge go first, as they are numbered, which keeps memory local.
                score = score if fill > 0 else 0.0
                scores[u] = math.inf if nodes[u, _GONE] else (1 + score) * 1e50 ** stages[u]
                stamp[u] = 0
            for i in range(changed):
                # The first time, every inner place is settled once, from the leaves upwards.
                at = (n + dirty[i]) >> 1 if length else n - 1 - i
                while at:
                    left, right = winners[2 * at], winners[2 * at + 1]
                    winners[at] = left if scores[left] <= scores[right] else right
                    at = at >> 1 if length else 0
            steps += 8 * changed
            v = winners[1]
            if nodes[v, _GONE]:
                break
            entries += math.exp(nodes[v, _LOG_SIZE])
            if entries > bound:
                return length, math.inf, widest, steps
            order[length], nodes[v, _GONE], dirty[0], stamp[v] = v, 1, v, 1
            length, changed, link = length + 1, 1, following[v]
            while link >= 0:
                clique[size] = target[link]
                size += not nodes[target[link], _GONE]
                link = following[link]
            widest = max(widest, size + 1)
            own = nodes[v, _WEIGHT]
            for i in range(size):
                a = clique[i]
                nodes[a, _SUM] -= own
                nodes[a, _SQUARES] -= own * own
                nodes[a, _LOG_SIZE] -= nodes[v, _LOG]
                nodes[a, _DEGREE] -= 1
                dirty[changed], stamp[a] = a, 1
                changed += 1

        steps += size * size // 2
        lost = nodes[order[length - 1], _WEIGHT] if length else 0.0
        for i in range(size):
            for j in range(i):
                a, b = clique[i], clique[j]
                slot = _slot(edges, a, b)
                if edges[slot]:
                    nodes[a, _JOINED] -= lost * nodes[b, _WEIGHT]
                    nodes[b, _JOINED] -= lost * nodes[a, _WEIGHT]
                    continue
                if links + 2 > len(target) - room:
                    return 0, math.inf, 0, -1
                if nodes[a, _DEGREE] > nodes[b, _DEGREE]:
                    a, b = b, a
                before = a
                while following[before] >= 0:  # the triangles that this edge closes
                    link = following[before]
                    c = target[link]
                    steps += 1
                    if nodes[c, _GONE]:
                        following[before] = following[link]
                        continue
                    before = link
                    if edges[_slot(edges, b, c)]:
                        nodes[c, _JOINED] += nodes[a, _WEIGHT] * nodes[b, _WEIGHT]
                        nodes[a, _JOINED] += nodes[b, _WEIGHT] * nodes[c, _WEIGHT]
                        nodes[b, _JOINED] += nodes[a, _WEIGHT] * nodes[c, _WEIGHT]
                        if not stamp[c]:
                            dirty[changed], stamp[c] = c, 1
                            changed += 1
                edges[slot] = min(a, b) << 32 | max(a, b)
                for _ in range(2):
                    target[links], following[links], following[a] = b, following[a], links
                    nodes[a, _SUM] += nodes[b, _WEIGHT]
                    nodes[a, _SQUARES] += nodes[b, _WEIGHT] ** 2
                    nodes[a, _LOG_SIZE] += nodes[b, _LOG]
                    nodes[a, _DEGREE] += 1
                    a, b, links = b, a, links + 1
    return length, entries, widest, steps

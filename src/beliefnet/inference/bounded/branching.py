"""AND/OR branch and bound with caching (Marinescu and Dechter), on the tables of mini-buckets.

The cost of a state is minus the sum of its tables. It is never negative, and an assignment's costs
add up to its distance below the mini-buckets' bound. Once a variable and its ancestors in the
elimination tree are assigned, the subtrees of its children are independent problems, and each
depends only on its *context*: the ancestors that share a factor with it.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import uint64 as u

from beliefnet.core import progress
from beliefnet.core.arrays import offsets
from beliefnet.core.jit import kernel
from beliefnet.core.types import Array, Floats, Ints
from beliefnet.graphical.factor_graph import FactorGraph, Topology
from beliefnet.inference.bounded.minibuckets import add_rows
from beliefnet.inference.bounded.partition import Partition
from beliefnet.inference.exact.schedule import record

_TIE = 1e-11  # a smaller gain may be rounding error
_WIDEST_CONTEXT = 32  # a wider one hardly ever recurs, and is known by its parent's
_STEPS_AT_A_TIME = 1 << 20  # between chances to interrupt

# A variable, its place in the tree, and the search of its subtree. An extra one is the root.
_NODE = record(
    parent=int,
    child=int,
    sibling=int,
    width=int,  # of its context
    start=int,  # of its states, among all
    key=int,  # a hash of the variable and its context's states
    limit=float,  # only a solution that costs less is of use
    cost=float,  # of the best solution so far
    best=int,  # its state in that
    bound=float,  # no solution with a state tried so far costs less
    partial_cost=float,  # of its state, and the subtrees that are done under that state
    partial_bound=float,
)
_SOLVED = record(key=int, cost=float, bound=float, best=int)
_CURSOR = record(top=int, at=int, entering=bool, bound=float, cost=float)


class Outcome(NamedTuple):
    ended: bool
    """False if the search ran out of steps."""
    bound: float
    """No states cost less."""
    cost: float
    states: Ints | None
    """None if none were found below the limit."""


class _Search(NamedTuple):
    nodes: Array
    contexts: Array
    hashes: Ints
    """A random number for each state, and then for each variable (Zobrist)."""
    states: Ints
    logs: Floats
    """For each state of a variable on the path, its tables' sum; -inf once it has been tried."""
    cache: Array
    """Its length is a power of two."""
    cursor: Array
    """One record. The search is `at` a variable below `top`, above which all states are final."""


class BranchAndBound:
    """Searches for the states of all but the first `summed` variables of `order`.

    Each search has `steps`, and a cache that fits in `memory`.
    """

    def __init__(
        self,
        graph: FactorGraph,
        order: Ints,
        summed: int,
        parts: Partition,
        tables: Floats,
        steps: int,
        memory: float,
    ) -> None:
        self._summed, self._parts, self._tables, self._steps = summed, parts, tables, steps
        self._ranks, n = np.argsort(order), len(order)
        nodes, contexts = np.zeros(n + 1, _NODE), np.empty((n, _WIDEST_CONTEXT), np.int32)
        nodes["start"] = offsets(parts.sizes)
        _build_tree(graph.topology, order, self._ranks, summed, nodes, contexts, np.full(n, -1))
        hashes = np.random.PCG64(0).random_raw(graph.state_starts[-1] + n + 2).view(np.int64)
        states, logs = np.zeros(n + 1, np.int64), np.empty(graph.state_starts[-1] + 1)
        slots = max(memory / _SOLVED.itemsize, 4 * len(nodes))
        cache = np.empty(1 << (int(slots).bit_length() - 1), _SOLVED)
        self._search = _Search(nodes, contexts, hashes, states, logs, cache, np.empty(1, _CURSOR))

    def run(self, limit: float, ratio: float) -> Outcome:
        """Look for states that cost less than `limit`.

        A search that ends finds states whose cost, times `ratio`, is at most the least: 1 asks for
        the best, and 0 for any that are possible.
        """
        search, root = self._search, len(self._ranks)
        search.cache["key"] = 0
        search.nodes["limit"][root] = limit
        search.cursor[0] = root, root, True, 0.0, math.inf
        with progress.task("branch and bound", self._steps) as advance:
            for done in range(0, self._steps, _STEPS_AT_A_TIME):
                steps = min(self._steps - done, _STEPS_AT_A_TIME)
                ended = _advance(self._parts, self._tables, search, self._summed, ratio, steps)
                if ended:
                    break
                advance(steps)
        top, _, _, bound, cost = search.cursor.item()
        states = search.states[self._ranks] if top < self._summed else None
        return Outcome(ended, bound, cost, states)


@kernel
def _build_tree(
    graph: Topology,
    order: Ints,
    ranks: Ints,
    summed: int,
    nodes: Array,
    contexts: Array,
    marks: Ints,
) -> None:
    """Each variable is in the context of all on the way up to it from its earlier neighbours."""
    root = len(order)
    for v in range(root + 1):
        nodes[v].parent, nodes[v].child, nodes[v].sibling = root, -1, -1
    for v in range(root):
        marks[v] = v
        for t in range(graph.touch_starts[order[v]], graph.touch_starts[order[v] + 1]):
            f = graph.touches[t]
            for i in range(graph.scope_starts[f], graph.scope_starts[f + 1]):
                below = ranks[graph.scopes[i]]
                while below < v and marks[below] != v:
                    node = nodes[below]
                    if node.width < _WIDEST_CONTEXT:
                        contexts[below, node.width] = v
                    node.width += 1
                    node.parent = min(node.parent, v)
                    marks[below] = v
                    below = node.parent
    for v in range(root - 1, summed - 1, -1):  # early variables, with small subtrees, come first
        nodes[v].sibling = nodes[nodes[v].parent].child
        nodes[nodes[v].parent].child = v


@kernel
def _advance(
    parts: Partition, tables: Floats, search: _Search, summed: int, ratio: float, steps: int
) -> bool:
    """Go on with the search, and return whether it has ended.

    It solves the root, and then each variable in turn to fix its state, mostly from the cache.
    """
    nodes, cursor, root = search.nodes, search.cursor[0], len(search.nodes) - 1
    v, entering = cursor.at, cursor.entering
    for _ in range(steps):
        node = nodes[u(v)]
        if not (entering and _enter(parts, tables, search, v)):
            if _choose_state(parts, search, v, ratio):
                v, entering = node.child, True
                nodes[u(v)].limit = node.limit - node.partial_bound
                continue
            _remember(search, v)

        if v == cursor.top:
            if v == root:
                cursor.bound, cursor.cost = node.bound, 0.0
            if node.cost == math.inf:
                return True
            search.states[v] = node.best
            if v < root:
                add_rows(parts, tables, v, search.states, search.logs, node.start)
                cursor.cost -= search.logs[node.start + node.best]
            cursor.top -= 1
            if cursor.top < summed:
                return True
            v, entering = cursor.top, True
            nodes[v].limit = math.inf
            continue

        parent = nodes[u(node.parent)]
        parent.partial_cost += node.cost
        parent.partial_bound += node.bound
        hopeful = node.cost < math.inf and parent.partial_bound < parent.limit
        if hopeful and node.sibling >= 0:
            v, entering = node.sibling, True
            nodes[u(v)].limit = parent.limit - parent.partial_bound
        else:
            v, entering = node.parent, False
            _close_state(search, v, hopeful, ratio)
    cursor.at, cursor.entering = v, entering
    return False


@kernel(helper=True, inline=True)
def _enter(parts: Partition, tables: Floats, search: _Search, v: int) -> bool:
    """Start on a subtree. Returns True if the cache has its answer."""
    nodes, hashes, states = search.nodes, search.hashes, search.states
    node = nodes[u(v)]
    key = hashes[u(len(hashes) - 1 - v)]
    if node.width > _WIDEST_CONTEXT:
        parent = nodes[u(node.parent)]
        key ^= parent.key ^ hashes[u(parent.start + states[u(node.parent)])]
    else:
        for i in range(node.width):
            other = u(search.contexts[u(v), u(i)])
            key ^= hashes[u(nodes[other].start + states[other])]
    node.key = key
    known = search.cache[u(key & (len(search.cache) - 1))]
    if known.key == key and (known.cost < math.inf or known.bound >= node.limit):
        node.cost, node.bound, node.best = known.cost, known.bound, known.best
        return True
    node.cost = node.bound = math.inf
    if v < len(parts.sizes):
        add_rows(parts, tables, v, states, search.logs, node.start)
    else:
        search.logs[node.start] = 0.0
    return False


@kernel(helper=True, inline=True)
def _choose_state(parts: Partition, search: _Search, v: int, ratio: float) -> bool:
    """Take the cheapest state not yet tried. Returns whether the children are to be searched."""
    node, logs = search.nodes[u(v)], search.logs
    state = 0
    for s in range(1, parts.sizes[u(v)] if v < len(parts.sizes) else 1):
        if logs[u(node.start + s)] > logs[u(node.start + state)]:
            state = s
    cost = -logs[u(node.start + state)]
    if cost >= node.limit:
        node.bound = min(node.bound, cost)
        return False
    logs[u(node.start + state)] = -math.inf
    search.states[u(v)] = state
    node.partial_cost = node.partial_bound = cost
    if node.child < 0:
        _close_state(search, v, True, ratio)
    return node.child >= 0


@kernel(helper=True, inline=True)
def _close_state(search: _Search, v: int, solved: bool, ratio: float) -> None:
    node = search.nodes[u(v)]
    node.bound = min(node.bound, node.partial_bound)
    if solved and node.partial_cost < node.cost:
        node.cost, node.best = node.partial_cost, search.states[u(v)]
        node.limit = min(node.limit, ratio * node.cost - _TIE)


@kernel(helper=True, inline=True)
def _remember(search: _Search, v: int) -> None:
    node = search.nodes[u(v)]
    slot = search.cache[u(node.key & (len(search.cache) - 1))]
    slot.key, slot.cost, slot.bound, slot.best = node.key, node.cost, node.bound, node.best

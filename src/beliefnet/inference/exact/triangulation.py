"""One greedy elimination order: by min-fill, weighted min-fill, min-size or given priorities.

Edges are in a hash table and in linked lists, and fill is kept up to date edge by edge, so that
hubs and long chains take linear time. A tournament tree holds the next best node.
"""

import math
from typing import NamedTuple

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.types import Array, Bools, Floats, Ints
from beliefnet.graphical.factor_graph import Topology
from beliefnet.inference.exact.schedule import record

WEIGHTED_FILL, FILL, SIZE, GIVEN = range(4)  # the rules
NO_ROOM = -1

_TIE_BREAK = 1e-3  # the weight of a rule's second measure
_LATER_STAGE = 1e50  # more than any score, so that lower stages come first
_MOST_SPARE = 20_000  # links; a larger hash table misses the cache, which costs more than a retry

# A node's fill is the weight of the pairs of its neighbours, less that of those already joined.
_NODE = record(
    weight=float,
    sum=float,  # of its neighbours' weights
    squares=float,
    joined=float,
    log_width=float,
    log_size=float,  # of the clique that eliminating it would make
    degree=int,
    gone=bool,
    changed=bool,
)
_LINK = record(following=int, target=int)
_USED = record(links=int, changed=int, steps=int)


class Order(NamedTuple):
    variables: Ints
    """The variables with more than one state left, the first to be eliminated first."""
    entries: float
    """The total size of the cliques; infinite if it is past all hope."""
    widest: int
    """The most variables in one clique."""


class _MoralGraph(NamedTuple):
    nodes: Array
    edges: Ints
    """A hash table, at most a quarter full."""
    links: Array
    """The list of v's neighbours starts at links[v].following, and ends at -1."""
    clique: Ints
    changed: Ints
    """The nodes whose scores are out of date."""
    used: Array
    """One record: how much of `links` and `changed` is in use, and the work done so far."""


def room_for(graph: Topology) -> int:
    """A first guess at the links that `triangulate` needs: a power of two."""
    links = len(graph.scopes)
    return 1 << (links + min(3 * links, _MOST_SPARE) + 64).bit_length()


@kernel
def triangulate(
    graph: Topology,
    active: Bools,
    widths: Ints,
    stages: Ints,
    rule: int,
    priorities: Floats,
    bound: float,
    room: int,
) -> tuple[Order, int]:
    """The order, and the steps that it took or NO_ROOM. It gives up past `bound` entries."""
    n = len(widths)
    moral = _MoralGraph(
        np.empty(n, _NODE),
        np.zeros(2 * room, np.int64),
        np.empty(n + room, _LINK),
        np.empty(n, np.int64),
        np.empty(n, np.int64),
        np.empty(1, _USED),
    )
    order, winners, scores = np.empty(n, np.int64), np.empty(2 * n, np.int64), np.empty(n)
    has_room = _moralise(graph, active, widths, rule, moral)
    length, entries, widest = 0, 0.0, 0
    while has_room and length < n:
        v = _best_node(moral, stages, rule, priorities, scores, winners, length == 0)
        if moral.nodes[v].gone:
            break
        entries += math.exp(moral.nodes[v].log_size)
        if entries > bound:
            entries = math.inf
            break
        order[length] = v
        length += 1
        size = _remove(moral, v)
        widest = max(widest, size + 1)
        has_room = _join(moral, size, moral.nodes[v].weight)
    if not has_room:
        return Order(order[:0], math.inf, 0), NO_ROOM
    return Order(order[:length], entries, widest), moral.used[0].steps


@kernel(linked=True, inline=True)
def _moralise(graph: Topology, active: Bools, widths: Ints, rule: int, moral: _MoralGraph) -> bool:
    """Start every node alone, then join the variables of each factor."""
    for v in range(len(widths)):
        node = moral.nodes[v]
        node.weight = widths[v] if rule == WEIGHTED_FILL else 1
        node.sum = node.squares = node.joined = node.degree = 0
        node.log_width = node.log_size = math.log(max(widths[v], 1))
        node.gone = widths[v] <= 1
        node.changed = True
        moral.changed[v] = v
        moral.links[v].following = -1
    used = moral.used[0]
    used.links = used.changed = used.steps = len(widths)
    for f in range(len(active)):
        if not active[f]:
            continue
        size = 0
        for i in range(graph.scope_starts[f], graph.scope_starts[f + 1]):
            if widths[graph.scopes[i]] > 1:
                moral.clique[size] = graph.scopes[i]
                size += 1
        if size > 1 and not _join(moral, size, 0.0):
            return False
    return True


@kernel(linked=True, inline=True)
def _best_node(
    moral: _MoralGraph,
    stages: Ints,
    rule: int,
    priorities: Floats,
    scores: Floats,
    winners: Ints,
    opening: bool,
) -> int:
    """Score the changed nodes again, and replay their matches in the tournament."""
    n, used = len(scores), moral.used[0]
    for i in range(used.changed):
        v = moral.changed[i]
        node = moral.nodes[v]
        fill = (node.sum * node.sum - node.squares) / 2 - node.joined
        if fill <= 0:  # these go first, as they are numbered, which keeps memory local
            score = 0.0
        elif rule == SIZE:
            score = node.log_size + _TIE_BREAK * fill
        elif rule == GIVEN:
            score = priorities[v]
        else:
            score = priorities[v] * (fill + _TIE_BREAK * node.log_size)
        scores[v] = math.inf if node.gone else (1 + score) * _LATER_STAGE ** stages[v]
        winners[n + v] = v
        node.changed = False
    if opening:
        for match in range(n - 1, 0, -1):
            left, right = winners[2 * match], winners[2 * match + 1]
            winners[match] = left if scores[left] <= scores[right] else right
    else:
        for i in range(used.changed):
            match = (n + moral.changed[i]) >> 1
            while match:
                left, right = winners[2 * match], winners[2 * match + 1]
                winners[match] = left if scores[left] <= scores[right] else right
                match >>= 1
    used.steps += 8 * used.changed
    used.changed = 0
    return winners[1]


@kernel(linked=True, inline=True)
def _touch(moral: _MoralGraph, v: int) -> None:
    if not moral.nodes[v].changed:
        moral.nodes[v].changed = True
        moral.changed[moral.used[0].changed] = v
        moral.used[0].changed += 1


@kernel(linked=True, inline=True)
def _remove(moral: _MoralGraph, v: int) -> int:
    """Eliminate a node. Returns the number of its neighbours, which are left in `clique`."""
    node = moral.nodes[v]
    node.gone = True
    _touch(moral, v)
    size, link = 0, moral.links[v].following
    while link >= 0:
        other = moral.links[link].target
        neighbour = moral.nodes[other]
        if not neighbour.gone:
            neighbour.sum -= node.weight
            neighbour.squares -= node.weight * node.weight
            neighbour.log_size -= node.log_width
            neighbour.degree -= 1
            _touch(moral, other)
            moral.clique[size] = other
            size += 1
        link = moral.links[link].following
    return size


@kernel(linked=True, inline=True)
def _slot(edges: Ints, a: int, b: int) -> tuple[int, int]:
    """Where the edge is in the hash table, or the empty place where it belongs; and its key."""
    key = (min(a, b) << 32) | max(a, b)
    at = ((key * 0x1E3779B97F4A7C15) >> 33) & (len(edges) - 1)
    while edges[at] != 0 and edges[at] != key:
        at = (at + 1) & (len(edges) - 1)
    return at, key


@kernel(linked=True)
def _join(moral: _MoralGraph, size: int, lost: float) -> bool:
    """Join the nodes in `clique`, which have lost a neighbour of this weight. False if no room."""
    nodes, edges, links, used = moral.nodes, moral.edges, moral.links, moral.used[0]
    steps = size * size // 2
    for i in range(size):
        for j in range(i):
            a, b = moral.clique[i], moral.clique[j]
            slot, key = _slot(edges, a, b)
            if edges[slot]:
                nodes[a].joined -= lost * nodes[b].weight
                nodes[b].joined -= lost * nodes[a].weight
                continue
            if used.links + 2 > len(links):
                return False
            if nodes[a].degree > nodes[b].degree:
                a, b = b, a
            before = a
            while links[before].following >= 0:  # the triangles that this edge closes
                link = links[before].following
                c = links[link].target
                steps += 1
                if nodes[c].gone:
                    links[before].following = links[link].following
                    continue
                before = link
                if edges[_slot(edges, b, c)[0]]:
                    nodes[c].joined += nodes[a].weight * nodes[b].weight
                    nodes[a].joined += nodes[b].weight * nodes[c].weight
                    nodes[b].joined += nodes[a].weight * nodes[c].weight
                    _touch(moral, c)
            edges[slot] = key
            for v, other in ((a, b), (b, a)):
                links[used.links].target = other
                links[used.links].following = links[v].following
                links[v].following = used.links
                used.links += 1
                nodes[v].sum += nodes[other].weight
                nodes[v].squares += nodes[other].weight * nodes[other].weight
                nodes[v].log_size += nodes[other].log_width
                nodes[v].degree += 1
    used.steps += steps
    return True

"""What a question can ignore: barren variables, and states that zeros rule out."""

from typing import NamedTuple

import numpy as np
from numpy import uint64 as u

from beliefnet.core.arrays import offsets
from beliefnet.core.jit import kernel
from beliefnet.core.types import Bools, Codes, Floats, Ints
from beliefnet.graphical.factor_graph import FactorGraph, Topology

_LAST_BIT = 62  # later states share it, which loses a little pruning and no answer


class Zeros(NamedTuple):
    """Where the tables have zeros. A table's rows run along its last variable."""

    sparse: Bools
    """The factors that have any."""
    row_starts: Ints
    masks: Ints
    """For each row, a bit for each entry that is not zero."""


def find_zeros(graph: FactorGraph) -> Zeros:
    sparse = np.logical_or.reduceat(graph.values == 0, graph.value_starts[:-1])
    if not sparse.any():
        return Zeros(sparse, np.empty(0, np.int64), np.empty(0, np.int64))
    lasts = np.append(graph.sizes[graph.scopes], 1)[graph.scope_starts[1:] - 1]
    lengths = np.where(np.diff(graph.scope_starts) > 0, lasts, 1)
    row_starts = offsets(np.diff(graph.value_starts) // lengths)
    each = lengths.repeat(np.diff(row_starts))
    firsts = offsets(each)[:-1]
    bits = np.minimum(np.arange(len(graph.values)) - firsts.repeat(each), _LAST_BIT)
    return Zeros(sparse, row_starts, np.bitwise_or.reduceat((graph.values > 0) << bits, firsts))


@kernel
def mark_ancestors(graph: Topology, marked: Bools) -> None:
    """In a directed graph, extend `marked` to all ancestors. The other factors sum to 1."""
    scope_starts, scopes = graph.scope_starts, graph.scopes
    stack = np.empty(len(marked), np.int64)
    height = 0
    for v in range(len(marked)):
        if marked[v]:
            stack[height] = v
            height += 1
    while height:
        height -= 1
        v = stack[height]
        for i in range(scope_starts[v], scope_starts[v + 1] - 1):
            if not marked[scopes[i]]:
                marked[scopes[i]] = True
                stack[height] = scopes[i]
                height += 1


class _Domains(NamedTuple):
    states: Ints
    widths: Ints
    seen: Ints
    """Beside each of `states`, the last visit to a factor that supported it."""
    digits: Ints
    strides: Ints
    """An odometer over a factor's rows, laid out like the graph's scopes."""


@kernel
def narrow(
    graph: Topology, zeros: Zeros, active: Bools, known: Codes, likelihood: Floats
) -> tuple[bool, Ints, Ints]:
    """Arc consistency (Mackworth's AC-3): drop each state to which some factor gives only zeros.

    Returns whether every variable has a state left, and `states` and `widths` as in `Subgraph`.
    """
    scope_starts, scopes, factors = graph.scope_starts, graph.scopes, len(active)
    states, widths = np.empty(len(likelihood), np.int64), np.empty(len(known), np.int64)
    digits, strides = np.empty(len(scopes), np.int64), np.empty(len(scopes), np.int64)
    domains = _Domains(states, widths, np.zeros(len(states), np.int64), digits, strides)
    if not _apply_evidence(graph, known, likelihood, domains):
        return False, states, widths

    queue, queued = np.empty(factors, np.int64), np.empty(factors, np.int64)
    head, waiting, visit = 0, 0, 0
    for observed in (True, False):  # observed children rule out the most, for the least work
        for f in range(factors):
            queued[f] = zeros.sparse[f] and active[f] and scope_starts[f + 1] > scope_starts[f]
            if queued[f] and (widths[scopes[scope_starts[f + 1] - 1]] == 1) == observed:
                queue[waiting] = f
                waiting += 1
    while waiting:
        f = queue[head]
        queued[f] = False
        head = (head + 1) % factors
        waiting -= 1
        visit += 1
        if _mark_supported(graph, zeros, domains, f, visit):
            continue
        for i in range(scope_starts[f], scope_starts[f + 1]):
            v = scopes[i]
            if not _drop_unsupported(graph, domains, v, visit):
                continue
            if widths[v] == 0:
                return False, states, widths
            for t in range(graph.touch_starts[v], graph.touch_starts[v + 1]):
                other = graph.touches[t]
                if other != f and zeros.sparse[other] and active[other] and not queued[other]:
                    queue[(head + waiting) % factors] = other
                    queued[other] = True
                    waiting += 1
    return True, states, widths


@kernel(linked=True, inline=True)
def _apply_evidence(graph: Topology, known: Codes, likelihood: Floats, domains: _Domains) -> bool:
    for v in range(len(known)):
        start, width = graph.state_starts[v], 0
        for state in range(graph.sizes[v]):
            if likelihood[start + state] > 0 and (known[v] < 0 or known[v] == state):
                domains.states[start + width] = state
                width += 1
        if width == 0:
            return False
        domains.widths[v] = width
    return True


@kernel(linked=True, inline=True)
def _mark_supported(graph: Topology, zeros: Zeros, domains: _Domains, f: int, visit: int) -> bool:
    """Mark the states that a non-zero entry of factor f has. True if that is all of them."""
    states, widths, seen, digits, strides = domains
    state_starts, scopes = graph.state_starts, graph.scopes
    first, last = graph.scope_starts[f], graph.scope_starts[f + 1] - 1
    child = scopes[last]
    alive = 0  # a bit for each of the child's states
    for at in range(state_starts[child], state_starts[child] + widths[child]):
        alive |= 1 << min(states[at], _LAST_BIT)
    inner = last - 1  # the widest parent is the innermost loop
    stride, unseen = 1, 0
    for i in range(last - 1, first - 1, -1):
        digits[i], strides[i] = 0, stride
        stride *= graph.sizes[scopes[i]]
        unseen += widths[scopes[i]]
        if widths[scopes[i]] > widths[scopes[inner]]:
            inner = i

    found = zeros.masks[zeros.row_starts[f]] & alive if first == last else 0
    axis = last - 1
    while axis >= first and (unseen or found != alive):  # an odometer over the other parents
        row = zeros.row_starts[f]
        for i in range(first, last):
            if i != inner:
                row += states[state_starts[scopes[i]] + digits[i]] * strides[i]
        start, stride, hits = state_starts[scopes[inner]], strides[inner], 0
        for k in range(u(start), u(start + widths[scopes[inner]])):  # hot, so without branches
            mask = zeros.masks[u(row + states[k] * stride)] & alive
            new = (mask != 0) & (seen[k] != visit)
            seen[k] = visit if new else seen[k]
            hits |= mask
            unseen -= new
        found |= hits
        if hits:
            for i in range(first, last):
                place = state_starts[scopes[i]] + digits[i]
                if i != inner and seen[place] != visit:
                    seen[place] = visit
                    unseen -= 1
        axis = last - 1
        while axis >= first and (axis == inner or digits[axis] == widths[scopes[axis]] - 1):
            digits[axis] = 0
            axis -= 1
        if axis >= first:
            digits[axis] += 1
    if not unseen and found == alive:
        return True
    for at in range(state_starts[child], state_starts[child] + widths[child]):
        seen[at] = visit if found & (1 << min(states[at], _LAST_BIT)) else 0
    return False


@kernel(linked=True, inline=True)
def _drop_unsupported(graph: Topology, domains: _Domains, v: int, visit: int) -> bool:
    """Keep the states that this visit marked. True if any were dropped."""
    start, width, kept = graph.state_starts[v], domains.widths[v], 0
    for at in range(start, start + width):
        if domains.seen[at] == visit:
            domains.states[start + kept] = domains.states[at]
            kept += 1
    domains.widths[v] = kept
    return kept < width

"""What a question can ignore: factors that cannot matter, and states that zeros rule out."""

import numpy as np
from numpy import uint64 as u

from beliefnet.core.arrays import offsets
from beliefnet.core.jit import kernel
from beliefnet.core.types import Bools, Codes, Floats, Ints
from beliefnet.graphical.factor_graph import FactorGraph

_LAST_BIT = 62


@kernel
def mark_ancestors(scope_starts: Ints, scopes: Ints, marked: Bools) -> None:
    """In a directed graph, extend `marked` to all ancestors. The other factors sum to 1."""
    stack, height = np.empty(len(marked), np.int64), 0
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


def row_masks(graph: FactorGraph) -> tuple[Ints, Ints]:
    """Where each factor's rows start, and for each row a bit for each entry that is not zero.

    A row runs along the last variable. States from the 63rd on share a bit, which loses a little
    pruning and no answer.
    """
    lasts = np.append(graph.sizes[graph.scopes], 1)[graph.scope_starts[1:] - 1]
    lengths = np.where(np.diff(graph.scope_starts) > 0, lasts, 1)
    row_starts = offsets(np.diff(graph.value_starts) // lengths)
    each = lengths.repeat(np.diff(row_starts))
    firsts = offsets(each)[:-1]
    bits = np.minimum(np.arange(len(graph.values)) - firsts.repeat(each), _LAST_BIT)
    return row_starts, np.bitwise_or.reduceat((graph.values > 0) << bits, firsts)


@kernel
def narrow(
    state_starts: Ints, scope_starts: Ints, scopes: Ints, row_starts: Ints, masks: Ints,
    touch_starts: Ints, touches: Ints, sparse: Bools, known: Codes, likelihood: Floats,
    states: Ints, widths: Ints,
) -> bool:  # fmt: skip
    """Drop the states that the evidence excludes, then those that some factor gives only zeros.

    Variable v is left with states[state_starts[v] :][: widths[v]]. `sparse` marks the factors
    worth checking. Returns False if a variable is left with no state.
    """
    for v in range(len(widths)):
        start, widths[v] = state_starts[v], 0
        for state in range(state_starts[v + 1] - start):
            if likelihood[start + state] > 0 and (known[v] < 0 or known[v] == state):
                states[start + widths[v]] = state
                widths[v] += 1
        if widths[v] == 0:
            return False

    factors = len(sparse)
    queue, queued = np.empty(factors, np.int64), np.empty(factors, np.int64)
    head, waiting = 0, 0
    for turn in range(2):  # observed children first: they rule out the most, for the least work
        for f in range(factors):
            end = scope_starts[f + 1]
            queued[f] = sparse[f] and end > scope_starts[f]
            if queued[f] and (widths[scopes[end - 1]] > 1) == turn:
                queue[waiting], waiting = f, waiting + 1
    seen, visit = np.zeros(len(states), np.int64), 0
    digits, strides = np.empty(len(scopes), np.int64), np.empty(len(scopes), np.int64)
    while waiting:
        f, head, waiting, visit = queue[head], (head + 1) % factors, waiting - 1, visit + 1
        queued[f] = 0
        first, last = scope_starts[f], scope_starts[f + 1] - 1
        child, alive, found, unseen = scopes[last], 0, 0, 0
        for at in range(state_starts[child], state_starts[child] + widths[child]):
            alive |= 1 << min(states[at], _LAST_BIT)
        inner, stride = last - 1, 1  # the widest parent is the innermost loop
        for i in range(last - 1, first - 1, -1):
            digits[i], strides[i], unseen = 0, stride, unseen + widths[scopes[i]]
            stride *= state_starts[scopes[i] + 1] - state_starts[scopes[i]]
            inner = i if widths[scopes[i]] > widths[scopes[inner]] else inner
        if first == last:
            found = masks[row_starts[f]] & alive
        axis = last - 1
        while axis >= first and (unseen or found != alive):  # an odometer over the other parents
            row, hits, start = row_starts[f], 0, state_starts[scopes[inner]]
            for i in range(first, last):
                row += (i != inner) * states[state_starts[scopes[i]] + digits[i]] * strides[i]
            stride = strides[inner]
            for k in range(u(start), u(start + widths[scopes[inner]])):
                mask = masks[u(row + states[k] * stride)] & alive
                new = (mask != 0) & (seen[k] != visit)
                seen[k] = visit if new else seen[k]
                hits, unseen = hits | mask, unseen - new
            found |= hits
            for i in range(first, last if hits else first):
                place = state_starts[scopes[i]] + digits[i]
                if i != inner and seen[place] != visit:
                    seen[place], unseen = visit, unseen - 1
            axis = last - 1
            while axis >= first and (axis == inner or digits[axis] == widths[scopes[axis]] - 1):
                digits[axis] = 0
                axis -= 1
            if axis >= first:
                digits[axis] += 1
        if not unseen and found == alive:
            continue

        for at in range(state_starts[child], state_starts[child] + widths[child]):
            seen[at] = visit * (found >> min(states[at], _LAST_BIT) & 1)
        for i in range(first, last + 1):
            v, kept = scopes[i], 0
            for at in range(state_starts[v], state_starts[v] + widths[v]):
                if seen[at] == visit:
                    states[state_starts[v] + kept] = states[at]
                    kept += 1
            if kept == 0:
                return False
            for t in range(touch_starts[v], touch_starts[v + 1] if kept < widths[v] else 0):
                other = touches[t]
                if other != f and sparse[other] and not queued[other]:
                    queue[(head + waiting) % factors] = other
                    queued[other] = 1
                    waiting += 1
            widths[v] = kept
    return True

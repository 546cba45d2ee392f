"""Expected counts and completions, a row at a time, over only what the row's gaps touch.

What a row observes cuts a Bayesian network into small pieces. They are solved by bucket
elimination in one fixed order, which takes far less planning than the engine's plan for a row.
Rows that are too wide or too improbable for this are left for the engine.

An *item* is a factor f, or the message `count + v` that eliminating variable v sends. It lies in
the bucket of the first of its unobserved variables to be eliminated, or else in the last bucket.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64 as u  # an unsigned index spares Numba the test for a negative one
from numpy.typing import NDArray

from beliefnet.core.jit import kernel
from beliefnet.core.types import Codes, Floats, Ints
from beliefnet.graphical.factor_graph import FactorGraph

# No entry exceeds 1, so in a piece this probable, whatever has underflowed is lost in rounding.
_LEAST = 1e-250
_TAKE_LOG = 1e-50  # below this, a product could underflow with its next factor


def expect(
    graph: FactorGraph, order: Ints, room: int, codes: Codes, rows: slice, weights: Floats
) -> tuple[Floats, Floats]:
    """The log evidence of these rows, and their expected counts, laid out like `graph.values`.

    `order` eliminates every variable that has a gap. The log evidence is NaN for a row that is
    left out: one that needs more than `room` products, or is impossible or nearly so.
    """
    work = workspace(graph, order, room)
    logs, counts = np.empty(rows.stop - rows.start), np.zeros(len(work.values))
    _expect(work, codes, rows.start, weights, logs, counts)
    return logs, counts[: len(graph.values)]


def draw(
    graph: FactorGraph, order: Ints, room: int, seeds: NDArray[u], copies: Ints, drawn: Codes
) -> None:
    """Fill the gaps in `drawn`, which has all the graph's variables, from the posterior.

    Columns copies[i] to copies[i + 1] are copies of one row, whose draws depend on seeds[i].
    Rows that are left out keep their gaps, as do variables with one state.
    """
    draw_copies(workspace(graph, order, room), seeds, copies, drawn)


class Elimination(NamedTuple):
    """A graph, and the plan and tables of the row in hand."""

    sizes: Ints
    value_starts: Ints
    order: Ints

    # By variable.
    state: Ints  # -1 for a gap
    bucket: Ints  # its place in `order`; len(order), the last bucket, if it is observed
    length: Ints  # the entries of its message
    scratch: Ints  # zero between uses

    # By item. Those of a bucket are head[bucket], following[that one], ... until -1.
    head: Ints
    following: Ints
    begin: Ints
    end: Ints  # its variables are members[begin:end]
    base: Ints  # where it starts in `values`, with its observed variables sliced away
    step: Ints  # its stride along the variable of its bucket
    members: Ints
    strides: Ints  # of each of `members`

    # Stacks, which grow with each bucket.
    values: Floats  # the graph's, then the messages
    tables: Floats  # the product of a bucket's items; axes: its variable, its message's entries
    maps: NDArray[np.uint32]  # for each item, its place in `values` at each entry of the message


def workspace(graph: FactorGraph, order: Ints, room: int) -> Elimination:
    count = len(graph)

    def ints(length: int, *first: Ints) -> Ints:
        return np.concatenate([*first, np.zeros(length, np.int64)])

    listed = count * (room.bit_length() + 1)  # each variable of a message at least doubles it
    work = Elimination(
        graph.sizes,
        graph.value_starts,
        order,
        state=ints(count),
        bucket=ints(count),
        length=ints(count),
        scratch=ints(count),
        head=ints(count + 1),
        following=ints(2 * count),
        base=ints(2 * count),
        step=ints(2 * count),
        begin=ints(count, graph.scope_starts[:-1]),
        end=ints(count, graph.scope_starts[1:]),
        members=ints(listed, graph.scopes),
        strides=ints(listed + len(graph.scopes)),
        values=np.concatenate([graph.values, np.empty(room)]),
        tables=np.empty(room),
        maps=np.empty(room, np.uint32),
    )
    _set_strides(work)
    return work


@kernel
def _set_strides(w: Elimination) -> None:
    for f in range(len(w.sizes)):
        stride = 1
        for i in range(w.end[f] - 1, w.begin[f] - 1, -1):
            w.strides[i] = stride
            stride *= w.sizes[w.members[i]]


@kernel
def _expect(
    w: Elimination, codes: Codes, first: int, weights: Floats, logs: Floats, counts: Floats
) -> None:
    for i in range(len(logs)):
        logs[i], used, mapped = solve(w, codes, first + i)
        if logs[i] > -np.inf:
            share_out(w, weights[first + i], used, mapped, counts)


@kernel
def draw_copies(w: Elimination, seeds: NDArray[u], copies: Ints, drawn: Codes) -> None:
    """Draw each variable given those that were eliminated after it."""
    count = len(w.sizes)
    for row in range(len(seeds)):
        log, used, _ = solve(w, drawn, copies[row])
        if not log > -np.inf:
            continue
        random = seeds[row]
        for place in range(len(w.order) - 1, -1, -1):
            if w.head[place] < 0:
                continue
            v = w.order[place]
            length, states, message = w.length[v], w.sizes[v], count + v
            used -= length * states
            for copy in range(copies[row], copies[row + 1]):
                entry, state = 0, 0
                for i in range(w.begin[message], w.end[message]):
                    entry += drawn[u(w.members[u(i)]), u(copy)] * w.strides[u(i)]
                random = random * u(6364136223846793005) + u(1442695040888963407)  # Knuth's LCG
                total = w.values[u(w.base[message] + entry)]
                point, mass = np.int64(random >> u(11)) * 2.0**-53 * total, 0.0
                for s in range(states - 1):  # summed as `total` was, so no state of mass 0 is drawn
                    mass += w.tables[u(used + s * length + entry)]
                    state += 1 if mass <= point else 0
                drawn[u(v), u(copy)] = state


@kernel(linked=True)
def solve(w: Elimination, codes: Codes, row: int) -> tuple[float, int, int]:
    """The log evidence or NaN, and how much of `tables` and of `maps` is in use."""
    _fill_buckets(w, codes, row)
    if not _plan(w):
        return np.nan, 0, 0
    used, mapped = _eliminate(w)
    log, product, item = 0.0, 1.0, w.head[len(w.order)]
    while item >= 0:
        value = w.values[u(w.base[u(item)])]
        if value < _LEAST:
            return np.nan, 0, 0
        product *= value
        item = w.following[u(item)]
        if product < _TAKE_LOG or item < 0:
            log += np.log(product)
            product = 1.0
    return log, used, mapped


@kernel(linked=True, inline=True)
def _fill_buckets(w: Elimination, codes: Codes, row: int) -> None:
    count, last = len(w.sizes), len(w.order)
    for v in range(count):
        code = codes[v, row] if v < len(codes) else -1
        w.state[v] = 0 if w.sizes[v] == 1 else code
        w.bucket[v] = last
    for place in range(last):
        w.head[place] = -1
        w.bucket[u(w.order[place])] = place if w.state[u(w.order[place])] < 0 else last
    w.head[last] = -1
    for f in range(count):
        base, bucket = w.value_starts[f], last
        for i in range(w.begin[f], w.end[f]):
            member = u(w.members[u(i)])
            base += max(w.state[member], 0) * w.strides[u(i)]
            bucket = min(bucket, w.bucket[member])
        w.base[f] = base
        w.following[f] = w.head[u(bucket)]
        w.head[u(bucket)] = f


@kernel(linked=True, inline=True)
def _plan(w: Elimination) -> bool:
    """Give each message its variables, its place and its bucket. False if they do not fit."""
    count, last, room = len(w.sizes), len(w.order), len(w.tables)
    listed, sent = w.end[count - 1], w.value_starts[count]  # the ends of `members` and `values`
    seen = w.scratch
    products = 0
    for place in range(last):
        item = w.head[place]
        if item < 0:
            continue
        first, bucket = listed, last
        length, items = 1, 0
        while item >= 0:
            for i in range(w.begin[u(item)], w.end[u(item)]):
                other = u(w.members[u(i)])
                later = w.bucket[other]
                if place < later < last and not seen[other] and length <= room:
                    seen[other] = True
                    w.members[u(listed)], w.strides[u(listed)] = other, length
                    listed += 1
                    length *= w.sizes[other]
                    bucket = min(bucket, later)
            items += 1
            item = w.following[u(item)]
        for i in range(first, listed):
            seen[u(w.members[u(i)])] = 0
        v = w.order[place]
        message = count + v
        w.begin[message], w.end[message] = first, listed
        w.base[message], w.length[v] = sent, length
        w.following[message] = w.head[bucket]
        w.head[bucket] = message
        sent += length
        products += length * w.sizes[v] * items
        if products > room:
            return False
    return True


@kernel(linked=True, inline=True)
def _eliminate(w: Elimination) -> tuple[int, int]:
    """Multiply the items of each bucket into its table, and sum that into its message."""
    stride = w.scratch
    used, mapped = 0, 0
    for place in range(len(w.order)):
        item = w.head[place]
        if item < 0:
            continue
        v = w.order[place]
        length, states, message = w.length[v], w.sizes[v], len(w.sizes) + v
        for e in range(length * states):
            w.tables[u(used + e)] = 1.0
        while item >= 0:
            for i in range(w.begin[item], w.end[item]):
                stride[u(w.members[u(i)])] = w.strides[u(i)]
            w.maps[u(mapped)] = w.base[item]
            for i in range(w.begin[message], w.end[message]):  # each variable repeats the map
                other, filled = u(w.members[u(i)]), w.strides[u(i)]
                shift = stride[other]
                for e in range(mapped, mapped + filled * (w.sizes[other] - 1)):
                    w.maps[u(e + filled)] = w.maps[u(e)] + shift
            step = stride[v]
            w.step[item] = step
            for i in range(w.begin[item], w.end[item]):
                stride[u(w.members[u(i)])] = 0
            for s in range(states):
                for e in range(length):
                    at = u(w.maps[u(mapped + e)] + s * step)
                    w.tables[u(used + s * length + e)] *= w.values[at]
            mapped += length
            item = w.following[item]
        sent = w.base[message]
        for e in range(length):
            total = 0.0
            for s in range(states):
                total += w.tables[u(used + s * length + e)]
            w.values[u(sent + e)] = total
        used += length * states
    return used, mapped


@kernel(linked=True, inline=True)
def share_out(w: Elimination, weight: float, used: int, mapped: int, counts: Floats) -> None:
    """Hand the row's weight back: each table shares out among its items what its message got.

    `counts` is laid out like `values`, and is zero at the messages before and after.
    """
    item = w.head[len(w.order)]
    while item >= 0:
        counts[u(w.base[u(item)])] += weight
        item = w.following[u(item)]
    for place in range(len(w.order) - 1, -1, -1):
        item = w.head[place]
        if item < 0:
            continue
        v = w.order[place]
        length, states, sent = w.length[v], w.sizes[v], w.base[len(w.sizes) + v]
        used -= length * states
        for e in range(length):
            share = counts[u(sent + e)] / max(w.values[u(sent + e)], 1e-300)
            counts[u(sent + e)] = 0.0
            for s in range(states):
                w.tables[u(used + s * length + e)] *= share
        while item >= 0:
            mapped -= length
            item = w.following[item]
        item, first = w.head[place], mapped
        while item >= 0:
            step = w.step[item]
            for s in range(states):
                for e in range(length):
                    at = u(w.maps[u(first + e)] + s * step)
                    counts[at] += w.tables[u(used + s * length + e)]
            first += length
            item = w.following[item]

"""The splitting of buckets into mini-buckets of a bounded size. This sees sizes, never values.

Here a variable is numbered by its place in the order of elimination.
"""

from typing import NamedTuple

import numpy as np

from beliefnet.core.arrays import offsets
from beliefnet.core.jit import kernel
from beliefnet.core.types import Array, Ints
from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.inference.exact.schedule import record

_MOST_ENTRIES = 1 << 26  # in one table

# A factor, or a mini-bucket's message. The factors come first.
_TERM = record(
    length=int,  # of its scope
    size=int,
    start=int,  # among the values of all the terms
    variable=int,  # that a message has eliminated
    holder=int,  # the mini-bucket that it is added to, or -1 for a constant
    following=int,  # the next term in the same bucket, or -1
)


class Partition(NamedTuple):
    """The mini-buckets, each known by the number of its message among the terms."""

    limit: int
    """The most entries in a table, unless a factor alone is larger."""
    sizes: Ints
    terms: Array
    scopes: Array
    """A row for each term, with its fastest variable first."""
    heads: Ints
    """The first term in each bucket. A last bucket holds the constants."""
    firsts: Ints
    """Variable v has the mini-buckets firsts[v] : firsts[v + 1]."""
    table_starts: Ints
    """A mini-bucket's table has a row for each entry of its message, and a column a state."""

    @property
    def entries(self) -> int:
        return int(self.table_starts[self.firsts[-1]])

    @property
    def bytes(self) -> float:
        """For the tables, the messages, and scratch for the largest."""
        terms = self.terms["size"][: self.firsts[-1]]
        return 8.0 * (self.entries + terms.sum() + 2 * terms.max())

    @property
    def splits(self) -> int:
        return int(self.firsts[-1] - self.firsts[0]) - len(self.sizes)


def partition_within(
    graph: FactorGraph, order: Ints, memory: float, limit: int = _MOST_ENTRIES
) -> Partition:
    """The partition with the largest tables that fit, up to `limit`; or else the smallest."""
    limit = max(int(min(limit, _MOST_ENTRIES, memory / 16)), 1)
    while True:
        parts = _partition(graph, order, limit)
        if parts.bytes <= memory or limit == 1:
            return parts
        limit //= 2


def _partition(graph: FactorGraph, order: Ints, limit: int) -> Partition:
    lengths = np.diff(graph.scope_starts)
    most = len(graph) + len(graph.scopes)  # each mini-bucket ends a variable of some factor
    terms = np.zeros(most, _TERM)
    terms["length"][: len(graph)] = lengths
    terms["size"][: len(graph)] = np.diff(graph.value_starts)
    scopes = np.empty((most, max(lengths.max(), limit.bit_length())), np.int32)
    factors = np.arange(len(graph)).repeat(lengths)
    from_last = graph.scope_starts[factors + 1] - 1 - np.arange(len(factors))
    scopes[factors, from_last] = np.argsort(order)[graph.scopes]
    heads, firsts = np.full(len(order) + 1, -1), np.full(len(order) + 1, len(graph))
    table_starts = np.zeros(most + 1, np.int64)
    parts = Partition(limit, graph.sizes[order], terms, scopes, heads, firsts, table_starts)
    _fill_buckets(parts)
    terms["start"] = offsets(terms["size"])[:-1]
    return parts


@kernel
def _fill_buckets(parts: Partition) -> None:
    """Put each term, the widest first, in the mini-bucket that it enlarges least."""
    _, sizes, terms, scopes, heads, firsts, table_starts = parts
    made, filed = firsts[0], 0
    for v in range(len(sizes) + 1):
        for t in range(filed, made):
            bucket = len(sizes)
            for i in range(terms[t].length):
                bucket = min(bucket, int(scopes[t, i]))
            terms[t].following, terms[t].holder = heads[bucket], -1
            heads[bucket] = t
        filed = firsts[v] = made
        if v == len(sizes):
            break
        for length in range(scopes.shape[1], 0, -1):
            t = heads[v]
            while t >= 0:
                if terms[t].length == length:
                    made = _place(parts, v, t, made)
                t = terms[t].following
        for m in range(firsts[v], made):
            table_starts[m + 1] = table_starts[m] + terms[m].size * sizes[v]


@kernel(helper=True, inline=True)
def _place(parts: Partition, v: int, t: int, made: int) -> int:
    """Add term t to a mini-bucket of v, or to a new one. Returns the number of terms."""
    terms, scopes, limit = parts.terms, parts.scopes, parts.limit
    chosen, least = made, limit + 1
    for m in range(parts.firsts[v], made):
        growth = 1
        for i in range(terms[t].length):
            if scopes[t, i] != v and find_axis(parts, m, scopes[t, i]) < 0:
                growth *= parts.sizes[scopes[t, i]]
        if growth < least and (growth == 1 or growth * terms[m].size * parts.sizes[v] <= limit):
            chosen, least = m, growth
    message = terms[chosen]
    if chosen == made:
        message.size, message.variable = 1, v
    for i in range(terms[t].length):
        if scopes[t, i] != v and find_axis(parts, chosen, scopes[t, i]) < 0:
            scopes[chosen, message.length] = scopes[t, i]
            message.length += 1
            message.size *= parts.sizes[scopes[t, i]]
    terms[t].holder = chosen
    return max(made, chosen + 1)


@kernel(helper=True, inline=True)
def find_axis(parts: Partition, t: int, v: int) -> int:
    """The place of v in the scope of term t, or -1."""
    for i in range(parts.terms[t].length):
        if parts.scopes[t, i] == v:
            return i
    return -1

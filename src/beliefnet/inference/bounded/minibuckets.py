"""Weighted mini-bucket elimination with moment matching (Dechter and Rish; Liu and Ihler).

A bucket that would be too large is split, and its variable is eliminated from each part alone. What
is kept of each part is its table less its message, in logarithms, so that for every assignment

    log f(x) = bound + the sum of all the tables at x.

Over the states of a bucket's variable, its tables together have a maximum of at most 0 or, if the
variable is summed, exponentials that add up to at most 1. So `bound` is an upper bound, and the
tables guide a search or a sampler that assigns the variables from the last eliminated to the first.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy import uint64 as u

from beliefnet.core import progress
from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats, Ints
from beliefnet.inference.bounded.partition import Partition, find_axis

_ENTRIES_AT_A_TIME = 1 << 22  # between chances to interrupt
_LEAST_BELIEF = 1e-30  # so that a belief guides the matching and never rules a state out


class _Work(NamedTuple):
    values: Floats
    """Of each term. Until a message is sent, its place holds what came the other way."""
    tables: Floats
    places: Ints
    sums: Floats
    """Scratch: an entry for each row of a table; one for each entry of a term."""


def eliminate(parts: Partition, logs: Floats, summed: int, passes: int = 1) -> tuple[float, Floats]:
    """The bound and the tables, from the logs of the factors' values.

    The first `summed` variables are summed, and the rest maximised. If all are summed, further
    `passes` tighten the bound: each matches the beliefs that the one before it left.
    """
    terms = parts.terms[: parts.firsts[-1]]
    sizes, constants = terms["size"], terms["start"][terms["holder"] < 0]
    scratch = np.empty(sizes.max(), np.int64), np.empty(max(sizes.max(), len(terms)))
    work = _Work(np.zeros(sizes.sum()), np.empty(parts.entries), *scratch)
    work.values[: len(logs)] = logs
    before = parts.table_starts[parts.firsts]
    cuts = np.flatnonzero(np.diff(before[:-1] // _ENTRIES_AT_A_TIME, prepend=-1, append=-1))
    spans = list(pairwise(cuts.tolist()))
    with progress.task("mini-buckets", passes * parts.entries) as advance:
        for done in range(passes):
            for first, end in reversed(spans if done else []):
                _distribute(parts, work, first, end)
            for first, end in spans:
                _collect(parts, work, first, end, summed)
                advance(before[end] - before[first])
            bound = float(work.values[constants].sum())
            if bound == -math.inf:
                break
    return bound, work.tables


@kernel(helper=True, inline=True)
def add_rows(parts: Partition, tables: Floats, v: int, states: Ints, logs: Floats, at: int) -> None:
    """Write the sum of v's tables, at the `states` of the later variables, from logs[at] on."""
    size = parts.sizes[v]
    for s in range(size):
        logs[u(at + s)] = 0.0
    for m in range(parts.firsts[v], parts.firsts[v + 1]):
        row = 0
        for i in range(parts.terms[u(m)].length - 1, -1, -1):
            other = u(parts.scopes[u(m), u(i)])
            row = row * parts.sizes[other] + states[other]
        start = parts.table_starts[u(m)] + row * size
        for s in range(size):
            logs[u(at + s)] += tables[u(start + s)]


@kernel
def _collect(parts: Partition, work: _Work, first: int, end: int, summed: int) -> None:
    """Fill in the tables and the messages of these variables."""
    terms, table_starts, values, tables = parts.terms, parts.table_starts, work.values, work.tables
    for v in range(first, end):
        size, count = parts.sizes[v], parts.firsts[v + 1] - parts.firsts[v]
        weight = 1 / count if v < summed else 0.0
        for m in range(parts.firsts[v], parts.firsts[v + 1]):
            for row in range(terms[m].size):
                for s in range(size):
                    tables[u(table_starts[m] + row * size + s)] = values[u(terms[m].start + row)]
        t = parts.heads[v]
        while t >= 0:
            stride, start = _list_places(parts, v, t, work.places), table_starts[terms[t].holder]
            for row in range(terms[terms[t].holder].size):
                source = terms[t].start + work.places[u(row)]
                for s in range(size):
                    tables[u(start + row * size + s)] += values[u(source + s * stride)]
            t = terms[t].following
        if count > 1:
            _match_moments(parts, v, weight, tables, work.sums)
        for m in range(parts.firsts[v], parts.firsts[v + 1]):
            for row in range(terms[m].size):
                start, at = table_starts[m] + row * size, u(terms[m].start + row)
                total = _power_sum(tables, start, size, 1, weight)
                values[at] = total - values[at]
                if total > -math.inf:
                    for s in range(size):
                        tables[u(start + s)] -= total


@kernel
def _distribute(parts: Partition, work: _Work, first: int, end: int) -> None:
    """Turn each table into its weight times its log belief, and send messages back."""
    terms, table_starts, values, tables = parts.terms, parts.table_starts, work.values, work.tables
    for v in range(end - 1, first - 1, -1):
        size, count = parts.sizes[v], parts.firsts[v + 1] - parts.firsts[v]
        t = parts.heads[v]
        while t >= 0:
            if t >= parts.firsts[0]:
                for entry in range(terms[t].size):
                    work.sums[entry] = _LEAST_BELIEF
                stride, m = _list_places(parts, v, t, work.places), terms[t].holder
                for row in range(terms[m].size):
                    for s in range(size):
                        belief = math.exp(count * tables[u(table_starts[m] + row * size + s)])
                        work.sums[u(work.places[u(row)] + s * stride)] += belief
                width = parts.sizes[terms[t].variable]
                shares = parts.firsts[terms[t].variable + 1] - parts.firsts[terms[t].variable]
                for row in range(terms[t].size):
                    shift, at = math.log(work.sums[row]) / shares, terms[t].start + row
                    values[at] = shift - values[at] if values[at] > -math.inf else 0.0
                    for s in range(width):
                        tables[u(table_starts[t] + row * width + s)] += shift
            t = terms[t].following


@kernel(helper=True, inline=True)
def _list_places(parts: Partition, v: int, t: int, places: Ints) -> int:
    """List the entry of term t for each row of its mini-bucket. Returns the stride of v in it."""
    m = parts.terms[t].holder
    places[0], rows = 0, 1
    for i in range(parts.terms[m].length):
        other = int(parts.scopes[m, i])
        stride = _stride(parts, t, other)
        for state in range(1, parts.sizes[other]):  # each state repeats the list so far
            for row in range(rows):
                places[u(state * rows + row)] = places[u(row)] + state * stride
        rows *= parts.sizes[other]
    return _stride(parts, t, v)


@kernel(helper=True, inline=True)
def _stride(parts: Partition, t: int, v: int) -> int:
    """That of v in term t, or 0 if the term lacks it."""
    axis, stride = find_axis(parts, t, v), 1
    for i in range(axis):
        stride *= parts.sizes[parts.scopes[t, i]]
    return stride if axis >= 0 else 0


@kernel(helper=True, inline=True)
def _match_moments(parts: Partition, v: int, weight: float, tables: Floats, own: Floats) -> None:
    """Shift the tables of v, leaving their sum as it is, until they agree on its marginal."""
    first, count = parts.firsts[v], parts.firsts[v + 1] - parts.firsts[v]
    size = parts.sizes[v]
    for s in range(size):
        mean = 0.0
        for k in range(count):
            start, rows = parts.table_starts[first + k] + s, parts.terms[first + k].size
            own[k] = _power_sum(tables, start, rows, size, weight)
            mean += own[k] / count
        for k in range(count):
            start, rows = parts.table_starts[first + k] + s, parts.terms[first + k].size
            shift = mean - own[k] if mean > -math.inf else mean
            for row in range(rows):
                tables[u(start + row * size)] += shift


@kernel(helper=True, inline=True)
def _power_sum(logs: Floats, start: int, count: int, stride: int, weight: float) -> float:
    """weight * log(sum(exp(logs / weight))), which for a weight of 0 is the maximum."""
    peak = -math.inf
    for i in range(count):
        peak = max(peak, logs[u(start + i * stride)])
    if weight == 0 or peak == -math.inf:
        return peak
    total = 0.0
    for i in range(count):
        total += math.exp((logs[u(start + i * stride)] - peak) / weight)
    return peak + weight * math.log(total)

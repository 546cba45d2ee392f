"""Runs a schedule forwards (collect) and backwards (distribute), for a block of rows at a time.

The backward pass differentiates the forward one, as in Darwiche's differential approach. Tensors
are rescaled as needed. If one alone spans too much of the range of a float, its rows are left to
`log_propagation.py`, so underflow never turns a small probability into zero.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64 as u

from beliefnet.core.jit import kernel
from beliefnet.core.types import Array, Codes, Floats, Ints
from beliefnet.inference.exact import leaves
from beliefnet.inference.exact.schedule import PRODUCT, Schedule

# Products stay between these, which leaves room for their sums and their derivatives.
_TINY, _HUGE = 1e-280, 1e200


class _Scaling(NamedTuple):
    bounds: Array
    factors: Floats
    """What each lane of each rescaled tensor was multiplied by."""
    logs: Floats
    """For each lane, the log of all that it was divided by."""


@kernel
def propagate(
    schedule: Schedule,
    work: Floats,
    values: Floats,
    ranges: Floats,
    likelihood: Floats,
    codes: Codes,
    rows: Ints,
    weights: Floats,
    log_evidence: Floats,
    posteriors: Floats,
    counts: Floats,
) -> bool:
    """Answer `rows` of `codes`, in the same places of `log_evidence` and `posteriors`.

    `ranges` holds each factor's least and greatest non-zero value. Unless `counts` is empty, each
    factor's posterior, times the row's weight, is added to it. The root's own entries are left
    normalised in `work`. Returns False if some rows need logarithms: their log evidence is NaN.

    The arguments are loose because typing a named tuple is a fair part of a small query's time.
    """
    lanes, tensors = schedule.lanes, len(schedule.tensors)
    root = schedule.tensors[tensors - 1]
    bounds = np.empty(tensors, leaves.BOUNDS)
    scaling = _Scaling(bounds, np.empty(tensors * lanes), np.empty(lanes))
    block, shifts = np.empty(lanes, np.int64), np.empty(lanes, np.int64)
    complete = True
    for first in range(0, len(rows), lanes):
        live = leaves.fill_block(rows, first, block)
        leaves.gather(schedule, work, values, ranges, likelihood, codes, block, shifts, bounds)
        if not _forward(schedule, work, scaling):
            for lane in range(live):
                log_evidence[block[lane]] = math.nan
            complete = False
            continue
        for lane in range(lanes):
            weight = weights[block[lane]] if len(weights) else 1.0
            total = _turn_at_root(root, work, lane, weight if lane < live else 0.0)
            log_total = math.log(total) + scaling.logs[lane] if total > 0 else -math.inf
            log_evidence[block[lane]] = log_total
        if root.needed:
            _backward(schedule, work, scaling)
            leaves.read_marginals(schedule, work, block, live, scaling.logs, posteriors)
            if len(counts):
                leaves.add_counts(schedule, work, codes, block, shifts, counts)
    return complete


@kernel(linked=True, inline=True)
def _turn_at_root(root: Any, work: Floats, lane: int, weight: float) -> float:
    """Normalise a lane of the root, and seed the backward pass. Returns the lane's total."""
    first, total = root.start + u(lane), 0.0
    for e in range(root.entries):
        total += work[first + e * root.lanes]
    for e in range(root.entries):
        work[first + e * root.lanes] /= total
    if root.needed:  # the derivative of the weighted log evidence
        work[first] = weight / total if total > 0 else 0.0
    return total


@kernel(linked=True)
def _rescale(tensors: Array, t: int, work: Floats, scaling: _Scaling) -> None:
    """Bring each lane's greatest entry to 1, and measure the least."""
    start, entries, lanes = tensors[t].start, tensors[t].entries, tensors[t].lanes
    low = 1.0
    for lane in range(lanes):
        least, greatest = math.inf, 0.0
        for e in range(entries):
            value = work[start + e * lanes + lane]
            least = min(least, value if value > 0 else math.inf)
            greatest = max(greatest, value)
        greatest = greatest if greatest > 0 else 1.0
        low = min(low, least / greatest if least > _TINY else 0.0)
        scaling.factors[u(t * len(scaling.logs)) + lane] = factor = 1 / greatest
        for e in range(entries):
            work[start + e * lanes + lane] *= factor
        if lanes > 1:
            scaling.logs[lane] += math.log(greatest)
        else:
            for each in range(len(scaling.logs)):
                scaling.logs[each] += math.log(greatest)
    bounds = scaling.bounds[t]
    bounds.low, bounds.high, bounds.rescaled = low, 1.0, True


@kernel(linked=True, reorder=True)
def _forward(schedule: Schedule, work: Floats, scaling: _Scaling) -> bool:
    """Fill in the products, rescaling only where one might leave the range. False if one must."""
    tensors, offsets, bounds = schedule.tensors, schedule.offsets, scaling.bounds
    for lane in range(len(scaling.logs)):
        scaling.logs[lane] = 0.0
    for s in range(len(schedule.steps)):
        step = schedule.steps[s]
        a, b = bounds[step.a], bounds[step.b]
        if a.low * b.low < _TINY or a.high * b.high > _HUGE:
            _rescale(tensors, step.a, work, scaling)
            _rescale(tensors, step.b, work, scaling)
            if a.low * b.low < _TINY:
                return False
        bounds[step.out].low = a.low * b.low
        bounds[step.out].high = a.high * b.high * step.terms

        at_out, at_a, at_b = tensors[step.out].start, tensors[step.a].start, tensors[step.b].start
        outer, inner, end, run, shared = step.outer, step.inner, step.end, step.run, step.shared
        for i in range(tensors[step.out].size):
            work[at_out + i] = 0.0
        for i in range(outer, inner):
            x, y = at_a + offsets[i].a, at_out + offsets[i].out
            if shared:
                z = at_b + (i - outer) * run
                for j in range(inner, end):
                    source, to = x + offsets[j].a, y + offsets[j].out
                    for k in range(run):
                        work[to + k] += work[source + k] * work[z + k]
                continue
            factor = work[at_b + i - outer]
            if factor == 0:
                continue
            if run == 1:
                for j in range(inner, end):
                    work[y + offsets[j].out] += work[x + offsets[j].a] * factor
                continue
            for j in range(inner, end):
                source, to = x + offsets[j].a, y + offsets[j].out
                for k in range(run):
                    work[to + k] += work[source + k] * factor
    return True


@kernel(linked=True, reorder=True)
def _backward(schedule: Schedule, work: Floats, scaling: _Scaling) -> None:
    """Replace each product by the derivative with respect to it, and each leaf by its posterior."""
    tensors, offsets = schedule.tensors, schedule.offsets
    for s in range(len(schedule.steps) - 1, -1, -1):
        step = schedule.steps[s]
        out, a, b = tensors[step.out], tensors[step.a], tensors[step.b]
        if not out.needed:
            continue
        at_out, at_a, at_b = out.start, a.start, b.start
        outer, inner, end, run, shared = step.outer, step.inner, step.end, step.run, step.shared
        for_a = u(schedule.scratch)
        for_b = for_a + (a.size + u(7)) // u(8) * u(8)  # on a cache line
        for i in range(for_a, for_b + b.size):
            work[i] = 0.0
        for i in range(outer, inner):
            x, y = u(offsets[i].a), at_out + offsets[i].out
            if shared:
                z = (i - outer) * run
                for j in range(inner, end):
                    source, above = x + offsets[j].a, y + offsets[j].out
                    for k in range(run):
                        work[for_a + source + k] += work[above + k] * work[at_b + z + k]
                    for k in range(run):
                        work[for_b + z + k] += work[above + k] * work[at_a + source + k]
                continue
            factor, total = work[at_b + i - outer], 0.0
            if factor == 0:
                continue
            if run == 1:
                for j in range(inner, end):
                    source, slope = x + offsets[j].a, work[y + offsets[j].out]
                    work[for_a + source] += slope * factor
                    total += slope * work[at_a + source]
            else:
                for j in range(inner, end):
                    source, above = x + offsets[j].a, y + offsets[j].out
                    for k in range(run):
                        slope = work[above + k]
                        work[for_a + source + k] += slope * factor
                        total += slope * work[at_a + source + k]
            work[for_b + i - outer] = total
        for t, slopes in ((step.a, for_a), (step.b, for_b)):
            _keep_slopes(tensors, t, slopes, work, scaling)


@kernel(linked=True, inline=True)
def _keep_slopes(tensors: Array, t: int, slopes: Any, work: Floats, scaling: _Scaling) -> None:
    """A derivative at a zero can be anything, even infinite, and no posterior needs it."""
    start, size, lanes = tensors[t].start, tensors[t].size, tensors[t].lanes
    is_leaf = tensors[t].kind != PRODUCT
    for i in range(size):
        value, slope = work[start + i], work[slopes + i]
        work[start + i] = (slope * value if is_leaf else slope) if value > 0 else 0.0
    if scaling.bounds[t].rescaled and not is_leaf:
        for lane in range(lanes):
            for i in range(start + lane, start + size, lanes):
                work[i] *= scaling.factors[u(t * len(scaling.logs)) + lane]

"""Runs a schedule in logarithms: for maxima, and for the sums that floats cannot hold.

It is a kernel apart from `propagation.py`, so that the usual question need not wait to compile it.
"""

import math
from typing import Any

import numpy as np
from numpy import uint64 as u

from beliefnet.core.jit import kernel
from beliefnet.core.types import Array, Codes, Floats, Ints
from beliefnet.inference.exact import leaves
from beliefnet.inference.exact.schedule import PRODUCT, Schedule


@kernel
def propagate_in_logs(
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
) -> None:
    """As `propagate`. For maxima, `posteriors` are 1 at the most probable states."""
    lanes, tensors = schedule.lanes, len(schedule.tensors)
    root = schedule.tensors[tensors - 1]
    bounds, totals = np.empty(tensors, leaves.BOUNDS), np.empty(lanes)
    block, shifts = np.empty(lanes, np.int64), np.empty(lanes, np.int64)
    for first in range(0, len(rows), lanes):
        live = leaves.fill_block(rows, first, block)
        leaves.gather(schedule, work, values, ranges, likelihood, codes, block, shifts, bounds)
        _forward(schedule, work, bounds)
        for lane in range(lanes):
            weight = weights[block[lane]] if len(weights) else 1.0
            log_evidence[block[lane]] = _turn_at_root(
                root, work, lane, weight if lane < live else 0.0, schedule.maximise
            )
        if root.needed:
            _backward(schedule, work)
            leaves.read_marginals(schedule, work, block, live, totals, posteriors)
            if len(counts):
                leaves.add_counts(schedule, work, codes, block, shifts, counts)


@kernel(linked=True, inline=True)
def _turn_at_root(root: Any, work: Floats, lane: int, weight: float, maximise: bool) -> float:
    """Normalise a lane of the root, and seed the backward pass. Returns the log evidence."""
    first, peak, total = root.start + u(lane), -math.inf, 0.0
    for e in range(root.entries):
        peak = max(peak, work[first + e * root.lanes])
    for e in range(root.entries):
        work[first + e * root.lanes] = math.exp(work[first + e * root.lanes] - peak)
        total += work[first + e * root.lanes]
    for e in range(root.entries):
        work[first + e * root.lanes] /= total
    log_evidence = math.log(total) + peak if total > 0 else -math.inf
    if root.needed and maximise:  # the maximum to trace back
        work[first] = log_evidence
    elif root.needed:  # the derivative of the weighted log evidence
        work[first] = math.log(weight) - log_evidence if weight != 0 and total > 0 else -math.inf
    return log_evidence


@kernel(linked=True)
def _forward(schedule: Schedule, work: Floats, bounds: Array) -> None:
    """Take the logs of the leaves, and fill in the products."""
    tensors, offsets = schedule.tensors, schedule.offsets
    for t in range(len(tensors)):
        start, end = tensors[t].start, tensors[t].start + tensors[t].size
        if tensors[t].kind == PRODUCT:
            for i in range(start, end):
                work[i] = -math.inf
        elif bounds[t].low == 1 and bounds[t].high == 1:  # hard evidence needs no logarithm
            for i in range(start, end):
                work[i] = 0.0 if work[i] else -math.inf
        else:
            for i in range(start, end):
                work[i] = math.log(work[i])
    for s in range(len(schedule.steps)):
        step = schedule.steps[s]
        at_out, at_a, at_b = tensors[step.out].start, tensors[step.a].start, tensors[step.b].start
        outer, inner, end, run, shared = step.outer, step.inner, step.end, step.run, step.shared
        stride_b = u(1) if shared else u(0)  # along the run
        maximises = step.maximises or step.terms == 1
        for i in range(outer, inner):
            z = at_b + (i - outer) * (run if shared else u(1))
            for j in range(inner, end):
                source = at_a + offsets[i].a + offsets[j].a
                to = at_out + offsets[i].out + offsets[j].out
                if maximises and shared:  # the usual case, in a loop that vectorises
                    for k in range(run):
                        work[to + k] = max(work[to + k], work[source + k] + work[z + k])
                    continue
                for k in range(run):
                    old, new = work[to + k], work[source + k] + work[z + k * stride_b]
                    work[to + k] = max(old, new)
                    if not maximises and min(old, new) > -math.inf:
                        work[to + k] += math.log1p(math.exp(-abs(old - new)))


@kernel(linked=True)
def _backward(schedule: Schedule, work: Floats) -> None:
    """Replace each product by the log of its derivative, and each leaf by its posterior.

    For maxima this is the traceback, in which all but a product's winner is NaN.
    """
    tensors, offsets, maximise = schedule.tensors, schedule.offsets, schedule.maximise
    for s in range(len(schedule.steps) - 1, -1, -1):
        step = schedule.steps[s]
        out, a, b = tensors[step.out], tensors[step.a], tensors[step.b]
        if not out.needed:
            continue
        at_out, at_a, at_b = out.start, a.start, b.start
        outer, inner, end, run, shared = step.outer, step.inner, step.end, step.run, step.shared
        stride_b = u(1) if shared else u(0)
        for_a, for_b = u(schedule.scratch), u(schedule.scratch) + a.size
        for i in range(for_a, for_b + b.size):
            work[i] = 0.0
        for i in range(outer, inner):
            z = (i - outer) * (run if shared else u(1))
            for j in range(inner, end):
                x, y = u(offsets[i].a) + offsets[j].a, at_out + offsets[i].out + offsets[j].out
                if maximise:
                    for k in range(run):
                        if work[at_a + x + k] + work[at_b + z + k * stride_b] == work[y + k]:
                            work[y + k] = math.nan  # the first of several winners takes it
                            work[for_a + x + k] = work[for_b + z + k * stride_b] = 1.0
                    continue
                for k in range(run):
                    product = work[at_a + x + k] + work[at_b + z + k * stride_b]
                    share = math.exp(product + work[y + k])
                    work[for_a + x + k] += share
                    work[for_b + z + k * stride_b] += share
        for t, shares in ((step.a, for_a), (step.b, for_b)):
            start, size = tensors[t].start, tensors[t].size
            if tensors[t].kind != PRODUCT:
                for i in range(size):
                    work[start + i] = work[shares + i]
            elif maximise:
                for i in range(size):
                    work[start + i] = work[start + i] if work[shares + i] else math.nan
            else:
                for i in range(size):
                    share = work[shares + i]
                    work[start + i] = math.log(share) - work[start + i] if share else -math.inf

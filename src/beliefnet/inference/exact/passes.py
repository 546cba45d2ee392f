"""The two passes over a schedule: forward (collect) and backward (distribute).

The backward pass differentiates the forward one, as in Darwiche's differential approach. Each
comes in a scaled form, which notices when floats cannot hold a tensor, and in logarithms.
"""

import math
from typing import Any, NamedTuple

from numpy import uint64 as u

from beliefnet.core.jit import kernel
from beliefnet.core.types import Array, Floats
from beliefnet.inference.exact.schedule import PRODUCT, Schedule, record

# Products stay between these, which leaves room for their sums and their derivatives.
_TINY, _HUGE = 1e-280, 1e200

BOUNDS = record(low=float, high=float, rescaled=bool)  # on a tensor's non-zero entries


class Scaling(NamedTuple):
    bounds: Array
    factors: Floats
    """What each lane of each rescaled tensor was multiplied by."""
    logs: Floats
    """For each lane, the log of all that it was divided by."""


@kernel(helper=True)
def _rescale(tensors: Array, t: int, work: Floats, scaling: Scaling) -> None:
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
        scaling.factors[t, lane] = factor = 1 / greatest
        for e in range(entries):
            work[start + e * lanes + lane] *= factor
        if lanes > 1:
            scaling.logs[lane] += math.log(greatest)
        else:
            for each in range(len(scaling.logs)):
                scaling.logs[each] += math.log(greatest)
    bounds = scaling.bounds[t]
    bounds.low, bounds.high, bounds.rescaled = low, 1.0, True


@kernel(helper=True, reorder=True)
def forward(schedule: Schedule, work: Floats, scaling: Scaling) -> bool:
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


@kernel(helper=True, reorder=True)
def backward(schedule: Schedule, work: Floats, scaling: Scaling) -> None:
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


@kernel(helper=True, inline=True)
def _keep_slopes(tensors: Array, t: int, slopes: Any, work: Floats, scaling: Scaling) -> None:
    """A derivative at a zero can be anything, even infinite, and no posterior needs it."""
    start, size, lanes = tensors[t].start, tensors[t].size, tensors[t].lanes
    is_leaf = tensors[t].kind != PRODUCT
    for i in range(size):
        value, slope = work[start + i], work[slopes + i]
        work[start + i] = (slope * value if is_leaf else slope) if value > 0 else 0.0
    if scaling.bounds[t].rescaled and not is_leaf:
        for lane in range(lanes):
            for i in range(start + lane, start + size, lanes):
                work[i] *= scaling.factors[t, lane]


@kernel(helper=True)
def forward_in_logs(schedule: Schedule, work: Floats, bounds: Array) -> None:
    """As `forward`, for sums and for maxima."""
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


@kernel(helper=True)
def backward_in_logs(schedule: Schedule, work: Floats) -> None:
    """As `backward`; or, for maxima, the traceback, in which all but a product's winner is NaN."""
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

"""Runs a program: forwards for the probability of the evidence, backwards for posteriors.

Each tensor carries bounds on its non-zero entries, and is rescaled only when a product might leave
the range of a float. If one tensor alone spans too much of that range, the rows are run again in
logarithms, so underflow never turns a small probability into zero. Maxima always use logarithms.
"""

import math

import numpy as np
from numpy import uint64 as u  # unsigned indices spare Numba its check for negative ones

from beliefnet.core.jit import kernel
from beliefnet.core.types import Codes, Floats, Ints
from beliefnet.inference.exact import schedule as p
from beliefnet.inference.exact.schedule import Offsets

_TINY = 1e-280


@kernel
def propagate(
    tensors: Ints, steps: Ints, offsets: Offsets, sources: Offsets, slices: Ints, readers: Ints,
    lanes: int, scratch: int, work: Floats, values: Floats, ranges: Floats, likelihood: Floats,
    codes: Codes, rows: Ints, weights: Floats, maximise: bool,
    log_evidence: Floats, posteriors: Floats, counts: Floats,
) -> None:  # fmt: skip
    """Answer `rows` of `codes`, in the same places of `log_evidence` and `posteriors`.

    `ranges` holds each factor's least and greatest non-zero value. Unless `counts` is empty, each
    factor's posterior, times the row's weight, is added to it. With `maximise`, posteriors are 1
    at the most probable states. The root's own entries are left normalised in `work`.
    """
    root = len(tensors) - 1
    top, kept = tensors[root, p.START], tensors[root, p.ENTRIES]
    bounds, scales = np.empty((len(tensors), 2)), np.empty((len(tensors), lanes))
    logs, at = np.empty(lanes), np.empty(2 * lanes, np.int64)  # `at`: each lane's row, then shift
    for block in range(0, len(rows), lanes):
        live = min(lanes, len(rows) - block)
        for lane in range(lanes):
            at[lane] = rows[block + min(lane, live - 1)]
        in_logs = maximise
        while True:
            _gather(tensors, sources, slices, work, values, ranges, likelihood, codes, at, bounds)
            if in_logs:
                _forward_in_logs(tensors, steps, offsets, work, bounds)
            elif not _forward(tensors, steps, offsets, work, bounds, scales, logs):
                in_logs = True
                continue
            break

        for lane in range(lanes):
            total, peak = 0.0, -math.inf
            for i in range(top + lane, top + kept * lanes if in_logs else 0, lanes):
                peak = max(peak, work[i])
            for i in range(top + lane, top + kept * lanes, lanes):
                work[i] = math.exp(work[i] - peak) if in_logs else work[i]
                total += work[i]
            for i in range(top + lane, top + kept * lanes, lanes):
                work[i] /= total
            result = math.log(total) + (peak if in_logs else logs[lane]) if total > 0 else -math.inf
            log_evidence[at[lane]] = result
            if tensors[root, p.NEEDED]:  # the derivative of the weighted log evidence
                weight = weights[at[lane]] if len(weights) else 1.0
                weight = weight if lane < live and total > 0 else 0.0
                if maximise:
                    work[top + lane] = result
                elif in_logs:
                    work[top + lane] = math.log(weight) - result if weight else -math.inf
                else:
                    work[top + lane] = weight / total if weight else 0.0
        if not tensors[root, p.NEEDED]:
            continue
        if in_logs:
            _backward_in_logs(tensors, steps, offsets, work, scratch, maximise)
        else:
            _backward(tensors, steps, offsets, work, scratch, bounds, scales)
        _read(tensors, sources, readers, work, at, live, scratch, logs, posteriors)
        if len(counts):
            _count(tensors, sources, slices, work, codes, at, counts)


@kernel
def _shift(tensors: Ints, t: int, slices: Ints, codes: Codes, at: Ints) -> None:
    """Put each lane's offset into a sliced table in the second half of `at`."""
    lanes = u(len(at) // 2)
    for lane in range(lanes):
        at[lanes + lane] = 0
    for i in range(tensors[t, p.FIRST_SLICE], tensors[t, p.END_SLICE]):
        v, stride = u(slices[i, 0]), slices[i, 1]
        for lane in range(lanes):
            at[lanes + lane] += codes[v, u(at[lane])] * stride


@kernel
def _gather(
    tensors: Ints, sources: Offsets, slices: Ints, work: Floats, values: Floats, ranges: Floats,
    likelihood: Floats, codes: Codes, at: Ints, bounds: Floats,
) -> None:  # fmt: skip
    """Fill the leaves. An EVIDENCE leaf is the likelihood, at the state a row observes if any."""
    for t in range(len(tensors)):
        kind, subject = tensors[t, p.KIND], tensors[t, p.SUBJECT]
        start, entries = u(tensors[t, p.START]), u(tensors[t, p.ENTRIES])
        source, lanes, low, high = u(tensors[t, p.SOURCE]), u(tensors[t, p.LANES]), 1.0, 1.0
        if kind == p.ONE:
            for lane in range(lanes):
                work[start + lane] = 1.0
        elif kind == p.EVIDENCE:
            half = u(len(at) // 2)
            for lane in range(lanes):
                at[half + lane] = codes[u(subject), u(at[lane])] if subject < len(codes) else -1
            for e in range(entries):
                value, state = likelihood[sources[source + e]], np.int64(e)
                low, high = min(low, value if value > 0 else 1.0), max(high, value)
                for lane in range(lanes):
                    code = at[half + lane]
                    work[start + e * lanes + lane] = value if (code < 0) | (code == state) else 0.0
        elif kind == p.TABLE:
            low, high = ranges[subject, 0], ranges[subject, 1]
            if tensors[t, p.FIRST_SLICE] == tensors[t, p.END_SLICE]:
                for e in range(entries):
                    work[start + e] = values[sources[source + e]]
            else:
                _shift(tensors, t, slices, codes, at)
                for e in range(entries):
                    origin = u(sources[source + e])
                    for lane in range(lanes):
                        work[start + e * lanes + lane] = values[origin + u(at[lanes + lane])]
        bounds[t, 0], bounds[t, 1] = low, high


@kernel
def _rescale(
    tensors: Ints, t: int, work: Floats, bounds: Floats, scales: Floats, logs: Floats
) -> None:
    """Bring each lane's greatest entry to 1, and measure the least. A negative bound marks it."""
    start, entries, lanes = u(tensors[t, p.START]), u(tensors[t, p.ENTRIES]), u(tensors[t, p.LANES])
    low = 1.0
    for lane in range(lanes):
        least, greatest = math.inf, 0.0
        for e in range(entries):
            value = work[start + e * lanes + lane]
            least, greatest = min(least, value if value > 0 else math.inf), max(greatest, value)
        greatest = greatest if greatest > 0 else 1.0
        low = min(low, least / greatest if least > _TINY else 0.0)
        scales[t, lane] = scale = 1 / greatest
        for e in range(entries):
            work[start + e * lanes + lane] *= scale
        for each in range(lane, lane + u(1) if lanes > 1 else u(len(logs))):
            logs[each] += math.log(greatest)
    bounds[t, 0], bounds[t, 1] = low, -1.0


@kernel(reorder=True)
def _forward(
    tensors: Ints, steps: Ints, offsets: Offsets, work: Floats, bounds: Floats, scales: Floats,
    logs: Floats,
) -> bool:  # fmt: skip
    for lane in range(len(logs)):
        logs[lane] = 0.0
    for s in range(len(steps)):
        out, a, b = steps[s, p.OUT], steps[s, p.A], steps[s, p.B]
        if bounds[a, 0] * bounds[b, 0] < _TINY or bounds[a, 1] * bounds[b, 1] > 1e200:
            _rescale(tensors, a, work, bounds, scales, logs)
            _rescale(tensors, b, work, bounds, scales, logs)
            if bounds[a, 0] * bounds[b, 0] < _TINY:
                return False
        bounds[out, 0] = bounds[a, 0] * bounds[b, 0]
        bounds[out, 1] = abs(bounds[a, 1] * bounds[b, 1]) * steps[s, p.TERMS]

        at_out = u(tensors[out, p.START])
        at_a, at_b = u(tensors[a, p.START]), u(tensors[b, p.START])
        outer, inner, end = u(steps[s, p.OUTER]), u(steps[s, p.INNER]), u(steps[s, p.END])
        run, shared = u(steps[s, p.RUN]), steps[s, p.SHARED]
        for i in range(u(tensors[out, p.ENTRIES] * tensors[out, p.LANES])):
            work[at_out + i] = 0.0
        for i in range(outer, inner):
            x, y = at_a + offsets[i, 0], at_out + offsets[i, 1]
            if shared:
                z = at_b + (i - outer) * run
                for j in range(inner, end):
                    source, to = x + offsets[j, 0], y + offsets[j, 1]
                    for k in range(run):
                        work[to + k] += work[source + k] * work[z + k]
                continue
            factor = work[at_b + i - outer]
            if factor == 0:
                continue
            if run == 1:
                for j in range(inner, end):
                    work[y + offsets[j, 1]] += work[x + offsets[j, 0]] * factor
                continue
            for j in range(inner, end):
                source, to = x + offsets[j, 0], y + offsets[j, 1]
                for k in range(run):
                    work[to + k] += work[source + k] * factor
    return True


@kernel(reorder=True)
def _backward(
    tensors: Ints, steps: Ints, offsets: Offsets, work: Floats, scratch: int, bounds: Floats,
    scales: Floats,
) -> None:  # fmt: skip
    """Replace each product by the derivative with respect to it, and each leaf by its posterior."""
    for s in range(len(steps) - 1, -1, -1):
        out, a, b = steps[s, p.OUT], steps[s, p.A], steps[s, p.B]
        if not tensors[out, p.NEEDED]:
            continue
        at_out = u(tensors[out, p.START])
        at_a, at_b = u(tensors[a, p.START]), u(tensors[b, p.START])
        outer, inner, end = u(steps[s, p.OUTER]), u(steps[s, p.INNER]), u(steps[s, p.END])
        run, shared = u(steps[s, p.RUN]), steps[s, p.SHARED]
        size_a = u(tensors[a, p.ENTRIES] * tensors[a, p.LANES])
        size_b = u(tensors[b, p.ENTRIES] * tensors[b, p.LANES])
        for_a, for_b = u(scratch), u(scratch) + (size_a + u(7)) // u(8) * u(8)
        for i in range(for_a, for_b + size_b):
            work[i] = 0.0
        for i in range(outer, inner):
            x, y = u(offsets[i, 0]), at_out + offsets[i, 1]
            if shared:
                z = (i - outer) * run
                for j in range(inner, end):
                    source, above = x + offsets[j, 0], y + offsets[j, 1]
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
                    source, slope = x + offsets[j, 0], work[y + offsets[j, 1]]
                    work[for_a + source] += slope * factor
                    total += slope * work[at_a + source]
            else:
                for j in range(inner, end):
                    source, above = x + offsets[j, 0], y + offsets[j, 1]
                    for k in range(run):
                        slope = work[above + k]
                        work[for_a + source + k] += slope * factor
                        total += slope * work[at_a + source + k]
            work[for_b + i - outer] = total

        for t, at, found, size in ((a, at_a, for_a, size_a), (b, at_b, for_b, size_b)):
            # A derivative at a zero can be anything, even infinite, and no posterior needs it.
            leaf = tensors[t, p.KIND] != p.PRODUCT
            for i in range(size):
                value, slope = work[at + i], work[found + i]
                work[at + i] = (slope * value if leaf else slope) if value > 0 else 0.0
            if bounds[t, 1] < 0 and not leaf:
                lanes = u(tensors[t, p.LANES])
                for lane in range(lanes):
                    for i in range(at + lane, at + size, lanes):
                        work[i] *= scales[t, lane]


@kernel
def _forward_in_logs(
    tensors: Ints, steps: Ints, offsets: Offsets, work: Floats, bounds: Floats
) -> None:
    for t in range(len(tensors)):
        start, size = u(tensors[t, p.START]), u(tensors[t, p.ENTRIES] * tensors[t, p.LANES])
        if tensors[t, p.KIND] == p.PRODUCT:
            for i in range(start, start + size):
                work[i] = -math.inf
        elif bounds[t, 0] == 1 and bounds[t, 1] == 1:  # hard evidence needs no logarithm
            for i in range(start, start + size):
                work[i] = 0.0 if work[i] else -math.inf
        else:
            for i in range(start, start + size):
                work[i] = math.log(work[i])
    for s in range(len(steps)):
        at_out, at_a = u(tensors[steps[s, p.OUT], p.START]), u(tensors[steps[s, p.A], p.START])
        outer, inner, end = u(steps[s, p.OUTER]), u(steps[s, p.INNER]), u(steps[s, p.END])
        run, shared = u(steps[s, p.RUN]), u(steps[s, p.SHARED])
        maximises = steps[s, p.MAXIMISES] or steps[s, p.TERMS] == 1
        for i in range(outer, inner):
            z = u(tensors[steps[s, p.B], p.START]) + (i - outer) * (run if shared else u(1))
            for j in range(inner, end):
                source = at_a + offsets[i, 0] + offsets[j, 0]
                to = at_out + offsets[i, 1] + offsets[j, 1]
                if maximises and shared:  # the usual case, in a loop that vectorises
                    for k in range(run):
                        work[to + k] = max(work[to + k], work[source + k] + work[z + k])
                    continue
                for k in range(run):
                    old, new = work[to + k], work[source + k] + work[z + k * shared]
                    work[to + k] = max(old, new)
                    if not maximises and min(old, new) > -math.inf:
                        work[to + k] += math.log1p(math.exp(-abs(old - new)))


@kernel
def _backward_in_logs(
    tensors: Ints, steps: Ints, offsets: Offsets, work: Floats, scratch: int, maximise: bool
) -> None:
    """As `_backward`. With `maximise`, a product keeps its winning entry alone, among NaNs."""
    for s in range(len(steps) - 1, -1, -1):
        out, a, b = steps[s, p.OUT], steps[s, p.A], steps[s, p.B]
        if not tensors[out, p.NEEDED]:
            continue
        at_out = u(tensors[out, p.START])
        at_a, at_b = u(tensors[a, p.START]), u(tensors[b, p.START])
        outer, inner, end = u(steps[s, p.OUTER]), u(steps[s, p.INNER]), u(steps[s, p.END])
        run, shared = u(steps[s, p.RUN]), u(steps[s, p.SHARED])
        size_a = u(tensors[a, p.ENTRIES] * tensors[a, p.LANES])
        size_b = u(tensors[b, p.ENTRIES] * tensors[b, p.LANES])
        for_a, for_b = u(scratch), u(scratch) + size_a
        for i in range(for_a, for_b + size_b):
            work[i] = 0.0
        for i in range(outer, inner):
            z = (i - outer) * (run if shared else u(1))
            for j in range(inner, end):
                x, y = u(offsets[i, 0]) + offsets[j, 0], at_out + offsets[i, 1] + offsets[j, 1]
                for k in range(run if maximise else u(0)):
                    if work[at_a + x + k] + work[at_b + z + k * shared] == work[y + k]:
                        work[y + k] = math.nan
                        work[for_a + x + k] = work[for_b + z + k * shared] = 1.0
                for k in range(u(0) if maximise else run):
                    share = math.exp(work[at_a + x + k] + work[at_b + z + k * shared] + work[y + k])
                    work[for_a + x + k] += share
                    work[for_b + z + k * shared] += share
        for t, at, found, size in ((a, at_a, for_a, size_a), (b, at_b, for_b, size_b)):
            if tensors[t, p.KIND] != p.PRODUCT:
                for i in range(size):
                    work[at + i] = work[found + i]
            elif maximise:
                for i in range(size):
                    work[at + i] = work[at + i] if work[found + i] else math.nan
            else:
                for i in range(size):
                    share = work[found + i]
                    work[at + i] = math.log(share) - work[at + i] if share else -math.inf


@kernel
def _read(
    tensors: Ints, sources: Offsets, readers: Ints, work: Floats, at: Ints, live: int,
    scratch: int, totals: Floats, posteriors: Floats,
) -> None:  # fmt: skip
    """Sum each wanted variable's leaf down to that variable. With lanes it has no other axis."""
    lanes = u(len(totals))
    for r in range(len(readers)):
        leaf, width, stride = readers[r, p.LEAF], u(readers[r, p.WIDTH]), u(readers[r, p.STRIDE])
        start, entries = u(tensors[leaf, p.START]), u(tensors[leaf, p.ENTRIES])
        if entries > width:
            for state in range(width):
                total = 0.0
                for first in range(start + state * stride, start + entries, width * stride):
                    for i in range(first, first + stride):
                        total += work[i]
                work[u(scratch) + state] = total
            start = u(scratch)
        # Dividing makes a certain state exactly 1, and an impossible row NaN.
        for lane in range(lanes):
            totals[lane] = work[start + lane]
        for state in range(u(1), width):
            for lane in range(lanes):
                totals[lane] += work[start + state * lanes + lane]
        for state in range(width):
            row, line = sources[u(readers[r, p.TARGET]) + state], start + state * lanes
            for lane in range(lanes):
                work[u(scratch) + width + lane] = work[line + lane] / totals[lane]
            for lane in range(u(live)):
                posteriors[row, u(at[lane])] = work[u(scratch) + width + lane]


@kernel
def _count(
    tensors: Ints, sources: Offsets, slices: Ints, work: Floats, codes: Codes, at: Ints,
    counts: Floats,
) -> None:  # fmt: skip
    half = u(len(at) // 2)
    for t in range(len(tensors)):
        if tensors[t, p.KIND] == p.TABLE:
            start, source = u(tensors[t, p.START]), u(tensors[t, p.SOURCE])
            lanes = u(tensors[t, p.LANES])
            _shift(tensors, t, slices, codes, at)
            for e in range(u(tensors[t, p.ENTRIES])):
                origin = u(sources[source + e])
                for lane in range(lanes):
                    counts[origin + u(at[half + lane])] += work[start + e * lanes + lane]

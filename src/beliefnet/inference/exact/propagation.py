"""Runs a schedule: the junction tree's collect and distribute, for a block of rows at a time.

If one tensor alone spans too much of the range of a float, the block is run again in logarithms,
so underflow never turns a small probability into zero. Maxima always use logarithms.
"""

import math
from typing import Any

import numpy as np
from numpy import uint64 as u

from beliefnet.core.jit import kernel
from beliefnet.core.types import Array, Codes, Floats, Ints
from beliefnet.inference.exact import passes
from beliefnet.inference.exact.schedule import EVIDENCE, ONE, TABLE, Schedule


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
) -> None:
    """Answer `rows` of `codes`, in the same places of `log_evidence` and `posteriors`.

    `ranges` holds each factor's least and greatest non-zero value. Unless `counts` is empty, each
    factor's posterior, times the row's weight, is added to it. For maxima, posteriors are 1 at the
    most probable states. The root's own entries are left normalised in `work`.

    The arguments are loose because typing a named tuple is a fair part of a small query's time.
    """
    lanes, tensors = schedule.lanes, len(schedule.tensors)
    root = schedule.tensors[tensors - 1]
    bounds = np.empty(tensors, passes.BOUNDS)
    scaling = passes.Scaling(bounds, np.empty((tensors, lanes)), np.empty(lanes))
    block, shifts = np.empty(lanes, np.int64), np.empty(lanes, np.int64)
    for first in range(0, len(rows), lanes):
        live = min(lanes, len(rows) - first)
        for lane in range(lanes):  # idle lanes repeat the last row
            block[lane] = rows[first + min(lane, live - 1)]
        _gather(schedule, work, values, ranges, likelihood, codes, block, shifts, bounds)
        in_logs = schedule.maximise
        if not in_logs and not passes.forward(schedule, work, scaling):
            in_logs = True
            _gather(schedule, work, values, ranges, likelihood, codes, block, shifts, bounds)
        if in_logs:
            passes.forward_in_logs(schedule, work, bounds)
        for lane in range(lanes):
            weight = weights[block[lane]] if len(weights) else 1.0
            log_evidence[block[lane]] = _turn_at_root(
                schedule, work, lane, in_logs, scaling.logs[lane], weight if lane < live else 0.0
            )
        if not root.needed:
            continue
        if in_logs:
            passes.backward_in_logs(schedule, work)
        else:
            passes.backward(schedule, work, scaling)
        _read_marginals(schedule, work, block, live, scaling.logs, posteriors)
        if len(counts):
            _add_counts(schedule, work, codes, block, shifts, counts)


@kernel(helper=True, inline=True)
def _find_shifts(leaf: Any, slices: Array, codes: Codes, block: Ints, shifts: Ints) -> None:
    """Each lane's offset into a sliced table."""
    lanes = u(len(block))
    for lane in range(lanes):
        shifts[lane] = 0
    for i in range(leaf.first_slice, leaf.end_slice):
        v, stride = slices[i].variable, slices[i].stride
        for lane in range(lanes):
            shifts[lane] += codes[v, u(block[lane])] * stride


@kernel(helper=True)
def _gather(
    schedule: Schedule,
    work: Floats,
    values: Floats,
    ranges: Floats,
    likelihood: Floats,
    codes: Codes,
    block: Ints,
    shifts: Ints,
    bounds: Array,
) -> None:
    """Fill the leaves. An EVIDENCE leaf is the likelihood, at the state a row observes if any."""
    sources = schedule.sources
    for t in range(len(schedule.tensors)):
        leaf = schedule.tensors[t]
        start, entries, lanes, source = leaf.start, leaf.entries, leaf.lanes, leaf.source
        low, high = 1.0, 1.0
        if leaf.kind == ONE:
            for lane in range(lanes):
                work[start + lane] = 1.0
        elif leaf.kind == EVIDENCE:
            v, observed = leaf.subject, shifts
            for lane in range(lanes):
                observed[lane] = codes[u(v), u(block[lane])] if v < len(codes) else -1
            for e in range(entries):
                value, state = likelihood[sources[source + e]], np.int64(e)
                low, high = min(low, value if value > 0 else 1.0), max(high, value)
                for lane in range(lanes):
                    code = observed[lane]
                    work[start + e * lanes + lane] = value if (code < 0) | (code == state) else 0.0
        elif leaf.kind == TABLE:
            low, high = ranges[leaf.subject, 0], ranges[leaf.subject, 1]
            if leaf.first_slice == leaf.end_slice:
                for e in range(entries):
                    work[start + e] = values[sources[source + e]]
            else:
                _find_shifts(leaf, schedule.slices, codes, block, shifts)
                for e in range(entries):
                    origin = u(sources[source + e])
                    for lane in range(lanes):
                        work[start + e * lanes + lane] = values[origin + u(shifts[lane])]
        bounds[t].low, bounds[t].high, bounds[t].rescaled = low, high, False


@kernel(helper=True, inline=True)
def _turn_at_root(
    schedule: Schedule, work: Floats, lane: int, in_logs: bool, log_scale: float, weight: float
) -> float:
    """Normalise a lane of the root, and seed the backward pass. Returns the log evidence."""
    root = schedule.tensors[len(schedule.tensors) - 1]
    first, end = root.start + u(lane), root.start + root.size
    if in_logs:
        log_scale = -math.inf
        for i in range(first, end, root.lanes):
            log_scale = max(log_scale, work[i])
        for i in range(first, end, root.lanes):
            work[i] = math.exp(work[i] - log_scale)
    total = 0.0
    for i in range(first, end, root.lanes):
        total += work[i]
    for i in range(first, end, root.lanes):
        work[i] /= total
    log_evidence = math.log(total) + log_scale if total > 0 else -math.inf
    if root.needed:  # the derivative of the weighted log evidence, or the maximum to trace back
        counted = weight != 0 and total > 0
        if schedule.maximise:
            work[first] = log_evidence
        elif in_logs:
            work[first] = math.log(weight) - log_evidence if counted else -math.inf
        else:
            work[first] = weight / total if counted else 0.0
    return log_evidence


@kernel(helper=True)
def _read_marginals(
    schedule: Schedule, work: Floats, block: Ints, live: int, totals: Floats, posteriors: Floats
) -> None:
    """Sum each wanted variable's leaf down to that variable. With lanes it has no other axis."""
    lanes, scratch = u(schedule.lanes), u(schedule.scratch)
    for r in range(len(schedule.readers)):
        reader = schedule.readers[r]
        leaf, width, stride = schedule.tensors[reader.leaf], reader.width, reader.stride
        start, entries = leaf.start, leaf.entries
        if entries > width:
            for state in range(width):
                total = 0.0
                for first in range(start + state * stride, start + entries, width * stride):
                    for i in range(first, first + stride):
                        total += work[i]
                work[scratch + state] = total
            start = scratch
        # Dividing makes a certain state exactly 1, and an impossible row NaN.
        for lane in range(lanes):
            totals[lane] = work[start + lane]
        for state in range(u(1), width):
            for lane in range(lanes):
                totals[lane] += work[start + state * lanes + lane]
        for state in range(width):
            output, line = schedule.sources[reader.target + state], start + state * lanes
            for lane in range(lanes):
                work[scratch + width + lane] = work[line + lane] / totals[lane]
            for lane in range(u(live)):
                posteriors[output, u(block[lane])] = work[scratch + width + lane]


@kernel(helper=True)
def _add_counts(
    schedule: Schedule, work: Floats, codes: Codes, block: Ints, shifts: Ints, counts: Floats
) -> None:
    for t in range(len(schedule.tensors)):
        leaf = schedule.tensors[t]
        if leaf.kind == TABLE:
            start, lanes, source = leaf.start, leaf.lanes, leaf.source
            _find_shifts(leaf, schedule.slices, codes, block, shifts)
            for e in range(leaf.entries):
                origin = u(schedule.sources[source + e])
                for lane in range(lanes):
                    counts[origin + u(shifts[lane])] += work[start + e * lanes + lane]

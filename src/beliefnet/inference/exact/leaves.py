"""The leaves of a schedule: filled before the two passes, and read after them.

`block` has the row of each lane, and `shifts` is scratch with a place for each.
"""

from typing import Any

import numpy as np
from numpy import uint64 as u

from beliefnet.core.jit import kernel
from beliefnet.core.types import Array, Codes, Floats, Ints
from beliefnet.inference.exact.schedule import EVIDENCE, ONE, TABLE, Schedule, record

BOUNDS = record(low=float, high=float, rescaled=bool)  # on a tensor's non-zero entries


@kernel(linked=True, inline=True)
def fill_block(rows: Ints, first: int, block: Ints) -> int:
    """Take the next rows, and return their number. Idle lanes repeat the last."""
    live = min(len(block), len(rows) - first)
    for lane in range(len(block)):
        block[lane] = rows[first + min(lane, live - 1)]
    return live


@kernel(linked=True, inline=True)
def _find_shifts(leaf: Any, slices: Array, codes: Codes, block: Ints, shifts: Ints) -> None:
    """Each lane's offset into a sliced table."""
    lanes = u(len(block))
    for lane in range(lanes):
        shifts[lane] = 0
    for i in range(leaf.first_slice, leaf.end_slice):
        v, stride = slices[i].variable, slices[i].stride
        for lane in range(lanes):
            shifts[lane] += codes[v, u(block[lane])] * stride


@kernel(linked=True)
def gather(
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


@kernel(linked=True)
def read_marginals(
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


@kernel(linked=True)
def add_counts(
    schedule: Schedule, work: Floats, codes: Codes, block: Ints, shifts: Ints, counts: Floats
) -> None:
    """Add the posterior of each table to `counts`, which is laid out like the graph's values."""
    for t in range(len(schedule.tensors)):
        leaf = schedule.tensors[t]
        if leaf.kind == TABLE:
            start, lanes, source = leaf.start, leaf.lanes, leaf.source
            _find_shifts(leaf, schedule.slices, codes, block, shifts)
            for e in range(leaf.entries):
                origin = u(schedule.sources[source + e])
                for lane in range(lanes):
                    counts[origin + u(shifts[lane])] += work[start + e * lanes + lane]

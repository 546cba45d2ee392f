"""The most probable partition of a series into stretches, by dynamic programming.

At each step, a pool holds the steps at which the present stretch may have begun. Those that fall
far behind are dropped, as in PELT. Of those that are nearly the same age only the best stays, so
the pool grows as the logarithm of the length even where nothing changes.
"""

import math
from typing import NamedTuple

import numpy as np

from beliefnet.core import progress
from beliefnet.core.jit import expect_steps, kernel
from beliefnet.core.types import Array, Floats, Ints
from beliefnet.temporal.segmenting.evidence import SUMS, Noise, log_evidence, observe

NEVER, MAYBE, ALWAYS = range(3)  # whether a stretch begins at a step
SHORTEST = 3  # steps in a stretch; fewer are outliers

_BATCH = 8  # starts that join the pool between two thinnings
_BEHIND = 30.0  # nats for each column; more than a new stretch pays for its parameters
_FINENESS = 2, 32  # the least and most starts that are kept for each doubling of age
_WORK = 1_000_000  # readings times that fineness, within which a search takes under a second
_PIECE = 50_000  # readings between looks at Ctrl-C
_STEPS_PER_READING = 2000  # of the interpreter, in all the searches of a series


class Pool(NamedTuple):
    """The possible starts of the present stretch, oldest first."""

    starts: Ints
    sums: Floats
    before: Floats
    """The log probability of the best partition up to each start, and of a change there."""
    changes: Ints
    """How many changes that partition has."""
    scores: Floats
    """`before` plus the evidence of the stretch so far."""
    sizes: Ints
    """How many starts there are, and how many have joined since the last thinning."""


def best_partition(
    y: Floats, noise: Noise, sequences: Ints, among: Ints | None = None
) -> tuple[float, Ints]:
    """The log probability of the best partition, and its bounds, from 0 to len(y).

    They include the bounds of the `sequences`. The others are `among` these, or at any reading.
    """
    steps, width = y.shape
    expect_steps(_extend, _STEPS_PER_READING * y.size)
    cuts = np.full(steps + 1, NEVER, np.int8)
    cuts[np.flatnonzero(~np.isnan(y).all(axis=1)) if among is None else among] = MAYBE
    cuts[sequences] = ALWAYS
    fineness = float(np.clip(_WORK / y.size, *_FINENESS))
    room = int(fineness * math.log2(steps + 1)) + 3 * _BATCH
    starts, changes = np.zeros((2, room), np.int64)
    before, scores = np.zeros((2, room))
    pool = Pool(starts, np.zeros((room, width, SUMS)), before, changes, scores, np.array([1, 0]))
    origins = np.zeros(steps + 1, np.int64)
    piece = max(1, _PIECE // width)
    with progress.task("looking for changes", steps) as advance:
        for begin in range(0, steps, piece):
            end = min(begin + piece, steps)
            _extend(pool, y, noise, cuts, fineness, begin, end, origins)
            advance(end - begin)
    bounds = [steps]
    while bounds[-1]:
        bounds.append(origins[bounds[-1]])
    return float(pool.before[0]), np.array(bounds[::-1])


@kernel
def _extend(
    pool: Pool,
    y: Floats,
    noise: Noise,
    cuts: Array,
    fineness: float,
    begin: int,
    end: int,
    origins: Ints,
) -> None:
    """Take the steps begin:end. `origins[t]` gets the start of the best stretch that ends at t."""
    for t in range(begin + 1, end + 1):
        for k in range(pool.sizes[0]):
            observe(pool.sums, k, y, t - 1, pool.starts[k], noise)
        if cuts[t] == NEVER:
            continue
        best = -1
        for k in range(pool.sizes[0]):
            start = pool.starts[k]
            if t - start >= SHORTEST or cuts[start] == cuts[t] == ALWAYS:
                pool.scores[k] = pool.before[k] + log_evidence(pool.sums, k, noise)
                if best < 0 or pool.scores[k] > pool.scores[best]:
                    best = k
        if best < 0:
            continue
        origins[t] = pool.starts[best]
        score, changes = pool.scores[best], pool.changes[best]
        if cuts[t] == ALWAYS:
            pool.sizes[0] = pool.sizes[1] = 0
        else:  # every number of changes is equally likely, and so is every placing of them
            changes += 1
            score -= math.log(len(y) / changes)
        if pool.sizes[1] == _BATCH:
            _thin(pool, t, fineness, score - _BEHIND * y.shape[1])
        _join(pool, t, score, changes)


@kernel(inline=True, helper=True)
def _join(pool: Pool, t: int, before: float, changes: int) -> None:
    k = pool.sizes[0]
    pool.starts[k], pool.before[k], pool.changes[k] = t, before, changes
    for j in range(pool.sums.shape[1]):
        for i in range(SUMS):
            pool.sums[k, j, i] = 0.0
    pool.sizes[0] += 1
    pool.sizes[1] += 1


@kernel(helper=True)
def _thin(pool: Pool, t: int, fineness: float, least: float) -> None:
    """Keep the young starts, and the best of each band of ages if it scores at least `least`."""
    kept, last_band = 0, -1
    for k in range(pool.sizes[0]):
        age = t - pool.starts[k]
        band = int(fineness * math.log2(age))
        if age > _BATCH:
            if pool.scores[k] < least:
                continue
            if band == last_band:
                if pool.scores[k] <= pool.scores[kept - 1]:
                    continue
                kept -= 1
        pool.starts[kept], pool.before[kept] = pool.starts[k], pool.before[k]
        pool.changes[kept], pool.scores[kept] = pool.changes[k], pool.scores[k]
        for j in range(pool.sums.shape[1]):
            for i in range(SUMS):
                pool.sums[kept, j, i] = pool.sums[k, j, i]
        kept, last_band = kept + 1, band
    pool.sizes[0], pool.sizes[1] = kept, 0

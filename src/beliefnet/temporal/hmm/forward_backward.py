"""The forward-backward algorithm on rescaled probabilities (Rabiner, 1989, section V.A).

The recursions know when they are wrong. Underflow drops less than 1e-284 from a message whose sum
is at least `_LEAST_SUM`. That is lost in rounding as long as every entry of the next prediction is
at least `LEAST` or is a true zero, so they give up when either fails. Zeros are known to be true
if no other input is below `LEAST`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from beliefnet.core import simd
from beliefnet.core.jit import kernel
from beliefnet.core.simd import WIDTH, if_greater, load, load_some, store, store_some, total, zeros
from beliefnet.core.types import Floats
from beliefnet.temporal.hmm.arcs import FIRST, IN_USE, LEAST, MESSAGE, PREDICTION, Arcs
from beliefnet.temporal.hmm.evidence import Evidence

_LEAST_SUM = 1e-160
_DRIFT = 1e20  # how far from 1 a message's sum may be; dividing at each step would stall the next
_BURST = 32  # steps of `out` read together, so that loads do not wait on stores beside them
_PREFETCH = 1024  # entries of `out`
_NO_PAIRS = np.empty((0, 0, 0))


class Recursion(NamedTuple):
    """One direction's recursion, which can stop after any step and go on."""

    evidence: Evidence
    matrix: Floats
    """In strips."""
    harmless: float
    """A prediction up to this has lost nothing: 0 if zeros are true, and else -1."""
    work: Floats
    pairs: Floats
    """Like `matrix`, and times it the expected transitions; empty if they are not counted."""
    logs: Floats
    """Each sequence's log-likelihood, after `forward`."""


def begin(arcs: Arcs, evidence: Evidence, counting: bool) -> Recursion:
    work = arcs.working_copy(arcs.work, len(evidence.index))
    pairs = simd.workspace(*arcs.strips.shape) if counting else _NO_PAIRS
    logs = np.zeros(len(evidence.starts) - 1)
    return Recursion(evidence, arcs.strips, harmless_of(arcs, evidence), work, pairs, logs)


def harmless_of(arcs: Arcs, evidence: Evidence) -> float:
    return 0.0 if arcs.moderate and evidence.least > math.log(LEAST) else -1.0


def transitions(arcs: Arcs, pairs: Floats) -> Floats:
    """The expected number of transitions along each of the arcs."""
    size = len(arcs.matrix)
    return pairs.transpose(1, 0, 2).reshape(pairs.shape[1], -1)[:size, :size] * arcs.matrix


@kernel
def forward(recursion: Recursion, low: int, high: int, smoothing: bool, out: Floats) -> bool:
    """alpha[t] = P(state | the observations up to t), for the steps low to high.

    It goes to `out`, unless that is empty. If `smoothing`, `out` holds beta, and gets the smoothed
    beliefs; the transitions into these steps are counted. Returns False if precision was lost.
    """
    (table, offsets, index, starts, _), matrix, harmless, work, pairs, logs = recursion
    size, width = table.shape[1], work.shape[1]
    burst = np.empty((_BURST, width))
    for s in range(len(starts) - 1):
        first, end = max(starts[s], low), min(starts[s + 1], high)
        scale, log, lost = 1.0, 0.0, zeros()  # the message sums to 1 / scale
        for t in range(first, end):
            row = index[np.uint64(t)]
            lost += _predict(matrix, work, t == starts[s], scale, harmless)
            if smoothing:
                slot = (t - first) & (_BURST - 1)
                if slot == 0:
                    for k in range(min(_BURST, end - t)):
                        for j in range(0, width, WIDTH):
                            likelihood = load_some(table, (index[np.uint64(t + k)], j), size - j)
                            store(burst, (k, j), likelihood * load_some(out, (t + k, j), size - j))
                _smooth(work, burst, slot, out, t, _PREFETCH, pairs, t != starts[s])
            mass = _condition(work, table, row)
            if not mass * scale >= _LEAST_SUM:
                return False
            scale = 1 / mass
            log += offsets[np.uint64(row)]
            if len(out) > 0 and not smoothing:
                _write(out, t, scale, work, MESSAGE)
            if not 1 / _DRIFT < mass < _DRIFT or t == end - 1:
                scale = _rescale(work, scale)
                log += np.log(mass)
        if total(lost) > 0:
            return False
        logs[s] += log
    return True


@kernel
def backward(recursion: Recursion, low: int, high: int, smoothing: bool, out: Floats) -> bool:
    """beta[t], in proportion to P(the observations after t | state), for the steps high to low.

    It goes to `out`. If `smoothing`, `out` holds alpha, and gets the smoothed beliefs; the
    transitions out of these steps are counted. Returns False if precision was lost.
    """
    (table, _, index, starts, _), matrix, harmless, work, pairs, _ = recursion
    size, width = table.shape[1], work.shape[1]
    burst = np.empty((_BURST, width))
    for s in range(len(starts) - 2, -1, -1):
        first, last = max(starts[s], low), min(starts[s + 1], high) - 1
        scale, lost = 1.0, zeros()
        for t in range(last, first - 1, -1):
            lost += _predict(matrix, work, t == starts[s + 1] - 1, scale, harmless)
            if smoothing:
                slot = (last - t) & (_BURST - 1)
                if slot == 0:
                    for k in range(min(_BURST, t - first + 1)):
                        for j in range(0, width, WIDTH):
                            store(burst, (k, j), load_some(out, (t - k, j), size - j))
                _smooth(work, burst, slot, out, t, -_PREFETCH, pairs, t != starts[s + 1] - 1)
            else:
                _write(out, t, scale, work, PREDICTION)
            mass = _condition(work, table, index[np.uint64(t)])
            if not mass * scale >= _LEAST_SUM:
                return False
            scale = 1 / mass
            if not 1 / _DRIFT < mass < _DRIFT or t == first:
                scale = _rescale(work, scale)
        if total(lost) > 0:
            return False
    return True


@kernel(inline=True, linked=True)
def _predict(matrix: Floats, work: Floats, fresh: bool, scale: float, harmless: float) -> Any:
    """Carry the message through `matrix`, or start afresh. Returns 1 in lanes that underflow."""
    lost = zeros()
    for j in range(0, work.shape[1], WIDTH):
        if fresh:
            predicted = load(work, (FIRST, j))
        else:
            strip = j // WIDTH
            a = work[MESSAGE, 0] * load(matrix, (strip, 0, 0))
            b = work[MESSAGE, 1] * load(matrix, (strip, 1, 0))
            c = work[MESSAGE, 2] * load(matrix, (strip, 2, 0))
            d = work[MESSAGE, 3] * load(matrix, (strip, 3, 0))
            for i in range(4, matrix.shape[1], 4):
                a += work[MESSAGE, np.uint64(i)] * load(matrix, (strip, i, 0))
                b += work[MESSAGE, np.uint64(i + 1)] * load(matrix, (strip, i + 1, 0))
                c += work[MESSAGE, np.uint64(i + 2)] * load(matrix, (strip, i + 2, 0))
                d += work[MESSAGE, np.uint64(i + 3)] * load(matrix, (strip, i + 3, 0))
            predicted = (a + b) + (c + d)
            doubtful = if_greater(predicted, harmless, load(work, (IN_USE, j)), zeros())
            lost += if_greater(LEAST, scale * predicted, doubtful, zeros())
        store(work, (PREDICTION, j), predicted)
    return lost


@kernel(inline=True, linked=True)
def _condition(work: Floats, table: Floats, row: int) -> float:
    """The next message: the prediction times the step's likelihoods. Returns its sum."""
    sums = zeros()
    for j in range(0, work.shape[1], WIDTH):
        message = load(work, (PREDICTION, j)) * load_some(table, (row, j), table.shape[1] - j)
        store(work, (MESSAGE, j), message)
        sums += message
    return total(sums)


@kernel(inline=True, linked=True)
def _smooth(
    work: Floats,
    burst: Floats,
    slot: int,
    out: Floats,
    t: int,
    ahead: int,
    pairs: Floats,
    arc: bool,
) -> None:
    """out[t] is the prediction times burst[slot], normalised. Count the `arc` that led here."""
    size, sums = out.shape[1], zeros()
    for j in range(0, work.shape[1], WIDTH):
        simd.prefetch(out, (t, j), ahead)
        sums += load(burst, (slot, j)) * load(work, (PREDICTION, j))
    share = 1 / total(sums)
    for j in range(0, work.shape[1], WIDTH):
        beyond = share * load(burst, (slot, j))
        store_some(out, (t, j), size - j, beyond * load(work, (PREDICTION, j)))
        if arc:
            for i in range(0, pairs.shape[1], 4):
                for k in range(4):
                    at = (j // WIDTH, i + k, 0)
                    store(pairs, at, load(pairs, at) + work[MESSAGE, np.uint64(i + k)] * beyond)


@kernel(inline=True, linked=True)
def _write(out: Floats, t: int, scale: float, work: Floats, row: int) -> None:
    for j in range(0, work.shape[1], WIDTH):
        store_some(out, (t, j), out.shape[1] - j, scale * load(work, (row, j)))


@kernel(inline=True, linked=True)
def _rescale(work: Floats, scale: float) -> float:
    """Make the message sum to 1, and return its new scale."""
    for j in range(0, work.shape[1], WIDTH):
        store(work, (MESSAGE, j), scale * load(work, (MESSAGE, j)))
    return 1.0

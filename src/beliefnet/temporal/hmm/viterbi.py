"""The Viterbi algorithm (Rabiner, 1989, section III.B), in logarithms."""

from typing import NamedTuple

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.simd import WIDTH, if_greater, load, load_some, store, store_int16, zeros
from beliefnet.core.types import Codes, Floats, Ints
from beliefnet.temporal.hmm.arcs import FIRST, MESSAGE, SCRATCH, ArcList, Arcs
from beliefnet.temporal.hmm.evidence import Evidence

_EVEN, _ODD = MESSAGE, SCRATCH  # the rows of `work` that hold the scores of even and of odd steps
_LOWEST = -1e4  # scores are kept above this, where a float tells them apart


class Trellis(NamedTuple):
    """The best paths so far."""

    evidence: Evidence
    matrix: Floats
    """In strips."""
    work: Floats
    back: Codes
    """back[t * states + j] is the best state before j. It has WIDTH spare entries."""
    ends: Ints
    """The last state of each sequence's path."""
    logs: Floats
    """The score of each sequence's path."""


def begin(arcs: Arcs, evidence: Evidence) -> Trellis:
    steps, sequences = len(evidence.index), len(evidence.starts) - 1
    work = arcs.working_copy(arcs.log_work, steps)
    back = np.empty(steps * len(arcs.first) + WIDTH, np.int16)
    ends = np.zeros(sequences, np.int64)
    return Trellis(evidence, arcs.log_strips, work, back, ends, np.zeros(sequences))


def begin_along(arcs: ArcList, evidence: Evidence) -> Trellis:
    """For `viterbi_along`, whose `work` has the scores of the last step and of this one."""
    size, sequences = len(arcs.log_start), len(evidence.starts) - 1
    back = np.empty(len(evidence.index) * size, np.int16)
    ends = np.zeros(sequences, np.int64)
    return Trellis(evidence, arcs.weights, np.empty((2, size)), back, ends, np.zeros(sequences))


def last_scores(trellis: Trellis) -> Floats:
    """For each last state, the score of its best path, less `logs`."""
    table, _, index, _, _ = trellis.evidence
    return trellis.work[_EVEN if len(index) % 2 else _ODD, : table.shape[1]]


@kernel
def viterbi(trellis: Trellis, low: int, high: int) -> None:
    """Carry the best scores across the steps low to high."""
    (table, offsets, index, starts, _), matrix, work, back, ends, logs = trellis
    size, width = table.shape[1], work.shape[1]
    for s in range(len(starts) - 1):
        log = 0.0
        for t in range(max(starts[s], low), min(starts[s + 1], high)):
            row = index[np.uint64(t)]
            here = np.uint64(_ODD if t & 1 else _EVEN)
            before = np.uint64(_EVEN if t & 1 else _ODD)
            for j in range(0, width, WIDTH):
                best = load(work, (FIRST, j))
                if t != starts[s]:
                    # Even and odd states compete apart, so that neither waits for the other.
                    strip = j // WIDTH
                    best = work[before, 0] + load(matrix, (strip, 0, 0))
                    odd = work[before, 1] + load(matrix, (strip, 1, 0))
                    source = odd_source = at = zeros()
                    for i in range(2, size, 2):
                        at = 2.0 + at
                        score = work[before, np.uint64(i)] + load(matrix, (strip, i, 0))
                        source = if_greater(score, best, at, source)
                        best = if_greater(score, best, score, best)
                        score = work[before, np.uint64(i + 1)] + load(matrix, (strip, i + 1, 0))
                        odd_source = if_greater(score, odd, at, odd_source)
                        odd = if_greater(score, odd, score, odd)
                    source = if_greater(odd, best, 1.0 + odd_source, source)
                    store_int16(back, (t * size + j,), source)
                    best = if_greater(odd, best, odd, best)
                store(work, (here, j), best + load_some(table, (row, j), size - j))
            log += offsets[np.uint64(row)]

            if work[here, 0] < _LOWEST or t == starts[s + 1] - 1:
                winner = 0
                for k in range(size):
                    winner = k if work[here, k] > work[here, winner] else winner
                ends[s] = winner
                top = work[here, winner]
                log += top
                if top > -np.inf:
                    for k in range(size):
                        work[here, k] -= top
        logs[s] += log


@kernel
def viterbi_along(trellis: Trellis, low: int, high: int, arcs: ArcList) -> None:
    """`viterbi` for a list of arcs."""
    (table, offsets, index, starts, _), _, work, back, ends, logs = trellis
    log_start, firsts, sources, cells, weights = arcs
    size = len(log_start)
    for s in range(len(starts) - 1):
        for t in range(max(starts[s], low), min(starts[s + 1], high)):
            step, top = min(t, weights.shape[2] - 1), -np.inf
            for j in range(size):
                best, source = log_start[j] if t == starts[s] else -np.inf, 0
                if t != starts[s]:
                    for a in range(firsts[j], firsts[j + 1]):
                        score = work[0, sources[a]] + weights[1, cells[a], step]
                        if score > best:
                            best, source = score, sources[a]
                back[t * size + j] = source
                work[1, j] = best + table[index[t], j]
                if work[1, j] > top:
                    top, ends[s] = work[1, j], j
            for j in range(size):
                work[0, j] = work[1, j] - top if top > -np.inf else top
            logs[s] += top + offsets[index[t]]


@kernel
def backtrack(trellis: Trellis, reverse: bool, path: Ints) -> None:
    """Follow `back` from each last state, and write the path, perhaps in `reverse`."""
    (table, _, _, starts, _), _, _, back, ends, _ = trellis
    for s in range(len(starts) - 1):
        state = ends[s]
        for t in range(starts[s + 1] - 1, starts[s] - 1, -1):
            path[np.uint64(len(path) - 1 - t if reverse else t)] = state
            state = back[np.uint64(t * table.shape[1] + state)]

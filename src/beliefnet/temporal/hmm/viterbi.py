"""The most probable path."""

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.simd import WIDTH, if_greater, load, load_some, store, store_int16, zeros
from beliefnet.core.types import Codes, Floats, Ints
from beliefnet.temporal.hmm.scaled import FIRST, MESSAGE, SCRATCH, Index


@kernel
def advance(
    matrix: Floats, table: Floats, offsets: Floats, index: Index, starts: Ints, low: int, high: int,
    work: Floats, back: Codes, ends: Ints, logs: Floats,
) -> None:  # fmt: skip
    """Carry the best scores across the steps low to high. All numbers are logarithms.

    back[t * states + j] is the best state before j; it needs WIDTH spare entries. At the end of a
    sequence, its last state goes to `ends`, and its score is complete in `logs`.
    """
    size, width = table.shape[1], work.shape[1]
    for s in range(len(starts) - 1):
        log = 0.0
        for t in range(max(starts[s], low), min(starts[s + 1], high)):
            row, here = index[np.uint64(t)], np.uint64(SCRATCH if t & 1 else MESSAGE)
            before = np.uint64(MESSAGE if t & 1 else SCRATCH)
            for j in range(0, width, WIDTH):
                best = load(work, (FIRST, j))
                if t != starts[s]:
                    # Even and odd states compete apart, so that neither waits for the other.
                    best = work[before, 0] + load(matrix, (j // WIDTH, 0, 0))
                    odd = work[before, 1] + load(matrix, (j // WIDTH, 1, 0))
                    source = odd_source = at = zeros()
                    for i in range(2, size, 2):
                        at = 2.0 + at
                        score = work[before, np.uint64(i)] + load(matrix, (j // WIDTH, i, 0))
                        source = if_greater(score, best, at, source)
                        best = if_greater(score, best, score, best)
                        score = work[before, np.uint64(i + 1)] + load(
                            matrix, (j // WIDTH, i + 1, 0)
                        )
                        odd_source = if_greater(score, odd, at, odd_source)
                        odd = if_greater(score, odd, score, odd)
                    store_int16(
                        back, (t * size + j,), if_greater(odd, best, 1.0 + odd_source, source)
                    )
                    best = if_greater(odd, best, odd, best)
                store(work, (here, j), best + load_some(table, (row, j), size - j))
            log += offsets[np.uint64(row)]

            # Scores are kept near zero, where a float tells them apart.
            if work[here, 0] < -1e4 or t == starts[s + 1] - 1:
                winner = 0
                for k in range(size):
                    winner = k if work[here, k] > work[here, winner] else winner
                ends[s], top = winner, work[here, winner]
                log += top
                for k in range(size if top > -np.inf else 0):
                    work[here, k] -= top
        logs[s] += log


@kernel
def trace(back: Codes, size: int, starts: Ints, ends: Ints, forward: bool, path: Ints) -> None:
    """Follow `back` from each last state. Unless `forward`, the path is written in reverse."""
    for s in range(len(starts) - 1):
        state = ends[s]
        for t in range(starts[s + 1] - 1, starts[s] - 1, -1):
            path[np.uint64(t if forward else len(path) - 1 - t)] = state
            state = back[np.uint64(t * size + state)]

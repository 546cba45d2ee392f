"""The compiled loops of counting.

A variable of -1 is no variable: arrays over the variables end with an entry for it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefnet.core.jit import kernel
from beliefnet.core.simd import popcount
from beliefnet.core.types import Array, Bools, Codes, Floats, Ints

Words = NDArray[np.uint64]
LANES = 4  # cells counted together, so that a word of the extra parent is loaded once for all
_BLOCK_ROWS = 1 << 16  # their cells stay in the second cache
_GAP = -(1 << 31)  # the sign bit, which a gap's code passes on to its row's cell


class PackedRows(NamedTuple):
    """Rows of a chunk, ready to be counted."""

    codes: Codes
    weights: Floats
    """One weight that all the rows share, or else one for each row."""
    bits: Words
    """Shape (blocks, states of all variables, words): the rows that have each state."""
    first: Ints
    """Where each variable's states start in `bits`; negative if it has no bitsets."""
    gappy: Bools
    sizes: Ints


class CountingJob(NamedTuple):
    """Table t is the family `owners[t]` with the extra parent `extras[t]`."""

    families: Ints
    owners: Ints
    extras: Ints
    starts: Ints
    """Where each table begins in the counts."""
    by_bits: Bools
    """Whether it is for `count_bits`, or else for `count_rows`."""


@kernel
def set_bits(packed: PackedRows, begin: int, end: int) -> None:
    """Fill in `bits` and `gappy` for a range of variables."""
    codes, _, bits, first, gappy, sizes = packed
    rows, words = codes.shape[1], bits.shape[2]
    for v in range(begin, end):
        column = codes[v]
        lowest = np.int16(0)
        for r in range(rows):
            lowest = min(lowest, column[r])
        gappy[v] = lowest < 0
        if first[v] < 0:
            continue
        for at in range(0, rows, 64):
            block, w = divmod(at // 64, words)
            for state in range(sizes[v]):
                word = np.uint64(0)
                for i in range(min(64, rows - at)):
                    word |= np.uint64(column[np.uint64(at + i)] == state) << np.uint64(i)
                bits[block, first[v] + state, w] = word


@kernel
def count_bits(packed: PackedRows, job: CountingJob, stack: Words, counts: Floats) -> None:
    """Walk each family's non-empty cells depth first, and split them by each extra parent.

    `stack` holds sets of rows: those of the LANES cells that wait, then those of each depth.
    """
    _, weights, bits, first, gappy, sizes = packed
    families, owners, extras, starts, by_bits = job
    weight, words, width = weights[0], bits.shape[2], families.shape[1]
    state, strides = np.zeros(width + 1, np.int64), np.ones(width + 1, np.int64)
    where, held = np.zeros(LANES, np.int64), np.zeros(LANES, np.int64)  # each lane's cell and rows
    for block in range(bits.shape[0]):
        end = 0
        while end < len(owners):
            begin = end
            end, wanted = _tables_of_family(owners, by_bits, begin, True)
            if not wanted:
                continue
            f = owners[begin]
            members = 0
            while members < width and families[f, members] >= 0:
                strides[members + 1] = strides[members] * sizes[families[f, members]]
                members += 1
            for w in range(words):
                stack[LANES, w] = ~np.uint64(0)
            depth = lanes = state[0] = 0
            while depth >= 0:
                # One step of the walk: up, down, or on to the next state.
                v = families[f, depth]
                if state[depth] == sizes[v]:
                    depth -= 1
                    if depth >= 0:
                        state[depth] += 1
                else:
                    leaf = depth == members - 1
                    into = lanes if leaf else LANES + depth + 1
                    row = first[v] + state[depth]
                    n = 0
                    for w in range(words):
                        word = stack[LANES + depth, w] & bits[block, row, w]
                        stack[into, w] = word
                        n += popcount(word)
                    if n and not leaf:
                        depth += 1
                        state[depth] = 0
                        continue
                    if n:
                        cell = 0
                        for i in range(members):
                            cell += state[i] * strides[i]
                        where[lanes], held[lanes] = cell, n
                        lanes += 1
                    state[depth] += 1
                if lanes < LANES and (depth >= 0 or lanes == 0):
                    continue
                # The lanes are full, or the walk is over: split their cells.
                for t in range(begin, end):
                    if not by_bits[t]:
                        continue
                    extra, at = extras[t], starts[t]
                    # Without gaps, the last state has what the others leave.
                    left0, left1, left2, left3 = held[0], held[1], held[2], held[3]
                    for s in range(sizes[extra]):
                        n0, n1, n2, n3 = left0, left1, left2, left3
                        if gappy[extra] or s < sizes[extra] - 1:
                            row = first[extra] + s
                            n0 = n1 = n2 = n3 = 0
                            for w in range(words):
                                word = bits[block, row, w]
                                n0 += popcount(word & stack[0, w])
                                n1 += popcount(word & stack[1, w])
                                n2 += popcount(word & stack[2, w])
                                n3 += popcount(word & stack[3, w])
                        left0, left1, left2, left3 = left0 - n0, left1 - n1, left2 - n2, left3 - n3
                        counts[np.uint64(at + where[0])] += weight * n0
                        if lanes > 1:
                            counts[np.uint64(at + where[1])] += weight * n1
                        if lanes > 2:
                            counts[np.uint64(at + where[2])] += weight * n2
                        if lanes > 3:
                            counts[np.uint64(at + where[3])] += weight * n3
                        at += strides[members]
                lanes = 0


@kernel
def count_rows(packed: PackedRows, job: CountingJob, counts: Floats) -> None:
    """Find each row's cell once for a family, then add the row to the table of each extra.

    The loops that find cells have no branch, so that they are vector code.
    """
    codes, weights, _, _, _, sizes = packed
    families, owners, extras, starts, by_bits = job
    block = min(_BLOCK_ROWS, max(codes.shape[1], 1))
    cells, places = np.empty(block, np.int32), np.empty(block, np.uint32)
    zeros, tallies = np.zeros(block, np.int16), np.zeros(block + 1, np.int32)
    end = 0
    while end < len(owners):
        begin = end
        end, wanted = _tables_of_family(owners, by_bits, begin, False)
        if not wanted:
            continue
        for at in range(0, codes.shape[1], block):
            rows = min(block, codes.shape[1] - at)
            for r in range(rows):
                cells[r] = 0
            stride = 1
            for v in families[owners[begin]]:
                if v >= 0:
                    column = codes[v, at:]
                    for r in range(rows):
                        cells[r] = (cells[r] + max(column[r], 0) * stride) | (column[r] & _GAP)
                    stride *= sizes[v]
            for t in range(begin, end):
                if by_bits[t]:
                    continue
                column = codes[extras[t], at:] if extras[t] >= 0 else zeros
                size = stride * sizes[extras[t]]
                for r in range(rows):
                    observed = column[r] | cells[r] >= 0
                    places[r] = column[r] * stride + cells[r] if observed else size
                table = counts[starts[t] : starts[t] + size]
                _add_rows(places[:rows], weights, at, tallies, table)


@kernel(helper=True, inline=True)
def _add_rows(places: Array, weights: Floats, at: int, tallies: Array, table: Floats) -> None:
    """Add the rows from `at` on to their places. One with a gap has the place after the last.

    Rows of one weight go through `tallies`, which are zeros before and after: whole numbers take
    half the cache, and their spare cell saves a branch that gaps would make unpredictable.
    """
    size, shared = len(table), len(weights) == 1
    if shared and size <= len(places):
        for r in range(len(places)):
            tallies[places[r]] += 1
        weight = weights[0]
        for cell in range(size):
            table[cell] += weight * tallies[cell]
            tallies[cell] = 0
        tallies[size] = 0
    else:
        for r in range(len(places)):
            if places[r] < size:
                table[places[r]] += weights[0 if shared else at + r]


@kernel(inline=True)
def _tables_of_family(owners: Ints, by_bits: Bools, begin: int, way: bool) -> tuple[int, bool]:
    """Where the tables of one family end, and whether any is to be counted this way."""
    end, wanted = begin, False
    while end < len(owners) and owners[end] == owners[begin]:
        wanted |= by_bits[end] == way
        end += 1
    return end, wanted

"""Finds the rows of a table that are equal, or that have their gaps in the same places."""

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.types import Codes, Floats, Ints


def distinct(codes: Codes, weights: Floats | None = None) -> tuple[Codes, Floats, Ints]:
    """The different rows in order of appearance, their summed weights, and where each row went."""
    firsts, inverse = group_rows(codes, by_gaps=False)
    merged = np.bincount(inverse, weights, len(firsts)).astype(np.float64)
    return codes.take(firsts, axis=1), merged, inverse


def group_rows(codes: Codes, by_gaps: bool) -> tuple[Ints, Ints]:
    """The first row of each group, and the group of each row."""
    highest = codes.max(axis=1, initial=0).astype(np.int64)
    bits = np.ones_like(highest) if by_gaps else np.frexp(highest + 1.0)[1].astype(np.int64)
    return _group(np.require(codes, np.int16, ["C", "W"]), bits, by_gaps)


@kernel
def _group(codes: Codes, bits: Ints, by_gaps: bool) -> tuple[Ints, Ints]:
    """Pack each row into a few words, and look those up in a hash table."""
    rows, words, free = codes.shape[1], 1, 64
    for v in range(len(codes)):
        words, free = (words, free - bits[v]) if bits[v] <= free else (words + 1, 64 - bits[v])
    packed, word, free = np.zeros((words, rows), np.int64), 0, 64
    for v in range(len(codes)):
        word, free = (word, free - bits[v]) if bits[v] <= free else (word + 1, 64 - bits[v])
        for r in range(rows):
            packed[word, r] |= (np.int64(codes[v, r] < 0) if by_gaps else codes[v, r] + 1) << free

    power = 1
    while 1 << power < 2 * rows:
        power += 1
    table, groups = np.zeros(1 << power, np.int64), 0
    firsts, inverse = np.empty(rows, np.int64), np.empty(rows, np.int64)
    for r in range(rows):
        mixed = np.uint64(0)
        for word in range(words):
            mixed = (mixed ^ np.uint64(packed[word, r])) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
        slot = np.int64(mixed >> np.uint64(64 - power))
        while table[slot]:
            word, other = 0, firsts[table[slot] - 1]
            while word < words and packed[word, other] == packed[word, r]:
                word += 1
            if word == words:
                break
            slot = (slot + 1) & (len(table) - 1)
        if not table[slot]:
            firsts[groups], groups = r, groups + 1
            table[slot] = groups
        inverse[r] = table[slot] - 1
    return firsts[:groups], inverse

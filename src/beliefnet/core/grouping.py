"""Numbers the distinct keys, rows or patterns of gaps in a table, in order of first appearance.

Each function returns the first member of each group, and the group of each member.
"""

import numpy as np
from numpy import uint64 as u
from numpy.typing import NDArray

from beliefnet.core.jit import kernel
from beliefnet.core.types import Codes, Floats, Ints

_GOLDEN = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio, for Fibonacci hashing


def distinct(codes: Codes, weights: Floats | None = None) -> tuple[Codes, Floats, Ints]:
    """The different rows in order of appearance, their summed weights, and where each row went."""
    firsts, inverse = group_rows(codes, by_gaps=False)
    merged = np.bincount(inverse, weights, len(firsts)).astype(np.float64)
    return codes.take(firsts, axis=1), merged, inverse


def group_rows(codes: Codes, by_gaps: bool) -> tuple[Ints, Ints]:
    """Group the rows that are equal, or that have their gaps in the same places."""
    if by_gaps:
        bits = np.ones(len(codes), np.int64)
    else:
        bits = np.frexp(codes.max(axis=1, initial=0) + 1.0)[1].astype(np.int64)
    return group_keys(_pack(np.require(codes, np.int16, ["C", "W"]), bits, by_gaps))


def group_keys(keys: Ints) -> tuple[Ints, Ints]:
    """Group equal integers; or, given the shape (words, keys), keys of several words each."""
    keys = np.atleast_2d(np.require(keys, np.int64, ["C", "W"]))
    length = keys.shape[1]
    bits = max(1, 2 * length - 1).bit_length()  # the table is at most half full
    slots = np.zeros(1 << bits, np.uint32)
    firsts = np.empty(length, np.int64)
    groups = np.empty(length, np.int64)
    found = _number(keys, slots, bits, firsts, groups)
    return firsts[:found].copy(), groups


@kernel
def _pack(codes: Codes, bits: Ints, by_gaps: bool) -> Ints:
    """Each row as a few words, in which column v takes bits[v] bits."""
    places = np.empty(len(codes), np.int64)
    end = 0
    for v in range(len(codes)):
        if end % 64 + bits[v] > 64:  # no column straddles two words
            end += -end % 64
        places[v] = end
        end += bits[v]
    packed = np.zeros(((end + 63) // 64, codes.shape[1]), np.int64)
    for v in range(len(codes)):
        word, shift = u(places[v] // 64), places[v] % 64
        for r in range(codes.shape[1]):
            packed[word, r] |= (np.int64(codes[v, r] < 0) if by_gaps else codes[v, r] + 1) << shift
    return packed


@kernel
def _number(keys: Ints, slots: NDArray[np.uint32], bits: int, firsts: Ints, groups: Ints) -> int:
    """Open addressing with linear probing. A slot holds its group's number plus one, or zero."""
    words, found = len(keys), 0
    for r in range(keys.shape[1]):
        mixed = u(0)
        for word in range(words):
            mixed = (mixed ^ (mixed >> u(32)) ^ u(keys[word, r])) * u(_GOLDEN)
        slot = mixed >> u(64 - bits)
        while slots[slot]:
            other = u(firsts[u(slots[slot] - 1)])
            word = 0
            while word < words and keys[word, other] == keys[word, r]:
                word += 1
            if word == words:
                break
            slot = (slot + u(1)) & u(len(slots) - 1)
        if not slots[slot]:
            firsts[found] = r
            found += 1
            slots[slot] = found
        groups[r] = slots[slot] - 1
    return found
